"""Explains the time in which a statement's threads computed, one native function at a time."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec import to_builtins

from flopline import units
from flopline.analysis.attribution import Measures, split
from flopline.analysis.diagnosis import loop_causes
from flopline.analysis.diagnosis.causes import Cause, CauseId, FunctionWork
from flopline.analysis.diagnosis.known_work import known_work
from flopline.analysis.diagnosis.loop_model import LINE, LoopModel, summed
from flopline.analysis.diagnosis.remedies import (
    FUSING,
    OTHER_WORK,
    SHARING,
    Author,
    author_of,
    remedy_for,
)
from flopline.analysis.diagnosis.teams import seconds_of
from flopline.analysis.roofs import Roofs
from flopline.analysis.thread_time import usable_cpus
from flopline.profile.bursts import Trace
from flopline.profile.code import is_installed
from flopline.profile.counts import Count
from flopline.profile.hardware import LEVELS
from flopline.profile.lines import is_called_back
from flopline.profile.operands import Operand
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement
    from flopline.analysis.diagnosis.waits import Division

_LEAST_LOOPING = 300  # instructions in the bursts of one function
_MANY_CALLS = 0.08  # of a statement's time in the interpreter, which few large calls never take
_LIBRARY_BYTECODE = 0.25  # with less native time for each second of it, the library loops in Python
_SHORT_VISIT = 0.15  # of a statement's time, for a function that no burst happened to meet
# The share of a cause's seconds that its remedy is taken to save where no model says more.
# benchmarks/diagnosis.py checks these against timed cures.
_USUAL_GAIN = {
    CauseId.INTERPRETER: 0.95,
    CauseId.CALL_OVERHEAD: 0.9,
    CauseId.CONVERSION: 0.9,
    CauseId.MATH_FUNCTION: 0.8,
    CauseId.OTHER_WORK: 0.7,
}
_FUSING_GAIN = 0.65
_PASS = 0.15  # of a statement's time, which a neighbour that goes through as much data must take
_BLOCK_BYTES = 1 << 21  # a smaller array is a cache-sized block already
_NARROW_BITS = 192  # a library's loop that is wider on average is vectorised as far as it goes
_FLAG_CHECKS = re.compile(r"fe(test|clear)except|floatstatus")
_COSTS_OF_CALLING = (CauseId.CALL_OVERHEAD, CauseId.SCALAR_CODE, CauseId.DEPENDENCY)


def explain(
    analysis: Analysis, statement: Statement, division: Division
) -> tuple[list[Cause], list[FunctionWork]]:
    """Gives each cause once, with the evidence of the function that has most of it."""
    cpu_seconds = sum(sample.seconds for sample in division.computing)
    if not cpu_seconds:
        return [Cause(CauseId.UNEXPLAINED, division.computing_seconds, "No sample fell in it.")], []
    groups = split(statement.counts, division.computing, lambda each: each.function)
    works, found, python, brief, traced = [], [], [], [], []
    for index, (counts, samples) in groups.items():
        traces = [trace for trace in statement.traces if trace.function == index]
        works.append(work := _work(analysis, index, counts, samples))
        known = work.function and known_work(work.function)
        if not samples:
            continue
        if samples[0].state == "interpreter" or (known and known.cause is CauseId.INTERPRETER):
            python += samples
            work.causes = [_interpreter(work.cpu_seconds, 0.0, cpu_seconds)]
        elif causes := _native_causes(analysis, statement, work, traces):
            work.causes = [_with_remedy(analysis, statement, work, cause) for cause in causes]
            found += work.causes
            traced.append((work, summed(traces)))
        elif work.function and (traces or work.cpu_seconds < _SHORT_VISIT * cpu_seconds):
            brief.append(work)
        else:
            found.append(_unexplained(analysis, work))
    _advise_fusing(statement, works, cpu_seconds)
    _charge_callers(traced)
    if task := _task_with_helpers(analysis, found, python, cpu_seconds):
        helping = sum(each.seconds for each in python) + sum(each.cpu_seconds for each in brief)
        stretch = 1 + helping / task.seconds
        task.seconds *= stretch
        task.gain_seconds = task.gain_seconds and task.gain_seconds * stretch
    else:
        found += _around_the_loops(analysis, statement, python, brief, cpu_seconds)
    return _joined(found, division.computing_seconds / cpu_seconds), works


def _work(
    analysis: Analysis, index: int | None, counts: list[Count], samples: list[Sample]
) -> FunctionWork:
    profile, measures = analysis.profile, Measures()
    measures.add_counts(profile, counts)
    work = FunctionWork(
        None if index is None else profile.functions[index],
        sum(sample.seconds for sample in samples),
        sum(sample.samples for sample in samples),
        measures,
        int(min(max(measures.threads, 1), usable_cpus(profile))),
    )
    if measures.bytes:
        work.traffic["L1"] = measures.bytes
    if profile.ceilings and measures.flops is not None:
        roofs = Roofs(profile.ceilings, work.threads)
        if (computing := roofs.compute_seconds(measures.kinds, widest=True)) is not None:
            moving = (measures.bytes or 0) / (roofs.bandwidth("L1") or math.inf)
            work.least_cpu_seconds = work.threads * max(computing, moving)
    return work


def _native_causes(
    analysis: Analysis, statement: Statement, work: FunctionWork, traces: list[Trace]
) -> list[Cause]:
    """None, if neither its purpose, its counts nor its bursts explain it."""
    if not work.function:
        return []
    known, ceilings, trace = known_work(work.function), analysis.profile.ceilings, summed(traces)
    roofs = ceilings and Roofs(ceilings, work.threads)
    model = None
    if ceilings and roofs and ceilings.prices and trace.looping >= _LEAST_LOOPING:
        counted = sum(work.measures.instructions.values())
        size = statement.working_set
        model = LoopModel(trace, work.cpu_seconds, counted, size, roofs, ceilings.prices)
        _add_traffic(work, model)
    if known:
        explanation = f"The samples are in {units.shortened(work.function.name, 40)}: {known.kind}."
        return [Cause(known.cause, work.cpu_seconds, explanation, {"kind": known.kind})]
    if roofs and (cause := loop_causes.at_the_peak(work, roofs)):
        return [cause]
    # A string instruction moves a whole array in one step, of which a burst sees nothing.
    strings = (work.measures.bytes or 0) > 2 * LINE * sum(work.measures.instructions.values())
    if roofs and (strings or not traces):
        cause = loop_causes.streaming(work, roofs, statement.working_set, strings=strings)
        return [cause] if cause else []
    return loop_causes.causes_of(model) if model else []


def _add_traffic(work: FunctionWork, model: LoopModel) -> None:
    if not model.is_counted:
        return
    for at, level in enumerate(LEVELS[1:], 1):
        in_order, strided, first_visits, scattered = (
            traffic.lines * (LEVELS.index(traffic.level) >= at)
            for traffic in (model.in_order, model.strided, model.first_visits, model.scattered)
        )
        if lines := in_order + max(strided, first_visits) + scattered:
            work.traffic[level] = LINE * lines
    streaming = min(model.in_order.seconds, work.cpu_seconds)
    work.least_cpu_seconds = max(work.least_cpu_seconds or 0, streaming)


def _with_remedy(
    analysis: Analysis, statement: Statement, work: FunctionWork, cause: Cause
) -> Cause:
    assert work.function
    profile = analysis.profile
    author = author_of(work.function, profile.sampling.libraries if profile.sampling else [])
    cause.evidence["function"] = work.function.name
    cause.remedy = remedy_for(cause.id, author, "".join(profile.sources.values()))
    if cause.id is CauseId.OTHER_WORK:
        cause.remedy = OTHER_WORK.get(str(cause.evidence["kind"]))
    elif cause.id is CauseId.SCALAR_CODE and author is Author.LIBRARY:
        _widen_library(analysis, statement, work, cause)
    _name_operands(cause, statement.arrays)
    if not cause.remedy:
        cause.gain_seconds = None
    elif cause.gain_seconds is None and cause.id in _USUAL_GAIN:
        cause.gain_seconds = _USUAL_GAIN[cause.id] * cause.seconds
    return cause


def _widen_library(
    analysis: Analysis, statement: Statement, work: FunctionWork, cause: Cause
) -> None:
    """A library's loop gets wider only by a switch, by other operands, or by another routine."""
    for restriction in analysis.restrictions:
        if work.function and work.function.library in restriction.use.library.files:
            cause.remedy = restriction.remedy
            return
    if float(str(cause.evidence["bits"])) > _NARROW_BITS:
        cause.remedy = None
        return
    if gapped := [each.name for each in statement.arrays if not each.contiguous]:
        cause.remedy = f"This routine is not vectorised for `{gapped[0]}`. Keep it contiguous."
    # Another routine will do the work, so only the roofline holds it back.
    least = (work.least_cpu_seconds or 0) / work.cpu_seconds
    cause.gain_seconds = max(cause.gain_seconds or 0, min(1 - least, 0.8) * cause.seconds)


def _name_operands(cause: Cause, arrays: list[Operand]) -> None:
    """Says which of the statement's arrays is cast, or walked with a stride."""
    if arrays:
        cause.evidence["operands"] = to_builtins(arrays)
    types = {each.type_name: each.name for each in arrays}
    stride = cause.evidence.get("stride_bytes")
    if cause.id is CauseId.CONVERSION and (len(types) > 1 or any(each.swapped for each in arrays)):
        cause.explanation = f"It converts its operands ({cause.evidence['kind']}): " + (
            ", ".join(f"`{name}` is {kind}" for kind, name in list(types.items())[:3]) + "."
        )
    elif cause.id is CauseId.STRIDE:
        names = [f"`{each.name}`" for each in arrays if stride in each.strides]
        through = f" through {' or '.join(names[:2])}" if names else ""
        cause.explanation = cause.explanation.replace(" at a time", f" at a time{through}")


def _advise_fusing(statement: Statement, works: list[FunctionWork], whole: float) -> None:
    """One stream is at the memory's limit. Several over the same data could be one."""
    streams = [
        (work, cause)
        for work in works
        for cause in work.causes
        if cause.id is CauseId.BANDWIDTH and cause.seconds > _MANY_CALLS * whole
    ]
    passes = max(_alternating_loops(statement.traces), 1)
    if any(work.function and is_installed(work.function.library) for work, _ in streams):
        passes = max(len(streams), statement.source.repeats if statement.source else 1)
        passes += sum(seconds_of(each.samples) > _PASS * whole for each in statement.linked)
    for _, cause in streams if passes > 1 else ():
        cause.remedy, cause.at_limit, cause.evidence["passes"] = FUSING, False, passes
        cause.gain_seconds = min(1 - 1 / passes, _FUSING_GAIN) * cause.seconds
    if reread := _reread_array(statement):
        for _, cause in streams:
            cause.remedy, cause.at_limit = SHARING.format(reread.name), False
            cause.gain_seconds = _FUSING_GAIN * cause.seconds


def _reread_array(statement: Statement) -> Operand | None:
    """Most of its data, if the loop goes through all of that once more for each of its items."""
    sizes = {each: each.size * min(map(abs, each.strides), default=0) for each in statement.arrays}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if not largest or not statement.source or largest.name not in statement.source.rereads:
        return None
    return largest if sizes[largest] > max(0.7 * sum(sizes.values()), _BLOCK_BYTES) else None


def _charge_callers(traced: list[tuple[FunctionWork, Trace]]) -> None:
    """A loop that calls `exp` or a cast in each trip is scalar, and spills, for that call."""
    for callee, called in traced:
        if (known := callee.causes[0]).id not in (CauseId.MATH_FUNCTION, CauseId.CONVERSION):
            continue
        for caller, loop in traced:
            if caller is not callee and called.calls > loop.iterations / 2 > loop.entries:
                for cause in caller.causes:
                    if cause.id in _COSTS_OF_CALLING:
                        share = (known.gain_seconds or 0) / known.seconds
                        cause.id, cause.explanation = known.id, known.explanation
                        cause.evidence, cause.remedy = known.evidence, known.remedy
                        cause.gain_seconds = share * cause.seconds


def _alternating_loops(traces: list[Trace]) -> int:
    """How many loops ran in turn, which shows when bursts come back to one that they had left."""
    visits = [head for trace in traces for head, _ in groupby(trace.loops)]
    first = next((head for head in visits if visits.count(head) > 1), None)
    return 0 if first is None else len(set(visits[visits.index(first) :]))


def _unexplained(analysis: Analysis, work: FunctionWork) -> Cause:
    profile = analysis.profile
    where = f"in {units.shortened(work.function.name, 40)}" if work.function else "spent computing"
    if profile.engine != "exact":
        lack = "only the exact engine can look inside native code"
    elif not profile.ceilings or not profile.ceilings.prices:
        lack = "this profile lacks the machine's prices, which `flopline machine` measures"
    else:
        lack = "no burst of its instructions shows a loop"
    return Cause(CauseId.UNEXPLAINED, work.cpu_seconds, f"The time is {where}, but {lack}.")


def _task_with_helpers(
    analysis: Analysis, found: list[Cause], python: list[Sample], whole: float
) -> Cause | None:
    """Known work, such as a sort, that calls small functions while next to no bytecode runs."""
    tasks = [cause for cause in found if cause.id is CauseId.OTHER_WORK]
    bytecode = sum(each.seconds for each in python if _runs_bytecode(analysis, each))
    if sum(task.seconds for task in tasks) > max(_SHORT_VISIT * whole, 4 * bytecode):
        return max(tasks, key=lambda task: task.seconds)
    return None


def _runs_bytecode(analysis: Analysis, sample: Sample) -> bool:
    function = sample.function
    return function is None or "EvalFrame" in analysis.profile.functions[function].name


def _around_the_loops(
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
    if own + wrapping + elements < _MANY_CALLS * whole:
        unknown = [_unexplained(analysis, work) for work in brief]
        return [*unknown, _interpreter(own + wrapping + elements, elements, whole)]
    # Arithmetic on a single element checks the floating-point flags, just as an array call does.
    calling = sum(work.cpu_seconds for work in brief if not _checks_flags(work))
    few_calls = calling < _MANY_CALLS * own + _native_share(analysis, statement) * wrapping
    if few_calls or elements > calling / 2 or _loops_over_objects(analysis, python):
        return [_interpreter(own + wrapping + elements + entering, elements, whole)]
    overhead = entering + wrapping + elements
    explanation = (
        f"{units.share(overhead / whole)} of its samples are on the way into and out of library "
        "calls, outside any loop over data."
    )
    evidence: dict[str, object] = {"native_seconds": entering, "python_seconds": wrapping}
    cause = Cause(CauseId.CALL_OVERHEAD, overhead, explanation, evidence)
    return [_usual(cause), _interpreter(own, 0.0, whole)]


def _checks_flags(work: FunctionWork) -> bool:
    return bool(work.function and _FLAG_CHECKS.search(work.function.name))


def _native_share(analysis: Analysis, statement: Statement) -> float:
    """Native seconds for each second of a library's bytecode, above which its calls are small.

    Below that, the library itself loops in Python. The source and the stacks often say who loops.
    """
    called_back = (
        each for each in statement.samples if is_called_back(analysis.profile, each.stack)
    )
    if seconds_of(called_back) > _SHORT_VISIT * seconds_of(statement.samples):
        return 2 * _LIBRARY_BYTECODE
    return _MANY_CALLS if statement.source and statement.source.is_repeated else _LIBRARY_BYTECODE


def _loops_over_objects(analysis: Analysis, python: list[Sample]) -> bool:
    """One line of a library spends long in Python's objects, but runs no bytecode.

    Calls that are merely small spread their samples over the lines of their wrappers.
    """
    profile, on_line = analysis.profile, Counter[int]()
    for sample in python:
        if sample.stack is not None and not _runs_bytecode(analysis, sample):
            in_library = not profile.frames[profile.stacks[sample.stack].frame].user
            on_line[sample.stack] += sample.samples * in_library
    return 2 * max(on_line.values(), default=0) > sum(sample.samples for sample in python)


def _interpreter(seconds: float, elements: float, whole: float) -> Cause:
    explanation = f"{units.share(seconds / whole)} of its samples are in the interpreter"
    explanation += ", or in turning single elements into objects." if elements else "."
    return _usual(Cause(CauseId.INTERPRETER, seconds, explanation, {"element_seconds": elements}))


def _usual(cause: Cause) -> Cause:
    cause.remedy = remedy_for(cause.id, Author.LIBRARY, "")
    cause.gain_seconds = _USUAL_GAIN[cause.id] * cause.seconds
    return cause


def _joined(causes: list[Cause], scale: float) -> list[Cause]:
    """`scale` turns their CPU time into the statement's wall time."""
    by_id: defaultdict[CauseId, list[Cause]] = defaultdict(list)
    for cause in causes:
        by_id[cause.id].append(cause)
    joined = []
    for alike in by_id.values():
        largest = max(alike, key=lambda cause: cause.seconds)
        gain = scale * sum(cause.gain_seconds or 0 for cause in alike)
        seconds = scale * sum(cause.seconds for cause in alike)
        joined.append(replace(largest, seconds=seconds, gain_seconds=largest.gain_seconds and gain))
    return joined
