"""Time per iteration, and the `slowdown` finding.

A line that computes is judged on its thread's CPU time, which other programs hardly change. Wall
time, less waits for a CPU, decides only where the thread waits longer, as for a device.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log
from statistics import median

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.loops.memory_growth import HOST, reused_rates
from flopline.analysis.loops.trend import (
    gradual_rate,
    index_at,
    rises_within_entries,
    slope,
    trend_of,
)
from flopline.analysis.loops.watched_loop import WatchedLoop
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.loops import Loop, Metric

# Where a trend is sought, as fractions of the iterations. It may start late, or pause.
_SPANS = [(0.05, 1), (0.6, 1), (0.025, 0.5), (0.01, 0.25)]
_STAGES = 8
_LEAST_RATIO = 1.5
_BRIEF_SECONDS = 0.25  # one swing of the scheduler can last this long, and double a loop's time
_LEAST_LOST_SECONDS = 0.02
_FEWEST_SAMPLES = 6


def per_iteration(loop: Loop, totals: Sequence[float]) -> list[float]:
    """For each interval between readings. One that flopline slowed takes the next one's value."""

    def rates(totals: Sequence[float]) -> list[float]:
        points = pairwise(zip(loop.iteration, totals, strict=True))
        return [(late - early) / (x1 - x0) for (x0, early), (x1, late) in points]

    values, inspected = rates(totals), rates(loop.gauges.get("inspected", [0] * len(totals)))
    clean = [at for at, share in enumerate(inspected) if share < 0.1] or range(len(values))
    return [values[clean[min(bisect_left(clean, at), len(clean) - 1)]] for at in range(len(values))]


def own_seconds(loop: Loop) -> list[float]:
    """Wall time per iteration, less the time spent waiting for a CPU that others held."""
    wall = per_iteration(loop, loop.seconds)
    if "runnable" not in loop.gauges or "thread_cpu" not in loop.gauges:
        return wall
    waits, cpu = (per_iteration(loop, loop.gauges[name]) for name in ("runnable", "thread_cpu"))
    triples = zip(wall, waits, cpu, strict=True)
    return [
        # The totals jump where another thread took over the loop.
        min(whole, max(whole - wait, used)) if used >= 0 and 0 <= wait <= 2 * whole else whole
        for whole, wait, used in triples
    ]


@dataclass(frozen=True)
class Stages:
    """The run after its warm-up, cut into stages of equally many intervals between readings."""

    loop: Loop
    edges: list[int]  # indices of readings

    def medians(self, intervals: Sequence[float]) -> list[float]:
        return [median(intervals[start:end]) for start, end in pairwise(self.edges)]

    def rates(self, total: Metric) -> list[float]:
        totals = self.loop.gauges.get(total, [0] * len(self.loop.iteration))
        return self.medians(per_iteration(self.loop, totals))

    @property
    def iterations(self) -> list[float]:
        return self.medians([(x0 + x1) / 2 for x0, x1 in pairwise(self.loop.iteration)])

    @property
    def seconds(self) -> list[float]:
        return self.medians(own_seconds(self.loop))

    @property
    def slowdown(self) -> float | None:
        early, *_, late = self.seconds
        return late / early if early > 0 else None


def stages_of(loop: Loop) -> Stages | None:
    first = index_at(loop.iteration, _SPANS[0][0] * loop.iteration[-1])
    intervals = len(loop.iteration) - 1 - first
    stages = min(_STAGES, intervals)
    if stages < 2:
        return None
    return Stages(loop, [first + intervals * stage // stages for stage in range(stages + 1)])


def _is_crowded(stages: Stages) -> bool:
    """Whether other programs took more of the CPUs at the end than at the start."""
    wall = stages.medians(per_iteration(stages.loop, stages.loop.seconds))
    waits, switches = (
        [rate / max(time, 1e-9) for rate, time in zip(stages.rates(name), wall, strict=True)]
        for name in ("runnable", "preempted")
    )
    return waits[-1] > waits[0] + 0.15 or switches[-1] > 2 * switches[0] + 50


def _least_ratio(seconds: float) -> float:
    """Of late to early time per iteration, for a slowdown in a stretch that took this long."""
    return _LEAST_RATIO * (2 if seconds < _BRIEF_SECONDS else 1)


def _has_trend(loop: Loop, intervals: Sequence[float], start: int, end: int) -> bool:
    # A running median, or one quick interval would lower the whole floor.
    reach = max(2, (end - start) // 5)
    values = [median(intervals[max(0, at - reach) : at + 1]) for at in range(end + 1)]
    length = loop.iteration[end] - loop.iteration[start]
    # In logarithms, since a cliff, as when an array outgrows a cache, multiplies what follows.
    rate = gradual_rate(loop, [log(max(each, 1e-12)) for each in values], start) or 0
    seconds = median(values[start:]) * length
    # Nothing follows a brief rise at the very end to show that it lasts.
    is_brief_end = seconds < _BRIEF_SECONDS and 2 * loop.iteration[start] > loop.iteration[-1]
    if is_brief_end or rate * length < log(_least_ratio(seconds)):
        return False
    return rises_within_entries(loop, start + 1, intervals[start:end])  # the median hides steps


def _rises(stages: Stages, intervals: Sequence[float], least: float, data_grows: bool) -> bool:
    """Whether a time per iteration has a trend that has not ended, to `least` times as long."""
    loop, seconds, xs = stages.loop, stages.medians(intervals), stages.loop.iteration
    spans = [[index_at(xs, fraction * xs[-1]) for fraction in span] for span in _SPANS]
    # A rise can pause, as when an array gets huge pages. It has not ended if the data still grows.
    late = spans[1][0]
    later = slope(xs[late + 1 :], intervals[late:]) * (xs[-1] - xs[late])
    if min(seconds) <= 0 or not (data_grows or later >= seconds[-1] / 12):
        return False
    if not any(_has_trend(loop, intervals, *span) for span in spans):
        return False
    # The rise must matter beside the whole of an iteration, waits included.
    growth = seconds[-1] - seconds[0]
    enough = max((least - 1) * seconds[0], (_LEAST_RATIO - 1) * min(stages.seconds))
    return growth >= enough and growth / 2 * loop.iterations >= _LEAST_LOST_SECONDS


def _slows(stages: Stages, on_cpu: bool, data_grows: bool) -> bool:
    loop, is_crowded = stages.loop, _is_crowded(stages)
    # A thread that spins until its helpers are done uses more CPU time when they get less.
    may_spin = is_crowded and loop.gauges.get("threads", [2])[-1] > 1
    least = 2 * _LEAST_RATIO if may_spin else _least_ratio(median(stages.seconds) * loop.iterations)
    if not on_cpu:
        # On a crowded machine it may only be waiting for threads that cannot get a CPU.
        work, seconds = stages.rates("process_cpu"), stages.seconds
        more_work = work[-1] - work[0] >= (seconds[-1] - seconds[0]) / 2
        if is_crowded and not more_work:
            return False
    intervals = per_iteration(loop, loop.gauges["thread_cpu"]) if on_cpu else own_seconds(loop)
    # A core's speed can halve and recover as its sibling thread is used and left.
    fixed_work = [max(each, 1e-9) for each in loop.gauges.get("pace", [1] * len(loop.iteration))]
    speeds = [2 * min(fixed_work) / (early + late) for early, late in pairwise(fixed_work)]
    steady = [time * speed for time, speed in zip(intervals, speeds, strict=True)]
    early, *_, late = stages.medians(speeds)
    clocks = (intervals, least * max(1, early / late)), (steady, least)
    return any(_rises(stages, *clock, data_grows) for clock in clocks)


def _growing_line(
    watched: WatchedLoop, stages: Stages, on_cpu: bool
) -> tuple[Location, float | None]:
    """The line whose time per iteration grew most, and its share of the late time."""
    loop, middle = watched.loop, _STAGES // 2
    wall = stages.medians(per_iteration(loop, loop.seconds))
    cpu = stages.rates("thread_cpu")
    clocks = [(cpu, [(each.stack, each.cpu) for each in loop.samples if each.cpu])] * on_cpu
    # Wall-clock samples pile up on the lines that wait for other threads, if those waits grow.
    has_helpers = sum(stages.rates("process_cpu")) > 1.1 * sum(cpu)
    if not (on_cpu and has_helpers and wall[-1] - wall[0] > 2 * (cpu[-1] - cpu[0])):
        clocks.append((wall, [(each.stack, each.values) for each in loop.samples]))
    for seconds, samples in clocks:
        counts = watched.by_line(samples)
        early, late = (
            {
                line: each[stages.edges[end]] - each[stages.edges[first]]
                for line, each in counts.items()
            }
            for first, end in ((0, middle - 1), (middle, _STAGES))
        )
        if (total := sum(late.values())) >= _FEWEST_SAMPLES:
            # What an early sample is worth in time per iteration, if a late one is worth 1.
            worth = median(seconds[: middle - 1]) / max(median(seconds[middle:]), 1e-12)
            worth *= total / max(sum(early.values()), 1)
            line = max(late, key=lambda each: late[each] - worth * early[each])
            return line, late[line] / total if seconds is cpu or not on_cpu else None
    return NO_LINE, None


def slowdown_findings(watched: WatchedLoop, leaks: bool) -> list[Finding]:
    """`leaks` is whether the loop has a finding of growth."""
    loop, stages = watched.loop, stages_of(watched.loop)
    if stages is None or len(stages.edges) <= _STAGES or not stages.slowdown:
        return []
    for on_cpu in (True, False) if "thread_cpu" in loop.gauges else (False,):
        line, share = _growing_line(watched, stages, on_cpu)
        data_grows = leaks or bool(trend_of(loop, watched.live_amounts(*HOST).get(line)))
        if _slows(stages, on_cpu, data_grows):
            return [_finding(watched, stages, on_cpu, line, share)]
    return []


def _finding(
    watched: WatchedLoop, stages: Stages, on_cpu: bool, line: Location, share: float | None
) -> Finding:
    loop, iterations, whole = watched.loop, stages.iterations, stages.seconds
    seconds = stages.rates("thread_cpu") if on_cpu else whole
    rise, ratio = slope(iterations, seconds), seconds[-1] / seconds[0]
    if rise <= 0:  # most stages are level
        rise = (seconds[-1] - seconds[0]) / (iterations[-1] - iterations[0])
    time = "CPU time" if on_cpu else "time"
    message = (
        f"{time[0].upper()}{time[1:]} per iteration grew {units.ratio(ratio)}, "
        f"from {units.seconds(seconds[0])} "
        f"near iteration {iterations[0]:,.0f} to {units.seconds(seconds[-1])} near "
        f"{iterations[-1]:,.0f}, typically by {units.seconds(rise)} with each."
    )
    if line != NO_LINE:
        message += " This line's cost grew most"
        message += f"; it now takes {units.share(share)} of the {time}." if share else "."
    planned = max(loop.iterations, loop.expected or 0)
    horizon = planned if planned > loop.iterations else 10 * loop.iterations

    def projected(end: int) -> float:
        midway = (loop.iterations + end) / 2
        mean = whole[-1] + rise * (midway - iterations[-1])
        return loop.busy_seconds + (end - loop.iterations) * mean

    def against_early(total: float, count: int) -> str:
        early = units.seconds(whole[0] * count)
        return f"{units.seconds(total)}, against {early} at the early pace."

    if loop.running and horizon == planned:
        message += f" If that goes on, all {planned:,} iterations will take about "
        message += against_early(projected(planned), planned)
    else:
        more = f"all {planned:,}" if horizon == planned else "ten times as many"
        message += (
            f" The {loop.iterations:,} iterations{' so far' * loop.running} took "
            f"{against_early(loop.busy_seconds, loop.iterations)} On this trend, {more} "
            f"iterations would take about {units.seconds(projected(horizon))}."
        )
    remedy = (
        "Keep each iteration's work independent of the history: append to a list or fill a "
        "preallocated array instead of copying what has grown, and keep running totals or drop "
        "finished items instead of scanning them again."
    )
    if reused_rates(watched):
        remedy = (
            "The loop goes on reading arrays that grow, so that work grows too. If they are joined "
            "on each iteration, allocate each whole once and fill it in place."
        )
    evidence: dict[str, object] = {
        "slowdown": ratio,
        "clock": "cpu" if on_cpu else "wall",
        "early_seconds": seconds[0],
        "late_seconds": seconds[-1],
        "growth_seconds_per_iteration": rise,
        "line_share": share,
        "projected_iterations": horizon,
        "projected_seconds": projected(horizon),
    }
    return watched.finding("slowdown", line, message, remedy, evidence)
