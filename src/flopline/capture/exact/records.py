"""Reads one process's record. The structs are those of native/engine/records.h and thread.h."""

import os
from collections.abc import Iterator
from enum import Enum
from itertools import compress
from struct import Struct
from typing import Any, NamedTuple

BLOCK_BITS = 24
_PAGE = 4096
GAP_KINDS = 8
_HEADER = Struct(f"10Q {GAP_KINDS}Q Q 6I")
_STREAM = Struct("5Q")
_SLOT_MASK_AT = 56
_COUNTERS_AT = _PAGE + (1 << 17) * 16
_THREAD_AREA = _COUNTERS_AT + (1 << 18) * 8


class Stream(Enum):
    """Its place in the header, and the form of an entry."""

    BYTES = 0, "B"
    MAPPINGS = 1, "QQ QQQ II"  # start, file offset; inode, size, modification time; path
    PLACES = 2, "Q I I"  # pc, cache offset, mapping
    BLOCKS = 3, "Q II I HH"  # pc; code; mapping; kind, lanes
    COUNTERS = 4, "I I"  # block, tag
    CODES = 5, "II II II I HH"  # file; name; line table; first line; character widths
    NODES = 6, "Q Q I I"  # base, parent context, code, size
    EXECS = 7, "Q Q Q II"  # pid, time, failed; path
    SYMBOLS = 8, "Q Q II"  # start, size; name
    TOTALS = 9, "Q q Q 8x"  # key, count, threads

    def __init__(self, place: int, form: str) -> None:
        self.place = place
        self.entry = Struct(form)


class Header(NamedTuple):
    pid: int
    parent_pid: int
    forked_from: int
    started: int
    ended: int
    threads_started: int
    thread_areas: int
    first_thread_area: int
    cache_start: int
    cache_end: int
    gaps: tuple[int, ...]
    gap_address: int
    command: tuple[int, int]
    folder: tuple[int, int]
    rank_variables: tuple[int, int]


Total = tuple[int, int, int]  # context and block; count; a bit for each thread that took part


class Record:
    """After a fork, the entries that the child inherited lie only in `parent`."""

    def __init__(self, memory: memoryview, parent: "Record | None" = None) -> None:
        self._memory = memory
        self.parent = parent
        self._extents = [self._extent(stream) for stream in Stream]  # only their ends move

    @property
    def header(self) -> Header:
        values: Any = _HEADER.unpack_from(self._memory)
        *rest, address, a, b, c, d, e, f = values
        parts: Any = (*rest[:10], tuple(rest[10:]), address, (a, b), (c, d), (e, f))
        return Header(*parts)

    def _extent(self, stream: Stream) -> tuple[int, int, int]:
        offset = _HEADER.size + stream.place * _STREAM.size
        start, _, used, inherited, _ = _STREAM.unpack_from(self._memory, offset)
        return start, inherited if self.parent else 0, used

    def own_range(self, stream: Stream) -> range:
        """The indices of the entries that this process wrote itself."""
        _, inherited, used = self._extent(stream)
        return range(inherited // stream.entry.size, used // stream.entry.size)

    def own_entries(self, stream: Stream, skip: int = 0) -> Iterator[Any]:
        start, inherited, used = self._extent(stream)
        first = start + inherited + skip * stream.entry.size
        return stream.entry.iter_unpack(self._memory[first : start + used])

    def entry(self, stream: Stream, index: int) -> Any:
        start, inherited, used = self._extents[stream.place]
        offset = index * stream.entry.size
        if self.parent and offset < inherited:
            return self.parent.entry(stream, index)
        if offset >= used and offset >= self._extent(stream)[2]:
            raise IndexError(index)  # the engine ran out of room for it
        return stream.entry.unpack_from(self._memory, start + offset)

    def data(self, offset: int, size: int) -> bytes:
        start, inherited, _ = self._extents[0]
        if self.parent and offset < inherited:
            return self.parent.data(offset, size)
        return bytes(self._memory[start + offset : start + offset + size])

    def text(self, offset: int, size: int) -> str:
        return os.fsdecode(self.data(offset, size))

    def strings(self, offset: int, size: int) -> list[str]:
        return self.text(offset, size).split("\0")[:-1]

    def totals(self) -> Iterator[Total]:
        """Everything counted: the process's totals, and what its threads still held."""
        yield from self.own_entries(Stream.TOTALS)
        header = self.header
        for index in range(header.thread_areas):
            area = self._memory[header.first_thread_area + index * _THREAD_AREA :]
            if len(area) >= _THREAD_AREA:  # a process that still runs may have added it since
                yield from self._thread_totals(area, 1 << index % 64)

    def _thread_totals(self, area: memoryview, thread: int) -> Iterator[Total]:
        slot_mask = area[:_PAGE].cast("Q")[_SLOT_MASK_AT // 8]
        slots = area[_PAGE : _PAGE + slot_mask + 16]
        keys, counts = slots.cast("Q")[::2].tolist(), slots.cast("q")[1::2].tolist()
        for key, count in compress(zip(keys, counts, strict=True), counts):
            yield key, count, thread
        size = self.own_range(Stream.COUNTERS).stop * 8
        counters = area[_COUNTERS_AT : _COUNTERS_AT + size].cast("q").tolist()
        for number, count in compress(enumerate(counters), counters):
            block, tag = self.entry(Stream.COUNTERS, number)
            if block:
                yield counters[tag] << BLOCK_BITS | block, count, thread
