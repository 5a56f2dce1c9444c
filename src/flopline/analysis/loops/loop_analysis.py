"""What a report says of the watched loops: a row for each, and the faults that they show."""

from dataclasses import dataclass

from flopline.analysis.finding import Finding
from flopline.analysis.loops.device_traffic import queue_findings, traffic_findings
from flopline.analysis.loops.leaks import bytes_per_iteration, leak_findings
from flopline.analysis.loops.slowdown import slowdown_findings, stages_of
from flopline.analysis.loops.watched_loop import watched_loops
from flopline.profile.model import Profile

_ORDER = ["leak", "growing-state", "slowdown", "unsynced-queue"]
_ORDER += ["transfer-per-iteration", "needless-copy"]


@dataclass(frozen=True)
class LoopRow:
    file: str | None
    line: int | None
    iterations: int
    seconds: float
    seconds_per_iteration: float
    bytes_per_iteration: float | None
    slowdown: float | None


def loop_rows(profile: Profile) -> list[LoopRow]:
    """Longest first."""
    rows = []
    for watched in watched_loops(profile):
        loop, stages = watched.loop, stages_of(watched.loop)
        rows.append(
            LoopRow(
                *watched.header,
                loop.iterations,
                loop.busy_seconds,
                loop.busy_seconds / loop.iterations,
                bytes_per_iteration(watched),
                stages.slowdown if stages else None,
            )
        )
    return sorted(rows, key=lambda row: row.seconds, reverse=True)


def loop_findings(profile: Profile) -> list[Finding]:
    """Nested loops see the same fault. It goes to the innermost loop that runs its line."""
    ranked = []
    for watched in watched_loops(profile):
        found = leak_findings(watched)
        found += slowdown_findings(watched, leaks=bool(found))
        for finding in [*found, *queue_findings(watched), *traffic_findings(watched)]:
            inside = watched.runs((finding.file, finding.line))
            ranked.append((inside, watched.loop.iterations, finding))
    ranked.sort(key=lambda entry: entry[:2], reverse=True)
    best: dict[tuple[object, ...], Finding] = {}
    for *_, finding in ranked:
        key = finding.id, finding.file, finding.line, finding.evidence.get("direction")
        best.setdefault(key, finding)
    return sorted(best.values(), key=lambda finding: _ORDER.index(finding.id))
