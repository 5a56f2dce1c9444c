"""Names generated code from the object files that LLVM (Numba, JAX) lists for debuggers."""

import re
import struct
from contextlib import suppress
from functools import cache

from flopline.capture.sampling.mappings import Mapping
from flopline.capture.sampling.memory import read_memory
from flopline.instructions.elf import DAMAGE, Elf, open_elf
from flopline.instructions.symbols import GeneratedFunctions

_LLVM = re.compile(r"/(libllvmlite|libLLVM|libjax_common|xla_extension)[^/]*$")
_LIST = b"__jit_debug_descriptor"
# As in GDB's manual, under "JIT Interface".
_DESCRIPTOR = struct.Struct("=16xQ")  # the first entry
_ENTRY = struct.Struct("=Q8xQQ")  # the next entry; an object file's address and size


class JitObjects:
    """Those of one process. They go when it does, so they are read as soon as their code runs."""

    def __init__(self, pid: int) -> None:
        self.functions = GeneratedFunctions()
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
                    self._read_list(place + mapping.start - mapping.offset)

    def _read_list(self, address: int) -> None:
        """The newest object stands first, so the walk ends at the first one that is known."""
        (entry,) = _DESCRIPTOR.unpack(read_memory(self._pid, address, _DESCRIPTOR.size))
        found: list[tuple[int, int, str]] = []
        while entry:
            following, start, size = _ENTRY.unpack(read_memory(self._pid, entry, _ENTRY.size))
            if (entry, start, size) in self._seen:
                break
            self._seen.add((entry, start, size))
            with suppress(*DAMAGE):  # it is too large, or was being freed
                found += Elf(read_memory(self._pid, start, size)).placed_functions()
            entry = following
        if found:
            self.functions.add(reversed(found))


@cache
def _list_in(path: str) -> int | None:
    """Relative to where the file would start. llvmlite does not export it."""
    elf = open_elf(path)
    if elf and (address := elf.symbol(_LIST) or elf.symbol(_LIST, complete=True)):
        return address + elf.code_shift
    return None
