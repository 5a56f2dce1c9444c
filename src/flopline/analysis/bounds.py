"""The roofline of a profile: a point for each line, each native function and the program."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from flopline.analysis.activity import (
    Activity,
    program_activity,
)
from flopline.analysis.advice import Advice, advise
from flopline.analysis.attribution import LEAST_SAMPLES, FunctionRow, LineRow
from flopline.analysis.placement import Bound, Placement, place
from flopline.analysis.statements import ArrayOperations, statements_by_line
from flopline.profile.code import FLOPLINE
from flopline.profile.lines import NO_LINE, Location, label_of
from flopline.profile.model import Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis


@dataclass(frozen=True)
class Point:
    label: str
    file: str | None
    line: int | None
    seconds: float  # spent working; CPU time for a native function
    flops: int | None
    bytes: int | None
    intensity: float | None
    flops_per_second: float | None  # of all its threads together
    precision: str
    threads: int
    bound: Bound | None
    level: str | None  # of a memory bound
    fraction: float | None  # of its ceiling
    advice: Advice | None
    set_up: bool  # nothing but importing or compiling

    @property
    def bound_name(self) -> str:
        """Such as "memory DRAM"."""
        return " ".join(filter(None, (self.bound, self.level))) or "unknown"

    @property
    def ceiling(self) -> float | None:
        """In FLOP/s."""
        if not self.fraction or not self.flops_per_second:
            return None
        return self.flops_per_second / self.fraction

    @property
    def saving(self) -> float | None:
        """The seconds that reaching the ceiling would save."""
        if self.fraction is None or self.advice is None:
            return None
        return self.seconds * max(1 - self.fraction, 0)


def line_points(analysis: Analysis) -> dict[Location, Point]:
    placed = {
        location: (activity, place(activity, analysis.profile.ceilings))
        for location, activity in analysis.line_activities.items()
        if location != NO_LINE and _well_sampled(activity)
    }
    statements = _statements(analysis.profile, placed)
    return {
        (file, line): replace(
            _point(label_of(file, line), *each, statements.get((file, line))),
            file=file,
            line=line,
        )
        for (file, line), each in placed.items()
    }


def function_points(analysis: Analysis) -> dict[tuple[str | None, str | None], Point]:
    """By name and library."""
    points: dict[tuple[str | None, str | None], Point] = {}
    for function, activity in analysis.function_activities.items():
        if _well_sampled(activity) and function.library != FLOPLINE:
            placement = place(activity, analysis.profile.ceilings, per_thread=True)
            point = _point(function.name, activity, placement)
            if point.flops_per_second:
                point = replace(point, flops_per_second=point.flops_per_second * point.threads)
            points[function.name, function.library] = point
    return points


def main_points(analysis: Analysis) -> list[Point]:
    """The lines or, for a program with no Python, the native functions; longest first."""
    has_lines = any(frame.user for frame in analysis.profile.frames)
    points = analysis.line_points.values() if has_lines else analysis.function_points.values()
    return sorted(points, key=lambda point: -point.seconds)


def program_point(analysis: Analysis) -> Point | None:
    """All the work over the wall time. Its bound is the one under which most work time went."""
    profile = analysis.profile
    if not analysis.main_points or not profile.seconds:
        return None
    seconds: dict[tuple[Bound | None, str | None], float] = defaultdict(float)
    working = [point for point in analysis.main_points if not point.set_up]
    for point in working or analysis.main_points:
        seconds[point.bound, point.level] += point.seconds
    by_bound: dict[Bound | None, float] = defaultdict(float)
    for (each, _), spent in seconds.items():
        by_bound[each] += spent
    most = max(by_bound, key=by_bound.__getitem__)
    bound, level = max((key for key in seconds if key[0] == most), key=seconds.__getitem__)
    activity = program_activity(analysis)
    # The ranks of an MPI job may have run on several machines, which share no roof.
    ranks = {process.rank for process in profile.processes} - {None}
    placement = place(activity, profile.ceilings if len(ranks) < 2 else None, known=bound)
    return replace(_point("whole program", activity, placement), level=level, advice=None)


def point_of(analysis: Analysis, row: LineRow | FunctionRow) -> Point | None:
    if isinstance(row, LineRow):
        return analysis.line_points.get((row.file, row.line))
    return analysis.function_points.get((row.name, row.library))


def bound_of(analysis: Analysis, row: LineRow | FunctionRow) -> str | None:
    point = point_of(analysis, row)
    return point.bound if point else None


def bound_fields(point: Point | None) -> dict[str, object]:
    """The keys that a row of the summary gets."""
    return {
        "bound": point and point.bound,
        "memory_level": point and point.level,
        "ceiling": point and point.ceiling,
        "ceiling_fraction": point and point.fraction,
        "headroom_seconds": point and point.saving,
        "advice": point and point.advice and point.advice.sentence,
    }


def _well_sampled(activity: Activity) -> bool:
    return activity.samples >= LEAST_SAMPLES and bool(activity.seconds)


def _point(
    label: str, activity: Activity, placement: Placement, statement: ArrayOperations | None = None
) -> Point:
    return Point(
        label=label,
        file=None,
        line=None,
        seconds=activity.seconds or 0.0,
        flops=activity.flops,
        bytes=activity.bytes,
        intensity=activity.intensity,
        flops_per_second=activity.flops_per_second,
        precision=activity.precision,
        threads=placement.threads,
        bound=placement.bound,
        level=placement.level,
        fraction=placement.fraction,
        advice=advise(activity, placement, statement or ArrayOperations(in_place=True)),
        set_up=activity.set_up,
    )


def _statements(
    profile: Profile, placed: dict[Location, tuple[Activity, Placement]]
) -> dict[Location, ArrayOperations]:
    """Of the lines that wait. Those that hand arrays on count as one row of operations."""
    function_of: dict[Location, Location] = {
        (frame.file, frame.line): (frame.file, frame.first_line)
        for frame in profile.frames
        if frame.user
    }
    parsed = cache(lambda file: statements_by_line(profile.sources.get(file, "")))
    streaming = {
        (file, line): parsed(file).get(line or 0) or ArrayOperations(len(activity.loops))
        for (file, line), (activity, placement) in placed.items()
        if placement.bound in ("memory", "latency")
    }
    fusible = defaultdict(list)
    for location, statement in streaming.items():
        if not placed[location][0].in_solver:
            fusible[function_of[location]].append(statement)
    found = {}
    for location, statement in streaming.items():
        links = sum(map(statement.is_linked_to, fusible[function_of[location]]))
        found[location] = replace(statement, operations=statement.operations + links)
    return found
