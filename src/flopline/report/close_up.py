"""What `flopline show` says of one statement or native function."""

import re
from collections.abc import Mapping

from flopline import units
from flopline.analysis import Analysis, places
from flopline.analysis.attribution import FunctionRow, LineRow, Measures, source_at
from flopline.analysis.bounds import AT_THE_LIMIT, Point
from flopline.analysis.compiled_lines import CompiledLineRow
from flopline.analysis.diagnosis.causes import Cause, CauseId, Diagnosis, FunctionWork
from flopline.analysis.diagnosis.compiled import loops_of
from flopline.analysis.diagnosis.ledger import LEAST_SHARE, Statement
from flopline.analysis.vectorisation import HotLoop
from flopline.profile.bursts import Trace
from flopline.profile.code import Function
from flopline.profile.compiled import Piece
from flopline.profile.hardware import LEVELS
from flopline.profile.lines import label_of
from flopline.report.assembly import LEGEND, assembly_parts
from flopline.report.document import (
    Cell,
    Name,
    Paragraph,
    Place,
    Section,
    Table,
    cell,
    table_of,
    told_apart,
)
from flopline.report.roofline_layout import no_mark_remark
from flopline.report.sections.compiled_tables import missing_lines, obstacle_parts
from flopline.report.sections.overview import finding_parts
from flopline.report.sections.why import findings_at, seconds_with_waits, share_of, source_of

_Parts = list[Paragraph | Table]
USES, EVIDENCE = "Work by statement", "Evidence:"
_FUNCTIONS = 8
_LEAST_LOOP_SHARE = 0.05  # of a statement's CPU time, for a function's loops to be described


def close_up_sections(analysis: Analysis, place: str) -> list[Section]:
    sections = []
    for found in places.find(analysis, place):
        if isinstance(found, Diagnosis):
            sections += statement_sections(analysis, found)
        elif isinstance(found, LineRow):
            sections.append(_minor_line(analysis, found))
        else:
            sections += function_sections(analysis, found)
    return told_apart(sections, analysis.file_names)


def statement_sections(analysis: Analysis, row: Diagnosis) -> list[Section]:
    point = next((point for each, point in analysis.statement_points if each is row), None)
    reason = no_mark_remark(analysis, row)
    under = (
        f" under {label_of(*row.called_from[:2], analysis.file_names)}" if row.called_from else ""
    )
    opening: _Parts = [Paragraph(line, "code") for line in source_of(analysis, row)]
    time = f"{units.seconds(row.running_seconds)}{under}"
    if start_up := sum(each.seconds for each in row.causes if each.id is CauseId.START_UP):
        time = f"{time}, and " * (len(row.causes) > 1) + f"{units.seconds(start_up)} of start-up"
    samples = f"from {row.samples:,} sample{'s' * (row.samples != 1)}"
    opening += [Paragraph(f"{time}, {samples}"), *_other_time(analysis, row)]
    opening += _roof(point, row.running_seconds)
    opening += [Paragraph(reason or "", "note")] * bool(reason)
    findings = [
        part for each in findings_at(analysis, row) for part in finding_parts(analysis, each)
    ]
    least = _LEAST_LOOP_SHARE * sum(work.cpu_seconds for work in row.work)
    works = sorted(row.work, key=lambda work: (-work.cpu_seconds, -(work.measures.flops or 0)))
    hot = [work.function for work in works if work.function and work.cpu_seconds >= least]
    named: list[tuple[Cell, FunctionWork]] = [
        (Name(work.function.name, work.function.library) if work.function else _name(work), work)
        for work in works
        if work.cpu_seconds or work.measures.flops
    ]
    return [
        Section(places.label(analysis, row), 0, opening),
        Section("Causes", 0, _causes(row)),
        Section("Findings", 0, findings),
        Section("Operands", 0, _operands(analysis, row)),
        *_work_sections("Native functions", "function", named),
        Section("Hot loops", 0, [part for each in hot for part in _loops(analysis, row, each)]),
        _compiled_lines(
            analysis,
            [each for each in analysis.compiled_lines if row.piece and each.piece == row.piece],
        ),
        _vectors(loops_of(analysis, row)),
        _assembly(analysis, hot, row.piece),
    ]


def _other_time(analysis: Analysis, row: Diagnosis) -> _Parts:
    """Why the table of lines has more, if it has."""
    if not (sampled := seconds_with_waits(analysis, row)):
        return []
    text = (
        f"The tables give it {units.seconds(sampled)}. A diagnosis leaves out waits that hold "
        "nothing up, and waits for threads that had no CPU."
    )
    return [Paragraph(text, "note")]


def _compiled_lines(analysis: Analysis, rows: list[CompiledLineRow]) -> Section:
    cells: list[dict[str, Cell]] = [
        {
            "line": Place(row.file, row.line),
            "FLOPs": cell(row.flops, units.scaled),
            "mostly": units.main_kind(row.kinds),
            "bytes": cell(row.bytes, units.size),
            "time": cell(row.estimated_seconds or row.seconds, units.seconds),
            "source": source_at(analysis, row.file, row.line)[:300],
        }
        for row in sorted(rows, key=lambda row: (row.file or "", row.line or 0))
    ]
    return Section("Lines", 0, [table_of(cells, len(cells))] if cells else [])


def _vectors(loops: list[HotLoop]) -> Section:
    parts: _Parts = []
    for loop in loops:
        parts += [Paragraph(f"{loop.label}: {loop.what_ran}", "heading"), *obstacle_parts(loop)]
    for tools in dict.fromkeys(loop.tools for loop in loops if loop.tools.compiler):
        # gcc spells -march=native out as a hundred flags.
        flags = [each for each in tools.flags if not re.fullmatch(r"-m[^=]*|--param.*", each)]
        parts.append(Paragraph(f"Compiled by {' '.join([tools.compiler, *flags])}", "note"))
    return Section("Vectors", 0, [*parts, *missing_lines(loops)])


def _assembly(analysis: Analysis, functions: list[Function], piece: Piece | None = None) -> Section:
    parts = [
        part
        for function in functions
        for routine in analysis.profile.routines
        if analysis.profile.functions[routine.function] == function
        for part in assembly_parts(analysis, routine, piece)
    ]
    return Section("Assembly", 0, parts and [*parts, Paragraph(LEGEND, "note")])


def function_sections(analysis: Analysis, row: FunctionRow) -> list[Section]:
    function = Function(row.name or "", row.library or "")
    opening: _Parts = [Paragraph(f"In {function.library}"), *measure_parts(row, "of CPU time")]
    opening += _roof(analysis.function_points.get((row.name, row.library)))
    uses = [
        (statement, work)
        for statement in analysis.diagnoses
        for work in statement.work
        if work.function == function and work.cpu_seconds
    ]
    uses.sort(key=lambda use: -use[1].cpu_seconds)
    causes: _Parts = []
    loops: _Parts = []
    for statement, work in uses:
        under = [Paragraph(source_at(analysis, statement.file, statement.line), "code")]
        under = [Paragraph(f"Under {places.label(analysis, statement)}", "heading"), *under]
        # Without Python lines the function is the statement, and has its waits too.
        own = statement if statement.function else _as_statement(work)
        if parts := _causes(own):
            parts += _helpers(work) if own is not statement else []
            causes += under * bool(statement.file) + parts
        if parts := _loops(analysis, statement, function, named=False):
            loops += under[:1] * bool(statement.file) + parts
    alone = [each for each in analysis.diagnoses if each.function == row.name]
    if not uses and alone:
        causes = _causes(alone[0])
    if not causes:
        opening.append(_undiagnosed(analysis, of_a_line=False) if not uses else _NO_OWN_CAUSE)
    named: list[tuple[Cell, FunctionWork]] = [
        (Place(each.file, each.line) if each.file else places.label(analysis, each), work)
        for each, work in uses
    ]
    return [
        Section(function.name, 0, opening),
        Section("Causes", 0, causes),
        *_work_sections(USES, "statement", named),
        Section("Hot loops", 0, loops),
        _compiled_lines(
            analysis, [each for each in analysis.compiled_lines if each.function == function]
        ),
        _vectors([each for each in analysis.hot_loops if each.function == function]),
        _assembly(analysis, [function]),
    ]


_NO_OWN_CAUSE = Paragraph("It has no cause of its own; show the statements that call it.", "note")


def _as_statement(work: FunctionWork) -> Diagnosis:
    causes = sorted((each for each in work.causes if each.seconds > 0), key=lambda c: -c.seconds)
    seconds = sum(each.seconds for each in causes)  # of the statement's, so not its CPU time
    return Diagnosis(None, None, None, _name(work), seconds, work.samples, causes)


def _helpers(work: FunctionWork) -> _Parts:
    """Known work, such as a sort, is charged with the small functions that run beside it."""
    charged = sum(each.seconds for each in work.causes)
    if charged <= work.cpu_seconds or units.seconds(charged) == units.seconds(work.cpu_seconds):
        return []
    text = (
        f"Of these {units.seconds(charged)}, {units.seconds(work.cpu_seconds)} are its own. The "
        "rest is in the statement's small functions, which are taken to serve it."
    )
    return [Paragraph(text, "note")]


def _minor_line(analysis: Analysis, row: LineRow) -> Section:
    source = source_at(analysis, row.file, row.line)
    parts: _Parts = [Paragraph(source, "code")] if source else []
    parts += [*measure_parts(row, "of wall time"), _undiagnosed(analysis, of_a_line=True)]
    return Section(label_of(row.file, row.line, analysis.file_names), 0, parts)


def _undiagnosed(analysis: Analysis, *, of_a_line: bool) -> Paragraph:
    if analysis.profile.sampling is None:
        return Paragraph(
            "This profile has no samples, so no causes; `flopline run` takes them.", "note"
        )
    fault = "It has under" if of_a_line else "Start-up aside, no sample found it under one with"
    text = f"Only statements with {LEAST_SHARE:.0%} of the run are diagnosed. {fault} that much."
    return Paragraph(text, "note")


def measure_parts(row: Measures, basis: str, *, sampled: bool = True) -> _Parts:
    time = "about " * bool(row.engine_seconds) + units.seconds(row.estimated_seconds or row.seconds)
    facts = [f"{time} {basis}" if row.seconds else "No sample fell in it"] * sampled
    if row.flops:
        widths = ", ".join(
            f"{units.share(flops / row.flops)} {kind.precision} {units.width(kind.width)}"
            for kind, flops in sorted(row.kinds.items(), key=lambda pair: -pair[1])
        )
        facts.append(f"{units.flops(row.flops)} ({widths})")
    if row.bytes:
        facts.append(f"{units.size(row.bytes)} loaded and stored")
    return [Paragraph("; ".join(facts))]


def _roof(point: Point | None, seconds: float | None = None) -> _Parts:
    """`seconds` are those of the whole statement."""
    if not point or not point.ceiling:
        return []
    part = " while it computes"
    if seconds and (share := units.share(point.seconds / seconds)) != units.share(1):
        part += f", which is {share} of that time (the rest is in the kernel or waiting)"
    text = (
        f"{units.rate(point.flops_per_second)}{part}: {units.share(point.fraction)} of "
        f"its roof of {units.rate(point.ceiling)}"
    )
    return [Paragraph(text + f", on {point.threads} threads" * (point.threads > 1))]


def _causes(row: Diagnosis) -> _Parts:
    """Start-up stands last, and is no part of the shares."""
    parts: _Parts = []
    causes = sorted(row.causes, key=lambda each: each.id is CauseId.START_UP)
    for cause in causes:
        heading = f"{cause.id}: {units.seconds(cause.seconds)}"
        if cause.id is not CauseId.START_UP:
            heading += f", {share_of(row, cause, row.running_seconds)}"
        if cause.gain_seconds:
            heading += f"; estimated gain {units.seconds(cause.gain_seconds)}"
        parts += [Paragraph(heading, "heading"), Paragraph(cause.explanation, "evidence")]
        parts += _evidence(cause)
        if cause.at_limit and cause is causes[0]:
            parts.append(Paragraph(AT_THE_LIMIT, "evidence"))
        if cause.remedy:
            parts.append(Paragraph(cause.remedy, "remedy"))
    return parts


def _evidence(cause: Cause) -> _Parts:
    """The operands have a table of their own."""
    measured = {key: value for key, value in cause.evidence.items() if value is not None}
    facts = [_fact(key, value) for key, value in measured.items() if key != "operands"]
    return [Paragraph(f"{EVIDENCE} {'; '.join(facts)}", "evidence")] if facts else []


def _fact(key: str, value: object) -> str:
    """A number's unit is the last word of its key, as in the summary."""
    words = key.split("_")
    if isinstance(value, bool):
        text = "yes" if value else "no"
    elif isinstance(value, Mapping):
        text = f"({', '.join(_fact(str(inner), each) for inner, each in value.items())})"
    elif isinstance(value, list | tuple):
        text = ", ".join(map(str, value))
    elif not isinstance(value, int | float):
        text = str(value)
    elif words[-1] in ("seconds", "bytes"):
        text = (units.seconds if words[-1] == "seconds" else units.size)(value)
        words = words[:-1] or words
    else:
        text = units.scaled(value)
    return f"{' '.join(words)} {text}"


def _recorded(analysis: Analysis, row: Diagnosis) -> list[Statement]:
    caller = row.called_from[:2] if row.called_from else (None, None)
    place = caller if row.piece else (row.file, row.line)
    return [each for each in analysis.statements if (each.file, each.line) == place]


def _operands(analysis: Analysis, row: Diagnosis) -> _Parts:
    rows: list[dict[str, Cell]] = [
        {
            "array": array.name,
            "dtype": array.type_name,
            "shape": str(array.shape),
            "strides in bytes": str(array.strides),
            "layout": "contiguous" if array.contiguous else "not contiguous",
        }
        for statement in _recorded(analysis, row)
        for array in statement.arrays
    ]
    return [table_of(rows)] if rows else []


def _name(work: FunctionWork) -> str:
    return work.function.name if work.function else "(unknown)"


def _work_sections(
    title: str, heading: str, named: list[tuple[Cell, FunctionWork]]
) -> list[Section]:
    done: list[dict[str, Cell]] = [
        {
            heading: name,
            "CPU time": cell(work.cpu_seconds or None, units.seconds),
            "FLOPs": cell(work.measures.flops, units.scaled),
            "mostly": units.main_kind(work.measures.kinds),
            "cause": max(work.causes, key=lambda each: each.seconds).id if work.causes else "",
        }
        for name, work in named
    ]
    moved: list[dict[str, Cell]] = [
        {heading: name} | {level: cell(work.traffic.get(level), units.size) for level in LEVELS}
        for name, work in named
        if work.traffic and work.cpu_seconds
    ]
    note = Paragraph(
        "L1 is what vector, floating-point and string instructions loaded and stored. The others "
        "are estimates of the cache lines that came from that level or beyond.",
        "note",
    )
    return [
        Section(title, 0, [table_of(done, _FUNCTIONS)] if done else []),
        Section("Traffic", 0, [table_of(moved, _FUNCTIONS), note] if moved else []),
    ]


def _loops(analysis: Analysis, row: Diagnosis, function: Function, *, named: bool = True) -> _Parts:
    """What the bursts saw of a function, under the stack of this statement that has most of it."""
    functions = analysis.profile.functions
    traces = [
        trace
        for each in _recorded(analysis, row)
        for trace in each.traces
        if trace.iterations and trace.function is not None and functions[trace.function] == function
        if not (site := analysis.own_sites[trace.site]) or site.piece == row.piece
    ]
    if not traces:
        return []
    facts = _loop_facts(max(traces, key=lambda trace: trace.looping))
    heading: _Parts = [Paragraph(function.name, "heading")] if named else []
    return heading + [Paragraph(fact, "evidence") for fact in facts]


def _loop_facts(trace: Trace) -> list[str]:
    def per_trip(counts: Mapping[str, float]) -> str:
        return ", ".join(
            f"{name.replace('_', ' ')} {count / trace.iterations:.3g}"
            for name, count in counts.items()
            if count >= 0.05 * trace.iterations
        )

    executed = {
        "in all": trace.looping,
        "loads": trace.loads,
        "stores": trace.stores,
        "arithmetic": sum(trace.arithmetic.values()),
        "divisions": sum(trace.divisions.values()) + trace.integer_divisions,
        "roots": sum(trace.roots.values()),
        "conversions": trace.conversions,
        "gathers": trace.gathers,
        "branches": trace.branches,
        "of them hard to predict": trace.mispredictions,
    }
    lines = {
        "read in order": trace.read_lines,
        "written in order": trace.written_lines,
        f"by a stride of {trace.stride:,} bytes"
        if trace.stride
        else "strided": trace.strided_lines,
        "scattered": trace.scattered_lines,
    }
    chain = {str(link): count for link, count in trace.chain.items()}
    bursts = "One burst" if trace.bursts == 1 else f"{trace.bursts:,} bursts"
    return [
        f"{bursts} saw {units.count(trace.iterations)} trips of its busiest loop. For each trip:",
        *(
            f"{title}: {text}"
            for title, counts in (
                ("Instructions", executed),
                ("New cache lines", lines),
                ("Links of the longest chain", chain),
            )
            if (text := per_trip(counts))
        ),
    ]
