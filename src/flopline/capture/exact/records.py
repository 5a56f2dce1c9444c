"""Reads one process's record. The structs are those of native/engine/records.h and thread.h."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from itertools import compress
from pathlib import Path
from struct import Struct
from typing import Any, NamedTuple

BLOCK_BITS = 24
_HEADER_ROOM = 4096
GAP_KINDS = 14
_HEADER = Struct(f"11Q {GAP_KINDS}Q Q 5Q 5Q 2Q 6I HHI")
FOLDED_CALLS = 0xFFFFFE  # in place of a code's number
FIRST_SCOPE = 0x800000  # the same, plus a label
_STREAM = Struct("5Q")
_SLOT_MASK_AT = 56
_SLOTS, _COUNTERS = (1 << 17) * 16, (1 << 18) * 8  # their bytes, which follow a Thread's first page
_AARCH64 = 183


class Stream(Enum):
    """Its place in the header, and the form of an entry."""

    BYTES = 0, "B"
    MAPPINGS = 1, "QQ QQQ II"  # start, file offset; inode, size, modification time; path
    PLACES = 2, "Q I I"  # pc, cache offset, mapping
    BLOCKS = 3, "Q II I HH"  # pc; code; mapping; kind, lanes or varying bytes
    COUNTERS = 4, "I I"  # block, tag
    CODES = 5, "II II II I HH"  # file; name; line table; first line; character widths
    NODES = 6, "Q Q I I 8x"  # base, parent context, code, size
    EXECS = 7, "Q Q Q II QQ"  # pid, time, failed; path; limits
    SYMBOLS = 8, "Q Q II"  # start, size; name
    TOTALS = 9, "Q q Q 8x"  # key, count, threads
    BURSTS = 10, "Q Q I I"  # context, first step, steps, whether it met a denormal
    STEPS = 11, "Q Q"  # pc, address
    ADDED = 12, "I H H"  # cache offset, size, whether it stands in for a branch
    COPIES = 13, "I H h"  # cache offset, size, pc from the fragment's

    def __init__(self, place: int, form: str) -> None:
        self.place = place
        self.entry = Struct(form)


class Stop(NamedTuple):
    """Why the engine gave up."""

    why: int
    detail: int  # the place of the stream that was full, or an error number
    time: int
    tid: int
    context: int


class Limits(NamedTuple):
    """A process's own, in bytes."""

    address_space: int
    file_size: int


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
    burst_entry: int
    gaps: tuple[int, ...]
    gap_address: int
    stop: Stop
    lost_child: Stop
    limits: Limits
    command: tuple[int, int]
    folder: tuple[int, int]
    rank_variables: tuple[int, int]
    machine: int  # as ELF numbers them
    vector_bytes: int  # of SVE; 0 without it
    page: int  # the unit of the record's layout

    @property
    def architecture(self) -> str:
        return "aarch64" if self.machine == _AARCH64 else "x86_64"


def thread_areas(header: Header) -> range:
    """Where each Thread lies in the record."""
    first, size = header.first_thread_area, header.page + _SLOTS + _COUNTERS
    return range(first, first + header.thread_areas * size, size)


Total = tuple[int, int, int]  # context and block; count; a bit for each thread that took part


Bytes = bytes | memoryview
Reader = Callable[[int, int], Bytes]  # given an offset and a size


def file_reader(path: Path) -> Reader:
    """A record's file is huge and mostly holes, and there may be thousands of them. So it is not
    mapped or kept open: only the parts that are in use are read."""
    return partial(_read_part, path)


def _read_part(path: Path, offset: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size).ljust(size, b"\0")


class Record:
    """After a fork, the entries that the child inherited lie only in `parent`."""

    def __init__(self, read: Reader, parent: "Record | None" = None) -> None:
        self._read = read
        self.parent = parent
        self._first_page = read(0, _HEADER_ROOM)
        self._inherited = [self._extent(stream)[1] for stream in Stream]
        self._loaded: list[Bytes] = [b""] * len(Stream)

    @property
    def header(self) -> Header:
        values: Any = _HEADER.unpack_from(self._first_page)
        gaps, (address, *rest) = values[11 : 11 + GAP_KINDS], values[11 + GAP_KINDS :]
        stops = Stop(*rest[:5]), Stop(*rest[5:10]), Limits(*rest[10:12])
        texts = zip(rest[12:18:2], rest[13:18:2], strict=True)
        return Header._make((*values[:11], gaps, address, *stops, *texts, *rest[18:]))

    def _extent(self, stream: Stream) -> tuple[int, int, int]:
        offset = _HEADER.size + stream.place * _STREAM.size
        start, _, used, inherited, _ = _STREAM.unpack_from(self._first_page, offset)
        return start, inherited if self.parent else 0, used

    def rewind(self, stream: Stream) -> None:
        """Empties a stream of this process's own record, to which nothing else may refer."""
        used = _HEADER.size + stream.place * _STREAM.size + 16
        memoryview(self._first_page)[used : used + 8] = bytes(8)

    def own_range(self, stream: Stream) -> range:
        """The indices of the entries that this process wrote itself."""
        _, inherited, used = self._extent(stream)
        return range(inherited // stream.entry.size, used // stream.entry.size)

    def _own_bytes(self, stream: Stream, needed: int) -> Bytes:
        """What this process wrote to a stream. Its own record can grow after it has been read."""
        if len(self._loaded[stream.place]) < needed:
            start, inherited, used = self._extent(stream)
            self._loaded[stream.place] = self._read(start + inherited, used - inherited)
        return self._loaded[stream.place]

    def own_entries(self, stream: Stream, skip: int = 0) -> Iterator[Any]:
        start, inherited, used = self._extent(stream)
        first = inherited + skip * stream.entry.size
        return stream.entry.iter_unpack(self._read(start + first, used - first))

    def entry(self, stream: Stream, index: int) -> Any:
        offset = index * stream.entry.size - self._inherited[stream.place]
        if self.parent and offset < 0:
            return self.parent.entry(stream, index)
        own = self._own_bytes(stream, offset + 1)
        if offset >= len(own):
            raise IndexError(index)  # the engine ran out of room for it
        return stream.entry.unpack_from(own, offset)

    def entry_before(self, stream: Stream, cache_offset: int) -> Any:
        """This process's last entry that starts at or before that place in the cache, or None."""
        own, size = memoryview(self._own_bytes(stream, 1)), stream.entry.size
        starts = own.cast("I")[2 if stream is Stream.PLACES else 0 :: size // 4]
        after = bisect_right(starts, cache_offset)
        return stream.entry.unpack_from(own, (after - 1) * size) if after else None

    def data(self, offset: int, size: int) -> bytes:
        start = offset - self._inherited[Stream.BYTES.place]
        if self.parent and start < 0:
            return self.parent.data(offset, size)
        return bytes(self._own_bytes(Stream.BYTES, start + size)[start : start + size])

    def text(self, offset: int, size: int) -> str:
        return os.fsdecode(self.data(offset, size))

    def strings(self, offset: int, size: int) -> list[str]:
        return self.text(offset, size).split("\0")[:-1]

    def steps(self, first: int, count: int) -> tuple[list[int], list[int]]:
        """The pcs and the addresses of a burst."""
        size = Stream.STEPS.entry.size
        start = self._extent(Stream.STEPS)[0] + first * size
        words = memoryview(self._read(start, count * size)).cast("Q")
        return words[::2].tolist(), words[1::2].tolist()

    def totals(self) -> Iterator[Total]:
        """Everything counted: the process's totals, and what its threads still held."""
        yield from self.own_entries(Stream.TOTALS)
        for index, area in enumerate(thread_areas(self.header)):
            yield from self._thread_totals(area, 1 << index % 64)

    def _thread_totals(self, area: int, thread: int) -> Iterator[Total]:
        slot_mask = int.from_bytes(self._read(area + _SLOT_MASK_AT, 8), "little")
        slots_at = area + self.header.page
        slots = memoryview(self._read(slots_at, slot_mask + 16))
        keys, counts = slots.cast("Q")[::2].tolist(), slots.cast("q")[1::2].tolist()
        for key, count in compress(zip(keys, counts, strict=True), counts):
            yield key, count, thread
        size = self.own_range(Stream.COUNTERS).stop * 8
        counters = memoryview(self._read(slots_at + _SLOTS, size)).cast("q").tolist()
        for number, count in compress(enumerate(counters), counters):
            block, tag = self.entry(Stream.COUNTERS, number)
            if block:
                yield counters[tag] << BLOCK_BITS | block, count, thread
