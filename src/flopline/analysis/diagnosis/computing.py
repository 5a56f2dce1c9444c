"""Explains the time in which a statement's threads computed, one native function at a time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import Measures
from flopline.analysis.diagnosis import loop_causes
from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.analysis.diagnosis.known_work import known_work
from flopline.analysis.diagnosis.loop_model import LoopModel, summed
from flopline.analysis.diagnosis.remedies import FUSING, Author, author_of, remedy_for
from flopline.analysis.roofs import Roofs
from flopline.profile.bursts import Trace
from flopline.profile.code import Function
from flopline.profile.counts import Count
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement
    from flopline.analysis.diagnosis.waits import Division

_LEAST_LOOPING = 300  # instructions in the bursts of one function
_MANY_CALLS = 0.08  # of a statement's time in the interpreter, which few large calls never take
_SHORT_VISIT = 0.15  # of a statement's time, for a function that no burst happened to meet
# The share of a cause's seconds that its remedy saves where no model says more. These are the
# medians, rounded, of the timed cures in benchmarks/diagnosis.
_USUAL_GAIN = {
    CauseId.INTERPRETER: 0.95,
    CauseId.CALL_OVERHEAD: 0.9,
    CauseId.CONVERSION: 0.9,
    CauseId.MATH_FUNCTION: 0.8,
}
_FUSING_GAIN = 0.55


@dataclass
class NativeWork:
    """What one native function did for a statement."""

    function: Function | None
    samples: list[Sample] = field(default_factory=list)
    counts: list[Count] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(sample.seconds for sample in self.samples)


def work_of(analysis: Analysis, statement: Statement, samples: list[Sample]) -> list[NativeWork]:
    """Of each function that has some of these samples, the longest first."""
    functions = analysis.profile.functions
    found: dict[int | None, NativeWork] = {}
    for sample in samples:
        function = None if sample.function is None else functions[sample.function]
        found.setdefault(sample.function, NativeWork(function)).samples.append(sample)
    for count in statement.counts:
        if count.function in found:
            found[count.function].counts.append(count)
    for trace in statement.traces:
        if trace.function in found:
            found[trace.function].traces.append(trace)
    return sorted(found.values(), key=lambda work: -work.seconds)


def model_of(analysis: Analysis, statement: Statement, work: NativeWork) -> LoopModel | None:
    """None unless bursts found the function looping, on a machine whose prices are known."""
    ceilings, trace = analysis.profile.ceilings, summed(work.traces)
    if not ceilings or not ceilings.prices or trace.looping < _LEAST_LOOPING:
        return None
    measures = _measures(analysis, work)
    return LoopModel(
        trace,
        work.seconds,
        sum(measures.instructions.values()),
        statement.working_set,
        Roofs(ceilings, min(max(measures.threads, 1), ceilings.all_cores.threads)),
        ceilings.prices,
    )


def _measures(analysis: Analysis, work: NativeWork) -> Measures:
    measures = Measures()
    measures.add_counts(analysis.profile, work.counts)
    return measures


def explain(analysis: Analysis, statement: Statement, division: Division) -> list[Cause]:
    """Each cause once, with the evidence of the function that has most of it."""
    cpu_seconds = sum(sample.seconds for sample in division.computing)
    if not cpu_seconds:
        return [Cause(CauseId.UNEXPLAINED, division.computing_seconds, "No sample fell in it.")]
    found: list[Cause] = []
    python: list[NativeWork] = []
    brief: list[NativeWork] = []
    for work in work_of(analysis, statement, division.computing):
        known = work.function and known_work(work.function)
        if work.samples[0].state == "interpreter" or (known and known.cause is CauseId.INTERPRETER):
            python.append(work)
        elif causes := _native_causes(analysis, statement, work):
            found += (_with_remedy(analysis, statement, work, cause) for cause in causes)
        elif work.function and (work.traces or work.seconds < _SHORT_VISIT * cpu_seconds):
            brief.append(work)
        else:
            found.append(_unexplained(analysis, work))
    found += _around_the_loops(analysis, python, brief, cpu_seconds)
    return _joined(found, division.computing_seconds / cpu_seconds)


def _native_causes(analysis: Analysis, statement: Statement, work: NativeWork) -> list[Cause]:
    if not work.function:
        return []
    name = units.shortened(work.function.name, 40)
    if known := known_work(work.function):
        explanation = f"The samples are in {name}: {known.kind}."
        return [Cause(known.cause, work.seconds, explanation, {"kind": known.kind})]
    measures, ceilings = _measures(analysis, work), analysis.profile.ceilings
    if ceilings and measures.flops is not None:
        roofs = Roofs(ceilings, min(max(measures.threads, 1), ceilings.all_cores.threads))
        if cause := loop_causes.at_the_peak(measures, work.seconds, roofs):
            return [cause]
        if cause := loop_causes.copying(measures, work.seconds, roofs, statement.working_set):
            return [cause]
    model = model_of(analysis, statement, work)
    return loop_causes.causes_of(model) if model else []


def _with_remedy(analysis: Analysis, statement: Statement, work: NativeWork, cause: Cause) -> Cause:
    assert work.function
    profile = analysis.profile
    author = author_of(work.function, profile.sampling.libraries if profile.sampling else [])
    cause.evidence["function"] = work.function.name
    cause.remedy = remedy_for(cause.id, author, "".join(profile.sources.values()))
    if cause.id is CauseId.BANDWIDTH and statement.passes > 1 and author is Author.LIBRARY:
        cause.remedy, cause.at_limit = FUSING, False
        cause.gain_seconds = _FUSING_GAIN * cause.seconds
    if not cause.remedy:
        cause.gain_seconds = None
    elif cause.gain_seconds is None and cause.id in _USUAL_GAIN:
        cause.gain_seconds = _USUAL_GAIN[cause.id] * cause.seconds
    return cause


def _unexplained(analysis: Analysis, work: NativeWork) -> Cause:
    profile = analysis.profile
    where = f" in {units.shortened(work.function.name, 40)}" if work.function else ""
    if profile.engine != "exact":
        lack = "only the exact engine can look inside native code"
    elif not profile.ceilings or not profile.ceilings.prices:
        lack = "this profile lacks the machine's prices, which `flopline machine` measures"
    else:
        lack = "no burst of its instructions was recorded"
    return Cause(CauseId.UNEXPLAINED, work.seconds, f"The time is{where}, but {lack}.")


def _around_the_loops(
    analysis: Analysis, python: list[NativeWork], brief: list[NativeWork], whole: float
) -> list[Cause]:
    """The interpreter, and the native functions that are left as soon as they are entered.

    Bytecode in a library's frames, and its native code outside loops, is the price of calling it.
    """
    frames, stacks = analysis.profile.frames, analysis.profile.stacks
    own = wrapping = elements = 0.0
    for sample in (sample for work in python for sample in work.samples):
        if sample.state != "interpreter":
            elements += sample.seconds
        elif sample.stack is None or frames[stacks[sample.stack].frame].user:
            own += sample.seconds
        else:
            wrapping += sample.seconds
    entering = sum(work.seconds for work in brief)
    if own + wrapping + elements < _MANY_CALLS * whole:
        unknown = [_unexplained(analysis, work) for work in brief]
        return [*unknown, _interpreter(own + wrapping + elements, elements, whole)]
    if elements > entering / 2 or entering < _MANY_CALLS * (own + wrapping):
        # It reads arrays one element at a time, or it calls no array library at all.
        return [_interpreter(own + wrapping + elements + entering, elements, whole)]
    overhead = entering + wrapping + elements
    explanation = (
        f"{units.share(overhead / whole)} of its samples are on the way into and out of library "
        "calls, outside any loop over data."
    )
    evidence: dict[str, object] = {"native_seconds": entering, "python_seconds": wrapping}
    cause = Cause(CauseId.CALL_OVERHEAD, overhead, explanation, evidence)
    return [_usual(cause), _interpreter(own, 0.0, whole)]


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
        largest.seconds = scale * sum(cause.seconds for cause in alike)
        largest.gain_seconds = gain if largest.gain_seconds is not None else None
        joined.append(largest)
    return joined
