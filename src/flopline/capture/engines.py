"""Picks an engine, and runs a target under it."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from flopline.capture import exact
from flopline.capture.ceilings import add_ceilings
from flopline.capture.compiled.reader import CodeReader
from flopline.capture.drafts import Draft
from flopline.capture.kernel_names import name_kernels
from flopline.capture.mpi import ranks_in
from flopline.capture.passes import sample_run, then_native_pass
from flopline.capture.sampling.java import no_agent, starts_jvm
from flopline.capture.sampling.sampler import Listener
from flopline.capture.scopes.journal import offered
from flopline.capture.scopes.run import ScopedRun
from flopline.capture.target import Target
from flopline.capture.user_code import COMMAND, UserCode, copy_sources, keep_sources
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.libraries.survey import survey
from flopline.profile.builder import Builder, no_collections
from flopline.profile.folding import fold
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
    draft: Draft | None = None,
    only: str | None = None,
) -> Profile:
    """Both environments add to this process's. `native_time` allows a second, uncounted pass.

    The profile is saved in the `draft` as soon as the target has ended. If the target enters
    the region `only`, all else is left out.
    """
    user_code = user_code or UserCode()
    command = target.command
    chosen, reason = choose(engine, command, kind, native_time=native_time)
    if only and chosen == "counters":
        raise FloplineError("the counters engine cannot tell regions apart; use --engine sample")
    profile = _new_profile(kind, command, chosen)
    profile.notes += [reason] if reason else []
    if target.kind == "script":  # it may be edited while it runs
        copy_sources(profile, [os.path.abspath(target.name)])
    if target.kind == "code":
        profile.sources[COMMAND] = target.name
    builder = Builder(profile)
    reader = CodeReader(builder, user_code)
    plain = {**os.environ, **(environment or {})}
    added = {**(environment or {}), **(first_pass_environment or {})}
    with ExitStack() as stack:
        folder = _folder(stack, draft, needed=chosen == "exact" or bool(only))
        stack.enter_context(offered(folder))
        scopes = ScopedRun(builder, folder, only)
        if chosen == "sample":
            sample_run(
                builder, user_code, command, {**plain, **added}, reader=reader, scopes=scopes
            )
            scopes.take()
            scopes.settler.settle()
        elif chosen == "counters":
            from flopline.capture.counters import count_run

            count_run(builder, user_code, command, {**plain, **added})
        else:
            assert folder
            if native_time:
                passes = then_native_pass(builder, user_code, command, plain, reader, scopes)
                stack.enter_context(passes)
            java_agent = engine == "auto" and starts_jvm(command)
            _exact_run(builder, user_code, plain, added, folder, draft, reader, scopes, java_agent)
    scopes.settler.finish()
    _add_sources(profile, user_code)
    survey(profile, plain)
    if draft and (chosen != "exact" or native_time):
        draft.save(profile)
    return profile


def finish(draft: Draft) -> Profile:
    """What `capture` would have given, from a draft that it left unfinished."""
    from flopline.capture.exact.gaps import LAUNCHER_KILLED
    from flopline.capture.exact.session import Session

    request = draft.request
    user_code = UserCode(request.include)
    if not (profile := draft.saved()):
        profile = _new_profile(request.kind, request.command, "exact")
        profile.gaps.append(LAUNCHER_KILLED)
    if profile.engine == "exact" and profile.counts is None:
        session = Session(user_code, draft.folder)
        target = profile.processes[0].pid if profile.processes else session.first_process()
        scopes = ScopedRun(builder := Builder(profile), draft.folder, request.only)
        scopes.take(session.origin_stacks(builder))
        session.collect(builder, target, keeps=scopes.settler.keeps)
        scopes.settler.settle()
        scopes.settler.finish()
        _add_sources(profile, user_code, since=request.started)
    if profile.kind == "run" and profile.host and not profile.ceilings:
        add_ceilings(profile, measure=False)
    profile.tags.update(request.tags)
    return profile


def _add_sources(profile: Profile, user_code: UserCode, since: float | None = None) -> None:
    keep_sources(profile, since=since)
    name_kernels(profile)
    profile.notes += [
        f"No line of {package} was seen. --include takes the name that `import` does."
        for package in user_code.unseen(profile.frames)
    ]
    with no_collections():
        fold(profile)


def _new_profile(kind: Kind, command: list[str], engine: Engine) -> Profile:
    return Profile(
        kind=kind,
        command=command,
        host=describe_host(),
        engine=engine,
        time_basis="counting" if engine == "exact" else "native",
        job_ranks=ranks_in(os.environ),
    )


def choose(
    engine: str, command: list[str], kind: Kind = "run", *, native_time: bool = False
) -> tuple[Engine, str | None]:
    """The engine to use and, if `auto` did not pick the exact one, why."""
    if engine == "sample":
        return "sample", None
    if engine == "counters":
        if cause := _no_counters():
            raise FloplineError(f"the counters engine cannot run: {cause}")
        return "counters", None
    if engine == "auto" and starts_jvm(command):
        # Only samples tell the instruction sets of its JIT code.
        if kind != "run":
            return "sample", "The sample engine was used, because the target is a JVM."
        why = "whose Java lines a native pass cannot see" if native_time else None
        if why := why or no_agent(command, os.environ):
            return "sample", f"The sample engine was used, because the target is a JVM {why}."
    cause = exact.unavailable()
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
    plain: Mapping[str, str],
    added: Mapping[str, str],
    folder: Path,
    draft: Draft | None,
    reader: CodeReader,
    scopes: ScopedRun,
    java_agent: bool,
) -> None:
    from flopline.capture.exact import gaps
    from flopline.capture.exact.java_calls import keep_only_samples_of_plain_java
    from flopline.capture.exact.session import Session

    profile = builder.profile
    session, reader.folder = Session(user_code, folder), str(folder)
    environment = {**session.prepare(), **added}
    listeners: list[Listener] = [lambda charges: session.serve(each for each, _ in charges)]
    pid = sample_run(
        builder,
        user_code,
        profile.command,
        environment,
        session=session,
        listeners=listeners,
        reader=reader,
        scopes=scopes,
        java_agent=java_agent,
    )
    for straggler in session.wait_for_stragglers():
        profile.gaps.append(gaps.still_running(session.name_of(straggler, pid)))
    if draft:
        # What only this process can know, should another have to read the counts.
        copy_sources(profile)
        survey(profile, plain)
        draft.save(profile)
    with no_collections():
        scopes.take(session.origin_stacks(builder))
        session.collect(builder, pid, reader, scopes.settler.keeps)
        scopes.settler.settle()
    if java_agent:
        profile.processes[0].command = profile.command  # without the options that were added
        keep_only_samples_of_plain_java(profile)


def _folder(stack: ExitStack, draft: Draft | None, *, needed: bool) -> Path | None:
    """For the target's records and journal."""
    if draft:
        return draft.folder
    try:
        made = tempfile.TemporaryDirectory(prefix="flopline-", ignore_cleanup_errors=True)
        return Path(stack.enter_context(made))
    except OSError as error:
        if needed:
            raise FloplineError(
                f"the engine needs a folder for its records ({error}); set TMPDIR to a writable one"
            ) from None
        return None
