"""Counts and samples added up for one place."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from flopline.analysis.thread_time import has_asynchronous_work, usable_cpus
from flopline.profile.counts import PRECISIONS, WIDTHS, Count, FlopKind, InstructionKind, Work
from flopline.profile.model import Profile
from flopline.profile.samples import Sample

LEAST_SAMPLES = 10  # a time from fewer is too coarse to divide by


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
    working_samples: int = 0  # and behind `working_seconds`

    def add_counts(self, profile: Profile, counts: Iterable[Count]) -> None:
        """Call it once, with all the counts."""
        if profile.counts is None:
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

    def add_samples(self, profile: Profile, samples: Iterable[Sample], *, wall: bool) -> None:
        """Call it after `add_counts`, which tells how many threads shared the work."""
        if profile.sampling is None:
            return
        self.cpu_seconds = 0.0
        for sample in samples:
            running = sample.state != "waiting"
            if running:
                self.cpu_seconds += sample.seconds
                self.working_samples += sample.samples
            if not sample.worker if wall else running:
                self.states[sample.state] = self.states.get(sample.state, 0.0) + sample.seconds
                self.samples += sample.samples
        # Work that no sample landed on took some time, but not a measured one.
        self.seconds = sum(self.states.values()) if self.states else None
        self.working_seconds = self._working(profile) if wall else self.seconds

    def _working(self, profile: Profile) -> float | None:
        """The caller may sleep while its workers run, but they need their CPU time between them."""
        wall, cpu = self.seconds or 0.0, self.cpu_seconds or 0.0
        running = wall - self.states.get("waiting", 0.0)
        cpus = usable_cpus(profile)
        shared = cpu / max(min(self.threads, cpus), 1)
        if not has_asynchronous_work(profile):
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
    def intensity(self) -> float | None:
        return self.flops / self.bytes if self.flops is not None and self.bytes else None

    @property
    def flops_per_second(self) -> float | None:
        if self.flops is None or not self.working_seconds or self.working_samples < LEAST_SAMPLES:
            return None
        return self.flops / self.working_seconds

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
