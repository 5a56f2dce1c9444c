"""More threads did a library's work than there are CPUs to run them."""

import math

from flopline import units
from flopline.analysis.attribution import samples_of, stack_lines
from flopline.analysis.finding import Finding
from flopline.analysis.library_use import Use, hot_uses, libraries_of
from flopline.libraries.registry import KNOWN
from flopline.profile.model import Profile

_LEAST_QUEUED = 0.2  # of their running time


def find(profile: Profile) -> list[Finding]:
    if profile.host is None or profile.sampling is None:
        return []
    quota = profile.host.cpu_quota or math.inf
    cpus = max(min(profile.host.allowed_cpus, quota), 1)
    throttled = quota < profile.host.allowed_cpus
    processes = _working_processes(profile)
    # Spinning threads give an OpenMP runtime time too, so the busiest real library speaks first.
    for use in sorted(hot_uses(profile), key=lambda use: use.library.role == "openmp"):
        threads = use.threads or 1
        if threads == 1 or not _too_many(processes * threads, cpus) or _sizes_itself(use):
            continue
        # Threads that took turns did not queue. The scheduler does not count a quota's pauses.
        queued = _queued_seconds(profile, use)
        if throttled or queued >= _LEAST_QUEUED * (use.part.measures.cpu_seconds or math.inf):
            return [_finding(use, threads, processes, cpus, throttled, queued)]
    return []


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


def _queued_seconds(profile: Profile, use: Use) -> float:
    line_of, lines = stack_lines(profile), use.part.by_line()
    return sum(s.seconds for s in samples_of(profile) if s.queued and line_of[s.stack] in lines)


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
