"""Leaks, slowdowns, growing queues, transfers and copies in long loops."""

from flopline.analysis.finding import Finding
from flopline.profile.model import Profile


def find(profile: Profile) -> list[Finding]:
    if profile.loops is None:
        return []
    from flopline.analysis.loops.loop_analysis import loop_findings

    return loop_findings(profile)
