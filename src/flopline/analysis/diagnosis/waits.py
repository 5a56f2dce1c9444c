"""Explains the time in which a statement's threads did not compute."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis


@dataclass
class Division:
    """A statement's seconds are those of the causes, and `computing_seconds`."""

    causes: list[Cause]
    computing: list[Sample]  # of all its threads, in the program's own instructions
    computing_seconds: float  # the wall time that those stand for


def divide(analysis: Analysis, samples: list[Sample]) -> Division:
    """`samples` are all those of one statement, apart from importing and compiling."""
    callers = [sample for sample in samples if not sample.worker]
    computing = [sample for sample in samples if sample.state != "waiting"]
    waited = sum(sample.seconds for sample in callers if sample.state == "waiting")
    causes = [Cause(CauseId.WAITING, waited, "The thread was asleep.")] if waited else []
    wall = sum(sample.seconds for sample in callers or computing)
    return Division(causes, computing, wall - waited)
