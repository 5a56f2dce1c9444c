"""What the page's two interactive charts show: the roofline and the flame graph."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.bounds import Point
from flopline.analysis.roofline import level_intensities, level_points, position
from flopline.profile.code import is_importer
from flopline.profile.lines import Location
from flopline.report.document import printable
from flopline.report.roofline_layout import Segment, layout_of, rate_doubt

LEFT, RIGHT, TOP, BOTTOM = 70, 880, 15, 465
_MOST_POINTS = 200
_STALKS = 10  # the longest points always show their own roof; the rest, when pointed at
_LEVELLED = 3  # the same for the marks of their memory levels


@dataclass(frozen=True)
class Line:
    label: str
    ends: tuple[float, float, float, float]
    angle: float
    label_at: tuple[int, int]  # along a sloping roof, and across it


@dataclass(frozen=True)
class Dot:
    point: Point
    x: float
    y: float
    radius: float
    description: str
    ceiling_y: float
    levels: list[tuple[float, str]]  # the x and the name of each memory level's mark


@dataclass(frozen=True)
class Chart:
    threads: int
    doubt: str | None  # see `rate_doubt`
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    roofs: list[Line]
    dots: list[Dot]
    program: Dot | None
    stalks: int = _STALKS
    levelled: int = _LEVELLED
    frame: tuple[int, int, int, int] = (LEFT, RIGHT, TOP, BOTTOM)


def roofline_chart(analysis: Analysis) -> Chart | None:
    model = analysis.roofline
    if not model or not model.points:
        return None
    points = model.points[:_MOST_POINTS]
    layout, doubt = layout_of(model), rate_doubt(analysis)

    def x(intensity: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * layout.x.fraction(intensity), 1)

    def y(rate: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * layout.y.fraction(rate), 1)

    def line(roof: Segment) -> Line:
        ends = x(roof.start[0]), y(roof.start[1]), x(roof.end[0]), y(roof.end[1])
        angle = math.degrees(math.atan2(ends[3] - ends[1], ends[2] - ends[0])) * roof.slopes
        label_at = 8 + 100 * roof.crowding, 12 if roof.crowding else -3
        return Line(roof.label, ends, round(angle, 1), label_at)

    def dot(point: Point) -> Dot:
        intensity, rate = position(point)
        radius = 5 + 13 * math.sqrt(min(point.seconds / points[0].seconds, 1))
        description, ceiling = _describe(point, doubt), y(point.ceiling or rate)
        levels = [(x(each.intensity), ", ".join(each.levels)) for each in level_points(point)]
        return Dot(point, x(intensity), y(rate), round(radius, 1), description, ceiling, levels)

    return Chart(
        threads=model.threads,
        doubt=doubt,
        x_ticks=[(x(value), f"{value:g}") for value in layout.x.ticks],
        y_ticks=[
            (y(value), units.scaled(value).replace(".00", "").replace(".0", ""))
            for value in layout.y.ticks
        ],
        roofs=[line(roof) for roof in layout.segments],
        dots=[dot(point) for point in points],
        program=dot(model.program) if model.program else None,
    )


def _describe(point: Point, doubt: str | None) -> str:
    about = f"{doubt} " if doubt else ""
    intensity = f" at {units.plain(point.intensity)} FLOP per byte" if point.intensity else ""
    levels = ", ".join(
        f"{level} {units.plain(value)}"
        for level, value in level_intensities(point).items()
        if level != "L1"
    )
    levels = levels and f"Estimated FLOPs per byte from each level or beyond: {levels}. "
    return (
        f"{point.label}: {units.seconds(point.seconds)}, {about}"
        f"{units.rate(point.flops_per_second)}{intensity}, {units.share(point.fraction)} of its "
        f"roof; bound: {point.bound_name}. {levels}{point.advice or ''}"
    )


_LEAST_SHARE = 0.0002
_MOST_FRAMES = 6000
_LONGEST_LABEL = 160


def flame_data(analysis: Analysis, anchors: Mapping[Location, str]) -> dict[str, object] | None:
    """Frames in the order that flame.js reads, each after its parent. The first is the root."""
    calls = analysis.call_tree
    # The extra last entry is the root, which is the parent of calls that have none.
    parents = [-1 if call.parent is None else call.parent for call in calls]
    flops = [*(call.flops for call in calls), 0]
    seconds = [*(call.seconds for call in calls), 0.0]
    for index in reversed(range(len(calls))):
        flops[parents[index]] += flops[index]
        seconds[parents[index]] += seconds[index]
    if not flops[-1] and not seconds[-1]:
        return None

    shares = [
        max(flops[index] / (flops[-1] or 1), seconds[index] / (seconds[-1] or 1))
        for index in range(len(calls))
    ]
    # The sort is stable and a parent weighs at least as much as its child, so it stays ahead.
    largest = sorted(range(len(calls)), key=lambda index: -shares[index])[:_MOST_FRAMES]

    def frame(index: int, parent: int | None, label: str, kind: str) -> dict[str, object]:
        return {
            "parent": parent,
            "label": printable(label[:_LONGEST_LABEL]),
            "kind": kind,
            "flops": [flops[index], units.flops(flops[index])],
            "time": [round(seconds[index], 9), units.seconds(seconds[index])],
        }

    frames = [frame(-1, None, "all", "library")]
    places = {-1: 0}
    for index in largest:
        call, parent = calls[index], places[parents[index]]
        if shares[index] < _LEAST_SHARE:
            break
        if is_importer(call.file or ""):
            places[index] = parent  # five such frames stand between any two imports
            continue
        places[index] = len(frames)
        anchor = anchors.get((call.file, call.line))
        frames.append(
            frame(index, parent, call.label(analysis.file_names), call.kind) | {"anchor": anchor}
        )
    weights = [name for name, sums in (("flops", flops), ("time", seconds)) if sums[-1]]
    return {"weights": weights, "frames": frames}
