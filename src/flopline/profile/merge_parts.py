"""How each recorded part of a profile adds up. The parts must already share their indices."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from flopline.profile.counts import Count, DenormalProbe
from flopline.profile.libraries import Libraries
from flopline.profile.loops import Loops
from flopline.profile.model import Profile
from flopline.profile.operations import Compilation, Operation, Operations, Replay
from flopline.profile.samples import Sample, Sampling, larger

Record = TypeVar("Record")
Amount = TypeVar("Amount", int, float)
_MOST_SPANS = 200_000


class _Sum(Generic[Record]):
    """A list of records, in which those with the same key are one."""

    def __init__(
        self, key: Callable[[Record], Hashable], add: Callable[[Record, Record], None]
    ) -> None:
        self.records: list[Record] = []
        self._key, self._add = key, add
        self._indices: dict[Hashable, int] = {}

    def take(self, records: Iterable[Record]) -> list[int]:
        """Gives the index at which each now stands."""
        indices = []
        for record in records:
            index = self._indices.setdefault(self._key(record), len(self.records))
            if index == len(self.records):
                self.records.append(record)
            else:
                self._add(self.records[index], record)
            indices.append(index)
        return indices


class Parts:
    def __init__(self, merged: Profile) -> None:
        self._merged = merged
        self._counts = _Sum[Count](lambda each: (each.stack, each.function), _add_count)
        self._probes = _Sum[DenormalProbe](lambda each: each.stack, _add_probe)
        self._samples = _Sum(_sample_key, _add_sample)
        self._operations = _Sum(_operation_key, _add_operation)
        self._compilations = _Sum[Compilation](
            lambda each: (each.name, each.library, each.stack), _add_compilation
        )
        merged.denormals = self._probes.records

    def add(self, profile: Profile) -> None:
        if profile.counts is not None:
            self._merged.counts = self._counts.records
            self._counts.take(profile.counts)
        self._probes.take(profile.denormals)
        if profile.sampling:
            self._add_sampling(profile.sampling)
        if profile.operations:
            self._add_operations(profile.operations)
        if profile.libraries:
            self._add_libraries(profile.libraries)
        if profile.loops:
            self._add_loops(profile.loops)
        if profile.coverage is not None:
            covered = self._merged.coverage = self._merged.coverage or {}
            for file, lines in profile.coverage.items():
                covered[file] = sorted({*lines, *covered.get(file, ())})

    def _add_sampling(self, sampling: Sampling) -> None:
        self._samples.take(sampling.samples)
        merged = self._merged.sampling = self._merged.sampling or sampling
        if merged is not sampling:
            merged.compilations += sampling.compilations
        merged.samples = self._samples.records
        merged.interval = max(merged.interval, sampling.interval)
        merged.libraries = list(dict.fromkeys([*merged.libraries, *sampling.libraries]))
        for library, threads in sampling.threads.items():
            merged.threads[library] = max(threads, merged.threads.get(library, 0))

    def _add_operations(self, operations: Operations) -> None:
        merged = self._merged.operations = self._merged.operations or Operations(
            self._operations.records, self._compilations.records
        )
        merged.replayed |= operations.replayed
        if (more := operations.uncovered) and merged.uncovered:
            merged.uncovered.seconds += more.seconds
            merged.uncovered.total_seconds += more.total_seconds
            merged.uncovered.lines = [*(merged.uncovered.lines or []), *(more.lines or [])] or None
        merged.uncovered = merged.uncovered or more
        rows = self._operations.take(operations.rows)
        self._compilations.take(operations.compilations)
        for span in operations.spans[: max(_MOST_SPANS - len(merged.spans), 0)]:
            span.operation = rows[span.operation]
            merged.spans.append(span)

    def _add_libraries(self, libraries: Libraries) -> None:
        merged = self._merged.libraries = self._merged.libraries or libraries
        known = {library.name for library in merged.loaded}
        merged.loaded += [library for library in libraries.loaded if library.name not in known]

    def _add_loops(self, loops: Loops) -> None:
        """The gauges of different processes do not add up, so each loop stays its own."""
        if self._merged.loops:
            self._merged.loops.watched += loops.watched
        else:
            self._merged.loops = loops


def _known_sum(first: Amount | None, second: Amount | None) -> Amount | None:
    return None if first is None or second is None else first + second


def _add_count(total: Count, count: Count) -> None:
    work, more = total.work, count.work
    for sums, numbers in ((work.flops, more.flops), (work.instructions, more.instructions)):
        for kind, number in numbers.items():
            sums[kind] = sums.get(kind, 0) + number
    work.bytes = _known_sum(work.bytes, more.bytes)
    work.stored_bytes += more.stored_bytes
    work.integer_operations += more.integer_operations
    work.unknown_instructions += more.unknown_instructions
    total.threads = max(total.threads, count.threads)


def _add_probe(total: DenormalProbe, probe: DenormalProbe) -> None:
    total.probes += probe.probes
    total.hits += probe.hits


def _sample_key(each: Sample) -> Hashable:
    return each.stack, each.function, each.state, each.worker, each.instructions, each.queued


def _add_sample(total: Sample, sample: Sample) -> None:
    total.seconds += sample.seconds
    total.samples += sample.samples
    total.footprint = larger(total.footprint, sample.footprint)


def _operation_key(each: Operation) -> Hashable:
    return each.name, each.library, each.device, each.stack, each.clock, each.waits, *each.shapes


def _add_operation(total: Operation, operation: Operation) -> None:
    total.calls += operation.calls
    total.bytes = _known_sum(total.bytes, operation.bytes)
    total.formula_flops = _known_sum(total.formula_flops, operation.formula_flops)
    total.precision = total.precision if total.precision == operation.precision else None
    launches = (total.quickest_launch, operation.quickest_launch)
    total.quickest_launch = min(filter(None, launches), default=None)
    total.untimed_calls += operation.untimed_calls
    if operation.seconds is not None:  # or else all its calls are among the untimed
        total.seconds = (total.seconds or 0.0) + operation.seconds
    total.host_seconds += operation.host_seconds
    if total.replay or operation.replay:
        absent = Replay(reason="not replayed in every merged profile")
        first, second = total.replay or absent, operation.replay or absent
        total.replay = Replay(
            through=first.through or second.through,
            seconds=_known_sum(first.seconds, second.seconds),
            flops=_known_sum(first.flops, second.flops),
            reason=first.reason or second.reason,
        )


def _add_compilation(total: Compilation, compilation: Compilation) -> None:
    total.count += compilation.count
    total.seconds += compilation.seconds
