"""Charges counts and samples to Python functions."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from flopline.analysis.once import once
from flopline.analysis.thread_time import samples_of
from flopline.profile.model import Profile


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

    def add(self, other: "_Cost") -> None:
        self.flops += other.flops
        self.seconds += other.seconds
        self.samples += other.samples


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


@once
def python_functions(profile: Profile) -> list[PythonFunctionRow]:
    """Those that did any work, largest first."""
    of_frame = [
        _Function(frame.function, frame.file, frame.first_line, frame.user)
        for frame in profile.frames
    ]
    tops = [of_frame[stack.frame] for stack in profile.stacks]
    costs = _stack_costs(profile)
    total, innermost, own = ({top: _Cost() for top in of_frame} for _ in range(3))

    owners: dict[int | None, _Function | None] = {None: None}
    for index, (stack, top, cost) in enumerate(zip(profile.stacks, tops, costs, strict=True)):
        innermost[top].add(cost)
        owner = owners[index] = top if top.user else owners[stack.parent]
        if owner:
            own[owner].add(cost)

    for index in reversed(range(len(costs))):
        if (parent := profile.stacks[index].parent) is not None:
            costs[parent].add(costs[index])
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
        )
        for top in sorted(total, key=lambda top: (-total[top].flops, -total[top].seconds))
        if total[top].flops or total[top].seconds
    ]


def _stack_costs(profile: Profile) -> list[_Cost]:
    costs = [_Cost() for _ in profile.stacks]
    for count in profile.counts or []:
        if count.stack is not None:
            costs[count.stack].flops += sum(count.work.flops.values())
    for sample in samples_of(profile):
        if sample.stack is not None and not sample.worker:
            costs[sample.stack].seconds += sample.seconds
            costs[sample.stack].samples += sample.samples
    return costs


def _outermost_calls(profile: Profile, tops: list[_Function]) -> list[int]:
    """The stacks whose top function is not further down too. Recursion must count only once."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for index, stack in enumerate(profile.stacks):
        children[stack.parent].append(index)
    outermost = []
    active: Counter[_Function] = Counter()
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
