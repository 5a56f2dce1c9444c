"""Picks an engine, and runs a target under it."""

import os
from collections.abc import Mapping
from pathlib import Path

from flopline.capture.exact import Keeper
from flopline.capture.exact import availability as exact_availability
from flopline.capture.generated_code import COMMAND
from flopline.capture.mpi import ranks_in
from flopline.capture.passes import sample_run
from flopline.capture.sampling.java import starts_jvm
from flopline.capture.target import Target
from flopline.capture.user_code import UserCode, keep_sources
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.libraries.survey import survey
from flopline.profile.builder import Builder
from flopline.profile.bulk import no_collections
from flopline.profile.model import Engine, Kind, Profile

ENGINES = ("auto", "exact", "counters", "sample")


def capture(
    target: Target,
    engine: str = "auto",
    *,
    user_code: UserCode | None = None,
    kind: Kind = "run",
    native_time: bool = False,
    environment: Mapping[str, str] | None = None,
    first_pass_environment: Mapping[str, str] | None = None,
    keeper: Keeper | None = None,
) -> Profile:
    """Both environments add to this process's. `native_time` allows a second, uncounted pass."""
    user_code = user_code or UserCode()
    command = target.command
    chosen, reason = choose(engine, command, kind)
    profile = _new_profile(kind, command, chosen)
    profile.notes += [reason] if reason else []
    if target.kind == "script":  # it may be edited while it runs
        keep_sources(profile, [os.path.abspath(target.name)])
    builder = Builder(profile)
    plain = {**os.environ, **(environment or {})}
    added = {**(environment or {}), **(first_pass_environment or {})}
    if chosen == "sample":
        sample_run(builder, user_code, command, {**plain, **added})
    elif chosen == "counters":
        from flopline.capture.counters import count_run

        count_run(builder, user_code, command, {**plain, **added})
    elif native_time:
        from flopline.capture.native_pass import then_native_pass

        with then_native_pass(builder, user_code, command, plain):
            _exact_run(builder, user_code, command, added, keeper)
    else:
        _exact_run(builder, user_code, command, added, keeper)
    if target.kind == "code":
        profile.sources[COMMAND] = target.name
    keep_sources(profile)
    profile.notes += [
        f"No line of {package} was seen. --include takes the name that `import` does."
        for package in user_code.unseen(profile.frames)
    ]
    survey(profile, plain)
    return profile


def salvage(folder: Path, command: list[str], user_code: UserCode) -> Profile:
    """The counts in the folder that a killed capture left with its keeper."""
    from flopline.capture.exact.gaps import LAUNCHER_KILLED
    from flopline.capture.exact.session import Session

    profile = _new_profile("run", command, "exact")
    profile.gaps.append(LAUNCHER_KILLED)
    Session(user_code).collect_left(folder, Builder(profile), command)
    keep_sources(profile)
    return profile


def _new_profile(kind: Kind, command: list[str], engine: Engine) -> Profile:
    return Profile(
        kind=kind,
        command=command,
        host=describe_host(),
        engine=engine,
        time_basis="counting" if engine == "exact" else "native",
        job_ranks=ranks_in(os.environ),
    )


def choose(engine: str, command: list[str], kind: Kind = "run") -> tuple[Engine, str | None]:
    """The engine to use and, if `auto` did not pick the exact one, why."""
    if engine == "sample":
        return "sample", None
    if engine == "counters":
        if cause := _no_counters():
            raise FloplineError(f"the counters engine cannot run: {cause}")
        return "counters", None
    if engine == "auto" and starts_jvm(command):
        return "sample", "The sample engine was used, because the target is a JVM."
    cause = exact_availability.unavailable()
    if cause is None:
        return "exact", None
    if engine == "exact":
        raise FloplineError(f"the exact engine cannot run: {cause}; try --engine sample")
    # Counters know nothing of instruction sets, so `isa` gains nothing from them.
    if kind == "run" and not _no_counters():
        return (
            "counters",
            f"The counters engine was used, because the exact one cannot run: {cause}.",
        )
    return "sample", f"The sample engine was used, because the exact one cannot run: {cause}."


def _no_counters() -> str | None:
    from flopline.capture.counters import unavailable

    return unavailable()


def _exact_run(
    builder: Builder,
    user_code: UserCode,
    command: list[str],
    added: Mapping[str, str],
    keeper: Keeper | None,
) -> None:
    from flopline.capture.exact.session import Session

    profile = builder.profile
    with Session(user_code, keeper) as session:
        environment = {**session.environment(), **added}
        pid = sample_run(builder, user_code, command, environment, translator=session)
        sampled = {process.pid: process for process in profile.processes}
        profile.processes = []
        with no_collections():
            session.collect(builder, pid, command)
    for process in profile.processes:
        if seen := sampled.pop(process.pid, None):
            process.seconds = process.seconds or seen.seconds
            process.threads = process.threads or seen.threads
    profile.processes += sampled.values()  # they ran uncounted
