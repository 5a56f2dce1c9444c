"""Corrects the recorded samples, so that each line has the time that is its own.

A line is not to blame for other programs that keep it from a CPU. It does own the work that it
queued for an asynchronous library, even if that ran while a later line waited.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from flopline.profile.code import FLOPLINE
from flopline.profile.lines import Location, user_lines
from flopline.profile.model import Profile
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

# PoCL and XLA, as in native/engine/workers.c.
_ASYNCHRONOUS = re.compile(r"/(libpocl|libjax_common|xla_extension)[^/]*$")
_MOST_STACKS = 8  # among which one sample is shared


def recorded_samples(profile: Profile) -> list[Sample]:
    return profile.sampling.samples if profile.sampling else []


def recorded_by_stack(profile: Profile) -> dict[int | None, list[Sample]]:
    found: dict[int | None, list[Sample]] = {}
    for sample in recorded_samples(profile):
        found.setdefault(sample.stack, []).append(sample)
    return found


def by_thread(samples: Iterable[Sample]) -> dict[int, float]:
    """Their seconds by thread id. An old profile has no ids."""
    seconds: defaultdict[int, float] = defaultdict(float)
    for sample in samples:
        if whole := sum(sample.threads.values()):
            for thread, part in sample.threads.items():
                seconds[thread] += sample.seconds * part / whole
    return dict(seconds)


def python_threads(analysis: Analysis) -> dict[int, float]:
    """The seconds of each thread that had Python frames."""
    return by_thread(s for s in analysis.samples if s.stack is not None and not s.worker)


def samples_of(analysis: Analysis) -> list[Sample]:
    """The samples that every table is made from. None of them is `queued`."""
    samples = _where_it_ran(analysis.profile, _without_queueing(analysis.profile))
    return (
        _following_counts(analysis.profile, samples) if analysis.has_asynchronous_work else samples
    )


def is_engines(profile: Profile, sample: Sample) -> bool:
    """Whether it fell in the exact engine, or in instructions that the engine added."""
    function = None if sample.function is None else profile.functions[sample.function]
    return sample.doing == "counting" or bool(function and function.library == FLOPLINE)


def knows_true_times(profile: Profile) -> bool:
    """Whether its times are true, or the engine's share can be taken out of them."""
    sampling = profile.sampling
    return bool(sampling and (profile.time_basis != "counting" or sampling.knows_engine_share))


def usable_cpus(profile: Profile) -> float:
    host = profile.host
    return max(min(host.allowed_cpus, host.cpu_quota or host.allowed_cpus), 1) if host else 1e9


def working_wall_seconds(profile: Profile) -> float | None:
    """The run's wall time, less what it lost to other programs on its CPUs."""
    if not profile.seconds:
        return profile.seconds
    samples = recorded_samples(profile)
    running = [sample for sample in samples if sample.state != "waiting"]
    queued = sum(sample.seconds for sample in samples if sample.queued and not sample.worker)
    runnable = queued + sum(sample.seconds for sample in running if not sample.worker)
    # Threads that queue side by side delay the run only once.
    lost = queued / max(runnable / profile.seconds, 1)
    # The ranks of a job may each have had a machine.
    machines = len({process.rank for process in profile.processes}) or 1
    least = sum(sample.seconds for sample in running) / (usable_cpus(profile) * machines)
    if len(profile.processes) == 1:  # under one GIL, its threads interpret in turn
        least = max(least, sum(each.seconds for each in running if each.state == "interpreter"))
    return min(max(profile.seconds - lost, least), profile.seconds) or profile.seconds


def queued_share(profile: Profile) -> float | None:
    """The part of their runnable time for which all threads waited for a CPU."""
    samples = recorded_samples(profile)
    runnable = sum(each.seconds for each in samples if each.queued or each.state != "waiting")
    return sum(each.seconds for each in samples if each.queued) / runnable if runnable else None


def _without_queueing(profile: Profile) -> list[Sample]:
    """A line that queued behind its own workers would do so on an idle machine too.

    That part stays, as plain waiting: no line is quicker than its CPU time over all CPUs.
    """
    samples, line_of = recorded_samples(profile), user_lines(profile)
    cpus = usable_cpus(profile)
    queued: defaultdict[Location, float] = defaultdict(float)
    own_delay: defaultdict[Location, float] = defaultdict(float)
    for sample in samples:
        line = line_of[sample.stack]
        if sample.state != "waiting":
            own_delay[line] += sample.seconds / cpus
        if sample.queued and not sample.worker:
            queued[line] += sample.seconds
        elif not sample.worker:
            own_delay[line] -= sample.seconds
    kept = [sample for sample in samples if not sample.queued]
    for sample in samples:
        line = line_of[sample.stack]
        if sample.queued and not sample.worker and min(own_delay[line], queued[line]) > 0:
            share = min(own_delay[line] / queued[line], 1)
            kept.append(replace(sample, queued=False, doing="cpu", seconds=share * sample.seconds))
    return kept


def _where_it_ran(profile: Profile, samples: list[Sample]) -> list[Sample]:
    """An address is sampled some microseconds before its stack is read, maybe a line earlier.

    Where neither counts nor bursts found a native function on a line, its time there goes to the
    lines of the same Python function that have its counts.
    """
    if not profile.counts or not profile.traces or profile.gaps:
        return samples
    line_of = user_lines(profile)
    first_line = {(frame.file, frame.line): frame.first_line for frame in profile.frames}
    movable = {each.function for each in samples if _is_callers_own(each)}
    found = {(line_of[each.stack], each.function) for each in profile.traces}
    ran: defaultdict[object, Counter[int | None]] = defaultdict(Counter)
    for count in profile.counts:
        if count.function in movable and (line := line_of[count.stack]) in first_line:
            found.add((line, count.function))
            instructions = sum(count.work.instructions.values())
            ran[line[0], first_line[line], count.function][count.stack] += instructions
    kept = []
    for sample in samples:
        line = line_of[sample.stack]
        elsewhere = line in first_line and ran.get((line[0], first_line[line], sample.function))
        if not elsewhere or (line, sample.function) in found or not _is_callers_own(sample):
            kept.append(sample)
        else:
            kept += _shared(sample, dict((+elsewhere).most_common(_MOST_STACKS))) or [sample]
    return kept


def _is_callers_own(sample: Sample) -> bool:
    return sample.state == "native" and not sample.worker and sample.doing in (None, "counting")


def _shared(sample: Sample, weights: Mapping[int | None, int]) -> list[Sample]:
    """Among stacks."""
    whole = sum(weights.values())
    shares = ((stack, weight / whole) for stack, weight in weights.items())
    return [
        replace(
            sample, stack=at, seconds=share * sample.seconds, samples=round(share * sample.samples)
        )
        for at, share in shares
    ]


def has_asynchronous_work(profile: Profile) -> bool:
    """Whether the exact engine counted beside a library that works after its calls return."""
    libraries = profile.sampling.libraries if profile.sampling else []
    return profile.engine == "exact" and any(map(_ASYNCHRONOUS.search, libraries))


def _following_counts(profile: Profile, samples: list[Sample]) -> list[Sample]:
    """Shares the workers' time in each native function among the stacks that have its FLOPs.

    The sampler cannot see work being queued, and the engine can.
    """
    flops: defaultdict[int | None, Counter[int | None]] = defaultdict(Counter)
    for count in profile.counts or []:
        if count.work.flops and count.function is not None:
            flops[count.function][count.stack] += sum(count.work.flops.values())
    kept = []
    pooled: dict[tuple[int | None, str | None], Sample] = {}
    for sample in samples:
        if not sample.worker or sample.function not in flops or sample.doing == "faults":
            kept.append(sample)
        else:
            empty = replace(sample, seconds=0.0, samples=0, threads={})
            total = pooled.setdefault((sample.function, sample.doing), empty)
            total.add(sample)
    for (function, _), total in pooled.items():
        kept += _shared(total, flops[function])
    return kept
