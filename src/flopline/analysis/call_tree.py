"""The tree of calls, from Python's frames into native functions, weighed by FLOPs and by time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from flopline.analysis.once import once
from flopline.analysis.operation_costs import rows_of
from flopline.analysis.thread_time import samples_of
from flopline.profile.lines import ELSEWHERE, label_of
from flopline.profile.model import Profile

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

    @property
    def label(self) -> str:
        return f"{self.name} ({label_of(self.file, self.line)})" if self.file else self.name


_Leaf = tuple[str, str | None]  # a name and its library
_Weight = tuple[int | None, _Leaf | None, int, float]  # stack, leaf, FLOPs and seconds
_WAITING: _Leaf = ("(waiting)", None)


@once
def call_tree(profile: Profile) -> list[Call]:
    calls = []
    for stack in profile.stacks:
        frame = profile.frames[stack.frame]
        kind: Kind = "user" if frame.user else "library"
        calls.append(Call(stack.parent, frame.function, kind, frame.file, frame.line))
    leaves: dict[tuple[int | None, _Leaf], Call] = {}
    for parent, leaf, flops, seconds in _weights(profile):
        if not flops and not seconds:
            continue
        if leaf is None and parent is not None:
            call = calls[parent]
        else:
            leaf = leaf or (ELSEWHERE, None)
            if (parent, leaf) not in leaves:
                kind = "waiting" if leaf == _WAITING else "native"
                leaves[parent, leaf] = Call(parent, leaf[0], kind, leaf[1], None)
            call = leaves[parent, leaf]
        call.flops += flops
        call.seconds += seconds
    return [*calls, *leaves.values()]


def _weights(profile: Profile) -> Iterator[_Weight]:
    leaves: dict[int | None, _Leaf] = {
        index: (function.name, function.library) for index, function in enumerate(profile.functions)
    }
    for count in profile.counts or []:
        yield count.stack, leaves.get(count.function), sum(count.work.flops.values()), 0.0
    # Time is the calling threads' wall time, as for lines. A program may have only workers.
    samples = samples_of(profile)
    callers = [sample for sample in samples if not sample.worker]
    for sample in callers or [sample for sample in samples if sample.state != "waiting"]:
        leaf = _WAITING if sample.state == "waiting" else leaves.get(sample.function)
        yield sample.stack, leaf, 0, sample.seconds
    for operation in rows_of(profile):
        yield operation.stack, (operation.name, operation.library), 0, operation.seconds or 0.0
