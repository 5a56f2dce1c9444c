"""Charges counts and samples to calls: to each Python function, and to the tree of all calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from flopline.analysis.operation_costs import rows_of
from flopline.analysis.thread_time import is_engines
from flopline.profile.lines import ELSEWHERE, FileNames, Location, label_of
from flopline.profile.model import Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis


class _Function(NamedTuple):
    name: str
    file: str
    line: int
    user: bool


@dataclass
class _Cost:
    flops: int = 0
    seconds: float = 0.0  # the calling thread's wall time
    samples: int = 0
    engine_seconds: float = 0.0

    def add(self, other: _Cost) -> None:
        self.flops += other.flops
        self.seconds += other.seconds
        self.samples += other.samples
        self.engine_seconds += other.engine_seconds


@dataclass(frozen=True)
class PythonFunctionRow:
    name: str
    file: str
    line: int
    user: bool
    flops: int | None  # callees included
    seconds: float | None
    self_flops: int | None  # while it was the innermost Python function
    self_seconds: float | None
    own_flops: int | None  # of a user's function: on its lines, with their calls to libraries
    own_seconds: float | None
    samples: int  # behind `seconds`
    engine_seconds: float = 0.0  # an estimate of counting's part of `seconds`
    own_engine_seconds: float = 0.0


def python_functions(analysis: Analysis) -> list[PythonFunctionRow]:
    """Those that did any work, largest first."""
    profile = analysis.profile
    of_frame = [
        _Function(frame.function, frame.file, frame.first_line, frame.user)
        for frame in profile.frames
    ]
    tops = [of_frame[stack.frame] for stack in profile.stacks]
    costs = _stack_costs(analysis)
    total, innermost, own = ({top: _Cost() for top in of_frame} for _ in range(3))

    owners: dict[int | None, _Function | None] = {None: None}
    for index, (stack, top, cost) in enumerate(zip(profile.stacks, tops, costs, strict=True)):
        innermost[top].add(cost)
        owner = owners[index] = top if top.user else owners[stack.parent]
        if owner:
            own[owner].add(cost)

    _add_callees(profile, costs)
    for index in _outermost_calls(profile, tops):
        total[tops[index]].add(costs[index])

    def measured(cost: _Cost, top: _Function) -> tuple[int | None, float | None]:
        counted, sampled = profile.counts is not None, total[top].seconds > 0
        return cost.flops if counted else None, cost.seconds if sampled else None

    return [
        PythonFunctionRow(
            *top,
            *measured(total[top], top),
            *measured(innermost[top], top),
            *measured(own[top], top),
            total[top].samples,
            total[top].engine_seconds,
            own[top].engine_seconds,
        )
        for top in sorted(total, key=lambda top: (-total[top].flops, -total[top].seconds))
        if total[top].flops or total[top].seconds
    ]


def line_totals(analysis: Analysis) -> dict[Location, tuple[int, float]]:
    """The FLOPs and the estimated seconds of each of the user's lines, with all that it called."""
    profile, costs = analysis.profile, _stack_costs(analysis)
    frames = [profile.frames[stack.frame] for stack in profile.stacks]
    places = [(frame.file, frame.line) for frame in frames]
    _add_callees(profile, costs)
    totals: defaultdict[Location, _Cost] = defaultdict(_Cost)
    for index in _outermost_calls(profile, places):
        if frames[index].user:
            totals[places[index]].add(costs[index])
    return {at: (cost.flops, cost.seconds - cost.engine_seconds) for at, cost in totals.items()}


def _add_callees(profile: Profile, costs: list[_Cost]) -> None:
    for index in reversed(range(len(costs))):
        if (parent := profile.stacks[index].parent) is not None:
            costs[parent].add(costs[index])


def _stack_costs(analysis: Analysis) -> list[_Cost]:
    costs = [_Cost() for _ in analysis.profile.stacks]
    for count in analysis.profile.counts or []:
        if count.stack is not None:
            costs[count.stack].flops += sum(count.work.flops.values())
    for sample in analysis.samples:
        if sample.stack is not None and not sample.worker:
            costs[sample.stack].seconds += sample.seconds
            costs[sample.stack].samples += sample.samples
            if is_engines(analysis.profile, sample):
                costs[sample.stack].engine_seconds += sample.seconds
    return costs


def _outermost_calls(profile: Profile, tops: Sequence[Hashable]) -> list[int]:
    """The stacks whose top is not further down too. Recursion must count only once."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for index, stack in enumerate(profile.stacks):
        children[stack.parent].append(index)
    outermost = []
    active: Counter[Hashable] = Counter()
    pending = [(index, True) for index in children[None]]
    while pending:
        index, entering = pending.pop()
        if entering:
            if not active[tops[index]]:
                outermost.append(index)
            pending.append((index, False))
            pending += [(child, True) for child in children.get(index, ())]
        active[tops[index]] += 1 if entering else -1
    return outermost


Kind = Literal["user", "library", "native", "waiting"]


@dataclass(slots=True)
class Call:
    parent: int | None  # a parent stands before its children
    name: str
    kind: Kind
    file: str | None  # a native function's library
    line: int | None
    flops: int = 0  # its own, without its children's
    seconds: float = 0.0
    engine_seconds: float = 0.0  # counting's part of `seconds`

    def label(self, names: FileNames) -> str:
        return f"{self.name} ({label_of(self.file, self.line, names)})" if self.file else self.name


_Leaf = tuple[str, str | None]  # a name and its library
# Stack, leaf, FLOPs, seconds, site, and whether the seconds are the engine's.
_Weight = tuple[int | None, _Leaf | None, int, float, int | None, bool]
_WAITING: _Leaf = ("(waiting)", None)


def call_tree(analysis: Analysis) -> list[Call]:
    calls = []
    for stack in analysis.profile.stacks:
        frame = analysis.profile.frames[stack.frame]
        kind: Kind = "user" if frame.user else "library"
        calls.append(Call(stack.parent, frame.function, kind, frame.file, frame.line))
    leaves: dict[tuple[int | None, _Leaf], Call] = {}
    sites, native = analysis.profile.sites, dict[tuple[object, ...], int]()

    def call_at(stack: int | None, index: int) -> int:
        path = [sites[index]]
        while (outer := path[-1].parent) is not None:
            path.append(sites[outer])
        for site in reversed(path):
            key = stack, site.name, site.file or site.native.library, site.line
            if native.setdefault(key, len(calls)) == len(calls):
                calls.append(Call(stack, site.name, "user" if site.file else "native", *key[2:]))
            stack = native[key]
        return native[key]

    for parent, leaf, flops, seconds, site, engines in _weights(analysis):
        if not flops and not seconds:
            continue
        if site is not None:
            call = calls[call_at(parent, site)]
        elif leaf is None and parent is not None:
            call = calls[parent]
        else:
            leaf = leaf or (ELSEWHERE, None)
            if (parent, leaf) not in leaves:
                kind = "waiting" if leaf == _WAITING else "native"
                leaves[parent, leaf] = Call(parent, leaf[0], kind, leaf[1], None)
            call = leaves[parent, leaf]
        call.flops += flops
        call.seconds += seconds
        call.engine_seconds += seconds * engines
    return [*calls, *leaves.values()]


def _weights(analysis: Analysis) -> Iterator[_Weight]:
    profile = analysis.profile
    leaves: dict[int | None, _Leaf] = {
        index: (function.name, function.library) for index, function in enumerate(profile.functions)
    }
    for count in profile.counts or []:
        flops = sum(count.work.flops.values())
        yield count.stack, leaves.get(count.function), flops, 0.0, count.site, False
    # Time is the calling threads' wall time, as for lines. A program may have only workers.
    samples = analysis.samples
    callers = [sample for sample in samples if not sample.worker]
    for sample in callers or [sample for sample in samples if sample.state != "waiting"]:
        leaf = _WAITING if sample.state == "waiting" else leaves.get(sample.function)
        yield sample.stack, leaf, 0, sample.seconds, sample.site, is_engines(profile, sample)
    for operation in rows_of(profile):
        leaf = operation.name, operation.library
        yield operation.stack, leaf, 0, operation.seconds or 0.0, None, False
