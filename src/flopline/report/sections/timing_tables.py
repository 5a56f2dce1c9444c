"""How long each candidate takes, and which is faster."""

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.speedups import TimingRow, crossovers, rows_by_candidate
from flopline.report.document import Cell, Number, Paragraph, Section, Table, cell

_LONGEST_NAME = 40
_WIDE_INTERVAL = 1.25  # its upper end over its lower


def timing_sections(analysis: Analysis) -> list[Section]:
    rows = analysis.timing_rows
    if not rows:
        return []
    candidates = rows_by_candidate(analysis)
    answers = [_answer(analysis, each, rows[0].name) for each in candidates[1:] or candidates]
    parts: list[Paragraph | Table] = [Paragraph(answer, "headline") for answer in answers if answer]
    columns = ["median", "99% interval"]
    table = [[cell(row.seconds, units.seconds), _interval(row)] for row in rows]
    if len(candidates) > 1:
        columns.append("speedup")
        for cells, row in zip(table, rows, strict=True):
            cells.append(_speedup(row))
    found = [Section("Time per call", 1, [*parts, _table(rows, columns, table)])]
    if any(row.largest_difference for row in rows):
        found.append(_differences([row for row in rows if row.largest_difference is not None]))

    columns = ["first call", "FLOPs", "rate"]
    table = [
        [
            cell(row.first_call_seconds, units.seconds),
            cell(row.flops, units.flops),
            cell(row.flops_per_second, units.rate),
        ]
        for row in rows
    ]
    if any(row.computes_with_integers for row in rows):
        columns += ["int ops", "int rate"]
        for cells, row in zip(table, rows, strict=True):
            rate = row.integer_operations_per_second if row.computes_with_integers else None
            cells += [cell(row.integer_operations, units.scaled), cell(rate, units.integer_rate)]
    title = "First call, and the work of one call"
    found.append(Section(title, 60, [_table(rows, columns, table)], detail=len(candidates[0]) > 1))
    if on_device := [row for row in rows if row.device]:
        found.append(_devices(on_device))
    return found


def _table(rows: list[TimingRow], columns: list[str], cells: list[list[Number]]) -> Table:
    sized = rows[0].size is not None
    body: list[list[Cell]] = [
        [*([cell(row.size, units.count)] if sized else []), _name(row.name), *numbers]
        for row, numbers in zip(rows, cells, strict=True)
    ]
    return Table([*(["size"] if sized else []), "candidate", *columns], body, brief=len(body))


def _name(name: str) -> str:
    return "; ".join(line.strip() for line in name.splitlines())


def _quoted(name: str) -> str:
    return units.quoted(units.shortened(_name(name), _LONGEST_NAME))


def _interval(row: TimingRow) -> Number:
    if row.low is None or row.high is None:
        return Number(units.UNKNOWN, None)
    low, high = units.seconds(row.low), units.seconds(row.high)
    return Number(f"{low.removesuffix(' ' + high.split()[-1])}–{high}", row.high - row.low)


def _speedup(row: TimingRow) -> Number:
    same = row.verdict == "no difference"
    return Number("no difference" if same else units.ratio(row.speedup), row.speedup)


def _answer(analysis: Analysis, rows: list[TimingRow], first: str) -> str:
    row, name, other = rows[0], _quoted(rows[0].name), _quoted(first)
    if row is analysis.timing_rows[0]:
        rate = f", at {units.rate(row.flops_per_second)}" if row.flops else ""
        if row.computes_with_integers and (row.integer_operations or 0) > (row.flops or 0):
            rate = f", at {units.integer_rate(row.integer_operations_per_second)} on integers"
        return f"{name} takes {units.seconds(row.seconds)}{rate}." if len(rows) == 1 else ""
    if len(rows) > 1:
        return _answer_over_sizes(analysis, rows, name, other)
    if row.speedup_low is None or row.speedup_high is None:
        return f"Too few samples to compare {name} with {other}."
    ratios = [row.speedup, row.speedup_low, row.speedup_high]
    if row.verdict == "slower":
        ratios = [1 / row.speedup, 1 / row.speedup_high, 1 / row.speedup_low]
    ratio, low, high = map(units.ratio, ratios)
    if row.verdict == "no difference":
        answer = f"No difference between {name} and {other} (speedup {low} to {high})."
        is_vague = row.speedup_high > _WIDE_INTERVAL * row.speedup_low
        return answer + " The noise could hide a large one; raise the budget." * is_vague
    return f"{name} is {ratio} {row.verdict} than {other} ({low} to {high})."


def _answer_over_sizes(analysis: Analysis, rows: list[TimingRow], name: str, other: str) -> str:
    changes = [
        f"{'faster' if each.faster_above else 'slower'} above about {each.size:,} "
        f"(between {each.low:,} and {each.high:,})"
        for each in crossovers(analysis)
        if each.name == rows[0].name
    ]
    if changes:
        return f"Against {other}, {name} is {', then '.join(changes)}."
    for verdict in ("faster", "slower"):
        if number := sum(row.verdict == verdict for row in rows):
            return (
                f"No crossover: {name} is {verdict} than {other} at {number} of {len(rows)} sizes."
            )
    return f"No difference between {name} and {other} was found at any size."


def _differences(rows: list[TimingRow]) -> Section:
    cells = [
        [cell(each, "{:.3g}".format) for each in (row.largest_difference, row.relative_difference)]
        for row in rows
    ]
    table = _table(rows, ["largest", "over the largest value"], cells)
    return Section("Difference from the first candidate's result", 59, [table])


def _devices(rows: list[TimingRow]) -> Section:
    cells = [
        [cell(each, units.seconds) for each in (row.host_seconds, row.seconds, row.device_seconds)]
        for row in rows
    ]
    parts: list[Paragraph | Table] = [
        _table(rows, ["returns after", "done after", "device clock"], cells),
        Paragraph(f"Waited for {', '.join(sorted({row.device or '' for row in rows}))}.", "note"),
    ]
    if any(row.device_seconds is None for row in rows):
        note = "Only CUDA's default stream and OpenCL queues with PROFILING_ENABLE have a clock."
        parts.append(Paragraph(note, "note"))
    return Section("Host against device", 61, parts)
