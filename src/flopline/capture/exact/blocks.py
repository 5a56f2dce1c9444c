"""What a record's blocks do, and which native function each is in."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property

from flopline.capture.exact.files import find_version
from flopline.capture.exact.records import Record, Stream
from flopline.capture.exact.vectors import pack
from flopline.instructions.symbols import CodeFile, GeneratedFunctions, PerfMap, function_in
from flopline.profile.code import JIT, Function
from flopline.profile.counts import Work

DENORMAL_PROBE, DENORMAL_HIT, FIRST_BLOCK = 1, 2, 3
_INACTIVE_LANES = 2  # a kind of block, as in native/engine/records.h
_EVEX = 0x62
_BROADCAST_BIT = 0x10


@cache
def _decoder() -> Callable[[bytes], Work]:
    from flopline.instructions.work import work_of  # iced-x86 is installed on x86-64 only

    return work_of


# Many blocks share one Work. Keeping it here keeps its id its own.
_packed: dict[int, tuple[int, Work]] = {}


@cache
def _vector_of(code: bytes) -> int:
    work = _decoder()(code)
    return (_packed.get(id(work)) or _packed.setdefault(id(work), (pack(work), work)))[0]


def _one_lane(code: bytes, lanes: int) -> Work:
    work = _decoder()(code)
    # A broadcast reads its one element whatever the mask says.
    broadcast = code[code.index(_EVEX) + 3] & _BROADCAST_BIT
    return Work(
        flops={key: value // lanes for key, value in work.flops.items()},
        bytes=0 if broadcast else (work.bytes or 0) // lanes,
        stored_bytes=work.stored_bytes // lanes,
        integer_operations=work.integer_operations // lanes,
    )


class Blocks:
    def __init__(
        self, record: Record, parent: "Blocks | None" = None, copies: str | None = None
    ) -> None:
        self._copies = copies
        self._record = record
        self._parent = parent
        self._first = FIRST_BLOCK + record.own_range(Stream.BLOCKS).start
        self._vectors: dict[int, int] = {}
        self._described: dict[int, tuple[int, Function | None]] = {}
        self._mappings: dict[int, tuple[CodeFile, int]] = {}
        self._published, self._symbols_read = GeneratedFunctions(), 0

    def vector(self, block: int) -> int:
        """The work of one count, packed."""
        if self._parent and block < self._first:
            return self._parent.vector(block)
        if block not in self._vectors:
            _, start, size, _, kind, lanes = self._record.entry(Stream.BLOCKS, block - FIRST_BLOCK)
            self._vectors[block] = self._vector(start, size, kind, lanes)
        return self._vectors[block]

    def _vector(self, start: int, size: int, kind: int, lanes: int) -> int:
        code = self._record.data(start, size)
        return -pack(_one_lane(code, lanes)) if kind == _INACTIVE_LANES else _vector_of(code)

    def describe(self, block: int) -> tuple[int, Function | None]:
        """Its vector and, if it does any work, its function."""
        if self._parent and block < self._first:
            return self._parent.describe(block)
        if known := self._described.get(block):
            return known
        pc, start, size, mapping, kind, lanes = self._record.entry(
            Stream.BLOCKS, block - FIRST_BLOCK
        )
        function = None
        if vector := self._vector(start, size, kind, lanes):
            file, offset = self.locate(pc, mapping)
            published = self.published_name(pc) if file.path == JIT else None
            function = published or function_in(file, offset)
        known = self._described[block] = vector, function
        return known

    def locate(self, pc: int, mapping: int) -> tuple[CodeFile, int]:
        """The library and the offset in its file; for generated code, the address."""
        if mapping not in self._mappings:
            self._mappings[mapping] = self._file_and_bias(mapping)
        file, bias = self._mappings[mapping]
        return file, pc + bias

    def _file_and_bias(self, mapping: int) -> tuple[CodeFile, int]:
        with suppress(IndexError):
            start, offset, inode, size, modified, *text = self._record.entry(
                Stream.MAPPINGS, mapping
            )
            if path := self._record.text(*text):
                return find_version(path, inode, size, modified, self._copies), offset - start
        return CodeFile(JIT, None), 0

    @cached_property
    def _perf_map(self) -> PerfMap:
        return PerfMap(self._record.header.pid)

    def published_name(self, pc: int) -> Function | None:
        """From the object files that compilers hand to debuggers, or from the perf map."""
        if added := list(self._record.own_entries(Stream.SYMBOLS, self._symbols_read)):
            self._symbols_read += len(added)
            self._published.add((at, size, self._record.text(*name)) for at, size, *name in added)
        if function := self._published.function_at(pc):
            return function
        inherited = self._parent.published_name(pc) if self._parent else None
        return self._perf_map.function_at(pc) or inherited
