"""The buffers through which the kernel hands over an event's records, one for each CPU."""

import fcntl
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from flopline.capture import perf

_HEAD, _TAIL = 128, 129  # words of the first page


class Ring:
    """A position in it counts all the bytes that were ever written."""

    def __init__(self, descriptor: int, size: int, *, overwrites: bool = False) -> None:
        """One that `overwrites` itself has no use for its tail."""
        self.descriptor, self._size = descriptor, size
        access = mmap.ACCESS_READ if overwrites else mmap.ACCESS_DEFAULT
        self._memory = mmap.mmap(descriptor, mmap.PAGESIZE + size, access=access)
        self._words = memoryview(self._memory).cast("Q")

    def unread(self) -> range:
        return range(self._words[_TAIL], self._words[_HEAD])

    def read(self, at: int, size: int) -> bytes:
        start = mmap.PAGESIZE + at % self._size
        data = self._memory[start : start + size]
        return data + self._memory[mmap.PAGESIZE : mmap.PAGESIZE + size - len(data)]

    def free_up_to(self, at: int) -> None:
        self._words[_TAIL] = at

    def close(self) -> None:
        self._words.release()
        self._memory.close()


AnyRing = TypeVar("AnyRing", bound=Ring)


class CpuRings(Generic[AnyRing]):
    """Owns the events' descriptors. All the events of one CPU write to the same ring."""

    def __init__(self, ring_for: Callable[[int], AnyRing]) -> None:
        self._ring_for = ring_for
        self._descriptors: list[int] = []
        self._rings: dict[int, AnyRing] = {}

    def __iter__(self) -> Iterator[AnyRing]:
        return iter(self._rings.values())

    def add(self, events: Iterable[tuple[int, int]]) -> None:
        """Each is a descriptor and its CPU. On an OSError, nothing is left open."""
        try:
            for descriptor, cpu in events:
                self._descriptors.append(descriptor)
                if cpu in self._rings:
                    fcntl.ioctl(descriptor, perf.SET_OUTPUT, self._rings[cpu].descriptor)
                else:
                    self._rings[cpu] = self._ring_for(descriptor)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        while self._rings:
            self._rings.popitem()[1].close()
        while self._descriptors:
            os.close(self._descriptors.pop())
