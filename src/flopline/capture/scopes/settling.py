"""Takes the labels' frames off a capture's stacks, and gives its records their scopes.

Backward work moves to the stack of the forward line. With `--only`, the rest of the run is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from flopline.capture.scopes import in_target
from flopline.capture.scopes.in_target import LOST_LABEL, MODULE
from flopline.capture.scopes.journal import Entries, Label
from flopline.profile.builder import Builder
from flopline.profile.code import SCOPE_FILE, Frame
from flopline.profile.counts import Count, DenormalProbe, Work
from flopline.profile.model import Gap, Profile
from flopline.profile.samples import Sample
from flopline.profile.scopes import ForwardTime, Scope
from flopline.profile.validation import referrers

_BACKWARD = "_engine_run_backward"  # the function through which Python calls autograd's engine
_LOST = "There were too many regions and module calls to tell apart, so theirs are lower bounds."
_FEWER = "Give regions names that repeat, such as `step` and not `step 17`."
_SHARED_OUT = (
    "The native pass cannot see modules, `record_function` or the forward lines of backward work. "
    "Its time is shared among those as it was while counting."
)

# Gives the stack of an origin, from its process's id and its context.
OriginStacks = Callable[[int, int], int | None]


class _Place(NamedTuple):
    stack: int | None
    label: int = 0
    origin: int | None = None  # in a backward pass, the label of the forward one


class Settler:
    """One serves all the passes of a capture. Call `take` as each ends, then `settle`."""

    def __init__(self, builder: Builder, only: str | None = None) -> None:
        self._builder, self._profile, self._only = builder, builder.profile, only
        self._entries = Entries()
        self._origins: OriginStacks | None = None
        self._places: dict[int | None, _Place] = {None: _Place(None)}
        self._scopes: dict[tuple[int, int | None, bool], int | None] = {}
        self._lost = False
        # Where the first pass spent its time, by what a native pass can see of that.
        self._spent: defaultdict[object, Counter[_Place]] = defaultdict(Counter)
        self._passes = 0

    def take(self, entries: Entries, origins: OriginStacks | None = None) -> None:
        self._entries, self._origins = entries, origins
        self._lost |= entries.lost
        self._passes += 1
        if self._passes > 1:
            return
        profile = self._profile
        if any(self._only in label.regions for label in entries.labels.values()):
            profile.only = self._only
        for number, calls in entries.calls.items():
            kind, name = entries.labels[number].keys[-1]
            if not calls or not self._is_wanted(number):
                continue
            if kind != MODULE:
                profile.regions[name] = profile.regions.get(name, 0) + calls
            elif name in entries.modules:
                self._add_module(name)
                profile.modules[name].calls += calls
        for number, nanoseconds in (+entries.forward_nanoseconds).items():
            if self._is_wanted(number):
                scope = self._scope(_Place(None, number))
                profile.forward_times.append(ForwardTime(scope, nanoseconds / 1e9))

    def _add_module(self, name: str | None) -> None:
        known, modules = self._entries.modules, self._profile.modules
        while name in known and name not in modules:
            modules[name] = replace(known[name])
            name = known[name].parent

    def keeps(self, stack: int | None) -> bool:
        """Whether it lies in the region that was asked for."""
        return not self._profile.only or self._is_wanted(self._place(stack).label)

    def _label(self, number: int | None) -> Label:
        self._lost |= number == LOST_LABEL
        return self._entries.labels.get(number or 0, Label())

    def _is_wanted(self, label: int) -> bool:
        return not self._profile.only or self._profile.only in self._label(label).regions

    def _place(self, stack: int | None) -> _Place:
        stacks, unknown = self._profile.stacks, []
        while stack is not None and stack not in self._places:
            unknown.append(stack)
            stack = stacks[stack].parent
        place = self._places[stack]
        for index in reversed(unknown):
            parent, frame = stacks[index].parent, self._profile.frames[stacks[index].frame]
            if frame.file != SCOPE_FILE:
                top = index if place.stack == parent else self._builder.stack(place.stack, frame)
                place = _Place(top, place.label, place.origin)
            elif frame.function:
                place = self._sampled(place.stack, frame)
            else:
                place = (
                    _Place(None, frame.line) if parent is None else self._behind(place, frame.line)
                )
            self._places[index] = place
        return place

    def _sampled(self, stack: int | None, scope: Frame) -> _Place:
        """A sampled stack is whole, and has its scope on top."""
        origin = None
        if scope.first_line and self._origins:
            origin = self._origins(int(scope.function), scope.first_line)
        above, below = [], stack
        while origin is not None and below is not None:
            above.append(self._profile.frames[self._profile.stacks[below].frame])
            below = self._profile.stacks[below].parent
            if above[-1].function == _BACKWARD:
                place = self._behind(self._place(origin), scope.line)
                for frame in reversed(above):
                    place = place._replace(stack=self._builder.stack(place.stack, frame))
                return place
        return _Place(stack, scope.line)

    def _behind(self, forward: _Place, label: int) -> _Place:
        """Where the backward work of that place goes. The place may be in a backward pass too."""
        own = forward.origin is None or self._label(forward.label).modules
        return _Place(forward.stack, label, forward.label if own else forward.origin)

    def _scope(self, place: _Place, *, with_modules: bool = True) -> int | None:
        key = place.label, place.origin, with_modules
        if key not in self._scopes:
            label, forward = self._label(place.label), self._label(place.origin).modules
            # A checkpoint runs modules again within the backward pass.
            modules = forward if set(label.modules) <= set(forward) else label.modules
            modules = modules if with_modules else ()
            for name in modules:
                self._add_module(name)
            for name in label.regions:
                self._profile.regions.setdefault(name, 0)
            scope = Scope(label.regions, modules, bool(modules) and place.origin is not None)
            self._scopes[key] = self._builder.scope(scope) if scope != Scope() else None
        return self._scopes[key]

    def settle(self) -> None:
        profile = self._profile
        if not self._has_labels():
            return
        if self._passes <= 1:
            self._settle_counts()
        if profile.sampling:
            self._settle_samples()
        if profile.only:
            profile.seconds = self._entries.seconds.get(profile.only) or _longest_thread(profile)
            for process in profile.processes:
                process.seconds = profile.seconds if len(profile.processes) == 1 else None

    def _has_labels(self) -> bool:
        frames = self._profile.frames
        return bool(self._profile.only) or any(frame.file == SCOPE_FILE for frame in frames)

    def _settle_counts(self) -> None:
        profile = self._profile
        counts: dict[object, Count] = {}
        for count in profile.counts or []:
            place = self._place(count.stack)
            # A module has no column for bytes, and most counts only move some.
            computes = bool(count.work.flops or count.work.integer_operations)
            scope = self._scope(place, with_modules=computes)
            key = place.stack, count.function, count.site, scope
            if key not in counts:  # counts may share their Work
                counts[key] = replace(count, stack=place.stack, scope=scope, work=Work())
            counts[key].add(count)
        if profile.counts:
            profile.counts = list(counts.values())
        profile.traces = [
            replace(each, stack=self._place(each.stack).stack)
            for each in profile.traces
            if self.keeps(each.stack)
        ]
        probes: dict[int | None, DenormalProbe] = {}
        for each in profile.denormals:
            if self.keeps(each.stack):
                stack = self._place(each.stack).stack
                probe = probes.setdefault(stack, DenormalProbe(stack, 0, 0))
                probe.probes, probe.hits = probe.probes + each.probes, probe.hits + each.hits
        profile.denormals = list(probes.values())

    def _settle_samples(self) -> None:
        profile, joined, seen = self._profile, dict[object, Sample](), set[int | None]()
        assert profile.sampling
        for sample in profile.sampling.samples:
            for place, share in self._shares(sample):
                if not self._is_wanted(place.label):
                    continue
                seen.add(sample.stack)
                part = sample if share == 1 else _part(sample, share)
                holder = self._place(sample.holder).stack
                part = replace(part, stack=place.stack, holder=holder, scope=self._scope(place))
                if profile.time_basis == "counting" and self._is_labelling(part):
                    part.doing = "counting"
                if (known := joined.setdefault(part.key, part)) is not part:
                    known.add(part)
        profile.sampling.samples = list(joined.values())
        if profile.only:  # these have no labels
            _add_callers(profile, seen)
            profile.operands = [each for each in profile.operands if each.stack in seen]
            compilations = profile.sampling.compilations
            profile.sampling.compilations = [each for each in compilations if each.stack in seen]

    def _is_labelling(self, sample: Sample) -> bool:
        """Whether it fell in the code that sets labels, whose time is not the program's."""
        if sample.stack is None or sample.worker or sample.state == "waiting":
            return False
        return (
            self._profile.frames[self._profile.stacks[sample.stack].frame].file
            == in_target.__file__
        )

    def _shares(self, sample: Sample) -> Iterator[tuple[_Place, float]]:
        profile, place, real = self._profile, self._place(sample.stack), sample.stack
        if real is not None and profile.frames[profile.stacks[real].frame].file == SCOPE_FILE:
            real = profile.stacks[real].parent
        visible = real, self._label(place.label).own_regions
        keys = (visible, sample.function), visible
        if self._passes <= 1:
            for key in keys:
                self._spent[key][place] += sample.seconds  # type: ignore[assignment]
            yield place, 1
            return
        spent = next(filter(None, (+self._spent[key] for key in keys)), Counter([place]))
        if any(each.origin is not None or self._label(each.label).modules for each in spent):
            profile.notes += [_SHARED_OUT] * (_SHARED_OUT not in profile.notes)
        whole = spent.total()
        yield from ((each, seconds / whole) for each, seconds in spent.items())

    def finish(self) -> None:
        """Renumbers the stacks, so the builder is of no use afterwards."""
        profile = self._profile
        if self._lost and profile.only:
            profile.gaps.append(Gap(_LOST, _FEWER))
        elif self._lost:
            profile.notes.append(f"{_LOST} {_FEWER}")
        if self._has_labels():
            _drop_unused_stacks(profile)


def _part(sample: Sample, share: float) -> Sample:
    return replace(
        sample,
        seconds=share * sample.seconds,
        samples=round(share * sample.samples),
        threads={thread: share * seconds for thread, seconds in sample.threads.items()},
        faults=round(share * sample.faults),
        fresh_bytes=sample.fresh_bytes and round(share * sample.fresh_bytes),
        growth_bytes=round(share * sample.growth_bytes),
    )


def _longest_thread(profile: Profile) -> float | None:
    seconds: defaultdict[int, float] = defaultdict(float)
    for sample in profile.sampling.samples if profile.sampling else []:
        for thread, part in sample.threads.items():
            seconds[thread] += part * (not sample.worker)
    return max(seconds.values(), default=None)


def _add_callers(profile: Profile, stacks: set[int | None]) -> None:
    for index in reversed(range(len(profile.stacks))):
        if index in stacks:
            stacks.add(profile.stacks[index].parent)


def _drop_unused_stacks(profile: Profile) -> None:
    references = [(each, name) for name in ("stack", "holder") for each in referrers(profile, name)]
    used = {getattr(each, name) for each, name in references}
    _add_callers(profile, used)
    stacks, frames = profile.stacks, profile.frames
    profile.stacks, profile.frames = [], []
    builder = Builder(profile)
    numbers: dict[int | None, int | None] = {None: None}
    for index, stack in enumerate(stacks):
        if index in used:
            numbers[index] = builder.stack(numbers[stack.parent], frames[stack.frame])
    for each, name in references:
        setattr(each, name, numbers[getattr(each, name)])
