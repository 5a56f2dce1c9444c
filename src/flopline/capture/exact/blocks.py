"""What a record's blocks do, and which native function each is in.

A block's work is packed into one integer with a field for each measure, its vector, so that
multiplying it by a count and adding it to a sum are one step each.
"""

import os
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from flopline.capture.compiled.jit_objects import Objects, Spot, kept_objects, spot_in
from flopline.capture.exact.records import Record, Stream
from flopline.instructions.decoders import Decoder, decoder_for
from flopline.instructions.symbols import (
    CodeFile,
    GeneratedFunctions,
    PerfMap,
    ReusedCode,
    function_in,
)
from flopline.profile.code import JIT, Function
from flopline.profile.counts import Work

# These two lists are those of native/engine/records.h.
DENORMAL_PROBE, DENORMAL_HIT, FIRST_BLOCK = 1, 2, 3
_PLAIN, _ELEMENTS, _LANES, _LAUNCHES, _STEP = range(5)
_OPENCL_ON_THE_CPU = ("libpocl", "libintelocl", "liboclgrind")

_KERNEL = "dnnl::"  # as in native/engine/generated.c

_FIELD_BITS = 96
_FIELD = 1 << _FIELD_BITS
_MAPS = ("flops", "instructions")
_NUMBERS = ("bytes", "stored_bytes", "integer_operations", "unknown_instructions")
# A measure gets the next field when it is first seen, which keeps the integers short.
_fields: dict[tuple[str, str], int] = {}


class NegativeWorkError(ArithmeticError):
    """More was taken back from a count than had been added to it, which is a bug."""


def _unit(measure: str, key: str = "") -> int:
    return 1 << _FIELD_BITS * _fields.setdefault((measure, key), len(_fields))


def pack(work: Work) -> int:
    vector = 0
    for measure in _MAPS:
        for key, value in getattr(work, measure).items():
            vector += value * _unit(measure, key)
    for measure in _NUMBERS:
        if value := getattr(work, measure):
            vector += value * _unit(measure)
    return vector


def unpack(vector: int) -> Work:
    work = Work()
    for measure, key in _fields:
        if not vector:
            break
        value = vector & _FIELD - 1
        vector >>= _FIELD_BITS
        if value >= _FIELD >> 1:
            raise NegativeWorkError(f"{value - _FIELD:,} {measure.replace('_', ' ')}")
        if value and key:
            getattr(work, measure)[key] = value
        elif value:
            setattr(work, measure, value)
    return work


# Many blocks share one Work. Keeping it here keeps its id its own.
_packed: dict[int, tuple[int, Work]] = {}


@cache
def _vector_of(decoder: Decoder, code: bytes, kind: int, lanes_or_varying_bytes: int) -> int:
    if kind == _LAUNCHES:
        return 0
    if kind == _LANES:
        return pack(decoder.work_of_lane(code, lanes_or_varying_bytes))
    fixed = len(code) - lanes_or_varying_bytes
    work = decoder.unweighed_work(code[:fixed])
    vector = (_packed.get(id(work)) or _packed.setdefault(id(work), (pack(work), work)))[0]
    return vector + pack(decoder.work_beside_lanes(code[fixed:])) if code[fixed:] else vector


class BlockCode(NamedTuple):
    """A block's instructions that count, and where the first of them is."""

    spot: Spot
    decoder: Decoder
    code: bytes
    kind: int
    lanes_or_varying_bytes: int

    @property
    def counts_executions(self) -> bool:
        return self.kind == _PLAIN

    def vector_of(self, instruction: bytes | None) -> int:
        """Of one of its instructions, or of them all."""
        if instruction is None or self.kind != _PLAIN:
            code = instruction or self.code
            return _vector_of(self.decoder, code, self.kind, self.lanes_or_varying_bytes)
        varying = self.code[len(self.code) - self.lanes_or_varying_bytes :]
        size = len(instruction) * (instruction in varying)
        return _vector_of(self.decoder, instruction, _PLAIN, size)


def _find_version(path: str, inode: int, size: int, modified: int, copies: str | None) -> CodeFile:
    """The version of a library that ran, which may have been deleted or rebuilt since.

    `copies` is the folder that native/engine/files.c writes to.
    """
    with suppress(OSError):
        if copies and os.path.getsize(copy := f"{copies}/copy-{inode}-{modified}") == size:
            return CodeFile(path, copy)
    with suppress(OSError):
        now = os.stat(path)
        if (now.st_ino, now.st_size, now.st_mtime_ns) == (inode, size, modified):
            return CodeFile(path, path, modified)
    return CodeFile(path, None)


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
        self._kernels = ReusedCode()  # oneDNN's

    @cached_property
    def decoder(self) -> Decoder:
        header = self._record.header
        return decoder_for(header.architecture, 8 * header.vector_bytes)

    def vector(self, block: int) -> int:
        """The work of one count, packed."""
        if self._parent and block < self._first:
            return self._parent.vector(block)
        if block not in self._vectors:
            _, start, size, _, kind, lanes = self._record.entry(Stream.BLOCKS, block - FIRST_BLOCK)
            self._vectors[block] = _vector_of(
                self.decoder, self._record.data(start, size), kind, lanes
            )
        return self._vectors[block]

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
        if vector := _vector_of(self.decoder, self._record.data(start, size), kind, lanes):
            function = self._function_at(pc, mapping)
        known = self._described[block] = vector, function
        return known

    @cached_property
    def _steps(self) -> dict[int, tuple[int, int, int]]:
        """Where each instruction that a burst met has its bytes, and its mapping."""
        own = self._record.own_entries(Stream.BLOCKS)
        steps = {
            pc: (start, size, mapping) for pc, start, size, mapping, kind, _ in own if kind == _STEP
        }
        return self._parent._steps | steps if self._parent else steps

    def step(self, pc: int) -> tuple[bytes, Function]:
        """The bytes and the function of an instruction in a burst."""
        start, size, mapping = self._steps[pc]
        return self._record.data(start, size), self._function_at(pc, mapping)

    def code_of(self, block: int) -> BlockCode | None:
        """None if its function's bytes cannot be had."""
        pc, start, size, mapping, *rest = self._record.entry(Stream.BLOCKS, block - FIRST_BLOCK)
        spot = self._spot_at(pc, mapping)
        return (
            BlockCode(spot, self.decoder, self._record.data(start, size), *rest) if spot else None
        )

    def spot_of_step(self, pc: int) -> Spot | None:
        return self._spot_at(pc, self._steps[pc][2])

    def _spot_at(self, pc: int, mapping: int) -> Spot | None:
        file, offset = self.locate(pc, mapping)
        return self.objects.spot_at(pc) if file.path == JIT else spot_in(file, offset)

    @cached_property
    def objects(self) -> Objects:
        objects = Objects(self._parent.objects if self._parent else None)
        objects.add(kept_objects(self._copies, self._record.header.pid) if self._copies else ())
        return objects

    def _function_at(self, pc: int, mapping: int) -> Function:
        file, offset = self.locate(pc, mapping)
        published = self.published_name(pc) if file.path == JIT else None
        return published or function_in(file, offset)

    def device_driver(self, block: int) -> str | None:
        """For a block that counts kernels sent to a GPU, the library that they went through."""
        pc, _, _, mapping, kind, _ = self._record.entry(Stream.BLOCKS, block - FIRST_BLOCK)
        name = os.path.basename(self.locate(pc, mapping)[0].path) if kind == _LAUNCHES else None
        return None if not name or name.startswith(_OPENCL_ON_THE_CPU) else name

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
                return _find_version(path, inode, size, modified, self._copies), offset - start
        return CodeFile(JIT, None), 0

    @cached_property
    def _perf_map(self) -> PerfMap:
        return PerfMap(self._record.header.pid)

    def published_name(self, pc: int) -> Function | None:
        """From the object files that compilers hand to debuggers, or from the perf map."""
        if added := list(self._record.own_entries(Stream.SYMBOLS, self._symbols_read)):
            self._symbols_read += len(added)
            named = [(at, size, self._record.text(*name)) for at, size, *name in added]
            self._published.add(each for each in named if not each[2].startswith(_KERNEL))
            for kernel in (each for each in named if each[2].startswith(_KERNEL)):
                self._kernels.add(*kernel)
        if function := self._published.function_at(pc) or self._kernels.function_at(pc):
            return function
        inherited = self._parent.published_name(pc) if self._parent else None
        return self._perf_map.function_at(pc) or inherited
