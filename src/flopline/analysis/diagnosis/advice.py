"""Fits a remedy to a cause in native code: to its author, its operands and its neighbours."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec import to_builtins

from flopline.analysis.diagnosis.causes import Cause, CauseId, FunctionWork
from flopline.analysis.diagnosis.remedies import (
    FUSING,
    INSIDE_ALGORITHM,
    OTHER_WORK,
    SHARING,
    USUAL_GAIN,
    Author,
    algorithm_in,
    author_of,
    remedy_for,
)
from flopline.analysis.diagnosis.teams import seconds_of
from flopline.profile.bursts import Trace
from flopline.profile.code import JIT, is_installed
from flopline.profile.lines import frames_called
from flopline.profile.operands import Operand

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement

_LEAST_STREAM = 0.08  # of a statement's time
_FUSING_GAIN = 0.65
_PASS = 0.15  # of a statement's time, which a neighbour that goes through as much data must take
_BLOCK_BYTES = 1 << 21  # a smaller array is a cache-sized block already
_NARROW_BITS = 192  # a library's loop that is wider on average is vectorised as far as it goes
_UP_TO_THE_LOOP = (
    CauseId.CALL_OVERHEAD,
    CauseId.SCALAR_CODE,
    CauseId.DIVISION,
    CauseId.DEPENDENCY,
    CauseId.BRANCHES,
    CauseId.MATH_FUNCTION,
    CauseId.STRIDE,
    CauseId.RANDOM_ACCESS,
    CauseId.OTHER_WORK,
)


def with_remedy(
    analysis: Analysis, statement: Statement, work: FunctionWork, cause: Cause
) -> Cause:
    assert work.function
    profile = analysis.profile
    author = _author(analysis, work)
    cause.evidence["function"] = work.function.name
    cause.remedy = remedy_for(cause.id, author, "".join(profile.sources.values()))
    _name_operands(cause, statement.arrays)
    if cause.id is CauseId.SCALAR_CODE and (switch := _restriction(analysis, work)):
        cause.remedy = switch
    elif cause.id in _UP_TO_THE_LOOP and (package := _algorithm(analysis, statement, work, author)):
        cause.remedy, cause.gain_seconds = INSIDE_ALGORITHM.format(package), None
        return cause
    elif cause.id is CauseId.OTHER_WORK:
        cause.remedy = OTHER_WORK.get(str(cause.evidence["kind"]))
        if "/numpy/random/mtrand" in work.function.library:
            cause.remedy = f"Use the quicker generator of `default_rng()`. Or: {cause.remedy}"
    elif cause.id is CauseId.SCALAR_CODE and author is Author.LIBRARY:
        _widen_library(statement, work, cause)
    elif cause.id is CauseId.DIVISION and "bits" in cause.evidence and author is not Author.LIBRARY:
        wider = remedy_for(CauseId.SCALAR_CODE, author, "".join(profile.sources.values()))
        cause.remedy = f"{wider} Or divide less, as by a reciprocal."
    if not cause.remedy:
        cause.gain_seconds = None
    elif cause.gain_seconds is None and cause.id in USUAL_GAIN:
        cause.gain_seconds = USUAL_GAIN[cause.id] * cause.seconds
    return cause


def _author(analysis: Analysis, work: FunctionWork) -> Author:
    assert work.function
    sampling = analysis.profile.sampling
    return author_of(work.function, sampling.libraries if sampling else [])


def _restriction(analysis: Analysis, work: FunctionWork) -> str | None:
    """The remedy, if a switch holds its library to narrow vectors."""
    library = work.function and work.function.library
    held = (each for each in analysis.restrictions if library in each.use.library.files)
    return next((each.remedy for each in held), None)


def _algorithm(
    analysis: Analysis, statement: Statement, work: FunctionWork, author: Author
) -> str | None:
    """The package that the statement called, if most of the function ran in an algorithm of it."""
    profile, spent = analysis.profile, defaultdict[str | None, float](float)
    for sample in statement.samples if author is Author.LIBRARY and work.function else ():
        if sample.function is not None and profile.functions[sample.function] == work.function:
            called = frames_called(profile, sample.stack)
            file = called[-1].file if called else profile.functions[sample.function].library
            spent[algorithm_in(file)] += sample.seconds
    return max(spent, key=spent.__getitem__, default=None)


def _widen_library(statement: Statement, work: FunctionWork, cause: Cause) -> None:
    """Its loop gets wider only by other operands, or by another routine."""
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


def advise_fusing(
    analysis: Analysis, statement: Statement, works: list[FunctionWork], whole: float
) -> None:
    """One stream is at the memory's limit. Several over the same data could be one."""
    streams = [
        (work, cause)
        for work in works
        for cause in work.causes
        if cause.id is CauseId.BANDWIDTH and cause.seconds > _LEAST_STREAM * whole
    ]
    # Generated code that is not Numba's comes from a compiler that has fused what it could.
    if all(
        work.function and work.function.library == JIT and _author(analysis, work) is Author.LIBRARY
        for work, _ in streams
    ):
        return
    passes = max(_alternating_loops(statement.traces), 1)
    if any(work.function and is_installed(work.function.library) for work, _ in streams):
        passes = max(len(streams), statement.source.repeats if statement.source else 1)
        passes += sum(seconds_of(each.samples) > _PASS * whole for each in statement.linked)
    offer_fusing([cause for _, cause in streams], passes)
    if reread := _reread_array(statement):
        for _, cause in streams:
            cause.remedy, cause.at_limit = SHARING.format(reread.name), False
            cause.gain_seconds = _FUSING_GAIN * cause.seconds


def offer_fusing(causes: list[Cause], passes: int) -> None:
    for cause in causes if passes > 1 else ():
        cause.remedy, cause.at_limit, cause.evidence["passes"] = FUSING, False, passes
        cause.gain_seconds = min(1 - 1 / passes, _FUSING_GAIN) * cause.seconds


def _reread_array(statement: Statement) -> Operand | None:
    """Most of its data, if the loop goes through all of that once more for each of its items."""
    sizes = {each: each.size * min(map(abs, each.strides), default=0) for each in statement.arrays}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if not largest or not statement.source or largest.name not in statement.source.rereads:
        return None
    return largest if sizes[largest] > max(0.7 * sum(sizes.values()), _BLOCK_BYTES) else None


def _alternating_loops(traces: list[Trace]) -> int:
    """How many loops ran in turn, which shows when bursts come back to one that they had left."""
    visits = [head for trace in traces for head, _ in groupby(trace.loops)]
    first = next((head for head in visits if visits.count(head) > 1), None)
    return 0 if first is None else len(set(visits[visits.index(first) :]))
