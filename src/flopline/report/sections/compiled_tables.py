"""The lines and loops inside the user's compiled code."""

import os

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import source_at
from flopline.analysis.compiled_lines import compiled_lines
from flopline.analysis.vectorisation import HotLoop
from flopline.report.document import Cell, Paragraph, Place, Section, Table, cell, table_of
from flopline.report.sections.hot_spots import measure_cells, ranked_rows

_LOOPS = 5


def compiled_sections(analysis: Analysis) -> list[Section]:
    loops = analysis.hot_loops
    if analysis.profile.kind == "isa":
        narrow = [each for each in loops if each.is_narrow]
        title = "Your loops that run narrower than this CPU allows"
        return [Section(title, 11, _loops(analysis, narrow))] * bool(narrow)
    return [
        *[Section("Compiled lines", 11, [_lines(analysis)])] * bool(analysis.compiled_lines),
        *[Section("Compiled loops", 11, _loops(analysis, loops))] * bool(loops),
    ]


def _lines(analysis: Analysis) -> Table:
    lines = compiled_lines(analysis, by_function=False)
    rows, brief = ranked_rows(lines, lambda row: (row.flops, row.seconds), 6)
    cells = [
        {"line": Place(row.file, row.line)}
        | measures
        | {"function": row.source_function, "source": source_at(analysis, row.file, row.line)[:300]}
        for row, measures in zip(rows, measure_cells(analysis, rows, "time"), strict=True)
    ]
    return table_of(cells, brief, ("FLOP/B", "bound", "share", "function", "FLOP/s"))


def _loops(analysis: Analysis, loops: list[HotLoop]) -> list[Paragraph | Table]:
    rows: list[dict[str, Cell]] = [
        {
            "loop": Place(each.piece.file, each.piece.line) if each.piece.file else each.label,
            "CPU time": cell(each.cpu_seconds, units.seconds),
            "FLOPs": cell(each.flops or None, units.scaled),
            "ran": each.what_ran,
            "obstacles": ", ".join(obstacle.id for obstacle in each.obstacles),
        }
        for each in loops
    ]
    parts: list[Paragraph | Table] = [table_of(rows, _LOOPS)]
    if analysis.profile.kind == "isa":
        for each in loops[:_LOOPS]:
            parts += obstacle_parts(each, f"{each.label}: ")
    return [*parts, *missing_lines(loops)]


def obstacle_parts(loop: HotLoop, opening: str = "") -> list[Paragraph]:
    reasons = "; ".join(each.text for each in loop.obstacles)
    text = f"{opening}{reasons}." if opening else f"What keeps it narrow: {reasons}."
    parts = [Paragraph(text, "evidence")] * bool(reasons)
    parts += [Paragraph(f"LLVM says: {remark}", "evidence") for remark in loop.remarks]
    return parts + [Paragraph(loop.remedy or "", "remedy")] * bool(loop.remedy)


def missing_lines(loops: list[HotLoop]) -> list[Paragraph]:
    """Damaged information and a changed source have a note in the profile already."""
    notes = []
    for each in loops:
        if each.routine.no_lines == "absent":
            library, flag = each.function.library, each.tools.flag_for_lines
            notes.append(
                f"{os.path.basename(library)} has no debug lines here. Build it with {flag}, which "
                "does not change its code, and do not strip it."
            )
        elif each.routine.no_lines == "cached":
            notes.append(
                f"{each.function.name} came from Numba's disk cache, and its lines could not be "
                "found. Delete its .nbi file in __pycache__ to get them."
            )
    return [Paragraph(note, "note") for note in dict.fromkeys(notes)]
