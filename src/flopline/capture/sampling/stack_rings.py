"""Copies of the top of each running thread's stack, to be unwound once the program has ended.

They have a clock and rings of their own, so that a ring which overflows loses nothing else.
"""

import os
import struct
from typing import NamedTuple

from flopline.capture import perf
from flopline.capture.sampling.address_space import AddressSpace
from flopline.capture.sampling.process_tree import ProcessTree, WatchedProcess
from flopline.capture.sampling.ring_buffers import CpuRings, Ring

_PERIOD = 5_099_000  # nanoseconds
_FIELDS = 0b10 | 1 << 12 | 1 << 13  # thread, registers, stack
# The frame pointer, on Arm the link register, the stack pointer and the instruction's address.
_REGISTERS = 0b1111 << 29 if os.uname().machine == "aarch64" else 0b111 << 6
_STACK_BYTES = 36_864  # a kernel of OpenBLAS has a frame of 29 kB
_RING_BYTES = 1 << 18
_MOST, _MOST_BYTES = 1200, 24_000_000
_SAMPLE = 9
_HEADER = struct.Struct("=I2xH")
# The stack follows, and then how much of it is filled.
_BODY = struct.Struct(f"=8xII8x{_REGISTERS.bit_count()}Q8x")


class StackCopy(NamedTuple):
    process: WatchedProcess
    space: AddressSpace
    stack: int | None  # its thread's Python stack, at the next tick
    worker: bool
    frame_pointer: int
    stack_pointer: int
    address: int
    data: bytes
    link: int = 0  # Arm's register for the return address


class StackRings:
    """Raises OSError, with nothing left open, if the system refuses."""

    def __init__(self, tree: ProcessTree, flags: perf.Flag, targets: list[tuple[int, int]]) -> None:
        """Each target is a thread and a CPU."""
        self.copies: list[StackCopy] = []  # an even selection
        self._tree = tree
        self._seen = self._bytes = 0
        self._every = 1
        self._rings = CpuRings(lambda descriptor: Ring(descriptor, _RING_BYTES))
        self._rings.add((_open(flags, thread, cpu), cpu) for thread, cpu in targets)

    def poll(self) -> None:
        for ring in self._rings:
            at = (unread := ring.unread()).start
            while at < unread.stop:
                kind, size = _HEADER.unpack(ring.read(at, _HEADER.size))
                if kind == _SAMPLE and size > _STACK_BYTES:
                    self._seen += 1
                    if self._seen % self._every == 0:
                        self._keep(ring, at, size)
                at += size
            ring.free_up_to(unread.stop)

    def _keep(self, ring: Ring, at: int, size: int) -> None:
        pid, tid, *registers = _BODY.unpack(ring.read(at, _BODY.size))
        process = self._tree.living.get(pid)
        if not process or not (thread := process.threads.get(tid)):
            return
        filled = int.from_bytes(ring.read(at + size - 8, 8), "little")
        data = ring.read(at + _BODY.size, min(filled, _STACK_BYTES))
        worker = not thread.walk and tid != pid
        frame, *link, stack, address = registers
        owner = process, process.space, thread.stack, worker
        self.copies.append(StackCopy(*owner, frame, stack, address, data, *link))
        self._bytes += len(data)
        if len(self.copies) > _MOST or self._bytes > _MOST_BYTES:
            del self.copies[::2]
            self._every, self._bytes = 2 * self._every, sum(len(each.data) for each in self.copies)

    def close(self) -> None:
        self._rings.close()


def _open(flags: perf.Flag, thread: int, cpu: int) -> int:
    return perf.open_event(
        perf.SOFTWARE,
        perf.CPU_CLOCK,
        flags,
        thread=thread,
        cpu=cpu,
        period=_PERIOD,
        sample_type=_FIELDS,
        registers=_REGISTERS,
        stack_bytes=_STACK_BYTES,
    )
