"""Finds the hot statements, and divides the seconds of each among its causes."""

from __future__ import annotations

import ast
import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import estimated_wall_seconds, target_samples
from flopline.analysis.diagnosis import compiled, computing, teams, waits, wasted_work
from flopline.analysis.diagnosis.causes import Cause, CauseId, Diagnosis
from flopline.analysis.statements import SourceStatement, Statements
from flopline.analysis.thread_time import by_thread
from flopline.profile.bursts import Trace, spread
from flopline.profile.compiled import Piece
from flopline.profile.counts import Count
from flopline.profile.operands import Operand, Operands
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

LEAST_SHARE = 0.02  # of the run
_REAL_SHARE = 0.01  # of a statement, for a thread to count as running it


@dataclass
class Statement:
    """With all that was recorded of it. In a program without Python lines, a native function."""

    file: str | None
    source: SourceStatement | None
    function: int | None  # index into Profile.functions, where there is no line
    samples: list[Sample] = field(default_factory=list)
    counts: list[Count] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    operands: list[Operands] = field(default_factory=list)
    starting_up: list[Sample] = field(default_factory=list)  # importing or compiling
    working_set: int | None = None  # an estimate of the bytes that it and its neighbours use
    linked: list[Statement] = field(default_factory=list)  # those that it hands arrays to or from
    piece: Piece | None = None  # the loop of compiled code that it is
    called_from: tuple[str, int, int] | None = None

    @property
    def line(self) -> int | None:
        return self.source.line if self.source else None

    @property
    def end_line(self) -> int | None:
        return self.source.end_line if self.source else None

    @property
    def node(self) -> ast.AST | None:
        return self.source.node if self.source else None

    @property
    def arrays(self) -> list[Operand]:
        return list({each.name: each for seen in self.operands for each in seen.arrays}.values())


def statements(analysis: Analysis) -> list[Statement]:
    """Those that any sample fell in."""
    profile, line_of, set_up = analysis.profile, analysis.stack_lines, analysis.set_up_stacks
    parsed = cache(lambda file: Statements(profile.sources.get(file, "")))
    has_lines = any(frame.user for frame in profile.frames)
    saw_frames = not (profile.sampling and profile.sampling.missed_stacks)

    @cache
    def statement_at(file: str | None, line: int | None, function: int | None) -> Statement:
        source = parsed(file).at(line) if file and line else None
        if source and source.line != line:
            return statement_at(file, source.line, function)
        found.append(Statement(file, source, function))
        return found[-1]

    def is_by_line(stack: int | None) -> bool:
        return has_lines and not (stack is None and analysis.has_java_stacks)

    def of(stack: int | None, function: int | None) -> Statement:
        return statement_at(*line_of[stack], None if is_by_line(stack) else function)

    found: list[Statement] = []
    samples = target_samples(analysis)
    for sample in samples if has_lines else teams.with_waits_at_the_work(analysis, samples):
        in_python = is_by_line(sample.stack) or sample.state == "interpreter"
        statement = of(sample.stack, None if in_python else sample.function)
        starts_up = sample.stack in set_up or (in_python and saw_frames and _before_script(sample))
        if not starts_up:
            statement.samples.append(sample)
        elif sample.doing != "counting":
            statement.starting_up.append(sample)
    sampled = list(found)
    files = {each.file for each in sampled}
    for count in profile.counts or []:
        if count.stack not in set_up and line_of[count.stack][0] in files:
            of(count.stack, count.function).counts.append(count)
    for trace in profile.traces:
        if trace.stack not in set_up:
            of(trace.stack, trace.function).traces.append(trace)
    for operands in profile.operands:
        of(operands.stack, None).operands.append(operands)
    _add_neighbours(analysis, sampled)
    return sampled


def _add_neighbours(analysis: Analysis, found: list[Statement]) -> None:
    """Neighbours are in one loop of one function, and push each other's data out of the caches."""
    function_of = {(frame.file, frame.line): frame.first_line for frame in analysis.profile.frames}
    groups: defaultdict[object, list[tuple[Statement, SourceStatement]]] = defaultdict(list)
    for each in found:
        each.working_set = _footprint(each)
        if each.file and (source := each.source) and each.working_set:
            function = function_of.get((each.file, source.line))
            if source.loop or function != 1:  # a module's top runs once
                groups[each.file, function, source.loop].append((each, source))
    for group in groups.values():
        shared = sum(each.working_set or 0 for each, _ in group)
        for each, source in group:
            each.working_set = shared
            each.linked = [other for other, its in group if source.is_linked_to(its)]


def _footprint(statement: Statement) -> int | None:
    """Samples may all catch one small operand, and bursts may be too few."""
    traced = spread(each for trace in statement.traces for each in trace.addresses)
    return max(traced or 0, *(sample.footprint or 0 for sample in statement.samples), 0) or None


def _before_script(sample: Sample) -> bool:
    """Python's main thread has no frames only as the interpreter starts and ends."""
    return sample.stack is None and not sample.worker and sample.state != "waiting"


def diagnoses(analysis: Analysis) -> list[Diagnosis]:
    """Of each statement with a real share of the run, longest first."""
    divided = [
        (each, waits.divide(analysis, each.samples, each.counts)) for each in analysis.statements
    ]
    least = LEAST_SHARE * sum(_seconds(*each) for each in divided)
    divided = compiled.with_loops_apart(analysis, divided, least)
    rows = [_diagnosis(analysis, *each) for each in divided if _seconds(*each) >= least > 0]
    compiled.advise(analysis, rows)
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
    diagnosis = Diagnosis(
        statement.file,
        statement.line,
        statement.end_line,
        None if index is None else analysis.profile.functions[index].name,
        _seconds(statement, division),
        sum(sample.samples for sample in (*statement.samples, *statement.starting_up)),
        sorted((cause for cause in causes if cause.seconds > 1e-9), key=lambda each: -each.seconds),
        division.computing_seconds,
        work,
        piece=statement.piece,
        called_from=statement.called_from,
    )
    diagnosis.waste = wasted_work.find_in(analysis, statement, diagnosis)
    callers = by_thread(each for each in statement.samples if not each.worker).values()
    diagnosis.threads = sum(each > _REAL_SHARE * sum(callers) for each in callers) or 1
    # Threads that run it side by side each add their seconds, but a gain is the run's.
    wall = estimated_wall_seconds(analysis) or analysis.working_wall_seconds or math.inf
    if diagnosis.threads > 1:
        for cause in computed:
            side_by_side = max(division.computing_seconds / wall, 1)
            cause.gain_seconds = cause.gain_seconds and cause.gain_seconds / side_by_side
        for cause in causes:
            cause.gain_seconds = cause.gain_seconds and min(cause.gain_seconds, wall)
    return diagnosis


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
    elif most == "importing":
        cause.remedy = "Import only what this run uses, or give each process more work to do."
    return [cause]
