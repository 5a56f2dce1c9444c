"""The memory of another process: reading it, its executable mappings, and its generated code."""

import ctypes
import errno
import os
import re
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from flopline.capture import procfs
from flopline.capture.compiled.jit_objects import Objects
from flopline.instructions.elf import DAMAGE, Elf, open_elf
from flopline.instructions.symbols import GeneratedFunctions
from flopline.profile.code import JIT

_read = ctypes.CDLL(None, use_errno=True).process_vm_readv
_read.restype = ctypes.c_ssize_t
LARGEST_READ = 1 << 20

# Reads are frequent and come from one thread, so they share their arguments.
_buffer = ctypes.create_string_buffer(LARGEST_READ)
_view = memoryview(_buffer)
_local = (ctypes.c_uint64 * 2)(ctypes.addressof(_buffer), LARGEST_READ)
_remote = (ctypes.c_uint64 * 2)()
_ONE, _NO_FLAGS = ctypes.c_ulong(1), ctypes.c_ulong(0)


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Exactly `size` bytes. Raises ValueError for a bad range, and OSError for a bad process."""
    if not 0 <= size <= LARGEST_READ:
        raise ValueError("no such size")
    _remote[0], _remote[1] = address, size
    got = _read(pid, _local, _ONE, _remote, _ONE, _NO_FLAGS)
    if got == size:
        return _view[:size].tobytes()
    error = OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if got < 0 and error.errno != errno.EFAULT:
        raise error
    raise ValueError("no such address")


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str  # or a bracketed label

    @property
    def on_disk(self) -> bool:
        return self.path.startswith("/") and not self.path.endswith(" (deleted)")

    def offset_of(self, address: int) -> int:
        return address - self.start + self.offset


def mapping(start: int, end: int, offset: int, name: bytes) -> Mapping:
    """A mapping as the kernel describes it. Code that is in no file has its address as offset."""
    if name == b"[vdso]" or (
        name.startswith(b"/") and not name.startswith((b"//anon", b"/memfd:", b"/dev/zero"))
    ):
        return Mapping(start, end, offset, os.fsdecode(name))
    return Mapping(start, end, start, JIT)


def mappings_of(pid: int) -> list[Mapping]:
    found = []
    for line in procfs.read(pid, "maps").split(b"\n"):
        if line[line.find(b" ") + 3 :].startswith(b"x"):
            span, _, offset, _, _, *name = line.split(maxsplit=5)
            start, end = (int(number, 16) for number in span.split(b"-"))
            found.append(mapping(start, end, int(offset, 16), b"".join(name)))
    return found


class AddressSpace:
    def __init__(self) -> None:
        self.mappings: list[Mapping] = []
        self._starts: list[int] = []

    def add(self, new: Mapping) -> None:
        """As with `mmap`, the new mapping replaces the parts of others that it covers."""
        first = bisect_right(self.mappings, new.start, key=lambda old: old.end)
        last = bisect_right(self._starts, new.end - 1)
        pieces = [new]
        if first < last:
            left, right = self.mappings[first], self.mappings[last - 1]
            if left.start < new.start:
                pieces.insert(0, left._replace(end=new.start))
            if right.end > new.end:
                offset = right.offset + new.end - right.start
                pieces.append(right._replace(start=new.end, offset=offset))
        self.mappings[first:last] = pieces
        self._starts[first:last] = [piece.start for piece in pieces]

    def find(self, address: int) -> Mapping | None:
        index = bisect_right(self._starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None


_LLVM = re.compile(r"/(libllvmlite|libLLVM|libjax_common|xla_extension)[^/]*$")
_LIST = b"__jit_debug_descriptor"
# As in GDB's manual, under "JIT Interface".
_DESCRIPTOR = struct.Struct("=16xQ")  # the first entry
_ENTRY = struct.Struct("=Q8xQQ")  # the next entry; an object file's address and size


class JitObjects:
    """The object files that LLVM (Numba, JAX) lists for debuggers, which name generated code.

    They go when the process does, so they are read as soon as their code runs.
    """

    def __init__(self, pid: int) -> None:
        self.functions = GeneratedFunctions()
        self.objects = Objects()  # Numba's, whole
        self._pid = pid
        self._compilers: set[Mapping] = set()
        self._seen: set[tuple[int, int, int]] = set()

    def notice(self, mapping: Mapping) -> None:
        if _LLVM.search(mapping.path):
            self._compilers.add(mapping)

    def replace_program(self) -> None:
        self._compilers.clear()
        self._seen.clear()

    def catch_up(self, root: str) -> None:
        for mapping in self._compilers:
            with suppress(OSError, *DAMAGE):
                if (place := _list_in(root + mapping.path)) is not None:
                    self._read_list(
                        place + mapping.start - mapping.offset, "llvmlite" in mapping.path
                    )

    def _read_list(self, address: int, keep: bool) -> None:
        """The newest object stands first, so the walk ends at the first one that is known."""
        (entry,) = _DESCRIPTOR.unpack(read_memory(self._pid, address, _DESCRIPTOR.size))
        found: list[tuple[int, int, str]] = []
        kept: list[bytes] = []
        while entry:
            following, start, size = _ENTRY.unpack(read_memory(self._pid, entry, _ENTRY.size))
            if (entry, start, size) in self._seen:
                break
            self._seen.add((entry, start, size))
            with suppress(*DAMAGE):  # it is too large, or was being freed
                found += Elf(data := read_memory(self._pid, start, size)).placed_functions()
                kept += [data] * keep
            entry = following
        if found:
            self.functions.add(reversed(found))
            self.objects.add(reversed(kept))


@cache
def _list_in(path: str) -> int | None:
    """Relative to where the file would start. llvmlite does not export it."""
    elf = open_elf(path)
    if elf and (address := elf.symbol(_LIST) or elf.symbol(_LIST, complete=True)):
        return address + elf.code_shift
    return None
