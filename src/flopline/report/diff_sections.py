"""The sections of a diff."""

from collections.abc import Callable

from flopline import units
from flopline.analysis.cause_changes import CauseChange, StatementChange
from flopline.analysis.changes import Change, Diff, known
from flopline.profile.lines import ELSEWHERE, label_of
from flopline.report.document import Cell, Number, Paragraph, Place, Section, Table

_MEASURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "flops": ("FLOPs", units.scaled),
    "calls": ("calls", units.count),
    "seconds": ("time", units.seconds),
}
_TOTALS = {"flops": "FLOPs", "calls": "Array operations", "seconds": "Time"}


def _function(row: Change) -> str:
    if row.name is None:
        return ELSEWHERE
    return f"{row.name} in {label_of(row.file, None)}" if row.name.startswith("<") else row.name


# Each table's title, and the heading and content of its columns of names.
_Label = tuple[str, Callable[[Change], Cell]]
_TABLES: dict[str, tuple[str, list[_Label]]] = {
    "timings": ("Time per call", [("candidate", lambda row: " ".join((row.name or "").split()))]),
    "operations_by_function": (
        "Operations by function",
        [("function", _function)],
    ),
    "operations": (
        "Operations",
        [("in", lambda row: row.function or ELSEWHERE), ("operation", lambda r: r.name or "")],
    ),
    "python_functions": (
        "Python functions, with their callees",
        [("function", _function)],
    ),
    "lines": ("Lines", [("line", lambda row: Place(row.file, row.line))]),
    "functions": ("Native functions", [("function", lambda row: row.name or "(unknown)")]),
}
_BRIEF = 5


def percent(old: float, new: float) -> str:
    """The change with its sign. Only equal amounts show as "same"."""
    if old == new:
        return "same"
    if old == 0 or new == 0:
        return "gone" if old else "new"
    change = 100 * (new - old) / old
    sign = "+" if change > 0 else "-"
    return "<0.01%" if abs(change) < 0.01 else f"{sign}{units.digits(abs(change))}%"


def _range(row: Change) -> str:
    ratio = row.time_ratio
    if ratio is None or ratio.low is None or ratio.high is None:
        return units.UNKNOWN
    return f"{ratio.low - 1:+.0%} to {ratio.high - 1:+.0%}"


def _verdict(row: Change) -> str:
    """A percentage only for a change that is real."""
    pair = known(row, "seconds")
    if pair and not all(pair):
        return percent(*pair)
    if pair and row.verdict in ("faster", "slower"):
        return f"{row.verdict} {pair[1] / pair[0] - 1:+.0%}"
    return "in noise" if row.verdict else units.UNKNOWN


def _time_change(row: Change) -> str:
    return f"{_verdict(row)}; range {_range(row)}"


def sections_of_diff(changes: Diff) -> list[Section]:
    parts: list[Paragraph | Table] = []
    for measure, title in _TOTALS.items():
        if pair := known(changes.totals, measure):
            old, new = map(_MEASURES[measure][1], pair)
            change = _time_change(changes.totals) if measure == "seconds" else percent(*pair)
            parts.append(Paragraph(f"{title}: {old} → {new} ({change})", "headline"))
    parts += [Paragraph(caveat, "warning") for caveat in changes.caveats]
    if any(row.time_ratio for rows in [[changes.totals], *changes.tables.values()] for row in rows):
        note = (
            "A change in time counts only if its range, which allows for drift between runs, "
            "excludes 0. Two statements in one `flopline timeit` show far smaller differences."
        )
        parts.append(Paragraph(note, "note"))
    sections = [Section("Old → new", 0, parts), *_cause_sections(changes)]
    for name, (title, labels) in _TABLES.items():
        if rows := [row for row in changes.tables.get(name, []) if row.user]:
            sections.append(Section(title, len(sections), [_table(rows, labels)]))
    return sections


def _cause_sections(changes: Diff) -> list[Section]:
    if not changes.causes:
        return []
    real = [row for row in changes.causes if row.verdict != "no difference"]
    said = ", ".join(
        f"{row.id} {'fell' if row.verdict == 'faster' else 'rose'} by "
        f"{units.seconds(abs((row.new or 0) - (row.old or 0)))}"
        for row in real
    )
    verdict = f"In the whole program, {said}." if real else "No cause changed beyond doubt."
    totals = Table(["cause", "time", "verdict"], [*map(_cause_cells, changes.causes)], _BRIEF)
    rows = [
        [_statement(row), *_cause_cells(cause)]
        for row in changes.statements
        for cause in row.causes
        if cause.verdict != "no difference"
    ]
    by_statement = Table(["statement", "cause", "time", "verdict"], rows, 2 * _BRIEF)
    return [
        Section("Causes", 1, [Paragraph(verdict), totals]),
        Section("Causes that changed, by statement", 1, [by_statement] if rows else []),
    ]


def _statement(change: StatementChange) -> Cell:
    row = change.latest
    name = row.function or label_of(row.file, row.line)
    return name if change.new else f"{name} (old)"


def _cause_cells(row: CauseChange) -> list[Cell]:
    verdict: str = "in noise" if row.verdict == "no difference" else row.verdict
    if verdict != "in noise" and row.old and row.new:
        verdict += f" {row.new / row.old - 1:+.0%}"
    amounts = Number(f"{units.seconds(row.old)} → {units.seconds(row.new)}", row.new)
    return [row.id, amounts, Number(verdict, (row.new or 0) - (row.old or 0))]


def _table(rows: list[Change], labels: list[_Label]) -> Table:
    measures = [each for each in rows[0].new if any(known(row, each) for row in rows)]
    columns = [heading for heading, _ in labels]
    for measure in measures:
        columns += (
            [_MEASURES[measure][0], "change"]
            if measure != "seconds"
            else ["time", "verdict", "range"]
        )
    body = [
        [label(row) for _, label in labels] + [c for each in measures for c in _cells(row, each)]
        for row in rows
    ]
    return Table(columns, body, _BRIEF, optional=("range",) if len(measures) > 1 else ())


def _cells(row: Change, measure: str) -> list[Cell]:
    unit = _MEASURES[measure][1]
    amounts = Number(f"{unit(row.old[measure])} → {unit(row.new[measure])}", row.new[measure])
    pair = known(row, measure)
    if measure == "seconds":
        ratio = row.time_ratio.value if row.time_ratio else None
        return [amounts, Number(_verdict(row), ratio), Number(_range(row), ratio)]
    change = Number(percent(*pair), pair[1] - pair[0]) if pair else Number(units.UNKNOWN, None)
    return [amounts, change]
