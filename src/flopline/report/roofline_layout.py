"""Where a roofline's axes and roofs lie, in intensity and FLOP/s, for pictures and pages."""

import math
from typing import Literal, NamedTuple

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import LEAST_SAMPLES, estimated_rate
from flopline.analysis.bounds import Point
from flopline.analysis.diagnosis.causes import CauseId, Diagnosis
from flopline.analysis.roofline import Roofline, level_points, position

_LABEL_ROOM = 0.04  # of the height; the label of a roof this near to the last one moves aside


class Decades(NamedTuple):
    """A logarithmic axis, between two powers of ten."""

    low: int
    high: int

    @property
    def limits(self) -> tuple[float, float]:
        return 10.0**self.low, 10.0**self.high

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1)]

    def fraction(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (math.log10(value) - self.low) / (self.high - self.low)


class Segment(NamedTuple):
    """One roof, from left to right."""

    label: str
    start: tuple[float, float]
    end: tuple[float, float]
    slopes: bool  # a bandwidth's does
    is_peak: bool = False
    crowding: int = 0  # steps by which its label moves along it, to clear those of close roofs


class Layout(NamedTuple):
    x: Decades
    y: Decades
    segments: list[Segment]


def rate_doubt(analysis: Analysis) -> Literal["about", "at least"] | None:
    """What a point's rate is, if it was timed while counting."""
    if analysis.profile.time_basis != "counting":
        return None
    return "about" if estimated_rate(analysis) else "at least"


def whole_seconds(analysis: Analysis, point: Point) -> float:
    """Its statement's time, as the tables give it. A point's own is only that spent computing."""
    rows = (row for row, each in analysis.statement_points if each is point)
    return next((row.running_seconds for row in rows), point.seconds)


def why_no_mark(analysis: Analysis, row: Diagnosis) -> str | None:
    """None if it has one, or if there are no roofs to draw."""
    point = next((point for each, point in analysis.statement_points if each is row), None)
    if not analysis.roofline or any(each is point for each in analysis.roofline.points):
        return None
    if not (row.file or row.function):
        return "it is work under no line of yours"
    if row.causes[0].id is CauseId.START_UP:
        return "it is mostly start-up"
    if analysis.profile.counts is None:
        return "FLOPs were not counted"
    if not any(work.measures.flops for work in row.work):
        place = row.file, row.line, row.end_line or row.line
        loops = (each for each in analysis.diagnoses if each.called_from == place)
        if any(work.measures.flops for each in loops for work in each.work):
            return "its FLOPs are in compiled loops, which are diagnosed apart"
        return "it does no floating-point work"
    if row.samples < LEAST_SAMPLES:
        return f"a rate needs {LEAST_SAMPLES} samples, and it has {row.samples}"
    if not point or not point.flops_per_second:
        return "no sample found it computing"
    if not point.ceiling:
        return "no roof was measured for its kind of work"
    return f"it does too few FLOPs to show ({units.rate(point.flops_per_second)})"


def no_mark_remark(analysis: Analysis, row: Diagnosis) -> str | None:
    reason = why_no_mark(analysis, row)
    return reason and f"No mark on the roofline: {reason}."


def layout_of(model: Roofline) -> Layout:
    places = [position(point) for point in filter(None, [*model.points, model.program])]
    bandwidths = model.heights("bandwidth")
    peak = max(model.heights("compute") or [rate for _, rate in places] or bandwidths)
    levels = [level.intensity for point in model.points for level in level_points(point)]
    x = _around([0.02, 3 * peak / min(bandwidths), *levels, *(each for each, _ in places)])
    left, right = x.limits
    ceilings = [point.ceiling for point in model.points if point.ceiling]
    y = _around([left * min(bandwidths), peak, *(rate for _, rate in places), *ceilings])
    segments = []
    last_height, crowding = math.inf, 0
    for roof in model.roofs:
        if roof.kind == "compute":
            label = f"{roof.name}: {units.rate(roof.value)}"
            start = max(roof.value / max(bandwidths), left), roof.value
            segments.append(Segment(label, start, (right, roof.value), False, roof.value == peak))
        else:
            label = f"{roof.name}: {units.bandwidth(roof.value)}"
            start, end = (left, left * roof.value), (peak / roof.value, peak)
            height = y.fraction(start[1])
            crowding = crowding + 1 if abs(last_height - height) < _LABEL_ROOM else 0
            last_height = height
            segments.append(Segment(label, start, end, True, crowding=crowding))
    return Layout(x, y, segments)


def _around(values: list[float]) -> Decades:
    low, high = math.log10(min(values) / 1.5), math.log10(max(values) * 1.5)
    return Decades(math.floor(low), math.ceil(high))
