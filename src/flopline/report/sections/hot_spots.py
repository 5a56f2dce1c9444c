"""The lines, Python functions and native functions that did the work."""

import os
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import (
    FunctionRow,
    LineRow,
    Measures,
    has_attribution,
    source_at,
)
from flopline.analysis.bounds import bound_of
from flopline.profile.code import FLOPLINE, FOLDED
from flopline.profile.lines import ELSEWHERE
from flopline.report.document import (
    Cell,
    Name,
    Number,
    Paragraph,
    Place,
    Section,
    Table,
    cell,
    table_of,
)

Row = TypeVar("Row")
_LEAST_SHARE = 0.01  # of the FLOPs or of the time, for a place on the first screen
_START_UP_FLOPS = 2000  # starting Python takes a few hundred


def hot_spot_sections(analysis: Analysis) -> list[Section]:
    if not has_attribution(analysis.profile):
        return []
    detail = analysis.profile.kind not in ("run", "attach")
    found = []
    if has_lines := any(row.file and (row.flops or row.seconds) for row in analysis.lines):
        found.append(Section("Lines", 11, _lines(analysis), detail))
    if (table := _python_functions(analysis)).rows:
        # With one function, the table would only repeat the totals.
        title = "Java methods" if analysis.has_java_stacks else "Python functions"
        found.append(Section(title, 40, [table], detail or table.brief < 2))
    if any(row.name and (row.flops or row.seconds) for row in analysis.functions):
        # Without lines they are the answer, unless they are only those of a failed start.
        order = 41 if has_lines else 11
        detail = detail or (not has_lines and _failed_to_start(analysis))
        found.append(Section("Native functions", order, [_native_functions(analysis)], detail))
    return found


def _failed_to_start(analysis: Analysis) -> bool:
    """As after a missing script or a syntax error."""
    flops = analysis.totals.flops
    return (analysis.profile.exit_status or 0) > 0 and flops is not None and flops < _START_UP_FLOPS


def ranked_rows(
    rows: Sequence[Row], cost: Callable[[Row], tuple[int | None, float | None]], most: int
) -> tuple[list[Row], int]:
    """The rows, led by those that matter by FLOPs or by time; and how many those are."""
    rows = [row for row in rows if any(cost(row))]  # thousands only copy a few bytes
    costs = [(flops or 0, seconds or 0.0) for flops, seconds in map(cost, rows)]
    all_flops = sum(flops for flops, _ in costs) or 1
    all_seconds = sum(seconds for _, seconds in costs) or 1
    shares = [max(flops / all_flops, seconds / all_seconds) for flops, seconds in costs]
    largest = sorted(range(len(rows)), key=shares.__getitem__, reverse=True)[:most]
    leading = {index for index in largest if shares[index] >= _LEAST_SHARE} or set(largest)
    order = sorted(range(len(rows)), key=lambda at: (at in leading, costs[at]), reverse=True)
    return [rows[index] for index in order], len(leading)


def measure_cells(
    analysis: Analysis, rows: Sequence[LineRow | FunctionRow], time: str
) -> list[dict[str, Cell]]:
    counted = analysis.profile.counts is not None
    whole = sum((row.flops if counted else row.seconds) or 0 for row in rows)
    least = _LEAST_SHARE * (analysis.totals.flops or 0)
    integers = any((row.real_integer_operations or 0) > least for row in rows)
    cells: list[dict[str, Cell]] = []
    for row in rows:
        operations = row.real_integer_operations if integers else None
        part = row.flops if counted else row.seconds
        share = cell(part / whole if whole and part is not None else None, units.share)
        flops = cell(row.flops, units.scaled)
        seconds = cell(row.estimated_seconds or row.seconds, units.seconds)
        rate = row.estimated_flops_per_second or row.flops_per_second or None
        doubt = "~" if row.estimated_flops_per_second else "≥"
        doubt *= bool(rate) and analysis.profile.time_basis == "counting"
        cells.append(
            {
                # The share stands beside the column that it is a share of.
                **({"FLOPs": flops, "share": share} if counted else {}),
                **({"int ops": cell(row.integer_operations, units.scaled)} if integers else {}),
                time: seconds,
                "share": share,
                "FLOP/s": Number(doubt + units.scaled(rate), rate),
                "int OP/s": cell(operations and row.integer_operations_per_second, units.scaled),
                "FLOP/B": cell(row.intensity, units.plain),
                "mostly": units.main_kind(row.kinds),
                "bound": bound_of(analysis, row) or "",
            }
        )
    return cells


def _cost(row: Measures) -> tuple[int, float | None]:
    return (row.flops or 0) + (row.real_integer_operations or 0), row.seconds


def _lines(analysis: Analysis) -> list[Paragraph | Table]:
    rows, brief = ranked_rows(analysis.lines, _cost, 6)
    cells = [
        {"line": Place(row.file, row.line)}
        | measures
        | {"time in": _main_state(row), "source": source_at(analysis, row.file, row.line)[:300]}
        for row, measures in zip(rows, measure_cells(analysis, rows, "time"), strict=True)
    ]
    counted = analysis.profile.counts is not None
    optional = ("FLOP/B", "mostly", "bound", "time in", *(("share",) if counted else ()))
    parts: list[Paragraph | Table] = [table_of(cells, brief, optional)]
    if any(row.file is None for row in rows[:1]):
        what = (
            "Java code, which has lines only where it calls a native library"
            if analysis.has_java_stacks
            else "start-up, or a library's function that a thread or pool ran directly"
        )
        text = (
            f"{ELSEWHERE} is work under no line of yours: {what}. "
            "--include PACKAGE makes an installed package yours."
        )
        parts.append(Paragraph(text, "note"))
    return parts


def _main_state(row: LineRow) -> str:
    if not row.seconds:
        return ""
    state = max(row.states, key=row.states.__getitem__)
    return f"{state} {units.share(row.states[state] / row.seconds)}"


def _python_functions(analysis: Analysis) -> Table:
    own = [row for row in analysis.python_functions if row.user]
    rows, brief = ranked_rows(own, lambda row: (row.own_flops, row.own_seconds), 5)
    bound = "≥" * (FOLDED in analysis.profile.frames)  # a folded path may have passed through it
    cells: list[dict[str, Cell]] = [
        {
            "function": Name(row.name, row.file),
            "line": Place(row.file, row.line),
            "own FLOPs": cell(row.own_flops, units.scaled),
            "own time": cell(
                row.own_seconds and row.own_seconds - row.own_engine_seconds, units.seconds
            ),
            "total FLOPs": Number(bound * bool(row.flops) + units.scaled(row.flops), row.flops),
            "total time": cell(row.seconds and row.seconds - row.engine_seconds, units.seconds),
        }
        for row in rows
    ]
    return table_of(cells, brief)


def _native_functions(analysis: Analysis) -> Table:
    # The totals give the time that counting took, so it needs no place among the program's own.
    counting = [row for row in analysis.functions if row.library == FLOPLINE]
    own = [row for row in analysis.functions if row.library != FLOPLINE]
    rows, brief = ranked_rows(own, _cost, 5)
    rows += counting
    cells = [
        {
            "function": Name(row.name, row.library) if row.name else "(unknown)",
            "library": _short(row.library or ""),
        }
        | measures
        for row, measures in zip(rows, measure_cells(analysis, rows, "CPU time"), strict=True)
    ]
    optional = (
        "FLOP/s",
        "int OP/s",
        "FLOP/B",
        "bound",
        *(("share",) if analysis.profile.counts is not None else ()),
    )
    return table_of(cells, brief, optional)


def _short(library: str) -> str:
    """A library's name without its folder, version, ABI tag or the hash that wheels add."""
    return re.sub(r"(-[0-9a-f]{8})*(\.(cpython-[^.]*|abi3))?\.so.*", "", os.path.basename(library))
