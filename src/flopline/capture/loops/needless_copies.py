"""Tells the whole-buffer copies that a swap would replace from those that are needed.

A swap would do if, between one copy and the next of the same source, the destination is read,
and most of the source is overwritten with new data that is not computed from it in place.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from flopline.capture.loops.array_memory import Extent, extent_of, sample_of
from flopline.libraries.hooks import Call
from flopline.profile.operations import HOST, TRANSFERS

SMALLEST_BUFFER = 1024  # bytes; moving a smaller one does not matter
_MOST_OPERANDS = 12
_MOST_PENDING = 64
_PROBES = 2
_WRITE_ONLY = ("setitem", "fill", "zero")


@dataclass
class CopyProbes:
    """What reading buffers has shown. It is kept, since each read drains a device's queue."""

    may_drain: bool = True
    # By stack and kernel: the operands that it copied from and to, and how often that was seen.
    kernels: dict[tuple[int, str], tuple[list[tuple[int, int]], int]] = field(default_factory=dict)
    changing: set[int] = field(default_factory=set)  # stacks whose copies brought new data
    device_memory: int | None = None  # of the OpenCL device that was seen to work


@dataclass
class _PendingCopy:
    """A copy whose source has not been copied again yet."""

    stack: int
    size: int
    destination: int | None
    sample: bytes | None
    written: int = 0  # bytes of the source
    readers: set[int] = field(default_factory=set)  # the stacks that read the source
    destination_read: bool = False
    needed: bool = False


def _addresses(values: list[Any]) -> set[int]:
    return {extent.address for extent in map(extent_of, values) if extent}


class CopyChecker:
    def __init__(self, probes: CopyProbes) -> None:
        self._probes = probes
        self._pending: dict[int, _PendingCopy] = {}  # by the source's address
        self._votes: Counter[tuple[int, bool]] = Counter()

    def is_swappable(self, stack: int) -> bool:
        votes = self._votes
        return stack in self._probes.changing and votes[stack, True] > votes[stack, False]

    def _sample(self, call: Call, value: Any) -> bytes | None:
        if call.device != HOST and not (self._probes.may_drain and call.hooks.can_wait()):
            return None
        return sample_of(value, call.queue)

    def before_kernel(self, call: Call, stack: int) -> None:
        """Samples the buffers of a kernel that has not yet shown whether it only copies."""
        if call.queue is not None:
            self._probes.device_memory = call.queue.device.global_mem_size
        sizes = [extent.used for extent in map(extent_of, call.operands) if extent]
        seen = self._probes.kernels.get((stack, call.name), ([], 0))[1]
        if len(set(sizes)) < len(sizes) == len(call.operands) <= _MOST_OPERANDS and seen < _PROBES:
            call.note = [self._sample(call, each) for each in call.operands]

    def _kernel_copies(self, call: Call, stack: int) -> list[tuple[Any, Any]]:
        key, before = (stack, call.name), call.note
        pairs, seen = self._probes.kernels.get(key, ([], 0))
        if before and None not in before:
            after = [self._sample(call, each) for each in call.operands]
            changed = [index for index, sample in enumerate(after) if sample != before[index]]
            kept = {sample: index for index, sample in enumerate(after) if index not in changed}
            if any(after[index] not in kept for index in changed):
                pairs, seen = [], _PROBES
            elif changed:  # with no change, a copy looks like a solver that has converged
                pairs, seen = [(kept[after[index]], index) for index in changed], seen + 1
            self._probes.kernels[key] = pairs, seen
        operands = dict(enumerate(call.operands))
        return [(operands.get(source), operands.get(target)) for source, target in pairs]

    def after(self, call: Call, stack: int) -> list[int]:
        """Follows what the call did to pending copies. Gives the sizes of its own whole copies."""
        if call.kernel:
            pairs = self._kernel_copies(call, stack)
        elif call.name in ("copy", "setitem") and call.source is not None:
            pairs = [(call.source, call.destination)]
        else:
            pairs = []
        whole = [each for pair in pairs if (each := self._whole_copy(call, *pair))]
        if self._pending:
            self._follow(call, stack, {source.address for _, source, _ in whole})
        for value, source, destination in whole:
            self._judge_and_restart(call, stack, value, source, destination)
        return [source.size for _, source, _ in whole]

    @staticmethod
    def _whole_copy(call: Call, source: Any, destination: Any) -> tuple[Any, Extent, Extent] | None:
        origin, goal = extent_of(source), extent_of(destination)
        if not origin or not goal or origin.address == goal.address:
            return None
        sizes = {origin.size, origin.used, goal.size, goal.used}
        alike = all(
            getattr(source, name, None) == getattr(destination, name, None)
            for name in ("dtype", "shape", "strides")
        )
        moved = call.kernel or call.bytes == origin.size
        is_whole = len(sizes) == 1 and origin.size >= SMALLEST_BUFFER and alike and moved
        return (source, origin, goal) if is_whole else None

    def _judge_and_restart(
        self, call: Call, stack: int, value: Any, source: Extent, goal: Extent
    ) -> None:
        sample = None if stack in self._probes.changing else self._sample(call, value)
        if (last := self._pending.pop(source.address, None)) and last.stack == stack:
            if None not in (sample, last.sample) and sample != last.sample:
                self._probes.changing.add(stack)
            # Compiled code, such as Numba's, reads and writes unseen.
            unseen = (
                not (last.written or last.destination_read) and last.destination == goal.address
            )
            seen = last.destination_read and 2 * last.written > last.size
            self._votes[stack, (seen or unseen) and not last.needed] += 1
        if len(self._pending) < _MOST_PENDING:
            self._pending[source.address] = _PendingCopy(stack, source.size, goal.address, sample)

    def _follow(self, call: Call, stack: int, copied: set[int]) -> None:
        reads, writes, fresh, amount = _effects(call)
        for address, copy in self._pending.items():
            copy.destination_read |= copy.destination in reads
            if address in copied:
                continue
            if call.kernel and address in reads:
                # What a kernel writes is unknown, so assume that it overwrites this source.
                copy.needed |= not copy.destination_read
                copy.written = copy.size
            elif address in reads and call.name not in TRANSFERS:
                copy.readers.add(stack)
            if address in writes:
                copy.needed |= stack in copy.readers
                copy.written += amount
            copy.needed |= address in fresh or (copy.destination in writes and not copy.written)
            if copy.destination in fresh:  # it was freed, and its address is another's now
                copy.destination = None


def _effects(call: Call) -> tuple[set[int], set[int], set[int], int]:
    """The buffers that a call read, wrote and made, and about how many bytes it wrote."""
    operands, results = call.operands, call.hooks.arrays_in([call.result])
    given = call.hooks.arrays_in([*call.args, *call.kwargs.values()])
    targets = [each for each in results if any(each is other for other in given)]
    if call.name in _WRITE_ONLY and operands:
        targets, operands = operands[:1], operands[1:]
    elif any(call.destination is each for each in given):
        targets, operands = [call.destination], [call.source]
    sized = operands[-1:] if call.name == "setitem" else targets
    amount = sum(extent.used for extent in map(extent_of, sized) if extent)
    reads, writes = _addresses(operands), _addresses(targets)
    return reads, writes, _addresses(results) - reads - writes, amount
