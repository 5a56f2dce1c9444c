"""The summary's `timings` and `crossovers`."""

from dataclasses import asdict

from flopline.analysis.speedups import crossovers, timing_rows
from flopline.profile.model import Profile


def summarise(profile: Profile) -> dict[str, object]:
    rows = timing_rows(profile)
    summary: dict[str, object] = {"timings": [asdict(row) for row in rows]} if rows else {}
    if any(row.size for row in rows):
        summary["crossovers"] = [asdict(crossover) for crossover in crossovers(profile)]
    return summary
