"""Runs a target with its loops watched, and reads its snapshots from outside."""

import time
from collections.abc import Callable, Sequence
from dataclasses import astuple
from pathlib import Path

import msgspec

from flopline.capture.environment import build_of
from flopline.capture.launch import launch
from flopline.capture.loops import in_target, rewriting
from flopline.capture.loops.allocations import check_supported
from flopline.capture.startup_hook import StartupHook
from flopline.capture.target import Target
from flopline.capture.user_code import COMMAND, keep_sources
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.profile.loops import Loops
from flopline.profile.model import Gap, Profile


def watch_target(
    target: Target, include: Sequence[str], on_progress: Callable[[Profile], None] | None = None
) -> Profile:
    """`on_progress` gets each new snapshot while the target runs."""
    target = target.as_python()
    if target.kind == "program":
        raise FloplineError(
            f"`watch` finds loops in Python code, and {target.name} is given as an executable; "
            "name a script, `-m module` or `-c code`, alone or after `-- python` (under "
            "MPI: `mpiexec flopline watch app.py`)"
        )
    build = build_of(target.python[0])
    check_supported(build)
    settings = {"include": [*include], "target": astuple(target)}
    started = target if build.version >= (3, 12) else rewriting.bootstrapped(target)
    with StartupHook(f"{in_target.__name__}:start", settings) as hook:
        snapshot = hook.folder / in_target.SNAPSHOT
        with launch(started.command, hook.environment()) as process:
            seen = None
            while on_progress and process.poll() is None:
                if snapshot.exists() and seen != (seen := snapshot.stat().st_mtime_ns):
                    on_progress(_read(snapshot, target))
                time.sleep(0.05)
        profile = _read(snapshot, target)
    profile.host, profile.command = describe_host(), target.command
    profile.exit_status, profile.seconds = process.status, process.seconds
    running = profile.loops and any(loop.running for loop in profile.loops.watched)
    if running and (process.status or 0) >= 0:
        message = "The program ended inside a loop, so its last iterations are missing."
        profile.gaps.append(Gap(message, "End it with sys.exit instead of os._exit or exec."))
    return profile


def _read(snapshot: Path, target: Target) -> Profile:
    if not snapshot.exists():
        return Profile(kind="watch", loops=Loops())
    profile = msgspec.json.decode(snapshot.read_bytes(), type=Profile)
    if target.kind == "code":
        profile.sources[COMMAND] = target.name
    keep_sources(profile)
    return profile
