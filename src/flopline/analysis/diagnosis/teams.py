"""Turns the CPU time of a statement's native threads into wall time, and explains their waits.

Work that a team shares evenly would take its CPU time over the number of threads. Whatever more
the calling thread spent in it, at work, spinning or asleep, is synchronisation.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from flopline import units
from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.analysis.diagnosis.kernel import is_in_kernel
from flopline.analysis.thread_time import by_thread, usable_cpus
from flopline.profile.code import Function, awaits_work
from flopline.profile.counts import Count
from flopline.profile.lines import frames_called
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

# Where threads wait for each other without sleeping. Each pattern is of "library name".
_RUNTIMES = {
    "MPI": r"/(lib(mpi|mpich|open-pal|open-rte|pmix|uc[pst]|fabric|psm2?)[-._]|mca_)[^/]* ",
    "OpenMP": r"/lib[gi]?omp5?[-.][^/]* | (__kmp|gomp_)",
    "OpenBLAS": r" (blas_thread_server|exec_blas(_async(_wait)?)?|inner_(advanced_)?thread)(\.|$)",
    "TBB": r"/libtbb[-.][^/]* ",
    "Numba": r"/numba/np/ufunc/(workqueue|omppool|tbbpool)",
    "a thread pool": r" (__)?(sched_yield|pthread_(spin_lock|barrier_wait)|lll_lock_)",
}
_LOCKS = re.compile(r"(?i)(GOMP|kmpc)_(end_)?(critical|atomic)|omp_(un)?set_(nest_)?lock|spin_lock")
_SPREADING = {
    "MPI": "Give each rank the same amount of work between two exchanges.",
    "OpenMP": "Give each thread the same amount of work: deal out the iterations in small chunks, "
    "as with `schedule(dynamic)`.",
    "Numba": "`prange` gives each thread one run of iterations. Interleave long and short ones, or "
    "call `numba.set_parallel_chunksize`.",
}
_REAL_SHARE = 0.1  # of the team's work
_CROWDED = 0.3  # more runnable threads than CPUs, on average


@cache
def runtime_of(function: Function) -> str | None:
    text = f"{function.library} {function.name}"
    return next((name for name, pattern in _RUNTIMES.items() if re.search(pattern, text)), None)


def seconds_of(samples: Iterable[Sample]) -> float:
    return sum(sample.seconds for sample in samples)


@dataclass
class Team:
    """The threads of one statement."""

    working: list[Sample]  # in the program's instructions, or in the kernel for them
    blocked: list[Sample]  # of calling threads, for anything but their workers
    causes: list[Cause] = field(default_factory=list)
    shared: set[int | None] = field(default_factory=set)  # the functions that workers ran
    pace: float = 1.0  # wall seconds for each CPU second in those

    def wall_seconds(self, samples: list[Sample]) -> float:
        return sum(s.seconds * (self.pace if s.function in self.shared else 1) for s in samples)


def team_of(analysis: Analysis, samples: list[Sample], counts: Sequence[Count]) -> Team:
    working, spinning = _apart(analysis, [each for each in samples if each.state != "waiting"])
    asleep = [each for each in samples if each.state == "waiting" and not each.worker]
    team = Team(working, asleep, shared={each.function for each in working if each.worker})
    if in_mpi := [s for s in spinning if not s.worker and _runtime(analysis, s) == "MPI"]:
        team.causes.append(_between_ranks(analysis, in_mpi))
        spinning = [each for each in spinning if _runtime(analysis, each) != "MPI"]
    callers = max(len(by_thread(each for each in samples if not each.worker)), 1)
    # Counts tell of threads whose share was too small to be sampled, but not whose they were.
    counted = {
        count.function: count.threads
        for count in sorted(counts, key=lambda count: count.threads)
        if count.threads > 1 and len(analysis.python_threads) <= 1
    }
    team.shared |= counted.keys() & {each.function for each in working}
    held = seconds_of(each for each in spinning if not each.worker)
    work = [each for each in working if each.function in team.shared]
    crowding = _crowding(analysis, samples) if team.shared or spinning else None
    if team.shared or analysis.has_asynchronous_work:
        held += _take(team, [s for s in team.blocked if _waits_for_workers(analysis, s)])
    if crowding and (team.shared or spinning):
        held += _take(team, [each for each in team.blocked if each.doing == "cpu"])

    members = by_thread([*work, *(each for each in spinning if not each.worker)])
    size = max(len(members) / callers, 1 + any(s.worker for s in work) * (not members), 1)
    for function, threads in counted.items():
        if seconds_of(s for s in work if s.function == function) > _REAL_SHARE * seconds_of(work):
            size = max(size, threads)
    size = min(size, usable_cpus(analysis.profile))
    even = seconds_of(work) / size
    took = held + seconds_of(each for each in work if not each.worker)
    took += _take_sleep(team, even - took)
    if analysis.has_asynchronous_work or all(each.worker for each in samples):
        took = even  # the wait for this work is on another line, or there is none
    if work:
        team.pace = min(even, took) / (seconds_of(work) or 1)
        team.working = [s for s in working if team.pace or s.function not in team.shared]
    if took > even:
        busiest = max(by_thread(work).values(), default=0.0) * callers
        uneven = min(max(busiest, even), took) - even
        waited = took - even - uneven
        if not crowding:  # then it was other programs that kept its workers from the CPUs
            waited = max(waited - _queued_workers(analysis, samples), 0.0)
        runtime = _pool(analysis, spinning, work)
        team.causes.append(_imbalance(runtime, uneven, even, size))
        team.causes.append(_overhead(analysis, runtime, waited, spinning, crowding))
    return team


def _runtime(analysis: Analysis, sample: Sample) -> str | None:
    index = sample.function
    return None if index is None else runtime_of(analysis.profile.functions[index])


def _apart(analysis: Analysis, running: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Those that worked, and those that spun. A spinning thread also keeps yielding its CPU."""
    spinners = {each.worker for each in running if _runtime(analysis, each)}
    if not any(each.worker and not is_in_kernel(analysis, each) for each in running):
        spinners.add(True)
    working: list[Sample] = []
    spinning: list[Sample] = []
    for each in running:
        yields = each.worker in spinners and each.doing != "faults" and is_in_kernel(analysis, each)
        (spinning if yields or _runtime(analysis, each) else working).append(each)
    return working, spinning


def _waits_for_workers(analysis: Analysis, sample: Sample) -> bool:
    called = frames_called(analysis.profile, sample.stack)
    return sample.doing == "lock" and not awaits_work(called or [])


def _take(team: Team, samples: list[Sample]) -> float:
    taken = set(map(id, samples))
    team.blocked = [each for each in team.blocked if id(each) not in taken]
    return seconds_of(samples)


def _take_sleep(team: Team, most: float) -> float:
    """However the caller slept, it was not waiting for as long as its workers needed."""
    asleep = seconds_of(each for each in team.blocked if each.doing != "gil")
    if most <= 0 or not asleep:
        return 0.0
    left = max(1 - most / asleep, 0.0)
    team.blocked = [
        each if each.doing == "gil" else replace(each, seconds=left * each.seconds)
        for each in team.blocked
    ]
    return min(most, asleep)


def _recorded(analysis: Analysis, samples: list[Sample]) -> list[Sample]:
    """All that was recorded under their stacks, with the time that threads queued for a CPU."""
    stacks = {each.stack for each in samples}
    return [each for stack in stacks for each in analysis.recorded_by_stack.get(stack, [])]


def _queued_workers(analysis: Analysis, samples: list[Sample]) -> float:
    return seconds_of(s for s in _recorded(analysis, samples) if s.queued and s.worker)


def _crowding(analysis: Analysis, samples: list[Sample]) -> float | None:
    """How many of the program's own threads were runnable, if that is more than it has CPUs."""
    recorded = _recorded(analysis, samples)
    calling = [each for each in recorded if not each.worker]
    wall = min(seconds_of(calling), analysis.profile.seconds or 0.0)
    runnable = seconds_of(each for each in recorded if each.queued or each.state != "waiting")
    crowded = wall and runnable / wall > usable_cpus(analysis.profile) + _CROWDED
    return runnable / wall if crowded else None


def _pool(analysis: Analysis, spinning: list[Sample], work: list[Sample]) -> str:
    profile = analysis.profile
    functions = [profile.functions[each.function] for each in work if each.function is not None]
    if any("parfor" in each.name for each in functions):
        return "Numba"
    if any(re.search(r"\._omp_fn\.|omp_outlined", each.name) for each in functions):
        return "OpenMP" if analysis.python_threads == {} else "a library's OpenMP"
    spent: defaultdict[str, float] = defaultdict(float)
    for each in spinning:
        if (runtime := _runtime(analysis, each)) and runtime != "a thread pool":
            spent[runtime] += each.seconds
    runtime = max(spent, key=spent.__getitem__, default="a thread pool")
    return "a library's OpenMP" if runtime == "OpenMP" and analysis.python_threads else runtime


def _imbalance(runtime: str, seconds: float, even: float, threads: float) -> Cause:
    ratio = 1 + seconds / even if even else 1.0
    return Cause(
        CauseId.SYNCHRONISATION,
        seconds,
        f"The busiest of {threads:.0f} threads of {runtime} has {units.ratio(ratio)} the "
        "mean work, "
        "and the others wait for it.",
        {"kind": "imbalance", "runtime": runtime, "threads": round(threads), "imbalance": ratio},
        _SPREADING.get(
            runtime,
            "The call keeps only some of its threads busy. Run independent calls side by side, "
            "with one thread each.",
        ),
        seconds,
    )


def _overhead(
    analysis: Analysis, runtime: str, seconds: float, spinning: list[Sample], crowding: float | None
) -> Cause:
    switch = {"OpenBLAS": "OPENBLAS_NUM_THREADS", "Numba": "NUMBA_NUM_THREADS"}.get(runtime)
    switch = switch or ("OMP_NUM_THREADS" if "OpenMP" in runtime else None)
    fewer = f"use fewer threads, as with {switch}=1" if switch else "use fewer threads"
    evidence: dict[str, object] = {"runtime": runtime, "spinning_seconds": seconds_of(spinning)}
    if crowding:
        cpus = usable_cpus(analysis.profile)
        evidence |= {"kind": "oversubscription", "runnable_threads": crowding, "cpus": cpus}
        explanation = (
            f"{crowding:.1f} threads were runnable on {cpus:g} CPU{'s' * (cpus != 1)}, so those of "
            f"{runtime} waited for each other; they spun for {units.seconds(seconds_of(spinning))}."
        )
        remedy = f"Keep all pools together within the CPUs: {fewer}."
    elif seconds_of(s for s in spinning if _is_locking(analysis, s)) > _REAL_SHARE * seconds_of(
        spinning
    ):
        evidence["kind"] = "lock"
        explanation = (
            f"The threads of {runtime} spent {units.seconds(seconds)} taking turns at a lock."
        )
        remedy = (
            "Give each thread data of its own and combine it at the end, as a `reduction` does, "
            "instead of a critical section for each step."
        )
    else:
        evidence["kind"] = "thread pool"
        explanation = f"The caller waited {units.seconds(seconds)} for the threads of {runtime} "
        explanation += "to start and to meet again."
        remedy = f"Make the parallel pieces fewer and larger, or {fewer}."
    return Cause(CauseId.SYNCHRONISATION, seconds, explanation, evidence, remedy, 0.8 * seconds)


def _is_locking(analysis: Analysis, sample: Sample) -> bool:
    index = sample.function
    return index is not None and bool(_LOCKS.search(analysis.profile.functions[index].name))


def _between_ranks(analysis: Analysis, samples: list[Sample]) -> Cause:
    """The slowest rank waits least, and what it still spends is the exchange itself."""
    seconds, waits = seconds_of(samples), sorted(by_thread(samples).values())
    ranks = max(len({each.rank for each in analysis.profile.processes} - {None}), len(waits), 1)
    mean, least = seconds / ranks, waits[0] if len(waits) == ranks else 0.0
    evidence: dict[str, object] = {"runtime": "MPI", "ranks": ranks, "mean_seconds": mean}
    cause = Cause(CauseId.SYNCHRONISATION, seconds, "", evidence | {"kind": "communication"})
    cause.explanation = f"A rank spent {units.seconds(mean)} in MPI, on average."
    if ranks > 1 and waits and least < mean / 2:
        cause.evidence |= {"kind": "imbalance", "least_seconds": least, "most_seconds": waits[-1]}
        cause.explanation = (
            f"One of {ranks} ranks spent {units.seconds(waits[-1])} in MPI and another "
            f"{units.seconds(least)}, so they wait for the slowest."
        )
        cause.remedy, cause.gain_seconds = _SPREADING["MPI"], mean - least
    elif ranks > 1:
        cause.remedy = "Send fewer, larger messages, or compute while they are under way."
        cause.gain_seconds = mean / 2
    return cause


def with_waits_at_the_work(analysis: Analysis, samples: list[Sample]) -> list[Sample]:
    """For a program without Python lines, whose statements are native functions.

    The main thread's waits for its workers are shared among the functions that those ran.
    """
    working, spinning = _apart(analysis, [each for each in samples if each.state != "waiting"])
    shares: defaultdict[int | None, float] = defaultdict(float)
    for each in working:
        shares[each.function] += each.seconds * each.worker
    if not (whole := sum(shares.values())):
        return samples
    spinning = [each for each in spinning if _runtime(analysis, each) != "MPI"]
    waits = [each for each in samples if each.doing in ("lock", "cpu")]
    waits += (each for each in spinning if not each.worker)
    moved = set(map(id, [*waits, *spinning]))
    kept = [each for each in samples if id(each) not in moved]
    for function, share in shares.items():
        kept += (
            replace(
                each,
                function=function,
                state="waiting",
                doing="lock",
                seconds=each.seconds * share / whole,
                samples=round(each.samples * share / whole),
            )
            for each in waits
            if share
        )
    return kept
