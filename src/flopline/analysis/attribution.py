"""Charges counts and samples to lines, native functions and processes.

Each table is complete, and sorted by FLOPs and then by seconds, largest first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from flopline.analysis.thread_time import (
    is_engines,
    knows_true_times,
    recorded_samples,
    usable_cpus,
)
from flopline.profile.code import FLOPLINE
from flopline.profile.counts import PRECISIONS, WIDTHS, Count, FlopKind, InstructionKind, Work
from flopline.profile.model import Process, Profile
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis


LEAST_SAMPLES = 10  # a time from fewer is too coarse to divide by
_STRAY_OPERATIONS = 10**8  # string routines do fewer than this in any program


@dataclass(kw_only=True)
class Measures:
    """None stands for what the profile's engine does not measure."""

    flops: int | None = None
    kinds: dict[FlopKind, int] = field(default_factory=dict)  # FLOPs
    instructions: dict[InstructionKind, int] = field(default_factory=dict)  # executed
    bytes: int | None = None
    stored_bytes: int = 0
    integer_operations: int = 0
    threads: int = 0  # the most that took part in one count
    seconds: float | None = None  # a line's own wall time; CPU time of a native function
    states: dict[str, float] = field(default_factory=dict)  # `seconds` by the sampler's state
    queued_seconds: float = 0.0  # that the calling threads waited for a CPU
    working_seconds: float | None = None  # what rates are over: `seconds` without any sleep
    cpu_seconds: float | None = None  # running time of all threads, workers too
    samples: int = 0  # how many stand behind `seconds`
    engine_seconds: float | None = None  # an estimate of counting's part of `working_seconds`
    working_samples: int = 0  # and behind `working_seconds`

    def add_counts(self, profile: Profile, counts: Iterable[Count]) -> None:
        """Call it once, with all the counts."""
        counts = list(counts)
        if profile.counts is None or (profile.gaps and not counts):  # it may have run uncounted
            return
        kinds: dict[str, int] = {}
        instructions: dict[str, int] = {}
        moved: int | None = 0 if profile.engine != "counters" else None
        for count in counts:
            work = count.work
            if work.flops:  # most counts only move data
                for kind, number in work.flops.items():
                    kinds[kind] = kinds.get(kind, 0) + number
            for kind, number in work.instructions.items():
                instructions[kind] = instructions.get(kind, 0) + number
            moved = None if moved is None or work.bytes is None else moved + work.bytes
            self.stored_bytes += work.stored_bytes
            self.integer_operations += work.integer_operations
            if count.threads > self.threads:
                self.threads = count.threads
        self.kinds = {FlopKind.from_key(key): n for key, n in kinds.items()}
        self.instructions = {InstructionKind.from_key(key): n for key, n in instructions.items()}
        self.flops = sum(kinds.values())
        self.bytes = moved

    def add_samples(self, analysis: Analysis, samples: Iterable[Sample], *, wall: bool) -> None:
        """Call it after `add_counts`, which tells how many threads shared the work."""
        if analysis.profile.sampling is None:
            return
        self.cpu_seconds = engines = callers_engines = 0.0
        for sample in samples:
            if is_engines(analysis.profile, sample):
                engines += sample.seconds
                callers_engines += sample.seconds * (not sample.worker)
            running = sample.state != "waiting"
            if running:
                self.cpu_seconds += sample.seconds
                self.working_samples += sample.samples
            if not sample.worker if wall else running:
                self.states[sample.state] = self.states.get(sample.state, 0.0) + sample.seconds
                self.samples += sample.samples
        # Work that no sample landed on took some time, but not a measured one.
        self.seconds = sum(self.states.values()) if self.states else None
        self.working_seconds = self._working(analysis) if wall else self.seconds
        if knows_true_times(analysis.profile):
            # An idle pool that spins beside the line would thin the share out.
            shared = (self.working_seconds or 0.0) * engines / (self.cpu_seconds or 1)
            self.engine_seconds = max(shared, callers_engines)

    def _working(self, analysis: Analysis) -> float | None:
        """The caller may sleep while its workers run, but they need their CPU time between them."""
        wall, cpu = self.seconds or 0.0, self.cpu_seconds or 0.0
        running = wall - self.states.get("waiting", 0.0)
        cpus = usable_cpus(analysis.profile)
        shared = cpu / max(min(self.threads, cpus), 1)
        if not analysis.has_asynchronous_work:
            # Workers only spin beyond the line's wall time. Without counts, any number may work.
            shared = min(shared, wall) if self.threads else wall if cpu > running else running
        return max(running, shared) or None

    @property
    def by_precision(self) -> dict[str, int] | None:
        return self._split(lambda kind: kind.precision, PRECISIONS)

    @property
    def by_width(self) -> dict[str, int] | None:
        return self._split(lambda kind: kind.width, WIDTHS)

    @property
    def real_integer_operations(self) -> int | None:
        """None unless they are a real part of the work, and not just indices and strings."""
        least = max((self.flops or 0) / 10, _STRAY_OPERATIONS)
        return self.integer_operations if self.integer_operations > least else None

    @property
    def intensity(self) -> float | None:
        return self.flops / self.bytes if self.flops is not None and self.bytes else None

    @property
    def flops_per_second(self) -> float | None:
        if self.flops is None or not self.working_seconds or self.working_samples < LEAST_SAMPLES:
            return None
        return self.flops / self.working_seconds

    @property
    def integer_operations_per_second(self) -> float | None:
        """Over the same time as `estimated_flops_per_second`, where that can be known."""
        seconds = (self.working_seconds or 0.0) - (self.engine_seconds or 0.0)
        if self.bytes is None or seconds <= 0 or self.working_samples < LEAST_SAMPLES:
            return None
        return self.integer_operations / seconds

    @property
    def estimated_seconds(self) -> float | None:
        """What `seconds` would be without the engine."""
        if self.seconds is None or self.engine_seconds is None:
            return None
        return max(self.seconds - self.engine_seconds, 0.0)

    @property
    def estimated_flops_per_second(self) -> float | None:
        rate, working = self.flops_per_second, self.working_seconds or 0.0
        if rate is None or self.engine_seconds is None or self.engine_seconds >= working:
            return None
        return rate * working / (working - self.engine_seconds)

    def _split(
        self, key_of: Callable[[FlopKind], str], order: tuple[str, ...]
    ) -> dict[str, int] | None:
        if self.flops is None:
            return None
        split = dict.fromkeys(order, 0)
        for kind, number in self.kinds.items():
            key = key_of(kind)
            split[key] = split.get(key, 0) + number
        return {key: number for key, number in split.items() if number}


def flops_in(work: Work) -> Measures:
    """Its FLOPs alone, in all and by kind."""
    kinds = {FlopKind.from_key(key): number for key, number in work.flops.items()}
    return Measures(flops=sum(kinds.values()), kinds=kinds)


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


def target_samples(analysis: Analysis) -> list[Sample]:
    """Without those that fell in flopline's own code."""
    own = {
        i for i, function in enumerate(analysis.profile.functions) if function.library == FLOPLINE
    }
    return [sample for sample in analysis.samples if sample.function not in own]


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


def overall_rate(analysis: Analysis) -> float | None:
    """FLOP/s over the capture's wall time, without the time lost to other programs."""
    flops, seconds = analysis.totals.flops, analysis.working_wall_seconds
    return flops / seconds if flops is not None and seconds else None


def estimated_wall_seconds(analysis: Analysis) -> float | None:
    """What the run would take without the engine, and with its CPUs to itself."""
    seconds, engines = analysis.working_wall_seconds, analysis.totals.engine_seconds
    return seconds - engines if seconds and engines is not None and engines < seconds else None


def estimated_rate(analysis: Analysis) -> float | None:
    flops, seconds = analysis.totals.flops, estimated_wall_seconds(analysis)
    return flops / seconds if flops is not None and seconds else None


def overall_integer_rate(analysis: Analysis) -> float | None:
    seconds = estimated_wall_seconds(analysis) or analysis.working_wall_seconds
    total = analysis.totals
    return total.integer_operations / seconds if total.bytes is not None and seconds else None


def totals(analysis: Analysis) -> Measures:
    """`seconds` is the capture's wall time; `states` sums the wall time of all calling threads."""
    profile = analysis.profile
    total = Measures()
    total.add_counts(profile, profile.counts or [])
    total.add_samples(analysis, analysis.samples, wall=True)
    total.seconds = profile.seconds
    if total.engine_seconds and total.working_seconds and analysis.working_wall_seconds:
        # Threads that work side by side are delayed side by side.
        total.engine_seconds *= min(analysis.working_wall_seconds / total.working_seconds, 1)
    total.queued_seconds = _queued(recorded_samples(profile))
    return total


def lines(analysis: Analysis) -> list[LineRow]:
    profile = analysis.profile
    line_of = analysis.stack_lines
    groups = split(profile.counts or [], analysis.samples, lambda each: line_of[each.stack])
    recorded = split([], recorded_samples(profile), lambda each: line_of[each.stack])
    rows = []
    for location, (counts, samples) in groups.items():
        rows.append(row := LineRow(*location))
        row.add_counts(profile, counts)
        row.add_samples(analysis, samples, wall=True)
        row.queued_seconds = _queued(recorded[location][1]) if location in recorded else 0.0
    return _largest_first(rows)


def _queued(samples: list[Sample]) -> float:
    return sum(sample.seconds for sample in samples if sample.queued and not sample.worker)


def functions(analysis: Analysis) -> list[FunctionRow]:
    profile = analysis.profile
    running = (sample for sample in analysis.samples if sample.state != "waiting")
    groups = split(profile.counts or [], running, lambda each: each.function)
    rows = []
    for index, (counts, samples) in groups.items():
        function = None if index is None else profile.functions[index]
        row = FunctionRow(function.name, function.library) if function else FunctionRow(None, None)
        row.add_counts(profile, counts)
        row.add_samples(analysis, samples, wall=False)
        rows.append(row)
    return _largest_first(rows)


def _largest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.flops or 0, row.seconds or 0), reverse=True)


def source_lines(profile: Profile) -> dict[str, list[str]]:
    # Not splitlines(): Python does not end a line at a form feed or a Unicode separator.
    return {file: text.removesuffix("\n").split("\n") for file, text in profile.sources.items()}


def source_at(analysis: Analysis, file: str | None, line: int | None) -> str:
    """That line as it was at the capture, without its indentation; empty if it was not kept."""
    text = analysis.source_lines.get(file or "", [])
    return text[line - 1].strip() if line and 0 < line <= len(text) else ""


@dataclass
class Rank:
    number: int
    flops: int | None = None  # with those of the processes that it started
    seconds: float | None = None  # of its longest process


def busiest_first(profile: Profile) -> list[Process]:
    return sorted(profile.processes, key=lambda each: (-(each.flops or 0), -(each.seconds or 0)))


def ranks(profile: Profile) -> list[Rank]:
    found: dict[int, Rank] = {}
    for process in busiest_first(profile):
        if process.rank is not None:
            rank = found.setdefault(process.rank, Rank(process.rank))
            if process.flops is not None:
                rank.flops = (rank.flops or 0) + process.flops
            if process.seconds is not None:
                rank.seconds = max(rank.seconds or 0, process.seconds)
    return sorted(found.values(), key=lambda each: (-(each.flops or 0), -(each.seconds or 0)))
