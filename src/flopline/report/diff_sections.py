"""The sections of a diff."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from flopline import units
from flopline.analysis.cause_changes import CauseChange, StatementChange
from flopline.analysis.changes import VISIBLE, Change, Diff, change_sizes, growth, known
from flopline.analysis.line_pairs import LinePair, line_pairs
from flopline.profile.lines import ELSEWHERE, FileNames, label_of
from flopline.report.document import Cell, Number, Paragraph, Place, Section, Table, told_apart

LINES, EDITS = "Lines", "Edited lines"
_MEASURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "flops": ("FLOPs", units.scaled),
    "integer_operations": ("int ops", units.scaled),
    "calls": ("calls", units.count),
    "seconds": ("time", units.seconds),
}
_TOTALS = {
    "flops": "FLOPs",
    "integer_operations": "Integer operations",
    "calls": "Array operations",
    "seconds": "Time",
}


def _function(row: Change, names: FileNames) -> str:
    return _with_file(row, names) if (row.name or "").startswith("<") else row.name or ELSEWHERE


def _with_file(row: Change, names: FileNames) -> str:
    return f"{row.name} in {label_of(row.file, None, names)}"


def _module(row: Change, _: FileNames) -> str:
    """A part goes without its model's name, which would fill a narrow column."""
    model, dot, path = (row.name or "").partition(".")
    return dot + path or model


# Each table's title, and the heading and content of its columns of names.
_Label = tuple[str, Callable[[Change, FileNames], Cell]]
_TABLES: dict[str, tuple[str, list[_Label]]] = {
    "timings": (
        "Time per call",
        [("candidate", lambda row, _: " ".join((row.name or "").split()))],
    ),
    "operations_by_function": (
        "Operations by function",
        [("function", _function)],
    ),
    "operations": (
        "Operations",
        [
            ("in", lambda row, _: row.function or ELSEWHERE),
            ("operation", lambda r, _: r.name or ""),
        ],
    ),
    "regions": ("Regions", [("region", lambda row, _: row.name or "")]),
    "modules": ("Modules", [("module", _module)]),
    "python_functions": (
        "Python functions, with their callees",
        [("function", _function)],
    ),
    "lines": (LINES, [("line", lambda row, _: Place(row.file, row.line))]),
    "functions": ("Native functions", [("function", lambda row, _: row.name or "(unknown)")]),
}
_BRIEF = 5
_LONGEST_LINE = 240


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
    if all(each.profile.time_basis == "counting" for each in changes.analyses):
        note = "These times include that of counting, which a report's estimates leave out."
        parts.append(Paragraph(note, "note"))
    names = names_in(changes)
    sections = [Section("Old → new", 0, parts), *_cause_sections(changes, names)]
    for name, (title, labels) in _TABLES.items():
        pairs = ranked_pairs(changes) if name == "lines" else []
        rows = [pair.change for pair in pairs] or _ranked(changes.tables.get(name, []))
        if rows := [row for row in rows if row.user]:
            sections.append(Section(title, len(sections), [_table(rows, labels, names)]))
        sections += _edits(pairs, names, len(sections))
    return told_apart(sections, names)


def names_in(changes: Diff) -> FileNames:
    old, new = changes.analyses
    return {**old.file_names, **new.file_names}


def ranked_pairs(changes: Diff) -> list[LinePair]:
    """Largest change first. A pair's change is at its new line, if it has one."""
    pairs = [
        replace(pair, change=replace(pair.change, file=pair.new.file, line=pair.new.line))
        if pair.new
        else pair
        for pair in line_pairs(changes)
    ]
    size = _size_among([pair.change for pair in pairs])
    return sorted(pairs, key=lambda pair: size(pair.change, pair.is_edited), reverse=True)


def _ranked(rows: list[Change]) -> list[Change]:
    size = _size_among(rows)
    return sorted(rows, key=lambda row: size(row, row.gone), reverse=True)


def _size_among(rows: list[Change]) -> Callable[[Change, bool], tuple[bool, float]]:
    """What may be only noise comes last: a small change, or one in the time of unedited code."""
    sizes_of = change_sizes(rows, [*rows[0].new] if rows else [])

    def size(row: Change, edited: bool) -> tuple[bool, float]:
        sizes = sizes_of(row)
        certain = [
            amount
            for measure, amount in sizes.items()
            if measure != "seconds" or edited or row.verdict in ("faster", "slower")
        ]
        return max(certain, default=0) >= VISIBLE, sum(sizes.values())

    return size


def _edits(pairs: list[LinePair], names: FileNames, order: int) -> list[Section]:
    def parts(pair: LinePair) -> list[Paragraph]:
        sides = [(sign, line) for sign, line in (("-", pair.old), ("+", pair.new)) if line]
        places = " → ".join(label_of(line.file, line.line, names) for _, line in sides)
        time = cells_of(pair.change, "seconds")[0]
        return [
            Paragraph(places + f": {time.text}" * bool(growth(pair.change, "seconds")), "heading"),
            *(
                Paragraph(f"{sign} {units.shortened(line.text, _LONGEST_LINE)}", "code")
                for sign, line in sides
            ),
        ]

    edited = [
        parts(pair)
        for pair in pairs
        if pair.is_edited and all(line.text for line in (pair.old, pair.new) if line)
    ]
    first, rest = ([*chain(*some)] for some in (edited[:_BRIEF], edited[_BRIEF:]))
    more = [Paragraph(f"… and {len(edited) - _BRIEF:,} more (--all shows them)", "note")]
    found = [
        Section(EDITS, order, first + more * bool(rest)),
        Section(f"{EDITS}, continued", order, rest, detail=True),
    ]
    return [section for section in found if section.parts]


def _cause_sections(changes: Diff, names: FileNames) -> list[Section]:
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
        [_statement(row, names), *_cause_cells(cause)]
        for row in changes.statements
        for cause in row.causes
        if cause.verdict != "no difference"
    ]
    by_statement = Table(["statement", "cause", "time", "verdict"], rows, 2 * _BRIEF)
    return [
        Section("Causes", 1, [Paragraph(verdict), totals]),
        Section("Causes that changed, by statement", 1, [by_statement] if rows else []),
    ]


def _statement(change: StatementChange, names: FileNames) -> Cell:
    row = change.latest
    if change.new:
        return row.function or Place(row.file, row.line)
    return f"{row.function or label_of(row.file, row.line, names)} (old)"


def _cause_cells(row: CauseChange) -> list[Cell]:
    verdict: str = "in noise" if row.verdict == "no difference" else row.verdict
    if verdict != "in noise" and row.old and row.new:
        verdict += f" {row.new / row.old - 1:+.0%}"
    grown = (row.new or 0) - (row.old or 0)
    amounts = Number(f"{units.seconds(row.old)} → {units.seconds(row.new)}", grown)
    return [row.id, amounts, Number(verdict, grown)]


def measures_of(rows: list[Change]) -> list[str]:
    return [each for each in rows[0].new if any(known(row, each) for row in rows)]


def headings_of(measure: str) -> list[str]:
    """Of `cells_of`."""
    return (
        ["time", "verdict", "range"] if measure == "seconds" else [_MEASURES[measure][0], "change"]
    )


def _table(rows: list[Change], labels: list[_Label], names: FileNames) -> Table:
    measures = measures_of(rows)
    columns = [heading for heading, _ in labels] + [*chain(*map(headings_of, measures))]
    body: list[list[Cell]] = [
        [
            *(label(row, names) for _, label in labels),
            *(entry for each in measures for entry in cells_of(row, each)),
        ]
        for row in rows
    ]
    if labels[0][0] == "function":
        uses = Counter(row.name for row in rows)
        for row, cells in zip(rows, body, strict=True):
            if row.name and row.file and uses[row.name] > 1:
                cells[0] = _with_file(row, names)
    return Table(columns, body, _BRIEF, optional=("range",) if len(measures) > 1 else ())


def cells_of(row: Change, measure: str) -> list[Number]:
    """The amounts and the verdict sort by the change, so that a row that is gone has its place."""
    unit, grown = _MEASURES[measure][1], growth(row, measure)
    amounts = Number(f"{unit(row.old[measure])} → {unit(row.new[measure])}", grown)
    pair = known(row, measure)
    if measure == "seconds":
        ratio = row.time_ratio.value if row.time_ratio else None
        return [amounts, Number(_verdict(row), grown), Number(_range(row), ratio)]
    return [amounts, Number(percent(*pair), grown) if pair else Number(units.UNKNOWN, None)]
