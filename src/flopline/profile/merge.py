"""Adds profiles up one at a time, so that memory follows their distinct code."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from msgspec.structs import replace

from flopline.errors import FloplineError
from flopline.profile.builder import Builder
from flopline.profile.compiled import Routine
from flopline.profile.counts import Count, DenormalProbe
from flopline.profile.folding import fold
from flopline.profile.libraries import Libraries
from flopline.profile.loops import Loops
from flopline.profile.model import Gap, Profile
from flopline.profile.operations import Compilation, Operation, Operations, Replay
from flopline.profile.samples import Sample, Sampling
from flopline.profile.validation import referrers

_MERGEABLE = ("run", "isa", "attach", "ops", "watch")
_EVERY_RANK = "Give every rank's file for the whole job's figures."


class Merger:
    def __init__(self) -> None:
        self._merged = Profile(kind="run")
        self._builder = Builder(self._merged)
        self._records = _Records(self._merged)
        self._first: Profile | None = None
        self._gaps: dict[Gap, None] = {}
        self._notes: dict[str, None] = {}
        self._times: list[float | None] = []
        self._ranks: set[int] = set()
        self._together = True  # each profile so far is of other ranks than those before it

    def add(self, profile: Profile, name: str) -> None:
        """Takes `profile` apart. `name` is for errors."""
        if self._first is None:
            self._first = profile
            for field in (
                "kind",
                "origin",
                "only",
                "engine",
                "command",
                "tags",
                "host",
                "ceilings",
                "devices",
            ):
                setattr(self._merged, field, getattr(profile, field))
        _check_alike(self._first, profile, name)
        self._renumber(profile)
        self._add_facts(profile)
        self._records.add(profile)

    def result(self) -> Profile:
        merged, times = self._merged, [time for time in self._times if time is not None]
        if len(times) == len(self._times):
            merged.seconds = max(times) if self._together else sum(times)
        how = (
            "ranks of one job: the total time is the longest, and a line's is summed over ranks"
            if self._together
            else "separate runs: their times are summed"
        )
        merged.notes = [f"Merged from {len(self._times):,} profiles, as {how}.", *self._notes]
        # These may bring the ranks that an earlier merge among them lacked.
        merged.gaps = [gap for gap in self._gaps if not (gap.absent_ranks and self._together)]
        if self._together:
            ranks = max(merged.job_ranks or 0, max(self._ranks) + 1)
            if absent := ranks - len(self._ranks):
                message = f"There is no profile here for {absent:,} of the job's {ranks:,} ranks."
                merged.gaps.append(Gap(message, _EVERY_RANK, absent_ranks=True))
        fold(merged)
        return merged

    def _renumber(self, profile: Profile) -> None:
        stacks: list[int] = []
        for stack in profile.stacks:
            parent = None if stack.parent is None else stacks[stack.parent]
            stacks.append(self._builder.stack(parent, profile.frames[stack.frame]))
        functions = [self._builder.function(function) for function in profile.functions]
        sites: list[int] = []
        for site in profile.sites:
            parent = None if site.parent is None else sites[site.parent]
            sites.append(self._builder.site(replace(site, parent=parent)))
        tables = {"stack": stacks, "holder": stacks, "function": functions, "site": sites}
        tables["scope"] = [self._builder.scope(scope) for scope in profile.scopes]
        for field, numbers in tables.items():
            for record in referrers(profile, field):
                if (index := getattr(record, field)) is not None:
                    setattr(record, field, numbers[index])

    def _add_facts(self, profile: Profile) -> None:
        merged = self._merged
        merged.tags = {key: tag for key, tag in merged.tags.items() if profile.tags.get(key) == tag}
        merged.exit_status = merged.exit_status or profile.exit_status
        merged.job_ranks = merged.job_ranks or profile.job_ranks
        merged.estimated |= profile.estimated
        if merged.time_basis != "counting":
            merged.time_basis = profile.time_basis
        merged.processes += profile.processes
        merged.forward_times += profile.forward_times
        merged.traces += profile.traces
        merged.operands += profile.operands
        for name, calls in profile.regions.items():
            merged.regions[name] = merged.regions.get(name, 0) + calls
        for name, module in profile.modules.items():
            merged.modules.setdefault(name, replace(module, calls=0)).calls += module.calls
        self._gaps.update(dict.fromkeys(profile.gaps))
        self._notes.update(dict.fromkeys(profile.notes))
        self._times.append(profile.seconds)

        ranks = {process.rank for process in profile.processes if process.rank is not None}
        self._together &= bool(ranks) and self._ranks.isdisjoint(ranks)
        self._ranks |= ranks
        if merged.host and profile.host and merged.host.cpu != profile.host.cpu:
            merged.ceilings = None
            self._notes["They come from different CPUs; the first is shown, with no roofs."] = None
        for file, text in profile.sources.items():
            if merged.sources.setdefault(file, text) != text:
                self._notes[f"{file} differs between them; its first text is shown."] = None


def _check_alike(first: Profile, profile: Profile, name: str) -> None:
    if profile.kind not in _MERGEABLE:
        raise FloplineError(
            f"{name} is from `flopline {profile.kind}`, whose results do not add up; "
            "report it alone, or compare two with `flopline diff`"
        )
    if (profile.kind, profile.engine, profile.only) != (first.kind, first.engine, first.only):
        raise FloplineError(
            f"{name} is from {_origin(profile)} and the first profile from {_origin(first)}; "
            "merge only profiles that were captured alike"
        )


def _origin(profile: Profile) -> str:
    engine = f" with the {profile.engine} engine" if profile.engine else ""
    only = f" --only {profile.only}" if profile.only else ""
    return f"`flopline {profile.kind}{only}`{engine}"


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


class _Records:
    """Adds up each kind of record. They must already share their indices."""

    def __init__(self, merged: Profile) -> None:
        self._merged = merged
        self._counts = _Sum[Count](
            lambda each: (each.stack, each.function, each.site, each.scope), Count.add
        )
        self._routines = _Sum[Routine](lambda each: each.key, Routine.add)
        self._probes = _Sum[DenormalProbe](lambda each: each.stack, _add_probe)
        self._samples = _Sum[Sample](lambda each: each.key, Sample.add)
        self._operations = _Sum(_operation_key, _add_operation)
        self._compilations = _Sum[Compilation](
            lambda each: (each.name, each.library, each.stack), _add_compilation
        )
        merged.denormals, merged.routines = self._probes.records, self._routines.records

    def add(self, profile: Profile) -> None:
        if profile.counts is not None:
            self._merged.counts = self._counts.records
            self._counts.take(profile.counts)
        self._probes.take(profile.denormals)
        self._routines.take(profile.routines)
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
            merged.knows_engine_share &= sampling.knows_engine_share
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


def _add_probe(total: DenormalProbe, probe: DenormalProbe) -> None:
    total.probes += probe.probes
    total.hits += probe.hits


def _operation_key(each: Operation) -> Hashable:
    return each.name, each.library, each.device, each.stack, each.clock, each.waits, *each.shapes


def _add_operation(total: Operation, operation: Operation) -> None:
    total.calls += operation.calls
    total.bytes = _known_sum(total.bytes, operation.bytes)
    total.flops = _known_sum(total.flops, operation.flops)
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
