"""Charges counts and samples to lines and to native functions.

Each table is complete, and sorted by FLOPs and then by seconds, largest first.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from flopline.analysis.measures import Measures
from flopline.analysis.once import once
from flopline.analysis.thread_time import recorded_samples, samples_of, working_wall_seconds
from flopline.profile.code import FLOPLINE
from flopline.profile.counts import Count
from flopline.profile.lines import user_lines
from flopline.profile.model import Profile
from flopline.profile.samples import Sample


@dataclass
class LineRow(Measures):
    file: str | None
    line: int | None


@dataclass
class FunctionRow(Measures):
    name: str | None
    library: str | None


Row = TypeVar("Row", LineRow, FunctionRow)
Key = TypeVar("Key", bound=Hashable)

stack_lines = once(user_lines)


def target_samples(profile: Profile) -> list[Sample]:
    """Without those that fell in flopline's own code."""
    own = {i for i, function in enumerate(profile.functions) if function.library == FLOPLINE}
    return [sample for sample in samples_of(profile) if sample.function not in own]


def split(
    counts: Iterable[Count], samples: Iterable[Sample], key: Callable[[Count | Sample], Key]
) -> dict[Key, tuple[list[Count], list[Sample]]]:
    groups: dict[Key, tuple[list[Count], list[Sample]]] = defaultdict(lambda: ([], []))
    for count in counts:
        groups[key(count)][0].append(count)
    for sample in samples:
        groups[key(sample)][1].append(sample)
    return dict(groups)


def has_attribution(profile: Profile) -> bool:
    return profile.counts is not None or profile.sampling is not None


def overall_rate(profile: Profile) -> float | None:
    """FLOP/s over the capture's wall time, without the time lost to other programs."""
    flops, seconds = totals(profile).flops, working_wall_seconds(profile)
    return flops / seconds if flops is not None and seconds else None


@once
def totals(profile: Profile) -> Measures:
    """`seconds` is the capture's wall time; `states` sums the wall time of all calling threads."""
    total = Measures()
    total.add_counts(profile, profile.counts or [])
    total.add_samples(profile, samples_of(profile), wall=True)
    total.seconds = profile.seconds
    total.queued_seconds = _queued(recorded_samples(profile))
    return total


@once
def lines(profile: Profile) -> list[LineRow]:
    line_of = stack_lines(profile)
    groups = split(profile.counts or [], samples_of(profile), lambda each: line_of[each.stack])
    recorded = split([], recorded_samples(profile), lambda each: line_of[each.stack])
    rows = []
    for location, (counts, samples) in groups.items():
        rows.append(row := LineRow(*location))
        row.add_counts(profile, counts)
        row.add_samples(profile, samples, wall=True)
        row.queued_seconds = _queued(recorded[location][1]) if location in recorded else 0.0
    return _largest_first(rows)


def _queued(samples: list[Sample]) -> float:
    return sum(sample.seconds for sample in samples if sample.queued and not sample.worker)


@once
def functions(profile: Profile) -> list[FunctionRow]:
    running = (sample for sample in samples_of(profile) if sample.state != "waiting")
    groups = split(profile.counts or [], running, lambda each: each.function)
    rows = []
    for index, (counts, samples) in groups.items():
        function = None if index is None else profile.functions[index]
        row = FunctionRow(function.name, function.library) if function else FunctionRow(None, None)
        row.add_counts(profile, counts)
        row.add_samples(profile, samples, wall=False)
        rows.append(row)
    return _largest_first(rows)


def _largest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.flops or 0, row.seconds or 0), reverse=True)


@once
def source_lines(profile: Profile) -> dict[str, list[str]]:
    # Not splitlines(): Python does not end a line at a form feed or a Unicode separator.
    return {file: text.removesuffix("\n").split("\n") for file, text in profile.sources.items()}


def source_at(profile: Profile, file: str | None, line: int | None) -> str:
    """That line as it was at the capture, without its indentation; empty if it was not kept."""
    text = source_lines(profile).get(file or "", [])
    return text[line - 1].strip() if line and 0 < line <= len(text) else ""
