"""The regions of a program, and the tree of its PyTorch modules."""

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import Measures
from flopline.analysis.scopes import ModuleRow, peak_share
from flopline.report.document import Cell, Number, Paragraph, Section, Table, cell, table_of

_MOST_MODULES = 14  # on the first screen
_LEAST_SHARE = 0.02  # of the work or the time, for a place there


def scope_sections(analysis: Analysis) -> list[Section]:
    found, detail = [], analysis.profile.kind != "run"
    if analysis.regions:
        alone = [row.name for row in analysis.regions] == [analysis.profile.only]
        found.append(Section("Regions", 11, [_regions(analysis)], detail or alone))
    if rows := analysis.modules:
        main = _main_modules(rows)
        parts: list[Paragraph | Table] = [_modules(analysis, main)]
        if hidden := len(rows) - len(main):
            text = f"… and {hidden:,} more, each small or like one of these (--all shows them)"
            parts.append(Paragraph(text, "note"))
            found.append(Section("All modules", 42, [_modules(analysis, rows)], detail=True))
        found.append(Section("Modules", 11, parts, detail))
    return found


def _seconds(measures: Measures) -> float | None:
    return measures.estimated_seconds or measures.seconds


def _cells(
    analysis: Analysis, measures: Measures, integers: bool, prefix: str = ""
) -> dict[str, Cell]:
    return {
        f"{prefix}FLOPs": cell(measures.flops, units.scaled),
        f"{prefix}int ops": cell(measures.integer_operations if integers else None, units.scaled),
        f"{prefix}time": cell(_seconds(measures), units.seconds),
        f"{prefix}of peak": cell(peak_share(analysis, measures), units.share),
    }


def _regions(analysis: Analysis) -> Table:
    integers = any(row.measures.real_integer_operations for row in analysis.regions)
    rows: list[dict[str, Cell]] = [
        {
            "region": row.name,
            "calls": cell(row.calls, units.count),
            **_cells(analysis, row.measures, integers),
        }
        for row in analysis.regions
    ]
    return table_of(rows, brief=6)


def _modules(analysis: Analysis, rows: list[ModuleRow]) -> Table:
    trains = any(row.backward.flops or row.backward.seconds for row in rows)
    integers = any(row.forward.real_integer_operations for row in rows)
    back_integers = any(row.backward.real_integer_operations for row in rows)
    cells: list[dict[str, Cell]] = [
        {
            "module": "· " * row.depth + row.name.removeprefix(f"{row.parent}."),
            "type": row.type,
            "calls": Number(units.count(row.calls or None), row.calls),
            **_cells(analysis, row.forward, integers),
            **(_cells(analysis, row.backward, back_integers, "back ") if trains else {}),
        }
        for row in rows
    ]
    table = table_of(cells)
    optional = ("calls", "back int ops", "back of peak", "type")
    return Table(table.columns, table.rows, len(rows), optional, in_order=True)


def _main_modules(rows: list[ModuleRow]) -> list[ModuleRow]:
    """The heaviest, with their holders. Of siblings that do the same work, one shows its parts."""

    def amounts(row: ModuleRow) -> tuple[float, float]:
        passes = row.forward, row.backward
        work = sum((each.flops or 0) + (each.real_integer_operations or 0) for each in passes)
        return work, sum(_seconds(each) or 0 for each in passes)

    roots = [amounts(row) for row in rows if not row.depth]
    wholes = [sum(each) or 1 for each in zip(*roots, strict=True)]
    weights: dict[str | None, float] = {}
    seen = set()
    for row in rows:
        if row.depth and not weights.get(row.parent):
            continue
        weight = max(part / whole for part, whole in zip(amounts(row), wholes, strict=True))
        # The layers of a stack differ only in their numbers, and by a few FLOPs that follow data.
        kind = row.parent, row.type, row.calls, units.scaled(amounts(row)[0])
        repeats = row.name.rpartition(".")[2].isdecimal() and kind in seen
        seen.add(kind)
        weights[row.name] = 0 if repeats else min(weight, weights.get(row.parent, 1))
    ranked = sorted((row for row in rows if row.name in weights), key=lambda r: -weights[r.name])
    chosen = {row.name for row in ranked[:_MOST_MODULES] if weights[row.name] >= _LEAST_SHARE}
    return [row for row in rows if row.name in chosen] or rows[:1]
