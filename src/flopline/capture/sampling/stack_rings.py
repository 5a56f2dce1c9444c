"""Copies of the top of each running thread's stack, to be unwound once the program has ended.

They have a clock and rings of their own, so that a ring which overflows loses nothing else.
"""

import fcntl
import mmap
import os
import struct
from typing import NamedTuple

from flopline.capture import perf
from flopline.capture.sampling.address_space import AddressSpace
from flopline.capture.sampling.process_tree import ProcessTree, WatchedProcess

_PERIOD = 5_099_000  # nanoseconds
_FIELDS = 0b10 | 1 << 12 | 1 << 13  # thread, registers, stack
_REGISTERS = 0b111 << 6  # on x86-64: the frame, stack and instruction pointers
_STACK_BYTES = 36_864  # a kernel of OpenBLAS has a frame of 29 kB
_RING_BYTES = 1 << 18
_MOST, _MOST_BYTES = 1200, 24_000_000
_HEAD, _TAIL = 128, 129  # words of the ring's first page
_SAMPLE = 9
_HEADER = struct.Struct("=I2xH")
_BODY = struct.Struct("=8xII8xQQQ8x")  # the stack follows, and then how much of it is filled


class StackCopy(NamedTuple):
    process: WatchedProcess
    space: AddressSpace
    stack: int | None  # its thread's Python stack, at the next tick
    worker: bool
    frame_pointer: int
    stack_pointer: int
    address: int
    data: bytes


class StackRings:
    """Raises OSError, with nothing left open, if the system refuses."""

    def __init__(self, tree: ProcessTree, flags: perf.Flag, targets: list[tuple[int, int]]) -> None:
        """Each target is a thread and a CPU."""
        self.copies: list[StackCopy] = []  # an even selection
        self._tree = tree
        self._descriptors: list[int] = []
        self._rings: dict[int, tuple[int, mmap.mmap, memoryview]] = {}
        self._seen = self._bytes = 0
        self._every = 1
        try:
            for thread, cpu in targets:
                self._open(flags, thread, cpu)
        except OSError:
            self.close()
            raise

    def _open(self, flags: perf.Flag, thread: int, cpu: int) -> None:
        descriptor = perf.open_event(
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
        self._descriptors.append(descriptor)
        if cpu in self._rings:
            fcntl.ioctl(descriptor, perf.SET_OUTPUT, self._rings[cpu][0])
        else:
            ring = mmap.mmap(descriptor, mmap.PAGESIZE + _RING_BYTES)
            self._rings[cpu] = descriptor, ring, memoryview(ring).cast("Q")

    def poll(self) -> None:
        for _, ring, words in self._rings.values():
            head, at = words[_HEAD], words[_TAIL]
            while at < head:
                kind, size = _HEADER.unpack(_read(ring, at, _HEADER.size))
                if kind == _SAMPLE and size > _STACK_BYTES:
                    self._seen += 1
                    if self._seen % self._every == 0:
                        self._keep(ring, at, size)
                at += size
            words[_TAIL] = head

    def _keep(self, ring: mmap.mmap, at: int, size: int) -> None:
        pid, tid, *registers = _BODY.unpack(_read(ring, at, _BODY.size))
        process = self._tree.living.get(pid)
        if not process or not (thread := process.threads.get(tid)):
            return
        filled = int.from_bytes(_read(ring, at + size - 8, 8), "little")
        data = _read(ring, at + _BODY.size, min(filled, _STACK_BYTES))
        worker = not thread.walk and tid != pid
        frame, stack, address = registers
        copy = StackCopy(process, process.space, thread.stack, worker, frame, stack, address, data)
        self.copies.append(copy)
        self._bytes += len(data)
        if len(self.copies) > _MOST or self._bytes > _MOST_BYTES:
            del self.copies[::2]
            self._every, self._bytes = 2 * self._every, sum(len(each.data) for each in self.copies)

    def close(self) -> None:
        while self._rings:
            _, ring, words = self._rings.popitem()[1]
            words.release()
            ring.close()
        while self._descriptors:
            os.close(self._descriptors.pop())


def _read(ring: mmap.mmap, at: int, size: int) -> bytes:
    start = mmap.PAGESIZE + at % _RING_BYTES
    data = ring[start : start + size]
    return data + ring[mmap.PAGESIZE : mmap.PAGESIZE + size - len(data)]
