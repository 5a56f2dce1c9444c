"""More threads did a library's work than there are CPUs to run them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.library_use import Use, libraries_of
from flopline.analysis.selection import Selection
from flopline.analysis.thread_time import recorded_samples, usable_cpus
from flopline.libraries.registry import KNOWN
from flopline.profile.code import is_spin_loop
from flopline.profile.model import Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_LEAST_QUEUED = 0.2  # of their running time
_LEAST_SPINNING = 0.1  # of the run's CPU time


def find_oversubscription(analysis: Analysis) -> list[Finding]:
    profile = analysis.profile
    if profile.host is None or profile.sampling is None:
        return []
    quota = profile.host.cpu_quota or math.inf
    cpus = usable_cpus(profile)
    throttled = quota < profile.host.allowed_cpus
    processes = _working_processes(profile)
    # Spinning threads give an OpenMP runtime time too, so the busiest real library speaks first.
    for use in sorted(analysis.hot_library_uses, key=lambda use: use.library.role == "openmp"):
        threads = use.threads or 1
        if threads == 1 or not _too_many(processes * threads, cpus) or _sizes_itself(use):
            continue
        # Threads that took turns did not queue. The scheduler does not count a quota's pauses.
        queued = _queued_seconds(use.part)
        if throttled or queued >= _LEAST_QUEUED * (use.part.measures.cpu_seconds or math.inf):
            return [_finding(use, threads, processes, cpus, throttled, queued)]
    return _rival_pools(analysis, cpus)


def _rival_pools(analysis: Analysis, cpus: float) -> list[Finding]:
    """Each pool fits, but the idle one spins on the CPUs that the other needs."""
    pools = [use for use in analysis.hot_library_uses if use.library.role and _is_called_pool(use)]
    if len(pools) < 2 or analysis.profile.sampling is None:
        return []
    sampled = analysis.profile.sampling.threads
    sizes = [max(2, *(sampled.get(file, 0) for file in use.library.files)) for use in pools]
    threads = 1 + sum(size - 1 for size in sizes)  # they share the calling thread
    together = Selection(
        analysis,
        [count for use in pools for count in use.part.counts],
        [sample for use in pools for sample in use.part.samples],
    )
    queued = _queued_seconds(together)
    if threads <= cpus or queued < _LEAST_QUEUED * (together.measures.cpu_seconds or math.inf):
        return []
    names = [use.library.name for use in pools]
    owners = f"copies of {names[0]}" if len(set(names)) == 1 else f"libraries ({', '.join(names)})"
    message = (
        f"{len(pools)} {owners} each keep a thread pool, and one spins while another works: "
        f"{threads} threads on {cpus:g} CPU{'s' * (cpus != 1)}. "
        f"They queued for {units.seconds(queued)} in all."
    )
    switches = " and ".join(dict.fromkeys(f"{_thread_switch(use)}=1" for use in pools))
    remedy = f"Make the calls that alternate through one library, or set {switches}."
    evidence: dict[str, object] = {
        "library": names[0],
        "pools": [use.library.files[0] for use in pools],
        "threads": threads,
        "processes": 1,
        "cpus": cpus,
        "queued_seconds": queued,
    }
    return [Finding("oversubscribed", message, remedy, *together.main_line(), evidence)]


def _is_called_pool(use: Use) -> bool:
    """Its own threads took a real share of the CPU time, and the program did call it.

    A pool also spins for a moment after its import. A BLAS on OpenMP has no threads of its own,
    but then its workers spin in that one runtime.
    """
    workers = Selection(
        use.part.analysis, samples=[each for each in use.part.samples if each.worker]
    )
    spinning = [part for each, part in workers.by_function().items() if is_spin_loop(each)]
    called = use.part.measures.flops or any(not each.worker for each in use.part.samples)
    return bool(called) and sum(part.time_share for part in spinning) >= _LEAST_SPINNING


def _too_many(threads: int, cpus: float) -> bool:
    """A calling thread beside a pool that fits is not too many."""
    return threads >= min(2 * cpus, max(1.5 * cpus, cpus + 2))


def _thread_switch(use: Use) -> str:
    """A library that is linked into another runs on its host's threads."""
    loaded = libraries_of(use.part.profile).loaded
    sharing = [KNOWN.get(each.name) for each in loaded if each.files[0] in use.library.files]
    hosts_first = sorted(filter(None, sharing), key=lambda each: each.hosts is not None)
    return next(
        (each.thread_switch for each in hosts_first if each.thread_switch), "OMP_NUM_THREADS"
    )


def _sizes_itself(use: Use) -> bool:
    """Runtimes such as XLA pass work between several pools, each sized by the CPUs allowed."""
    if use.adapter:
        return use.adapter.thread_switch is None
    return use.is_unclaimed_jit or use.is_interpreter


def _working_processes(profile: Profile) -> int:
    """How many worked at the same time."""
    most = max((process.flops or 0 for process in profile.processes), default=0)
    if most:
        working = [each for each in profile.processes if (each.flops or 0) >= 0.1 * most]
    else:
        working = [each for each in profile.processes[1:] if (each.threads or 1) > 1]
    overlapped = sum(process.seconds or 0 for process in working) > (profile.seconds or math.inf)
    return len(working) if overlapped else 1


def _queued_seconds(part: Selection) -> float:
    line_of, lines, samples = (
        part.analysis.stack_lines,
        part.by_line(),
        recorded_samples(part.profile),
    )
    return sum(s.seconds for s in samples if s.queued and line_of[s.stack] in lines)


def _finding(
    use: Use, threads: int, processes: int, cpus: float, throttled: bool, queued: float
) -> Finding:
    who = f"{processes} processes of {threads} threads" if processes > 1 else f"{threads} threads"
    limit = "the cgroup's quota" if throttled else "the affinity mask"
    message = (
        f"{who} work in {use.library.name}, but {limit} allows {cpus:g} CPU{'s' * (cpus != 1)}."
    )
    if queued:
        message += f" They queued for {units.seconds(queued)} in all."
    each = max(int(cpus // processes), 1)
    switch = _thread_switch(use)
    remedy = f"Set {switch}={each}, and raise no thread count or pool size above that in the code."
    evidence: dict[str, object] = {
        "library": use.library.name,
        "threads": threads,
        "processes": processes,
        "cpus": cpus,
        "queued_seconds": queued,
    }
    return Finding("oversubscribed", message, remedy, *use.part.main_line(), evidence)
