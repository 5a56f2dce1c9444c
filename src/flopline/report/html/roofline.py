"""The geometry of the interactive roofline, in the units of its SVG."""

import math
from dataclasses import dataclass

from flopline import units
from flopline.analysis.bounds import Point
from flopline.analysis.roofline import position, roofline
from flopline.profile.model import Profile
from flopline.report.roofline_layout import Segment, layout_of

LEFT, RIGHT, TOP, BOTTOM = 70, 880, 15, 465
_MOST_POINTS = 200
_STALKS = 10  # the longest points always show their own roof; the rest, when pointed at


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


@dataclass(frozen=True)
class Chart:
    threads: int
    counting: bool  # the times were taken while counting
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    roofs: list[Line]
    dots: list[Dot]
    program: Dot | None
    stalks: int = _STALKS
    frame: tuple[int, int, int, int] = (LEFT, RIGHT, TOP, BOTTOM)


def roofline_chart(profile: Profile) -> Chart | None:
    model = roofline(profile)
    if not model or not model.points:
        return None
    points = model.points[:_MOST_POINTS]
    layout = layout_of(model)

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
        description, ceiling = _describe(profile, point), y(point.ceiling or rate)
        return Dot(point, x(intensity), y(rate), round(radius, 1), description, ceiling)

    return Chart(
        threads=model.threads,
        counting=profile.time_basis == "counting",
        x_ticks=[(x(value), f"{value:g}") for value in layout.x.ticks],
        y_ticks=[
            (y(value), units.scaled(value).replace(".00", "").replace(".0", ""))
            for value in layout.y.ticks
        ],
        roofs=[line(roof) for roof in layout.segments],
        dots=[dot(point) for point in points],
        program=dot(model.program) if model.program else None,
    )


def _describe(profile: Profile, point: Point) -> str:
    at_least = "at least " * (profile.time_basis == "counting")
    intensity = f" at {units.plain(point.intensity)} FLOP per byte" if point.intensity else ""
    return (
        f"{point.label}: {units.seconds(point.seconds)}, {at_least}"
        f"{units.rate(point.flops_per_second)}{intensity}, {units.share(point.fraction)} of its "
        f"roof; bound: {point.bound_name}. {point.advice.sentence if point.advice else ''}"
    )
