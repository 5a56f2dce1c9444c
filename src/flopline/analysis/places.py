"""Finds what a user means by `FILE:LINE` or by a function's name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import FunctionRow, LineRow, has_attribution
from flopline.analysis.diagnosis.causes import Diagnosis
from flopline.errors import FloplineError
from flopline.profile.code import FLOPLINE
from flopline.profile.cxx_names import brief, brief_names
from flopline.profile.lines import ELSEWHERE, label_of

if TYPE_CHECKING:
    from flopline.analysis import Analysis

# A line that took too little of the run to be diagnosed has only its row.
Found = Diagnosis | LineRow | FunctionRow

_FILE_AND_LINE = re.compile(r"(.*[^:]):([0-9]{1,9})", re.DOTALL)
_LISTED = 6


def find(analysis: Analysis, place: str) -> list[Found]:
    """One statement or native function, or the statements of a Python function."""
    if not has_attribution(analysis.profile):
        raise FloplineError(
            f"a `{analysis.profile.kind}` profile has no statements to show; "
            "make one with `flopline run`"
        )
    if match := _FILE_AND_LINE.fullmatch(place):
        return _at_line(analysis, match[1], int(match[2]))
    if place in (ELSEWHERE, ELSEWHERE.strip("()")):
        found: list[Found] = [row for row in analysis.diagnoses if not (row.file or row.function)]
    else:
        named = [row for row in analysis.functions if row.name and place]
        native = [row for row in named if place in (row.name or "")] or _shown_as(place, named)
        found = (
            [*(row for row in native if row.name == place)]
            or _holding(analysis, place)
            or _in_python_function(analysis, place)
            or _only_one(place, native)
        )
    if not found:
        raise _unknown(analysis, f"no function named {place!r} did measured work")
    return found


def label(analysis: Analysis, row: Diagnosis) -> str:
    """What `find` takes for it."""
    return row.function or label_of(row.file, row.line, analysis.file_names)


def _at_line(analysis: Analysis, name: str, line: int) -> list[Found]:
    """With the compiled loops that it calls."""
    files = {row.file for row in (*analysis.lines, *analysis.compiled_lines) if row.file}
    ending = "/" + os.path.normpath(name)
    matching = sorted(
        files & {name, os.path.abspath(name)} or {file for file in files if file.endswith(ending)}
    )
    if not matching:
        raise _unknown(analysis, f"no file named {name!r} did measured work")
    found = [row for file in matching if (row := _row_at(analysis, file, line))]
    if not found:
        raise _unknown(analysis, f"no work or time was measured on line {line} of {name}")
    if len(found) > 1:
        paths = _listed(row.file or "" for row in found)
        raise FloplineError(f"{name} could be any of {paths}; give more of its path")
    called = [
        row
        for row in analysis.diagnoses
        if (at := row.called_from) and at[0] == found[0].file and at[1] <= line <= at[2]
    ]
    return [*found, *called]


def _row_at(analysis: Analysis, file: str, line: int) -> Diagnosis | LineRow | None:
    """Of loops within loops, the innermost."""
    for row in sorted(analysis.diagnoses, key=lambda row: (row.end_line or 0) - (row.line or 0)):
        if row.file == file and row.line and row.line <= line <= (row.end_line or row.line):
            return row
    rows = (*analysis.compiled_lines, *analysis.lines)
    return next((row for row in rows if (row.file, row.line) == (file, line)), None)


def _shown_as(place: str, rows: list[FunctionRow]) -> list[FunctionRow]:
    """By the short name that a table gives a C++ function."""
    shown = brief_names(row.name or "" for row in rows)
    exact = [row for row in rows if shown[row.name or ""] == place]
    return exact or [row for row in rows if brief(row.name or "") == place.partition("<")[0]]


def _holding(analysis: Analysis, name: str) -> list[Found]:
    """The native functions that have the lines of a compiled function of that name."""
    rows = (
        row for row in analysis.compiled_lines if f".{row.source_function}".endswith(f".{name}")
    )
    natives = {
        (row.function.name, row.function.library) for row in rows if row.flops or row.seconds
    }
    return [row for row in analysis.functions if (row.name, row.library) in natives]


def _in_python_function(analysis: Analysis, name: str) -> list[Found]:
    """Its diagnosed statements or, if it has none, its line with most work."""
    lines = {
        (frame.file, frame.line)
        for frame in analysis.profile.frames
        if frame.user and f".{frame.function}".endswith(f".{name}")
    }
    found = [_row_at(analysis, file, line) for file, line in lines]
    diagnosed: list[Found] = [row for row in analysis.diagnoses if any(row is f for f in found)]
    minor: list[Found] = [row for row in analysis.lines if (row.file, row.line) in lines]
    return diagnosed or minor[:1]


def _only_one(part: str, rows: list[FunctionRow]) -> list[Found]:
    """Of the functions whose names hold `part`, those that a sample fell in come first."""
    rows = [row for row in rows if row.seconds] or rows
    if len(rows) > 1:
        longest = sorted(rows, key=lambda row: -(row.seconds or 0))
        names = _listed(row.name or "" for row in longest)
        raise FloplineError(f"{part!r} is in {len(rows):,} names: {names}; give more of one")
    return [*rows]


def _unknown(analysis: Analysis, fault: str) -> FloplineError:
    statements = [
        label_of(row.file, row.line, analysis.file_names) for row in analysis.diagnoses if row.file
    ] or [label_of(row.file, row.line, analysis.file_names) for row in analysis.lines if row.file]
    longest = sorted(analysis.functions, key=lambda row: -(row.seconds or 0))
    functions = [
        units.shortened(row.name, 60) for row in longest if row.name and row.library != FLOPLINE
    ]
    offers = [
        f"{title} {_listed(names)}"
        for title, names in (("statements", statements), ("native functions", functions))
        if names
    ]
    return FloplineError(f"{fault}; this profile has {'; and '.join(offers) or 'nothing to show'}")


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    shown = ", ".join(units.shortened(name, 200) for name in names[:_LISTED])
    return shown + f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
