"""Finds the hot statements, and divides the seconds of each among its causes."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import target_samples
from flopline.analysis.diagnosis import computing, teams, waits
from flopline.analysis.diagnosis.causes import Cause, CauseId, Diagnosis
from flopline.analysis.statements import ArrayOperations, statements_by_line, statements_in
from flopline.profile.bursts import Trace, footprint
from flopline.profile.counts import Count
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

LEAST_SHARE = 0.02  # of the run


@dataclass
class Statement:
    """With all that was recorded of it. In a program without Python lines, a native function."""

    file: str | None
    line: int | None
    end_line: int | None
    function: int | None  # index into Profile.functions, where there is no line
    samples: list[Sample] = field(default_factory=list)
    counts: list[Count] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    starting_up: list[Sample] = field(default_factory=list)  # importing or compiling
    working_set: int | None = None  # an estimate of the bytes that it and its neighbours use
    passes: int = 1  # over the data, by it and the statements that hand arrays to or from it


def spans_by_line(source: str) -> dict[int, tuple[int, int]]:
    """The first and last line of the statement that each line is in; of a block, its header."""
    spans: dict[int, tuple[int, int]] = {}
    for node in statements_in(source):
        body = getattr(node, "body", None) or getattr(node, "cases", None)
        inner = body[0].pattern if body and isinstance(node, ast.Match) else body and body[0]
        last = max(inner.lineno - 1, node.lineno) if inner else node.end_lineno or node.lineno
        spans |= dict.fromkeys(range(node.lineno, last + 1), (node.lineno, last))
    return spans


def statements(analysis: Analysis) -> list[Statement]:
    """Those that any sample fell in."""
    profile, line_of, set_up = analysis.profile, analysis.stack_lines, analysis.set_up_stacks
    spans = cache(lambda file: spans_by_line(profile.sources.get(file, "")))
    has_lines = any(frame.user for frame in profile.frames)
    found: dict[tuple[str | None, int | None, int | None, int | None], Statement] = {}

    @cache
    def place(stack: int | None) -> tuple[str | None, int | None, int | None]:
        file, line = line_of[stack]
        first, last = spans(file).get(line, (line, line)) if file and line else (None, None)
        return file, first, last

    samples = target_samples(analysis)
    for sample in samples if has_lines else teams.with_waits_at_the_work(analysis, samples):
        key = *place(sample.stack), None if has_lines else sample.function
        statement = found.get(key) or found.setdefault(key, Statement(*key))
        starts_up = sample.stack in set_up or (has_lines and _before_script(sample))
        (statement.starting_up if starts_up else statement.samples).append(sample)
    for count in profile.counts or []:
        key = *place(count.stack), None if has_lines else count.function
        if key in found and count.stack not in set_up:
            found[key].counts.append(count)
    for trace in profile.traces:
        key = *place(trace.stack), None if has_lines else trace.function
        if key in found and trace.stack not in set_up:
            found[key].traces.append(trace)
    _add_neighbours(analysis, list(found.values()))
    return list(found.values())


def _add_neighbours(analysis: Analysis, found: list[Statement]) -> None:
    """Neighbours are in one loop of one function, and push each other's data out of the caches."""
    profile = analysis.profile
    function_of = {(frame.file, frame.line): frame.first_line for frame in profile.frames}
    parsed = cache(lambda file: statements_by_line(profile.sources.get(file, "")))
    groups: defaultdict[object, list[tuple[Statement, ArrayOperations]]] = defaultdict(list)
    for each in found:
        each.working_set = _footprint(each)
        if each.file and each.line and (text := parsed(each.file).get(each.line)):
            each.passes, function = text.operations, function_of.get((each.file, each.line))
            if each.working_set and (text.loop or function != 1):  # a module's top runs once
                groups[each.file, function, text.loop].append((each, text))
    for group in groups.values():
        shared = sum(each.working_set or 0 for each, _ in group)
        for each, text in group:
            each.working_set = shared
            each.passes += sum(text.is_linked_to(other) for _, other in group)


def _footprint(statement: Statement) -> int | None:
    sampled = max((sample.footprint or 0 for sample in statement.samples), default=0)
    return sampled or footprint({each for trace in statement.traces for each in trace.addresses})


def _before_script(sample: Sample) -> bool:
    """Python's main thread has no frames only as the interpreter starts and ends."""
    return sample.stack is None and not sample.worker and sample.state != "waiting"


def diagnoses(analysis: Analysis) -> list[Diagnosis]:
    """Of each statement with a real share of the run, longest first."""
    divided = [
        (each, waits.divide(analysis, each.samples, each.counts)) for each in analysis.statements
    ]
    least = LEAST_SHARE * sum(_seconds(*each) for each in divided)
    rows = [_diagnosis(analysis, *each) for each in divided if _seconds(*each) >= least > 0]
    return sorted(rows, key=lambda row: -row.seconds)


def _start_up_seconds(statement: Statement) -> float:
    return sum(sample.seconds for sample in statement.starting_up if not sample.worker)


def _seconds(statement: Statement, division: waits.Division) -> float:
    waited = sum(cause.seconds for cause in division.causes)
    return _start_up_seconds(statement) + waited + division.computing_seconds


def _diagnosis(analysis: Analysis, statement: Statement, division: waits.Division) -> Diagnosis:
    computed, work = computing.explain(analysis, statement, division)
    causes = [*division.causes, *computed, *_start_up(analysis, statement)]
    index = statement.function
    return Diagnosis(
        statement.file,
        statement.line,
        statement.end_line,
        None if index is None else analysis.profile.functions[index].name,
        _seconds(statement, division),
        sum(sample.samples for sample in (*statement.samples, *statement.starting_up)),
        sorted((cause for cause in causes if cause.seconds > 0), key=lambda each: -each.seconds),
        division.computing_seconds,
        work,
    )


def _start_up(analysis: Analysis, statement: Statement) -> list[Cause]:
    """Told apart by the first frame above the user's line that imports or compiles."""
    profile, spent = analysis.profile, defaultdict[str, float](float)
    for sample in statement.starting_up:
        stack, doing = sample.stack, "starting Python"
        while stack is not None and not (frame := profile.frames[profile.stacks[stack].frame]).user:
            if frame.sets_up:
                doing = "importing" if frame.file.startswith("<") else "compiling"
            stack = profile.stacks[stack].parent
        spent[doing] += sample.seconds * (not sample.worker)
    if not (seconds := sum(spent.values())):
        return []
    most = max(spent, key=spent.__getitem__)
    cause = Cause(CauseId.START_UP, seconds, f"{units.seconds(spent[most])} went to {most}.")
    cause.evidence = {f"{doing.split()[0]}_seconds": each for doing, each in spent.items()}
    if most == "compiling":
        cause.remedy = (
            "Compile once: keep the compiled function outside any loop, and let the compiler cache "
            "it between runs (in Numba, `cache=True`)."
        )
        cause.gain_seconds = 0.7 * spent[most]
    return [cause]
