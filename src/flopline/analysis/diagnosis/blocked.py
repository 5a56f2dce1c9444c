"""Explains the time for which a statement's calling threads were blocked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.analysis.diagnosis.remedies import Author, author_of
from flopline.analysis.diagnosis.teams import seconds_of
from flopline.analysis.thread_time import by_thread, usable_cpus
from flopline.profile.code import awaits_work
from flopline.profile.lines import Location, frames_called, label_of
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_OVERLAPPED = 0.85  # of a wait, which is what batching or overlapping some of them saves
_BRIEF_TURNS = 0.2  # a thread's own work over its wait for the GIL
_LEAST_SAMPLES = 3  # that found a pool with so many threads at work


def explain(analysis: Analysis, samples: list[Sample], working_seconds: float) -> list[Cause]:
    kinds: defaultdict[str | None, list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.seconds:
            kinds[_kind(analysis, sample)].append(sample)
    kinds.pop("aside", None)
    causes = []
    for kind, alike in kinds.items():
        if kind == "gil":
            causes.append(_gil(analysis, alike, working_seconds))
        elif kind in ("lock", "barrier"):
            causes.append(_contention(kind, alike))
        elif kind == "thread":
            causes.append(_for_a_thread(alike))
        elif kind == "results":
            causes.append(_results(analysis, alike))
        else:
            causes.append(_waiting(analysis, kind, alike))
    return causes


def _kind(analysis: Analysis, sample: Sample) -> str | None:
    """A thread that is blocked `aside`, while the main one works on, holds nothing up."""
    if sample.doing in ("gil", "cpu", None):
        return sample.doing
    called = frames_called(analysis.profile, sample.stack) or []
    # SimpleQueue is written in C, so no frame tells its `get` from a lock.
    awaits = awaits_work(called) or (
        sample.doing == "lock" and ".get(" in _source(analysis, sample)
    )
    if sample.doing == "lock" and not awaits and (sample.beside or sample.stack is None):
        if sample.stack is None:  # without Python's frames, a lock looks like a join
            return "thread"
        return "barrier" if any("Barrier." in each.function for each in called) else "lock"
    if sample.aside:
        return "aside"
    if sample.beside and (awaits or sample.doing in ("child", "sleep")):
        return "results"
    if any(each.file.endswith("/subprocess.py") for each in called):
        return "child"
    return "timeout" if sample.doing == "lock" else sample.doing


def _source(analysis: Analysis, sample: Sample) -> str:
    return source_at(analysis, *analysis.stack_lines[sample.stack])


def _wall(samples: Iterable[Sample]) -> float:
    """Threads that wait side by side delay the run only once."""
    return sum(each.seconds / each.waiters for each in samples)


def _waiting(analysis: Analysis, kind: str | None, samples: list[Sample]) -> Cause:
    seconds = seconds_of(samples)
    time, evidence = (
        units.seconds(seconds),
        {"kind": _WAITS[kind][0], "wall_seconds": _wall(samples)},
    )
    _, explanation, remedy = _WAITS[kind]
    cause = Cause(CauseId.WAITING, seconds, explanation.format(time), evidence, remedy)
    if kind is None:  # it may as well have been the GIL, or another thread
        alone = all((each.threads or 1) == 1 for each in analysis.profile.processes)
        cause.id = CauseId.WAITING if alone else CauseId.UNEXPLAINED
    elif kind != "cpu":
        cause.gain_seconds = _OVERLAPPED * _wall(samples)
    return cause


_WAITS: dict[str | None, tuple[str, str, str | None]] = {
    None: ("unknown", "The thread was blocked for {}; this profile does not say on what.", None),
    "cpu": (
        "no free CPU",
        "It waited {} for a CPU, because the program has more busy threads than CPUs.",
        None,
    ),
    "sleep": (
        "sleep",
        "The thread slept for {}, while no other was at work.",
        "Wait for the event itself instead of polling; or batch the requests, or overlap them in "
        "threads.",
    ),
    "timeout": (
        "idle threads",
        "The thread waited {} for an event or a result, while no other was at work.",
        "Start the next piece of work before waiting for this one, or shorten the timeout.",
    ),
    "io": (
        "input and output",
        "The thread was blocked for {} on a file, a pipe, a socket or a device.",
        "Ask for more at a time, or fetch ahead in another thread while this one computes.",
    ),
    "child": (
        "idle child",
        "The thread waited {} for a child process that was not computing.",
        "Start all the commands before waiting for any, or give one command all the work.",
    ),
}


def _contention(kind: str, samples: list[Sample]) -> Cause:
    """Spread evenly over all the threads, the wait would be no wait."""
    seconds = seconds_of(samples)
    gain = sum(each.seconds / max(each.beside + 1, each.waiters, 2) for each in samples)
    threads, time = round(seconds / gain), units.seconds(seconds)
    cause = Cause(
        CauseId.SYNCHRONISATION,
        seconds,
        f"Of {threads} threads, some waited {time} in all for a lock that another held.",
        {"kind": "lock", "threads": threads},
        "Hold the lock only while the shared data changes, and do the slow work outside it.",
        gain,
    )
    if kind == "barrier":
        cause.explanation = f"Of {threads} threads, some waited {time} in all for the slowest."
        cause.evidence |= {"kind": "imbalance", "runtime": "a barrier"}
        cause.remedy = (
            "Give each thread the same work between barriers, or take tasks from a queue."
        )
    return cause


def _for_a_thread(samples: list[Sample]) -> Cause:
    seconds = seconds_of(samples)
    return Cause(
        CauseId.SYNCHRONISATION,
        seconds,
        f"The thread waited {units.seconds(seconds)} for another to end, signal or release a lock.",
        {"kind": "thread"},
    )


def _results(analysis: Analysis, samples: list[Sample]) -> Cause:
    """The wait for other threads' work is on their lines, but for the time that some were idle."""
    seconds, waiting = seconds_of(samples), by_thread(samples)
    elsewhere = sum(s for thread, s in analysis.python_threads.items() if thread not in waiting)
    if elsewhere < _wall(samples) / 2:
        return Cause(
            CauseId.SYNCHRONISATION,
            seconds,
            f"The thread waited {units.seconds(seconds)} while a child process computed.",
            {"kind": "child"},
        )
    ticks: defaultdict[int, int] = defaultdict(int)
    for each in samples:
        ticks[each.beside] += each.samples
    seen = (at_work for at_work, number in ticks.items() if number >= _LEAST_SAMPLES)
    # More threads than CPUs might not have been quicker.
    pool = min(max(seen, default=1), usable_cpus(analysis.profile))
    is_main = waiting.keys() <= {each.pid for each in analysis.profile.processes}
    idle = sum(each.seconds * max(1 - each.beside / pool, 0) for each in samples) * is_main
    return Cause(
        CauseId.SYNCHRONISATION,
        idle,
        f"While it waited for {pool:g} workers, {units.share(idle / seconds)} of them had nothing "
        "to do, on average.",
        {"kind": "imbalance", "runtime": "a pool", "threads": pool, "waited_seconds": seconds},
        "Split the work into more, smaller tasks, and hand out the longest first.",
        idle,
    )


def _gil(analysis: Analysis, samples: list[Sample], working_seconds: float) -> Cause:
    by_line: defaultdict[Location, list[Sample]] = defaultdict(list)
    for each in samples:
        if each.holder is not None:
            by_line[analysis.stack_lines[each.holder]].append(each)
    seconds, wall = seconds_of(samples), _wall(samples)
    threads = 1 + seconds / wall
    evidence: dict[str, object] = {"threads": threads, "holder_file": None, "holder_line": None}
    if not by_line:
        explanation = f"Its threads waited {units.seconds(seconds)} for the GIL."
        return Cause(CauseId.GIL, seconds, explanation, evidence)
    line = max(by_line, key=lambda each: seconds_of(by_line[each]))
    stacks = {each.holder for each in by_line[line]}
    recorded = [each for stack in stacks for each in analysis.recorded_by_stack.get(stack, [])]
    holding = [s for s in recorded if not s.worker and not s.queued and s.doing != "gil"]
    own = {analysis.stack_lines[each.stack] for each in samples}
    # It needs the GIL only for moments, and waits out a switch interval for each.
    convoy = line not in own and working_seconds < _BRIEF_TURNS * seconds
    if not convoy and (held := seconds_of(holding)):
        true = 1 - seconds_of(each for each in holding if each.doing == "counting") / held
        seconds, wall = true * seconds, true * wall
    if line in own:
        # They cannot have waited longer than they worked, but for other programs on the CPUs.
        threads = max(threads, min(len(by_thread(samples)), 1 + max(s.waiters for s in samples)))
        if (
            most := (threads - 1) * seconds_of(s for s in holding if s.doing != "counting")
        ) < seconds:
            seconds, wall = most, wall * most / seconds
    doing, remedy = _letting_go(analysis, holding, convoy=convoy)
    side_by_side = threads if doing == "is blocked" else min(threads, usable_cpus(analysis.profile))
    gain = wall * (_OVERLAPPED if convoy else 1 - 1 / side_by_side)
    holder = "another on this line" if line in own else label_of(*line, analysis.file_names)
    explanation = (
        f"Of {threads:.0f} threads only one runs at a time: here they waited "
        f"{units.seconds(seconds)} for the GIL, held by {holder} while it {doing}."
    )
    evidence |= {"holder_file": line[0], "holder_line": line[1]}
    return Cause(
        CauseId.GIL, seconds, explanation, evidence, remedy if gain else None, gain or None
    )


def _letting_go(analysis: Analysis, holding: list[Sample], *, convoy: bool) -> tuple[str, str]:
    """What the holder of the GIL mostly does, and how to stop it from holding the others up."""
    profile, whole = analysis.profile, seconds_of(holding)
    sources = "".join(profile.sources.values())
    processes = "Use processes, as with `ProcessPoolExecutor`"
    if seconds_of(each for each in holding if each.state == "waiting") > whole / 2:
        if "PyDLL" in sources:
            return "is blocked", "Load the library with `ctypes.CDLL`, which releases the GIL."
        return "is blocked", f"{processes}, or have the extension release the GIL for this call."
    native = [each for each in holding if each.state == "native" and each.function is not None]
    if seconds_of(native) <= whole / 2:
        if convoy and "setswitchinterval" not in sources:
            return "runs Python", (
                "Move the busy thread's work to a process, or hand the GIL over sooner with "
                "`sys.setswitchinterval(0.0002)`."
            )
        return "runs Python", f"{processes}, or move the loop into code that releases the GIL."
    function = profile.functions[max(native, key=lambda each: each.seconds).function or 0]
    author = author_of(function, profile.sampling.libraries if profile.sampling else [])
    remedy = f"{processes}, or make fewer, larger calls on numeric arrays, which release the GIL."
    if author is Author.NUMBA:
        remedy = "Pass `nogil=True` where the Numba function that it calls is compiled."
    elif author is Author.COMPILED:
        remedy = "Release the GIL around the loop: `Py_BEGIN_ALLOW_THREADS`, or `with nogil`."
    return "runs native code", remedy
