"""Threads or ranks wait for the slowest of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import LEAST_SAMPLES
from flopline.analysis.diagnosis import waits
from flopline.analysis.finding import Finding
from flopline.profile.cxx_names import brief

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_LEAST_GAIN = 0.15  # of the run, apart from importing and compiling


def find_imbalance(analysis: Analysis) -> list[Finding]:
    profile = analysis.profile
    if not profile.sampling or not analysis.working_wall_seconds:
        return []
    starting = [s for each in analysis.statements for s in each.starting_up if not s.worker]
    run = analysis.working_wall_seconds
    run = max(run - sum(each.seconds for each in starting), run / 10)
    found = []
    for statement in analysis.statements:
        if sum(each.samples for each in statement.samples) < LEAST_SAMPLES:
            continue
        for cause in waits.divide(analysis, statement.samples, statement.counts).causes:
            gain = cause.gain_seconds or 0.0
            if cause.evidence.get("kind") == "imbalance" and gain >= _LEAST_GAIN * run:
                index = statement.function
                name = None if index is None else profile.functions[index].name
                message = f"In {units.shortened(brief(name), 40)}: " if name else ""
                message += (
                    f"{cause.explanation} Even shares would save about {units.seconds(gain)}."
                )
                evidence = cause.evidence | {"gain_seconds": gain, "function": name}
                place = statement.file, statement.line
                found.append(
                    (gain, Finding("imbalance", message, cause.remedy or "", *place, evidence))
                )
    return [finding for _, finding in sorted(found, key=lambda each: -each[0])]
