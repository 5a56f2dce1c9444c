"""Divides the time around a statement's native loops between the interpreter and its calls."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.diagnosis.causes import Cause, CauseId, FunctionWork
from flopline.analysis.diagnosis.known_work import OBJECT_LOOPS
from flopline.analysis.diagnosis.remedies import (
    IN_PYTHON,
    OBJECTS,
    USUAL_GAIN,
)
from flopline.analysis.diagnosis.teams import seconds_of
from flopline.profile.lines import is_called_back
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement

_MANY_CALLS = 0.08  # of a statement's time in the interpreter, which few large calls never take
_LIBRARY_BYTECODE = 0.25  # with less native time for each second of it, the library loops in Python
_PYTHON_LOOP = 0.25  # of the time in the interpreter: with so much bytecode, Python loops
_CALLED_BACK = 0.15  # of a statement's time
_FLAG_CHECKS = re.compile(r"fe(test|clear)except|floatstatus")


def is_negligible(python: list[Sample], whole: float) -> bool:
    """Then the statement makes few calls, and they cannot explain any of its native time."""
    return seconds_of(python) < _MANY_CALLS * whole


def around_the_loops(
    analysis: Analysis,
    statement: Statement,
    python: list[Sample],
    brief: list[FunctionWork],
    whole: float,
) -> list[Cause]:
    """The interpreter, and the native functions that are left as soon as they are entered.

    Bytecode in a library's frames, and its native code outside loops, is the price of calling it.
    """
    frames, stacks = analysis.profile.frames, analysis.profile.stacks
    own = wrapping = elements = 0.0
    for sample in python:
        if sample.state != "interpreter":
            elements += sample.seconds
        elif sample.stack is None or frames[stacks[sample.stack].frame].user:
            own += sample.seconds
        else:
            wrapping += sample.seconds
    entering = sum(work.cpu_seconds for work in brief)
    if is_negligible(python, whole):
        return [interpreting(own + wrapping + elements, elements, whole)]
    # Arithmetic on a single element checks the floating-point flags, just as an array call does.
    calling = sum(work.cpu_seconds for work in brief if not _checks_flags(work))
    few_calls = calling < _MANY_CALLS * own + _native_share(analysis, statement) * wrapping
    if few_calls or elements > calling / 2 or _loops_over_objects(analysis, python):
        return [interpreting(own + wrapping + elements + entering, elements, whole)]
    overhead = entering + wrapping + elements
    explanation = (
        f"{units.share(overhead / whole)} of its samples are on the way into and out of library "
        "calls, outside any loop over data."
    )
    evidence: dict[str, object] = {"native_seconds": entering, "python_seconds": wrapping}
    cause = Cause(CauseId.CALL_OVERHEAD, overhead, explanation, evidence)
    return [_usual(cause), interpreting(own, 0.0, whole)]


def runs_bytecode(analysis: Analysis, sample: Sample) -> bool:
    function = sample.function
    return function is None or "EvalFrame" in analysis.profile.functions[function].name


def name_objects(
    analysis: Analysis,
    statement: Statement,
    works: list[FunctionWork],
    python: list[Sample],
    causes: list[Cause],
) -> None:
    """NumPy's loops over objects spend most of their time in the interpreter's functions.

    So the samples may all miss such a loop, and then the statement's arrays show it.
    """
    names = (work.function.name for work in works if work.function and work.cpu_seconds)
    bytecode = seconds_of(each for each in python if runs_bytecode(analysis, each))
    if any(each.dtype == "object" for each in statement.arrays):
        is_objects = bytecode < _PYTHON_LOOP * seconds_of(python)
    else:
        in_loops = any(re.match(OBJECT_LOOPS, name) for name in names)
        is_objects = in_loops and bytecode < _MANY_CALLS * seconds_of(python)
    if is_objects:
        for cause in (each for each in causes if each.id is CauseId.INTERPRETER):
            cause.explanation = "It works on arrays of Python objects, one object at a time."
            cause.remedy = OBJECTS


def _checks_flags(work: FunctionWork) -> bool:
    return bool(work.function and _FLAG_CHECKS.search(work.function.name))


def _native_share(analysis: Analysis, statement: Statement) -> float:
    """Native seconds for each second of a library's bytecode, above which its calls are small.

    Below that, the library itself loops in Python. The source and the stacks often say who loops.
    """
    called_back = (
        each for each in statement.samples if is_called_back(analysis.profile, each.stack)
    )
    if seconds_of(called_back) > _CALLED_BACK * seconds_of(statement.samples):
        return 2 * _LIBRARY_BYTECODE
    return _MANY_CALLS if statement.source and statement.source.is_repeated else _LIBRARY_BYTECODE


def _loops_over_objects(analysis: Analysis, python: list[Sample]) -> bool:
    """One line of a library spends long in Python's objects, but runs no bytecode.

    Calls that are merely small spread their samples over the lines of their wrappers.
    """
    profile, on_line = analysis.profile, Counter[int]()
    for sample in python:
        if sample.stack is not None and not runs_bytecode(analysis, sample):
            in_library = not profile.frames[profile.stacks[sample.stack].frame].user
            on_line[sample.stack] += sample.samples * in_library
    return 2 * max(on_line.values(), default=0) > sum(sample.samples for sample in python)


def interpreting(seconds: float, elements: float, whole: float) -> Cause:
    explanation = f"{units.share(seconds / whole)} of its samples are in the interpreter"
    explanation += ", or in turning single elements into objects." if elements else "."
    return _usual(
        Cause(CauseId.INTERPRETER, seconds, explanation, {"element_seconds": elements or None})
    )


def _usual(cause: Cause) -> Cause:
    cause.remedy = IN_PYTHON[cause.id]
    cause.gain_seconds = USUAL_GAIN[cause.id] * cause.seconds
    return cause
