"""Medians and speedups with intervals that assume nothing about the noise's distribution."""

import math
from collections.abc import Sequence
from statistics import median, quantiles
from typing import Literal, NamedTuple

CONFIDENCE = 0.99
FEWEST_SAMPLES = 8  # with fewer, even the extremes miss the median more than 1% of the time
SMALLEST_DIFFERENCE = 1.02

Verdict = Literal["faster", "slower", "no difference"]


class Estimate(NamedTuple):
    """The bounds are None where there are too few samples for an interval."""

    value: float
    low: float | None
    high: float | None


def median_estimate(samples: Sequence[float]) -> Estimate:
    """The median, between the order statistics that the sign test gives."""
    ordered = sorted(samples)
    rank = _lower_rank(len(ordered))
    if rank == 0:
        return Estimate(median(ordered), None, None)
    return Estimate(median(ordered), ordered[rank - 1], ordered[-rank])


def _lower_rank(count: int) -> int:
    """The largest k for which fewer than k of `count` coins show heads rarely enough."""
    tail = 0.0
    for heads in range(count + 1):
        ways = math.lgamma(count + 1) - math.lgamma(heads + 1) - math.lgamma(count - heads + 1)
        tail += math.exp(ways - count * math.log(2))
        if tail > (1 - CONFIDENCE) / 2:
            break
    return heads


def speedup_estimate(baseline: Sequence[float], candidate: Sequence[float]) -> Estimate:
    """The ratio of the medians of two candidates that were timed in the same rounds.

    The interval is that of the ratios round by round, in which a drift of the machine cancels.
    """
    value = median(baseline) / median(candidate)
    _, low, high = median_estimate([a / b for a, b in zip(baseline, candidate, strict=False)])
    if low is None or high is None:
        return Estimate(value, None, None)
    return Estimate(value, min(low, value), max(high, value))


def verdict(speedup: Estimate) -> Verdict | None:
    """A difference needs the whole interval on one side, and at least 2%."""
    if speedup.low is None or speedup.high is None:
        return None
    if speedup.low > 1 and speedup.value >= SMALLEST_DIFFERENCE:
        return "faster"
    if speedup.high < 1 and speedup.value <= 1 / SMALLEST_DIFFERENCE:
        return "slower"
    return "no difference"


def ratio_estimate(old: Estimate, new: Estimate) -> Estimate:
    """New over old, for two times that were measured apart: the extremes of their intervals."""
    if not (old.low and old.high and new.high) or new.low is None:
        return Estimate(new.value / old.value, None, None)
    return Estimate(new.value / old.value, new.low / old.high, new.high / old.low)


def spread(samples: Sequence[float]) -> float:
    """The interquartile range over the median."""
    if len(samples) < 2:
        return 0.0
    lower, middle, upper = quantiles(samples, n=4, method="inclusive")
    return (upper - lower) / middle
