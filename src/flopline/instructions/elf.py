"""Bulk access to a 64-bit little-endian ELF file.

Tables are views of the mapped file, because a library such as PyTorch's has half a million symbols
and parsing them one by one takes longer than the run that is being reported.
"""

import mmap
import os
import re
import stat
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from flopline.errors import FloplineError
from flopline.profile import cache
from flopline.profile.store import write_whole

_HEADER = struct.Struct("<6s12xH12xQQ8xH2xHH")
_SEGMENT = struct.Struct("<IIQQ8xQ16x")
_SECTION = struct.Struct("<IIQQQQII16x")
_SYMBOL = struct.Struct("<IBxHQQ")  # name, type, section, value, size
_RELOCATION = struct.Struct("<QIIq")  # place, type, symbol, addend
_MAGIC = b"\x7fELF\x02\x01"
_PT_LOAD, _PT_NOTE, _PT_GNU_EH_FRAME = 1, 4, 0x6474E550
_SHT_SYMTAB, _SHT_RELA, _SHT_NOBITS, _SHT_DYNSYM = 2, 4, 8, 11
_PF_X, _SHF_ALLOC, _SHF_EXECINSTR, _STT_FUNC = 1, 2, 4, 2
_BUILD_ID_NOTE = b"\x03\0\0\0GNU\0"
# Version 1, then the pointer encodings that every linker uses: 4-byte offsets.
_EH_FRAME_HEADER = b"\x01\x1b\x03\x3b"
_MACHINES = {62: "x86_64", 183: "aarch64"}

# What reading a truncated or damaged file can raise.
DAMAGE = (ValueError, IndexError, TypeError, OverflowError, struct.error)


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


class Section(NamedTuple):
    name_at: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Relocation(NamedTuple):
    place: int  # in its section; in a linked file, an address
    kind: int
    name: str  # of its symbol
    value: int  # in an object file: an offset in the file if it is loaded, or else in its section


class Elf:
    def __init__(self, data: mmap.mmap | bytes, identity: str = "") -> None:
        self.data = data
        self.identity = identity  # of a file; it changes whenever the file does
        header = _HEADER.unpack_from(data)
        magic, machine, segments_at, sections_at, segments, sections, self._names = header
        if magic != _MAGIC:
            raise ValueError("not a 64-bit little-endian ELF file")
        self.architecture = _MACHINES.get(machine)
        self.segments = [Segment(*row) for row in self._rows(_SEGMENT, segments_at, segments)]
        self.sections = [Section(*row) for row in self._rows(_SECTION, sections_at, sections)]
        self._loaded = [segment for segment in self.segments if segment.kind == _PT_LOAD]

    def _rows(self, layout: struct.Struct, offset: int, count: int) -> list[tuple[int, ...]]:
        return list(layout.iter_unpack(self.view(offset, count * layout.size)))

    def view(self, offset: int, size: int) -> memoryview:
        return memoryview(self.data)[offset : offset + size]

    def address_of(self, offset: int) -> int | None:
        """The link-time address of the byte at `offset` in the file."""
        for segment in self._loaded:
            if 0 <= offset - segment.offset < segment.size:
                return offset - segment.offset + segment.address
        return None

    def offset_of(self, address: int) -> int | None:
        for segment in self._loaded:
            if 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        return None

    @property
    def code_shift(self) -> int:
        """What turns the link-time address of code into its offset in the file."""
        code = [segment for segment in self._loaded if segment.flags & _PF_X]
        return code[0].offset - code[0].address

    @property
    def code_sections(self) -> list[Section]:
        return [section for section in self.sections if section.flags & _SHF_EXECINSTR]

    @cached_property
    def named_sections(self) -> dict[str, Section]:
        """Those that have contents."""
        names = self.sections[self._names].offset if self.sections else 0
        return {
            self.text_at(names + section.name_at).decode(errors="replace"): section
            for section in self.sections
            if section.kind != _SHT_NOBITS
        }

    def relocations(self, of: Section | None = None) -> Iterator[Relocation]:
        """Those of a section of an object file, or all those of a linked file."""
        for table in self.sections:
            if table.kind == _SHT_RELA and table.link and of in (None, self.sections[table.info]):
                symbols = self.sections[table.link]
                strings = self.sections[symbols.link].offset
                rows = _RELOCATION.iter_unpack(self.view(table.offset, table.size))
                for place, kind, symbol, addend in (row for row in rows if row[2]):
                    at = symbols.offset + symbol * _SYMBOL.size
                    name, _, number, value, _ = _SYMBOL.unpack_from(self.data, at)
                    if of and number < len(self.sections):
                        home = self.sections[number]
                        value += home.offset if home.flags & _SHF_ALLOC else 0
                    text = self.text_at(strings + name).decode(errors="replace")
                    yield Relocation(place, kind, text, value + addend)

    def own_pointers(self) -> dict[int, int]:
        """The words of a linked file that point into it without a symbol, by link-time address."""
        tables = [
            self.view(each.offset, each.size) for each in self.sections if each.kind == _SHT_RELA
        ]
        rows = (row for table in tables for row in _RELOCATION.iter_unpack(table))
        return {place: addend for place, _, symbol, addend in rows if not symbol}

    @cached_property
    def build_id(self) -> str | None:
        for segment in self.segments:
            if segment.kind == _PT_NOTE:
                at = self.data.find(_BUILD_ID_NOTE, segment.offset, segment.offset + segment.size)
                if at >= 0:
                    (size,) = struct.unpack_from("<I", self.data, at - 4)
                    return self.view(at + len(_BUILD_ID_NOTE), size).hex()
        return None

    def symbol_table(self, *, complete: bool) -> tuple[Section, Section] | None:
        """The table of all symbols, or that of the exported ones, and its strings."""
        for section in self.sections:
            if section.kind == (_SHT_SYMTAB if complete else _SHT_DYNSYM):
                return section, self.sections[section.link]
        return None

    def symbol(self, name: bytes, *, complete: bool = False) -> int | None:
        """The link-time address of a symbol that the file defines."""
        if not (tables := self.symbol_table(complete=complete)):
            return None
        symbols, strings = (self.view(table.offset, table.size) for table in tables)
        # A linker may store a name as the tail of a longer one.
        places = {found.start() for found in re.finditer(re.escape(name + b"\0"), strings)}
        for place, _, section, address, _ in _SYMBOL.iter_unpack(symbols) if places else ():
            if place in places and section:
                return int(address)
        return None

    def placed_functions(self) -> Iterator[tuple[int, int, str]]:
        """The address, size and name of each, in an object file that a JIT compiler has placed."""
        return (each[:3] for each in self.object_functions())

    def object_functions(self) -> Iterator[tuple[int, int, str, int]]:
        """The same, with the offset of each in the file."""
        if tables := self.symbol_table(complete=True):
            symbols, strings = tables
            rows = _SYMBOL.iter_unpack(self.view(symbols.offset, symbols.size))
            for place, kind, section, offset, size in rows:
                if kind & 0xF == _STT_FUNC and size:
                    name = self.text_at(strings.offset + place).decode(errors="replace")
                    home = self.sections[section]
                    yield home.address + offset, size, name, home.offset + offset

    def text_at(self, offset: int) -> bytes:
        return self.data[offset : self.data.find(b"\0", offset)]

    @cached_property
    def _unwind_table(self) -> tuple[Segment, memoryview] | None:
        """Sorted pairs of a function's start and its unwind record, relative to the segment."""
        for segment in self.segments:
            if (
                segment.kind == _PT_GNU_EH_FRAME
                and self.view(segment.offset, 4) == _EH_FRAME_HEADER
            ):
                (count,) = struct.unpack_from("<I", self.data, segment.offset + 8)
                return segment, self.view(segment.offset + 12, count * 8).cast("i")
        return None

    def unwind_range(self, address: int) -> range | None:
        """The last function with an unwind record that starts at or before `address`."""
        found = self.unwind_record(address)
        return found[0] if found else None

    def unwind_record(self, address: int) -> tuple[range, int] | None:
        """The same, with the offset of its record in the file."""
        if self._unwind_table is None:
            return None
        segment, pairs = self._unwind_table
        index = bisect_right(pairs[::2], address - segment.address) - 1
        record = None if index < 0 else self.offset_of(segment.address + pairs[2 * index + 1])
        if record is None:
            return None
        start = segment.address + pairs[2 * index]
        (size,) = struct.unpack_from("<I", self.data, record + 12)
        return range(start, start + size), record


def open_elf(path: str) -> Elf | None:
    """None for a file that is missing, unreadable or not ELF."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait
        return None
    return _mapped(path, f"{status.st_dev:x}-{status.st_ino:x}-{status.st_ctime_ns:x}")


@lru_cache(maxsize=256)  # each keeps a file descriptor open
def _mapped(path: str, identity: str) -> Elf | None:
    try:
        with open(path, "rb") as file:
            return Elf(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), identity)
    except (OSError, *DAMAGE):
        return None


_KEPT = 64  # libraries, for each topic


def recall(topic: str, identity: str) -> bytes | None:
    try:
        return (cache.folder() / topic / identity).read_bytes()
    except OSError:
        return None


def remember(topic: str, identity: str, learned: bytes) -> None:
    folder = cache.folder() / topic
    with suppress(OSError, FloplineError):
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / identity, learned)
        for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()


def remembered(topic: str, elf: Elf, learn: Callable[[], bytes]) -> bytes:
    learned = recall(topic, elf.identity)
    if learned is None:
        remember(topic, elf.identity, learned := learn())
    return learned
