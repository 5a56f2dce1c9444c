"""A measured problem with its remedy, and the first of them: what a profile is missing."""

from __future__ import annotations

import signal
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flopline.profile.model import Gap, Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis


@dataclass(frozen=True)
class Finding:
    id: str
    message: str
    remedy: str
    file: str | None = None
    line: int | None = None
    evidence: dict[str, object] = field(default_factory=dict)  # the measurements, as JSON values


def gaps_of(profile: Profile) -> list[Gap]:
    """The gaps that the capture recorded, and a fatal signal if it did not record that."""
    gaps = list(dict.fromkeys(profile.gaps))
    if (profile.exit_status or 0) < 0:
        name = signal_name(-(profile.exit_status or 0))
        if not any(name in gap.message for gap in gaps):
            message = f"The program was cut short by {name}; the figures cover what ran until then."
            gaps.append(Gap(message, "Let it run to its end for complete figures."))
    return gaps


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def find_uncounted(analysis: Analysis) -> list[Finding]:
    profile = analysis.profile
    evidence = {"engine": profile.engine, "exit_status": profile.exit_status}
    return [
        Finding("uncounted", gap.message, gap.remedy, evidence=dict(evidence))
        for gap in gaps_of(profile)
    ]
