"""The one test of whether a gauge keeps growing: memory, handles, queues and time alike.

It looks at the gauge's floor, the level that the gauge never again falls below. Garbage that is
collected and a moment on a busy core both only add to a gauge, so neither moves its floor. The
floor must rise in at least four of five stages, the last among them. That rules out a warm-up, a
single step, and a cache that levels off.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from statistics import median
from typing import NamedTuple

from flopline.profile.loops import Loop

WARM_UP = 0.1  # of the iterations
_SETTLED = 0.4  # memory is judged from this fraction of the iterations on
_STAGES = 5
_LEAST_RISE = 0.3  # of a stage, over that of the median stage


class Trend(NamedTuple):
    rate: float  # per iteration
    since: float  # the iteration at which it began


def slope(xs: Sequence[float], ys: Sequence[float]) -> float:
    """Theil-Sen: the median slope between points. Up to 29% of them can be outliers."""
    points = list(zip(xs, ys, strict=True))[:: -(len(xs) // 48 + 1)]  # its cost is quadratic
    slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in combinations(points, 2) if x1 != x0]
    return median(slopes) if slopes else 0.0


def floor_of(values: Sequence[float]) -> list[float]:
    return list(accumulate(reversed(values), min))[::-1]


def index_at(xs: Sequence[float], x: float) -> int:
    """Of the last reading up to iteration `x`, or else the first."""
    return max(0, bisect_right(xs, x) - 1)


def settled_rate(xs: Sequence[int], values: Sequence[float], since: float = 0) -> float:
    """The floor's slope late in the loop, whether or not that is a trend."""
    start = index_at(xs, max(since, _SETTLED * xs[-1]))
    return slope(xs[start:], floor_of(values)[start:])


def gradual_rate(loop: Loop, values: Sequence[float], start: int) -> float | None:
    """The test itself, on the readings from `start` to the end of `values`.

    It gives the median stage's rise per iteration, which one large step does not change.
    """
    xs, values = loop.iteration[start : len(values)], values[start:]
    if len(xs) < _STAGES:
        return None
    floor, length = floor_of(values), (xs[-1] - xs[0]) / _STAGES

    def level(x: float) -> float:
        at = min(index_at(xs, x), len(xs) - 2)
        return floor[at] + (floor[at + 1] - floor[at]) * (x - xs[at]) / (xs[at + 1] - xs[at])

    levels = [level(xs[0] + stage * length) for stage in range(_STAGES + 1)]
    rises = [late - early for early, late in pairwise(levels)]
    usual = median(rises)
    # A first stage that stands far above the floor makes the rise the last tooth of a sawtooth.
    above = [value - low for value, low in zip(values, floor, strict=True)]
    noise = max(median(above), median(above[: bisect_left(xs, xs[0] + length)]))
    is_steady = min(sorted(rises)[1], rises[-1]) >= _LEAST_RISE * usual
    if is_steady and _STAGES * usual > 2 * noise and rises_within_entries(loop, start, values):
        return usual / length
    return None


def rises_within_entries(loop: Loop, start: int, values: Sequence[float]) -> bool:
    """False for a loop that is run a few times, each time on a larger problem."""
    xs = loop.iteration[start : start + len(values)]
    entries = loop.gauges.get("entries", [1] * len(loop.iteration))[start : start + len(values)]
    if entries[0] == entries[-1] or entries[-1] >= 16:  # many entries are too short to judge
        return True
    # An entry's first reading may straddle the entry before it.
    spans = [slice(bisect_left(entries, n) + 1, bisect_right(entries, n)) for n in set(entries)]
    within = [slope(xs[span], values[span]) for span in spans if len(xs[span]) > 2]
    least = _LEAST_RISE * slope(xs, values)
    return sum(each >= least for each in within) >= max(1, 0.8 * len(within))


def trend_of(loop: Loop, values: Sequence[float] | None) -> Trend | None:
    """Of an amount that grows to the end of the loop, all along or from a late turn upward."""
    if not values:
        return None
    xs, floor = loop.iteration, floor_of(values)
    settled = index_at(xs, _SETTLED * xs[-1])
    for start in (_late_turn(loop, values, settled), settled):
        if start is not None and gradual_rate(loop, values, start):
            rate = slope(xs[start:], floor[start:])
            return Trend(rate, _growing_since(xs, floor, rate)) if rate > 0 else None
    return None


def _growing_since(xs: Sequence[int], floor: Sequence[float], rate: float) -> float:
    """The iteration from which growth at `rate` makes the rise that was seen, warm-up apart."""
    # After this reading, the floor falls furthest behind steady growth.
    x, level = max(zip(xs, floor, strict=True), key=lambda point: point[1] - rate * point[0])
    since = xs[-1] - (floor[-1] - level) / rate
    return since if since - x > WARM_UP * xs[-1] else since - x


def _late_turn(loop: Loop, values: Sequence[float], start: int) -> int | None:
    """The reading at which a gauge that had settled turns upward, as after equilibration."""
    xs, floor = loop.iteration, floor_of(values)
    if floor[-1] <= floor[start]:
        return None
    chord = (floor[-1] - floor[start]) / (xs[-1] - xs[start])
    turn = min(range(start, len(xs)), key=lambda index: floor[index] - chord * xs[index])
    # Growth that is shorter than one stage cannot be told from the loop's winding up.
    if turn == start or xs[-1] - xs[turn] < (xs[-1] - xs[start]) / _STAGES:
        return None
    before = (floor[turn] - floor[start]) / (xs[turn] - xs[start])
    if before > _LEAST_RISE * (floor[-1] - floor[turn]) / (xs[-1] - xs[turn]):
        return None
    # An earlier swing makes this the last tooth of a sawtooth. So does a much smaller one, if
    # the rise is all in the loop's last entry: that may be the largest of a series of problems.
    swing = max(
        values[i] - floor[i] for i in range(turn + 1) if xs[i] >= WARM_UP * xs[-1] or i == turn
    )
    entries = loop.gauges.get("entries", [1] * len(xs))
    in_last_entry = 1 < entries[-1] == entries[turn + 1]
    return turn if swing <= (floor[-1] - floor[turn]) / (64 if in_last_entry else 8) else None
