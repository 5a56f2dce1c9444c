"""Explains the time in which a statement's threads computed, one native function at a time."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import Measures, split
from flopline.analysis.diagnosis import loop_causes
from flopline.analysis.diagnosis.advice import advise_fusing, with_remedy
from flopline.analysis.diagnosis.causes import Cause, CauseId, FunctionWork
from flopline.analysis.diagnosis.known_work import known_work
from flopline.analysis.diagnosis.loop_model import LINE, LoopModel, summed
from flopline.analysis.diagnosis.python_time import (
    around_the_loops,
    interpreting,
    is_negligible,
    name_objects,
    runs_bytecode,
)
from flopline.analysis.roofs import Roofs
from flopline.analysis.thread_time import usable_cpus
from flopline.profile.bursts import Trace
from flopline.profile.counts import Count
from flopline.profile.cxx_names import brief
from flopline.profile.hardware import LEVELS
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement
    from flopline.analysis.diagnosis.waits import Division

_LEAST_LOOPING = 300  # instructions in the bursts of one function
_SHORT_VISIT = 0.15  # of a statement's time, for a function that no burst happened to meet
_COSTS_OF_CALLING = (CauseId.CALL_OVERHEAD, CauseId.SCALAR_CODE, CauseId.DEPENDENCY)
_STRAY = "These samples are in a math function that the counts show only on other lines."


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
            work.causes = [interpreting(work.cpu_seconds, 0.0, cpu_seconds)]
        elif known and known.cause is CauseId.MATH_FUNCTION and _are_stray(analysis, samples):
            found.append(Cause(CauseId.UNEXPLAINED, work.cpu_seconds, _STRAY))
        elif causes := _native_causes(analysis, statement, work, traces):
            work.causes = [with_remedy(analysis, statement, work, cause) for cause in causes]
            found += work.causes
            traced.append((work, summed(traces)))
        elif work.function and (traces or work.cpu_seconds < _SHORT_VISIT * cpu_seconds):
            brief.append(work)
        else:
            found.append(_unexplained(analysis, work))
    advise_fusing(analysis, statement, works, cpu_seconds)
    _charge_callers(traced)
    if task := _task_with_helpers(analysis, found, python, cpu_seconds):
        helping = sum(each.seconds for each in python) + sum(each.cpu_seconds for each in brief)
        stretch = 1 + helping / task.seconds
        task.seconds *= stretch
        task.gain_seconds = task.gain_seconds and task.gain_seconds * stretch
    else:
        if is_negligible(python, cpu_seconds):
            found += (_unexplained(analysis, work) for work in brief)
        found += around_the_loops(analysis, statement, python, brief, cpu_seconds)
    name_objects(analysis, statement, works, python, found)
    return _joined(found, division.computing_seconds / cpu_seconds), works


def _are_stray(analysis: Analysis, samples: list[Sample]) -> bool:
    """One function's samples can be paired with a later line, but its exact counts cannot."""
    profile, line_of = analysis.profile, analysis.stack_lines
    if profile.engine != "exact" or profile.gaps or analysis.has_asynchronous_work:
        return False
    function = samples[0].function
    counted = {line_of[each.stack] for each in profile.counts or [] if each.function == function}
    return bool(counted) and counted.isdisjoint(line_of[each.stack] for each in samples)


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
        if (computing := roofs.arithmetic_seconds(measures)) is not None:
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
        model.count_dot_products(work.measures)
        _add_traffic(work, model)
    if known:
        explanation = (
            f"The samples are in {units.shortened(brief(work.function.name), 40)}: {known.kind}."
        )
        return [Cause(known.cause, work.cpu_seconds, explanation, {"kind": known.kind})]
    if roofs and (cause := loop_causes.at_the_peak(work, roofs)):
        return [cause]
    # A string instruction moves a whole array in one step, of which a burst sees nothing.
    in_a_step = (work.measures.bytes or 0) // (sum(work.measures.instructions.values()) or 1)
    strings = in_a_step > 2 * LINE
    if roofs and (strings or not traces):
        size = max(statement.working_set or 0, in_a_step) if strings else statement.working_set
        cause = loop_causes.streaming(work, roofs, size, strings=strings)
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
    streaming = min(model.in_order.seconds + model.first_visits.seconds, work.cpu_seconds)
    work.least_cpu_seconds = max(work.least_cpu_seconds or 0, streaming)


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


def _unexplained(analysis: Analysis, work: FunctionWork) -> Cause:
    profile = analysis.profile
    where = (
        f"in {units.shortened(brief(work.function.name), 40)}"
        if work.function
        else "spent computing"
    )
    if profile.engine != "exact":
        lack = "only the exact engine can look inside native code"
    elif not profile.ceilings or not profile.ceilings.prices:
        lack = "this profile lacks the machine's prices, which `flopline machine` measures"
    else:
        lack = "flopline traced no loop there"
    return Cause(CauseId.UNEXPLAINED, work.cpu_seconds, f"The time is {where}, but {lack}.")


def _task_with_helpers(
    analysis: Analysis, found: list[Cause], python: list[Sample], whole: float
) -> Cause | None:
    """Known work, such as a sort, that calls small functions while next to no bytecode runs."""
    tasks = [cause for cause in found if cause.id is CauseId.OTHER_WORK]
    bytecode = sum(each.seconds for each in python if runs_bytecode(analysis, each))
    known = sum(task.seconds for task in tasks)
    others = sum(each.seconds for each in found if each.id is not CauseId.UNEXPLAINED) - known
    if known > max(_SHORT_VISIT * whole, 4 * bytecode, others):  # or they may serve those
        return max(tasks, key=lambda task: task.seconds)
    return None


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
