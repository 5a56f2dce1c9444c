"""Replays saved operations on the CPU, in another process and within a budget of time.

That process is the program's Python. It calls `main`, with "time JOB" or "count JOB"
on each line of standard input. The program has ended by then, so a replay cannot change it.
"""

import os
import pickle
import statistics
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from time import perf_counter_ns

from msgspec.structs import replace

from flopline.capture.cpython import OWN_BUILD
from flopline.capture.exact import unavailable
from flopline.capture.operations.ledger import append_entry, read_entries
from flopline.capture.startup_hook import helper_command
from flopline.errors import FloplineError
from flopline.instructions import decoder_package
from flopline.libraries.recipes import Recipe, reason_for
from flopline.profile.operations import Replay

DEFAULT_SECONDS = 60.0
DEFAULT_MEGABYTES = 1000.0
_ON_THE_CPU = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
_OUT_OF_TIME = "the time budget ran out; raise --replay-seconds"


@dataclass(frozen=True)
class Budget:
    seconds: float = DEFAULT_SECONDS
    megabytes: float = DEFAULT_MEGABYTES

    def __post_init__(self) -> None:
        for value, unit in ((self.seconds, "seconds"), (self.megabytes, "megabytes")):
            if not isinstance(value, int | float) or not 0 < value < 1e9:
                raise FloplineError(
                    f"the replay's budget is {value!r} {unit}; give a positive number below 1e9"
                )

    @property
    def bytes(self) -> int:
        return max(1, round(self.megabytes * 1e6))


def replay(
    folder: Path, jobs: list[str], seconds: float, python: str = sys.executable
) -> dict[str, Replay]:
    """One call's time and FLOPs for each job. Times come first, and both in the order given."""
    deadline = time.monotonic() + seconds
    replays = dict.fromkeys(jobs, Replay(reason=_OUT_OF_TIME))
    log = folder / "replays"
    kinds = ["time"] if unavailable() else ["time", "count"]
    steps = [(step, job) for step in kinds for job in jobs]
    while steps and time.monotonic() < deadline:
        log.unlink(missing_ok=True)
        status = _run_replayer(python, log, steps, deadline - time.monotonic())
        entries = list(read_entries(log))
        for entry in entries:
            if "outcome" in entry:
                known = Replay() if entry["step"] == "time" else replays[entry["job"]]
                replays[entry["job"]] = replace(known, **entry["outcome"])
        if not status:
            break
        # It crashed. The job that it was at is given up, and another replayer takes the rest.
        step, culprit = (entries[-1]["step"], entries[-1]["job"]) if entries else steps[0]
        if step == "time" and replays[culprit].seconds is None:
            replays[culprit] = Replay(reason=f"its replay crashed, with status {status}")
        rest = steps[steps.index((step, culprit)) + 1 :]
        steps = [each for each in rest if each[1] != culprit]
    return replays


def _run_replayer(
    python: str, log: Path, steps: list[tuple[str, str]], seconds: float
) -> int | None:
    """Its exit status; None if it ran out of time or the user cut it short."""
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        return subprocess.run(
            helper_command(python, __name__, str(log), _decoder_folder()),
            input="".join(f"{step} {job}\n" for step, job in steps).encode(),
            env=os.environ | _ON_THE_CPU,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=min(seconds, 1e6),
        ).returncode
    return None


def _decoder_folder() -> str:
    """Counting needs a decoder. One build of it serves every Python, or every one with the GIL."""
    found = find_spec(decoder_package())
    return os.path.dirname(found.origin) if found and found.origin else ""


def _borrow_decoder(folder: str) -> None:
    parent, name = os.path.split(folder)
    fits = name and not (name == "iced_x86" and OWN_BUILD.free_threaded)
    spec = PathFinder.find_spec(name, [parent]) if fits else None
    if spec and spec.loader and not find_spec(name):
        sys.modules[name] = module = module_from_spec(spec)
        with suppress(ImportError):
            spec.loader.exec_module(module)


_FEWEST_RUNS, _MOST_RUNS = 5, 200
_ENOUGH, _TOO_LONG = 10_000_000, 500_000_000  # nanoseconds spent on one job


def time_once(recipe: Recipe) -> dict[str, object]:
    """The median of some runs after a first, which may have compiled or touched fresh memory."""
    ready = recipe.prepare()
    ready()()
    times: list[int] = []
    began = perf_counter_ns()
    while len(times) < _MOST_RUNS:
        run = ready()
        start = perf_counter_ns()
        result = run()
        end = perf_counter_ns()
        times.append(recipe.nanoseconds(result, end - start))
        del result
        if end - began > (_ENOUGH if len(times) >= _FEWEST_RUNS else _TOO_LONG):
            break
    return {"seconds": statistics.median(times) / 1e9, "through": recipe.through}


def count_once(recipe: Recipe) -> dict[str, object]:
    from flopline.capture.exact.inprocess import Counter

    ready = recipe.prepare()
    ready()()
    run = ready()
    with Counter() as counter:
        run()
    return {} if counter.findings()[1] else {"flops": counter.flops}


def main(path: str, decoder_folder: str) -> None:
    log = Path(path)
    _borrow_decoder(decoder_folder)
    warnings.simplefilter("ignore")
    for step, job in map(str.split, sys.stdin.read().splitlines()):
        append_entry(log, {"step": step, "job": job})
        try:
            with open(log.with_name(f"{job}.job"), "rb") as file:
                recipe = pickle.load(file)
            outcome = time_once(recipe) if step == "time" else count_once(recipe)
        except Exception as error:
            outcome = {"reason": reason_for(error)} if step == "time" else {}
        append_entry(log, {"step": step, "job": job, "outcome": outcome})
