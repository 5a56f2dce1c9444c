"""Gives each hot loop of compiled code with source lines a diagnosis of its own.

Only computing moves there. Waits and the kernel's time stay with the statement that made the call,
since they are worked out from all its threads together.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from flopline.analysis.diagnosis.advice import offer_fusing
from flopline.analysis.diagnosis.causes import Cause, CauseId, Diagnosis
from flopline.analysis.diagnosis.remedies import Author, remedy_for
from flopline.analysis.diagnosis.waits import Division
from flopline.analysis.statements import SourceStatement
from flopline.analysis.toolchains import Language, removes_calls
from flopline.profile.compiled import Piece
from flopline.profile.counts import Count, Work
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement
    from flopline.analysis.vectorisation import HotLoop

Divided = tuple["Statement", Division]
_Key = tuple[str | None, int | None, Piece]  # the calling statement's file and line

# The causes that vectors would cure, and the obstacle that each must have, if any.
_CURED_BY_VECTORS = {CauseId.SCALAR_CODE: "", CauseId.DEPENDENCY: "sum", CauseId.DIVISION: ""}


def with_loops_apart(analysis: Analysis, divided: list[Divided], least: float) -> list[Divided]:
    """A loop with under `least` seconds stays in its caller."""
    own = analysis.own_sites
    if not any(own.values()):
        return divided

    def key_of(statement: Statement, index: int | None) -> _Key | None:
        site = own[index]
        return (statement.file, statement.line, site.piece) if site and site.piece else None

    seconds: defaultdict[_Key | None, float] = defaultdict(float)
    for statement, division in divided:
        for sample in division.computing:
            seconds[key_of(statement, sample.site)] += division.wall_seconds([sample])
    hot = {key for key, spent in seconds.items() if key and spent >= least}

    loops: dict[_Key, Divided] = {}
    callers = []
    for statement, division in divided:
        groups: defaultdict[_Key | None, list[Sample]] = defaultdict(list)
        for sample in division.computing:
            key = key_of(statement, sample.site)
            groups[key if key in hot else None].append(sample)
        rest = groups.pop(None, [])
        for key, samples in groups.items():
            assert key
            loop, its = loops.get(key) or loops.setdefault(key, _begin(statement, key[2], division))
            _take(analysis, loop, statement, samples, division.computing, {key[2]}, inside=True)
            its.computing += samples
            its.computing_seconds += division.wall_seconds(samples)
        if groups:
            moved = {id(sample) for samples in groups.values() for sample in samples}
            kept = [sample for sample in statement.samples if id(sample) not in moved]
            caller = replace(statement, samples=[], counts=[], traces=[])
            pieces = {key[2] for key in groups if key}
            _take(analysis, caller, statement, rest, division.computing, pieces, inside=False)
            statement = replace(caller, samples=[s for s in kept if s.doing != "counting"])
            division = replace(
                division, computing=rest, computing_seconds=division.wall_seconds(rest)
            )
        callers.append((statement, division))
    return [*callers, *loops.values()]


def _begin(caller: Statement, piece: Piece, division: Division) -> Divided:
    source = SourceStatement(piece.line or 0, piece.end_line or 0)
    loop = type(caller)(piece.file, source, None, operands=caller.operands, piece=piece)
    if caller.file and caller.source:
        loop.called_from = caller.file, caller.source.line, caller.source.end_line
    return loop, replace(division, causes=[], computing=[], computing_seconds=0.0)


def _take(
    analysis: Analysis,
    part: Statement,
    whole: Statement,
    samples: list[Sample],
    all_samples: list[Sample],
    pieces: set[Piece],
    *,
    inside: bool,
) -> None:
    """Gives `part` those samples, and the counts and traces inside or outside those pieces.

    A library's counts have no line, so they are shared as its samples are.
    """
    own: defaultdict[int | None, float] = defaultdict(float)
    spent: defaultdict[int | None, float] = defaultdict(float)
    for sums, summed in ((own, samples), (spent, all_samples)):
        for sample in summed:
            sums[sample.function] += sample.seconds

    def share_of(function: int | None, index: int | None) -> float:
        if site := analysis.own_sites[index]:
            return float((site.piece in pieces) == inside)
        return own[function] / spent[function] if spent[function] else float(not inside)

    part.samples += samples
    part.traces += [each for each in whole.traces if share_of(each.function, each.site)]
    for count in whole.counts:
        if share := share_of(count.function, count.site):
            part.counts.append(count if share == 1 else _scaled(count, share))
    part.working_set = max(part.working_set or 0, whole.working_set or 0) or None


def _scaled(count: Count, share: float) -> Count:
    work = count.work
    flops, instructions = (
        {key: round(share * number) for key, number in table.items()}
        for table in (work.flops, work.instructions)
    )
    moved = (round(share * number) for number in (work.bytes or 0, work.stored_bytes))
    return structs.replace(count, work=Work(flops, instructions, *moved))


def advise(analysis: Analysis, rows: list[Diagnosis]) -> None:
    """Puts what the code and its compiler's flags show in the place of general remedies."""
    for row in rows if analysis.profile.routines else ():
        loop = next(iter(loops_of(analysis, row)), None)
        # `flopline show` gives a function's own causes.
        for cause in (*row.causes, *(cause for work in row.work for cause in work.causes)):
            if loop and cause.evidence.get("function") == loop.function.name:
                _name_obstacles(cause, loop)
            elif row.piece:
                _advise_on_call(analysis, row, cause, loop)
    _advise_fusing([row for row in rows if row.piece and row.piece.is_loop])


def loops_of(analysis: Analysis, row: Diagnosis) -> list[HotLoop]:
    if row.piece:
        return [loop for loop in analysis.hot_loops if loop.piece == row.piece]
    functions = [work.function for work in row.work if work.cpu_seconds]
    return [
        loop for loop in analysis.hot_loops if loop.function in functions and not loop.piece.file
    ]


def _name_obstacles(cause: Cause, loop: HotLoop) -> None:
    names = [each.id for each in loop.obstacles]
    needed = _CURED_BY_VECTORS.get(cause.id)
    unoptimised = "not-optimised" in names and cause.gain_seconds
    if not unoptimised and (needed is None or not any(needed in name for name in names)):
        return
    cause.evidence |= {"loop": loop.label, "width": loop.width, "obstacles": names}
    if loop.remarks:
        cause.evidence["compiler_remarks"] = loop.remarks
    reasons = ", and ".join(each.text for each in loop.obstacles[:2])
    opening = "The loop" if loop.piece.file else f"The loop at {loop.label}"
    width = "is scalar" if loop.width == "scalar" else f"takes {loop.width} bits at a time"
    if cause.id is CauseId.DIVISION:
        width += " and keeps the divider busy"
    # Older CPUs have vectors too, so that alone is not why a loop has none.
    link = ", and" if loop.width == "scalar" and names == ["older-cpu"] else ":"
    cause.explanation = f"{opening} {width}{link} {reasons}."
    if loop.remedy and (cause.id is not CauseId.DIVISION or loop.width == "scalar"):
        cause.remedy, cause.at_limit = loop.remedy, False
    elif cause.id is CauseId.SCALAR_CODE and loop.width != "scalar":
        cause.remedy = cause.gain_seconds = None  # the general remedy is to vectorise it


def _advise_on_call(analysis: Analysis, row: Diagnosis, cause: Cause, loop: HotLoop | None) -> None:
    """The time is in a library, but the remedy is for the compiled line that calls it."""
    if cause.id is CauseId.MATH_FUNCTION:
        by_flag = loop and loop.main.calls and removes_calls(loop.tools, loop.main.calls)
        own = remedy_for(cause.id, Author.COMPILED, "")
        cause.remedy = (loop and by_flag and loop.remedy) or own
    elif (
        cause.id in (CauseId.INTERPRETER, CauseId.CALL_OVERHEAD)
        and "function" not in cause.evidence
    ):
        is_cython = (loop and loop.tools.language is Language.CYTHON) or ".pyx" in (row.file or "")
        cause.remedy = (
            "Give the variables C types, and the arrays typed memoryviews."
            if is_cython
            else "Convert Python's objects to plain numbers before the loop."
        )


def _advise_fusing(loops: list[Diagnosis]) -> None:
    """Loops of one function that each stream from the same level could be one pass."""
    streams: defaultdict[object, list[Cause]] = defaultdict(list)
    for row in loops:
        if row.piece and (cause := row.causes[0]).id is CauseId.BANDWIDTH:
            streams[row.called_from, row.file, row.piece.name, cause.evidence["level"]].append(
                cause
            )
    for causes in streams.values():
        whole = sum(cause.seconds for cause in causes)
        alike = [cause for cause in causes if 3 * len(causes) * cause.seconds > whole]
        offer_fusing(alike, len(alike))
