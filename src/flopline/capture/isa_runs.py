"""The runs of `flopline isa`: of a target, of a probe in each library, and of switches."""

import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flopline._native import library_path
from flopline.capture import isa_answers as answers
from flopline.capture.drafts import Draft
from flopline.capture.engines import capture, choose
from flopline.capture.environment import installed_in
from flopline.capture.stages import stage
from flopline.capture.startup_hook import StartupHook
from flopline.capture.target import Target
from flopline.capture.user_code import OWN_FOLDER, UserCode
from flopline.errors import FloplineError
from flopline.instructions.sets import rank
from flopline.libraries.registry import KNOWN, jit_makers
from flopline.libraries.survey import read_compiled
from flopline.profile.code import JIT, is_installed
from flopline.profile.counts import InstructionKind
from flopline.profile.libraries import Libraries, LoadedLibrary, Trial
from flopline.profile.merge import Merger
from flopline.profile.model import Profile

_NOT_THE_USERS = ("/usr/lib", "/lib", OWN_FOLDER)
_VISIBLE_SHARE = 0.005
_PATIENCE = 120  # seconds for the stand-in, which may have to start a JVM


def examine(
    target: Target,
    engine: str = "auto",
    user_code: UserCode | None = None,
    draft: Draft | None = None,
) -> Profile:
    counted = choose(engine, target.command, "isa")[0] == "exact"
    settings = {"engine": str(library_path("engine")) if counted else None}
    with StartupHook(f"{answers.__name__}:start", settings) as hook:
        # Python removes these variables from its environment at start. Another program would not.
        entry = {} if target.as_python().kind == "program" else hook.variables()
        profile = capture(
            target, engine, user_code=user_code, kind="isa", environment=entry, draft=draft
        )
        libraries = profile.libraries
        assert libraries is not None
        unasked = libraries.loaded
        if _take_answers(libraries, hook.folder):
            unasked = [each for each in unasked if KNOWN[each.name].asking_may_abort]
        if unasked:
            _ask_a_stand_in(replace(libraries, loaded=unasked), hook.folder)
    libraries.loaded += _other_files(profile, libraries)
    with stage("reading the libraries", len(libraries.loaded)) as advance:
        for library in libraries.loaded:
            if library.role != "openmp" and library.compiled is None:
                read_compiled(library)
            advance(1)
    return profile


def _take_answers(libraries: Libraries, folder: Path) -> bool:
    try:
        answered = msgspec.json.decode((folder / answers.ANSWERS).read_bytes(), type=Libraries)
    except (OSError, msgspec.DecodeError):
        return False
    (folder / answers.ANSWERS).unlink()
    libraries.settings.update(answered.settings)
    for answer in answered.loaded:
        for library in libraries.loaded:
            if library.name == answer.name and set(library.files) & set(answer.files):
                library.version = answer.version or library.version
                library.configured_threads = answer.configured_threads
                # The names of the functions that ran outrank an answer that contradicts them.
                if library.selected in (None, answer.selected):
                    library.kernel, library.selected = answer.kernel, answer.selected
    return True


def _ask_a_stand_in(libraries: Libraries, folder: Path) -> None:
    """For a target that is not Python, that ended before it could answer, or that must not."""
    given = {
        name: value
        for adapter in KNOWN.values()
        for switch in adapter.switches
        if switch.name in libraries.settings
        for name, value in switch.environment(libraries.settings[switch.name], os.environ).items()
    }
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(
            [sys.executable, "-P", "-m", answers.__name__, folder],
            input=msgspec.json.encode(libraries),
            env={**os.environ, **given},
            capture_output=True,
            timeout=_PATIENCE,
        )
    _take_answers(libraries, folder)


def _other_files(profile: Profile, libraries: Libraries) -> list[LoadedLibrary]:
    """The user's own binaries, and any other that did a visible part of the work."""
    amounts: defaultdict[str, float] = defaultdict(float)
    for count in profile.counts or []:
        if count.function is not None:
            file = profile.functions[count.function].library
            amounts[file] += sum(count.work.instructions.values())
    for sample in profile.sampling.samples if profile.sampling else []:
        if sample.function is not None and sample.instructions and not profile.counts:
            file = profile.functions[sample.function].library
            amounts[file] += sample.seconds
    least = _VISIBLE_SHARE * sum(amounts.values())
    files = {file for file, amount in amounts.items() if amount > least}
    for file in profile.sampling.libraries if profile.sampling else []:
        if not file.startswith(_NOT_THE_USERS) and not is_installed(file):
            files.add(file)
    files -= {file for library in libraries.loaded for file in library.files}
    return [
        LoadedLibrary(os.path.basename(file), [file]) for file in sorted(files) if file[:1] == "/"
    ]


# Libraries greet and warn as they load; what a probe says is of no use to the user.
_PROBE = """\
import os, sys, time
os.dup2(os.open(os.devnull, os.O_WRONLY), 1); os.dup2(1, 2)
if not sys.flags.safe_path: sys.path[0] = os.devnull
import {module}
{setup}
for expression in {expressions!r}:
    step = eval("lambda: " + expression)
    step()
    # By CPU time, to get samples on a busy machine too: this thread's, unless it only waits.
    own, everyone = time.thread_time() + 0.15, time.process_time() + 0.6
    while time.thread_time() < own and time.process_time() < everyone: step()
"""


def examine_installed(engine: str = "auto", python: str = sys.executable) -> Profile:
    """Each library has a process to itself, so that generated code has only one possible maker."""
    merger, probed, failed = Merger(), [], []
    modules = [adapter.probe.module for adapter in KNOWN.values() if adapter.probe]
    installed = installed_in(python, modules)
    for adapter in KNOWN.values():
        if adapter.probe is None or adapter.probe.module not in installed:
            continue
        module = adapter.probe.module
        target = Target("code", _PROBE.format(**adapter.probe._asdict()), python=(python,))
        # Counting would spend most of its time on the imports.
        profile = examine(target, "sample" if engine == "auto" else engine)
        if profile.exit_status:
            failed.append(module)
        else:
            probed.append(module)
            merger.add(_without_the_probe(profile), module)
    if not probed:
        raise FloplineError(
            "no numerical library could be probed; check that `import numpy` works, "
            "or give a program to examine"
        )
    merged = merger.result()
    merged.command, merged.processes = [], []
    merged.notes = [f"The work shown is that of a small probe in each of: {', '.join(probed)}."]
    merged.notes += [f"The probe of {name} failed; try `import {name}`." for name in failed]
    return merged


def _without_the_probe(profile: Profile) -> Profile:
    """Hides the probe's own lines, and gives generated code to its maker before more are added."""
    profile.frames = [replace(frame, user=False) for frame in profile.frames]
    profile.sources = {}
    makers = jit_makers(profile.libraries.loaded if profile.libraries else [])
    if len(makers) == 1:
        label = f"[jit of {makers[0].name}]"
        makers[0].files.append(label)
        profile.functions = [
            replace(each, library=label) if each.library == JIT else each
            for each in profile.functions
        ]
        if profile.sampling and JIT in profile.sampling.threads:
            profile.sampling.threads[label] = profile.sampling.threads.pop(JIT)
    return profile


_ROUNDS = 3
_LONG_RUN = 5.0  # seconds; a longer program is run once under each switch
_STOP_REQUESTS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)

# CPU seconds by library and "set/width".
Executed = Callable[[Profile], dict[str, dict[InstructionKind, float]]]


def plan(
    working: Iterable[LoadedLibrary], libraries: Libraries, supported: list[str]
) -> list[Trial]:
    """The first has no switch. None asks for a set that the CPU or the library lacks."""
    trials: dict[tuple[str | None, str | None], Trial] = {
        (None, None): Trial(None, None, {}, [], {})
    }
    for library in working:
        adapter = KNOWN[library.name]
        for asked, switches in adapter.choices(library).items():
            held = adapter.jit or not adapter.dispatches or asked in (library.compiled or [])
            if held and asked in supported and rank(asked) <= rank(libraries.widest or ""):
                environment: dict[str, str] = {}
                for switch, value in switches.items():
                    environment |= switch.environment(value, {**os.environ, **environment})
                trials[library.name, asked] = Trial(library.name, asked, environment, [], {})
    return list(trials.values())


def run_trials(
    target: Target, trials: list[Trial], executed: Executed, announce: Callable[[Trial], None]
) -> None:
    """Takes turns, so that a change in the machine's load falls on every switch alike."""
    for turn in range(-1, _ROUNDS):
        for trial in trials:
            # Another build of a library may have to be unpacked, so its first run is not timed.
            is_build = trial.library is not None and not KNOWN[trial.library].dispatches
            if trial.exit_status or (turn < 0 and not is_build):
                continue
            announce(trial)
            profile = capture(target, "sample", kind="isa", environment=trial.environment)
            trial.exit_status = profile.exit_status or 0
            # A JVM or a shell turns a signal into a status above 128.
            if -trial.exit_status in _STOP_REQUESTS or trial.exit_status - 128 in _STOP_REQUESTS:
                return
            if turn < 0 and not trial.exit_status:
                continue
            loaded = profile.libraries.loaded if is_build and profile.libraries else ()
            trial.loaded = next((e.selected for e in loaded if e.name == trial.library), None)
            trial.seconds.append(profile.seconds or 0.0)
            for library, amounts in executed(profile).items():
                sampled = trial.sampled.setdefault(library, {})
                for kind, seconds in amounts.items():
                    sampled[str(kind)] = sampled.get(str(kind), 0.0) + seconds
        if trials[0].exit_status or max(trials[0].seconds[:1], default=0) > _LONG_RUN:
            return
