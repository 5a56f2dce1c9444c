"""What a roofline plot shows."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from flopline.analysis.bounds import Point
from flopline.analysis.roofs import Roofs
from flopline.profile.hardware import LEVELS

if TYPE_CHECKING:
    from flopline.analysis import Analysis

MOST_INTENSITY = 100.0  # points beyond stand at this edge: their bytes hardly matter


@dataclass(frozen=True)
class Roof:
    name: str  # such as "DRAM" or "f64 256-bit"
    kind: Literal["compute", "bandwidth"]
    value: float  # FLOP/s or bytes/s


@dataclass(frozen=True)
class Roofline:
    threads: int
    roofs: list[Roof]
    # Longest first, each with a rate. One that moves no bytes has no intensity.
    points: list[Point]
    program: Point | None

    def heights(self, kind: Literal["compute", "bandwidth"]) -> list[float]:
        return [roof.value for roof in self.roofs if roof.kind == kind]


def position(point: Point) -> tuple[float, float]:
    """Its intensity and its FLOP/s."""
    return min(point.intensity or MOST_INTENSITY, MOST_INTENSITY), point.flops_per_second or 1


def roofline(analysis: Analysis) -> Roofline | None:
    """The roofs are those of the most threads, and of the precisions, that the points used."""
    profile = analysis.profile
    if not profile.ceilings:
        return None
    points = [point for point in analysis.main_points if _has_a_place(point)]
    program = analysis.program_point
    threads = max((point.threads for point in points), default=1)
    limits = Roofs(profile.ceilings, threads)
    roofs = [
        Roof(level, "bandwidth", value) for level in LEVELS if (value := limits.bandwidth(level))
    ]
    names: dict[float, list[str]] = defaultdict(list)
    for precision in sorted({point.precision for point in points} or {"f32", "f64"}):
        widths = profile.ceilings.one_core.peak_flops.get(precision, {})
        for width in dict.fromkeys([max(widths, key=widths.__getitem__), "scalar"] * bool(widths)):
            if value := limits.peak(precision, width):
                # Scalar peaks differ only by noise, and would be drawn over each other.
                twin = next((each for each in names if abs(each / value - 1) < 0.15), value)
                names[twin].append(f"{precision} {width}" + "-bit" * width.isdecimal())
    roofs += [Roof(", ".join(each), "compute", value) for value, each in names.items()]
    return Roofline(threads, roofs, points, program if program and _has_a_place(program) else None)


def _has_a_place(point: Point) -> bool:
    """A line that only copies or imports has a few stray FLOPs, which would stretch the axes."""
    return point.ceiling is not None and (point.flops_per_second or 0) >= 1e5
