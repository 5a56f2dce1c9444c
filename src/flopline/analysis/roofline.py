"""What a roofline plot shows."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from flopline.analysis.bounds import Point
from flopline.analysis.roofs import Roofs
from flopline.profile.hardware import LEVELS

if TYPE_CHECKING:
    from flopline.analysis import Analysis

MOST_INTENSITY = 100.0  # points beyond stand at this edge: their bytes hardly matter
_SAME_PLACE = 0.15  # intensities this close would be drawn over each other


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


class LevelPoint(NamedTuple):
    """A point's rate again, over the bytes that came from these memory levels or beyond."""

    levels: list[str]  # those that moved about the same bytes
    intensity: float


def level_intensities(point: Point) -> dict[str, float]:
    """FLOPs per byte. Beyond L1 they are estimates, and absent where no traffic was seen."""
    moved = ((level, point.traffic.get(level)) for level in LEVELS)
    return {level: point.flops / size for level, size in moved if size and point.flops is not None}


def level_points(point: Point) -> list[LevelPoint]:
    """For the levels beyond L1, whose bytes the point itself stands for."""
    found: list[LevelPoint] = []
    for level, intensity in level_intensities(point).items():
        if level != "L1" and (intensity := min(intensity, MOST_INTENSITY)):
            if found and abs(intensity / found[-1].intensity - 1) < _SAME_PLACE:
                found[-1].levels.append(level)
            else:
                found.append(LevelPoint([level], intensity))
    return found


def traffic_fields(point: Point | None) -> dict[str, object]:
    """The key that a row of the summary gets."""
    if not point or not point.traffic:
        return {"traffic": None}
    intensities = level_intensities(point)
    return {
        "traffic": {
            level: {
                "bytes": round(size),
                "intensity": intensities.get(level),
                "estimated": level != "L1",
            }
            for level in LEVELS
            if (size := point.traffic.get(level))
        }
    }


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
