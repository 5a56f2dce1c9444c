"""Explains the time in which a statement's threads computed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flopline.analysis.diagnosis.causes import Cause, CauseId

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement
    from flopline.analysis.diagnosis.waits import Division


def explain(analysis: Analysis, statement: Statement, division: Division) -> list[Cause]:
    whole = sum(sample.seconds for sample in division.computing) or 1
    inside = sum(each.seconds for each in division.computing if each.state == "interpreter")
    seconds = division.computing_seconds * inside / whole
    remedy = "Work on whole arrays, or compile the loop with Numba."
    return [
        Cause(CauseId.INTERPRETER, seconds, "It ran bytecode.", {}, remedy, 0.9 * seconds),
        Cause(CauseId.UNEXPLAINED, division.computing_seconds - seconds, "No evidence."),
    ]
