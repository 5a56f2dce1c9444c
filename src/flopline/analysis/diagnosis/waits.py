"""Explains the time in which a statement's threads did not compute.

`teams` says what its native worker threads stand for, `kernel` explains the time in the kernel,
and `blocked` the time in which its calling threads slept.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.diagnosis import blocked, kernel, teams
from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.profile.counts import Count
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis


@dataclass
class Division:
    """A statement's seconds are those of the causes, and `computing_seconds`."""

    causes: list[Cause]
    computing: list[Sample]  # of all its threads, in the program's own instructions
    computing_seconds: float  # the wall time that those stand for
    wall_seconds: Callable[[list[Sample]], float]  # the same for some of them


def divide(analysis: Analysis, samples: list[Sample], counts: Sequence[Count] = ()) -> Division:
    """`samples` are all those of one statement, apart from importing and compiling.

    Left out are the engine's share, the time lost to other programs, and waits that hold nothing
    up or that other statements account for.
    """
    team = teams.team_of(analysis, [each for each in samples if each.doing != "counting"], counts)
    in_kernel = [each for each in team.working if kernel.is_in_kernel(analysis, each)]
    computing = [each for each in team.working if not kernel.is_in_kernel(analysis, each)]
    causes = [
        *team.causes,
        *kernel.explain(analysis, in_kernel, team.wall_seconds),
        *blocked.explain(analysis, team.blocked, team.wall_seconds(team.working)),
    ]
    return Division(_joined(causes), computing, team.wall_seconds(computing), team.wall_seconds)


def _joined(causes: list[Cause]) -> list[Cause]:
    """Each cause once, with the evidence and remedy of its largest part."""
    by_id: defaultdict[CauseId, list[Cause]] = defaultdict(list)
    for cause in sorted(causes, key=lambda each: -each.seconds):
        if cause.seconds > 0:
            by_id[cause.id].append(cause)
    for largest, *others in by_id.values():
        largest.seconds += sum(each.seconds for each in others)
    return [alike[0] for alike in by_id.values()]
