"""Places each diagnosed statement, each of its native functions and the program on the roofline.

A place's `bound`, advice and headroom all follow from its causes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from flopline.analysis.attribution import LEAST_SAMPLES, FunctionRow, LineRow
from flopline.analysis.compiled_lines import CompiledLineRow
from flopline.analysis.diagnosis.causes import Cause, CauseId, Diagnosis, FunctionWork
from flopline.profile.lines import Location, label_of

if TYPE_CHECKING:
    from flopline.analysis import Analysis

Bound = Literal["compute", "memory", "interpreter", "latency"]

_BOUNDS: dict[CauseId, Bound] = {
    CauseId.INTERPRETER: "interpreter",
    CauseId.CALL_OVERHEAD: "interpreter",
    CauseId.ARITHMETIC: "compute",
    CauseId.SCALAR_CODE: "compute",
    CauseId.DIVISION: "compute",
    CauseId.MATH_FUNCTION: "compute",
    CauseId.DENORMALS: "compute",
    CauseId.BANDWIDTH: "memory",
    CauseId.STRIDE: "memory",
    CauseId.PAGE_FAULTS: "memory",
    CauseId.CONVERSION: "memory",
    CauseId.DEPENDENCY: "latency",
    CauseId.BRANCHES: "latency",
    CauseId.RANDOM_ACCESS: "latency",
}
AT_THE_LIMIT = "It is at the hardware's limit, so only less work or less data would be quicker."


@dataclass(frozen=True)
class Point:
    label: str
    file: str | None
    line: int | None
    seconds: float  # spent computing; CPU time for a native function
    flops: int | None
    bytes: int | None
    traffic: dict[str, float]  # bytes that came from each memory level or beyond, where traced
    flops_per_second: float | None  # of all its threads together
    precision: str
    threads: int
    bound: Bound | None
    level: str | None  # of a memory bound
    fraction: float | None  # of its ceiling
    advice: str | None
    saving: float | None  # the seconds that the advice should save

    @property
    def intensity(self) -> float | None:
        return self.flops / self.bytes if self.flops is not None and self.bytes else None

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


def statement_points(analysis: Analysis) -> list[tuple[Diagnosis, Point]]:
    """Longest first."""
    points = []
    for row in analysis.diagnoses:
        is_clear = row.causes[0].seconds - row.error_of(row.causes[0]) > row.seconds / 3
        if (is_clear or row.samples >= LEAST_SAMPLES) and (row.file or row.function):
            label = row.function or label_of(row.file, row.line, analysis.file_names)
            point = _point(label, row.work, row.causes, row.computing_seconds)
            if row.samples < LEAST_SAMPLES:  # its time is too coarse for a rate
                point = replace(point, flops_per_second=None, fraction=None)
            points.append((row, replace(point, file=row.file, line=row.line)))
    return points


def line_points(analysis: Analysis) -> dict[Location, Point]:
    """Each line of a statement has the statement's point, with the compiled loops that it calls."""
    points: dict[Location, Point] = {}
    groups = defaultdict(list)
    for row, point in analysis.statement_points:
        groups[row.called_from or (row.file, row.line, row.end_line)].append((row, point))
    for (file, first, last), ((row, point), *others) in groups.items():
        if others:
            rows = [row, *(each for each, _ in others)]
            works = [work for each in rows for work in each.work]
            causes = [cause for each in rows for cause in each.causes]
            seconds = sum(each.computing_seconds for each in rows)
            point = _point(label_of(file, first, analysis.file_names), works, causes, seconds)
        if first and last:
            points |= {(file, line): point for line in range(first, last + 1)}
    return points


def function_points(analysis: Analysis) -> dict[tuple[str | None, str | None], Point]:
    """By name and library, over the diagnosed statements."""
    found: defaultdict[tuple[str | None, str | None], list[FunctionWork]] = defaultdict(list)
    for work in (work for row in analysis.diagnoses for work in row.work):
        if work.function:
            found[work.function.name, work.function.library].append(work)
    points = {}
    for key, works in found.items():
        if sum(work.samples for work in works) >= LEAST_SAMPLES:
            seconds, causes = _cpu_seconds(works), [each for work in works for each in work.causes]
            point = _point(key[0] or "", works, causes, seconds / _threads(works))
            points[key] = replace(point, seconds=seconds)
    return points


def program_point(analysis: Analysis) -> Point | None:
    """The diagnosed statements together, without start-up."""
    rows = [row for row, _ in analysis.statement_points if row.samples >= LEAST_SAMPLES]
    causes = [cause for row in rows for cause in row.causes]
    works = [work for row in rows for work in row.work]
    seconds = sum(row.computing_seconds for row in rows)
    if not seconds or sum(work.samples for work in works) < LEAST_SAMPLES:  # the rest were waits
        return None
    point = _point("whole program", works, causes, seconds)
    # The ranks of an MPI job may have run on several machines, which share no roof.
    ranks = {process.rank for process in analysis.profile.processes} - {None}
    fraction = point.fraction if len(ranks) < 2 else None
    return replace(point, fraction=fraction, advice=None, saving=None)


def point_of(analysis: Analysis, row: LineRow | FunctionRow) -> Point | None:
    if isinstance(row, CompiledLineRow):
        points = (point for each, point in analysis.statement_points if each.piece == row.piece)
        return next(points, None)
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
        "advice": point and point.advice,
    }


def _cpu_seconds(works: Iterable[FunctionWork]) -> float:
    return sum(work.cpu_seconds for work in works)


def _threads(works: list[FunctionWork]) -> int:
    mean = sum(work.threads * work.cpu_seconds for work in works) / (_cpu_seconds(works) or 1)
    return max(round(mean), 1)


def _point(label: str, works: list[FunctionWork], causes: list[Cause], seconds: float) -> Point:
    spent: defaultdict[CauseId, float] = defaultdict(float)
    for cause in causes:
        spent[cause.id] += cause.seconds
    running = [cause for cause in causes if cause.id is not CauseId.START_UP]
    main = max(running, key=lambda cause: (spent[cause.id], cause.seconds), default=None)
    bound = _BOUNDS.get(main.id) if main else None
    best = max(causes, key=lambda cause: cause.gain_seconds or 0, default=None)
    advice, saving = (
        (best.remedy, best.gain_seconds) if best and best.gain_seconds else (None, None)
    )
    if main and main.at_limit and (saving or 0) < 0.2 * seconds:
        advice, saving = AT_THE_LIMIT, 0.0

    counted = [work.measures for work in works if work.measures.flops is not None]
    flops = sum(each.flops or 0 for each in counted) if counted else None
    precisions = sum((Counter(each.by_precision) for each in counted), Counter[str]())
    traffic: defaultdict[str, float] = defaultdict(float)
    for level, moved in (each for work in works for each in work.traffic.items()):
        traffic[level] += moved
    least = sum(work.least_cpu_seconds or 0 for work in works)
    moved_by = [each.bytes for each in counted if each.bytes is not None]
    level_of = main.evidence.get("level") if main and bound == "memory" else None
    return Point(
        label=label,
        file=None,
        line=None,
        seconds=seconds,
        flops=flops,
        bytes=sum(moved_by) if moved_by else None,
        traffic=dict(traffic),
        flops_per_second=flops / seconds if flops is not None and seconds else None,
        precision=max(precisions, key=precisions.__getitem__, default="f64"),
        threads=_threads(works),
        bound=bound,
        level=str(level_of) if level_of else None,
        fraction=min(least / _threads(works) / seconds, 1.0) if least and seconds else None,
        advice=advice,
        saving=saving,
    )
