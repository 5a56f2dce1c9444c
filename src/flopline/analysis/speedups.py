"""Medians, speedups and crossovers of timed candidates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import TYPE_CHECKING

from flopline.analysis.attribution import Measures, flops_in
from flopline.profile.model import Profile
from flopline.profile.timings import Timing
from flopline.timing import statistics
from flopline.timing.statistics import Estimate, Verdict

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_STRAY_OPERATIONS = 10**5  # in one call, on strings and indices


@dataclass(frozen=True)
class TimingRow:
    """One candidate at one size. Times are seconds per call; intervals have 99% confidence."""

    name: str
    size: int | None
    seconds: float
    low: float | None
    high: float | None
    first_call_seconds: float
    flops: int | None
    flops_per_second: float | None
    by_precision: dict[str, int] | None
    by_width: dict[str, int] | None
    speedup: float  # over the first candidate at this size
    speedup_low: float | None
    speedup_high: float | None
    verdict: Verdict | None  # None for the first candidate, and without an interval
    device: str | None
    host_seconds: float | None
    device_seconds: float | None
    samples: int
    calls_per_sample: int
    largest_difference: float | None  # from the first candidate's result
    relative_difference: float | None
    integer_operations: int | None = None
    integer_operations_per_second: float | None = None

    @property
    def computes_with_integers(self) -> bool:
        return (self.integer_operations or 0) > max((self.flops or 0) / 10, _STRAY_OPERATIONS)


@dataclass(frozen=True)
class Crossover:
    """Where a candidate and the first change places. `size` is interpolated."""

    name: str
    size: int
    low: int  # the measured sizes between which it lies
    high: int
    faster_above: bool


def timings_of(profile: Profile) -> list[Timing]:
    return profile.timings.candidates if profile.timings else []


def timing_rows(profile: Profile) -> list[TimingRow]:
    """One for each of `timings_of`, in the same order."""
    rows = []
    for _, group in groupby(timings_of(profile), key=lambda timing: timing.size):
        timings = list(group)
        rows += [_row(timing, timings[0]) for timing in timings]
    return rows


def _row(timing: Timing, first: Timing) -> TimingRow:
    time = statistics.median_estimate(timing.samples)
    speedup = Estimate(1.0, 1.0, 1.0)
    if timing is not first:
        speedup = statistics.speedup_estimate(first.samples, timing.samples)
    work = flops_in(timing.work) if timing.work else Measures()
    integers = timing.work.integer_operations if timing.work else None
    return TimingRow(
        timing.name,
        timing.size,
        *time,
        timing.first_call_seconds,
        work.flops,
        None if work.flops is None else work.flops / time.value,
        work.by_precision,
        work.by_width,
        *speedup,
        None if timing is first else statistics.verdict(speedup),
        timing.device,
        median(timing.host_samples) if timing.host_samples else None,
        median(timing.device_samples) if timing.device_samples else None,
        len(timing.samples),
        timing.calls_per_sample,
        timing.largest_difference,
        timing.relative_difference,
        integers,
        None if integers is None else integers / time.value,
    )


def rows_by_candidate(analysis: Analysis) -> list[list[TimingRow]]:
    """Each candidate's rows by rising size. Two candidates may have the same name."""
    by_size = [list(rows) for _, rows in groupby(analysis.timing_rows, key=lambda row: row.size)]
    return [list(rows) for rows in zip(*by_size, strict=False)]


def crossovers(analysis: Analysis) -> list[Crossover]:
    """Only between sizes at which the differences are real and opposite."""
    found = []
    for rows in rows_by_candidate(analysis)[1:]:
        decided = [index for index, row in enumerate(rows) if row.verdict in ("faster", "slower")]
        for below, above in pairwise(decided):
            if rows[below].verdict != rows[above].verdict:
                found.append(_crossover(rows[below : above + 1]))
    return found


def _crossover(rows: list[TimingRow]) -> Crossover:
    """Where the speedup first passes 1, on a straight line between two sizes on log scales."""
    a, b = next((a, b) for a, b in pairwise(rows) if (a.speedup > 1) != (b.speedup > 1))
    assert a.size and b.size and rows[0].size and rows[-1].size
    share = math.log(a.speedup) / math.log(a.speedup / b.speedup)
    size = round(a.size * (b.size / a.size) ** share)
    return Crossover(a.name, size, rows[0].size, rows[-1].size, rows[-1].verdict == "faster")
