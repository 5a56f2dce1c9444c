"""Names the function that holds a piece of native code."""

import atexit
import os
import re
import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

import msgspec

from flopline.instructions.debug.files import separate_file
from flopline.instructions.elf import DAMAGE, Elf, Section, open_elf, recall, remember, remembered
from flopline.profile.code import JIT, Function

_SYMBOL = struct.Struct("<I12xQ")  # name and size; byte 4 is its type and word 1 its address
_IS_FUNCTION = bytes(info & 0xF == 2 for info in range(256))
_PAGE = 4096
_WORTH_CACHING = 50_000 * _SYMBOL.size
_NEW_NAMES, _MOST_NAMES = 200, 50_000

_Named = dict[int, tuple[int, str]]  # by place in the sorted table, a function's end and name


class CodeFile(NamedTuple):
    path: str
    source: str | None  # where its symbols can be read, if anywhere
    version: int = 0  # tells apart the files that had that name


class _SymbolTable:
    def __init__(self, elf: Elf, symbols: Section, strings: Section, *, complete: bool) -> None:
        self.elf, self.complete = elf, complete
        self._strings = strings.offset
        self._table = elf.view(symbols.offset, symbols.size)
        large = symbols.size > _WORTH_CACHING
        index = memoryview(remembered("functions", elf, self._index) if large else self._index())
        count = len(index) // 12
        self.starts, self._order = index[: 8 * count].cast("Q"), index[8 * count :].cast("I")

    def _index(self) -> bytes:
        """The functions' addresses in rising order, and then their places in the table."""
        wanted = self._table[4 :: _SYMBOL.size].tobytes().translate(_IS_FUNCTION)
        start_of = self._table.cast("Q")[1::3].tolist().__getitem__
        order = sorted(compress(range(len(wanted)), wanted), key=start_of)
        return array("Q", map(start_of, order)).tobytes() + array("I", order).tobytes()

    def at(self, place: int) -> tuple[int, str]:
        """The size and name of the function at `starts[place]`; its aliases stand before it."""
        start, size, names = self.starts[place], 0, []
        while place >= 0 and self.starts[place] == start:
            name_at, own_size = _SYMBOL.unpack_from(self._table, self._order[place] * _SYMBOL.size)
            names.append(self.elf.text_at(self._strings + name_at).partition(b"@")[0])
            size, place = max(size, own_size), place - 1
        # Of `exp`, `__exp` and `expf64`, people know the first.
        name = names[0] if len(names) == 1 else min(names, key=lambda n: (n[:1] == b"_", len(n), n))
        return size, name.decode(errors="replace")


class _FileFunctions:
    def __init__(self, path: str, elf: Elf) -> None:
        self._path = path
        self._elf = elf
        self._symbols = _best_symbols(elf, path)
        self._named: _Named = {}
        if self._symbols and self._symbols.elf is elf:
            with suppress(msgspec.DecodeError):
                self._named = msgspec.msgpack.decode(
                    recall("names", elf.identity) or b"", type=_Named
                )
            atexit.register(self._keep_names, len(self._named))

    def _keep_names(self, recalled: int) -> None:
        """Importing PyTorch runs thousands of functions, the same each time, with huge names."""
        if recalled + _NEW_NAMES <= len(self._named) <= _MOST_NAMES:
            remember("names", self._elf.identity, msgspec.msgpack.encode(self._named))

    def function_at(self, offset: int) -> Function | None:
        address = self._elf.address_of(offset)
        if address is None:
            return None
        if self._symbols and (place := bisect_right(self._symbols.starts, address) - 1) >= 0:
            if place not in self._named:
                self._named[place] = self._read(self._symbols, place)
            end, name = self._named[place]
            if address < end:
                return Function(name, self._path)
        unwound = self._elf.unwind_range(address)
        if unwound is None:
            return None
        start = unwound.start if address in unwound else unwound.stop
        return _unnamed(self._path, start + offset - address)

    def extent_at(self, offset: int) -> range | None:
        address = self._elf.address_of(offset)
        if address is None:
            return None
        if self._symbols and (place := bisect_right(self._symbols.starts, address) - 1) >= 0:
            end, _ = self._named.get(place) or self._read(self._symbols, place)
            if address < end:
                return range(self._symbols.starts[place], end)
        unwound = self._elf.unwind_range(address)
        return unwound if unwound and address in unwound else None

    def _read(self, symbols: _SymbolTable, place: int) -> tuple[int, str]:
        start, (size, name) = symbols.starts[place], symbols.at(place)
        return start + size if size else self._end_of_unsized(symbols, place), demangle(name)

    def _end_of_unsized(self, symbols: _SymbolTable, place: int) -> int:
        """Assembly often gives no size. Such a function ends where its unwind record does.

        With no record it reaches to the next function, if the table is known to list them all.
        """
        start = symbols.starts[place]
        if (unwound := self._elf.unwind_range(start)) and start in unwound:
            return unwound.stop if unwound.start == start else start
        homes = (range(each.address, each.address + each.size) for each in self._elf.code_sections)
        if not symbols.complete or not (home := next((h for h in homes if start in h), None)):
            return start
        end = min([home.stop, *symbols.starts[place + 1 : place + 2]])
        while (unwound := self._elf.unwind_range(end - 1)) and start < unwound.start < end:
            end = unwound.start
        return end


def _best_symbols(elf: Elf, path: str) -> _SymbolTable | None:
    debug = None if elf.symbol_table(complete=True) else separate_file(elf, path)
    for source, complete in ((elf, True), (debug, True), (elf, False)):
        if source and (table := source.symbol_table(complete=complete)):
            return _SymbolTable(source, *table, complete=complete)
    return None


def _unnamed(path: str, offset: int) -> Function:
    return Function(f"{os.path.basename(path)}+{offset:#x}", path)


@lru_cache(maxsize=256)
def _library(file: CodeFile) -> _FileFunctions | None:
    with suppress(*DAMAGE):
        if file.source and (elf := open_elf(file.source)):
            return _FileFunctions(file.path, elf)
    return None


def function_at(path: str, file_offset: int) -> Function:
    return function_in(CodeFile(path, path), file_offset)


def function_in(file: CodeFile, file_offset: int) -> Function:
    """Code with no symbol goes by its function's offset or, failing that, by its page's."""
    library = _library(file)
    try:
        function = library and library.function_at(file_offset)
    except DAMAGE:
        function = None
    return function or _unnamed(file.path, file_offset - file_offset % _PAGE)


def extent_in(file: CodeFile, file_offset: int) -> range | None:
    """The link-time addresses of the function there."""
    library = _library(file)
    with suppress(*DAMAGE):
        return library.extent_at(file_offset) if library else None
    return None


class GeneratedFunctions:
    """Names for code that is in no file."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[int, str]] = {}
        self._starts: list[int] = []

    def add(self, functions: Iterable[tuple[int, int, str]]) -> None:
        """Each is an address, a size and a name. The latest at an address stands."""
        self._entries |= {start: (size, name) for start, size, name in functions}
        self._starts = sorted(self._entries)

    def function_at(self, address: int) -> Function | None:
        place = bisect_right(self._starts, address)
        if not place:
            return None
        start = self._starts[place - 1]
        size, name = self._entries[start]
        return Function(demangle(name), JIT) if address < start + size else None


class ReusedCode:
    """Names for code that is freed, and whose addresses then hold other code."""

    def __init__(self) -> None:
        self._by_page: dict[int, set[tuple[int, int, str]]] = {}

    def add(self, start: int, size: int, name: str) -> None:
        for page in range(start // _PAGE, (start + size) // _PAGE + 1):
            self._by_page.setdefault(page, set()).add((start, size, name))

    def function_at(self, address: int) -> Function | None:
        """It has the names of all that have been there."""
        near = self._by_page.get(address // _PAGE, ())
        names = sorted({name for start, size, name in near if 0 <= address - start < size})
        return Function(" or ".join(names), JIT) if names else None


class PerfMap(GeneratedFunctions):
    """The names that a process's JIT compilers have written for `perf`."""

    def __init__(self, pid: int, folder: str = "/tmp") -> None:
        super().__init__()
        functions = []
        with suppress(OSError), open(f"{folder}/perf-{pid}.map", errors="replace") as lines:
            for line in lines:
                with suppress(ValueError):
                    start, size, name = line.split(maxsplit=2)
                    functions.append((int(start, 16), int(size, 16), name.rstrip()))
        self.add(functions)
        ends = [end for start, size, _ in functions for end in (start, start + size)]
        self.span = range(min(ends, default=0), max(ends, default=0))


# Numba mangles as C++ does, with a serial number as the first ABI tag.
_NUMBA = re.compile(r"(?:cfunc\.|__g?ufunc__\.)*_ZN(\w+?)B\d+v(\d+)[BE]")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")


def demangle(name: str) -> str:
    if numba := _NUMBA.match(name):
        if "__numba_parfor_gufunc_" in numba[1]:  # the rest of that name is an address
            return f"<Numba parallel loop {numba[2]}>"
        # A gufunc's outer loop is a function of its own, with no lines, that calls the kernel.
        wrapper = "gufunc." if name.startswith("__gufunc__.") else ""
        return wrapper + (_python_name(numba[1]) or name)
    return _RUST_HASH.sub("", _cxx_demangler()(name)) if name.startswith("_Z") else name


def _python_name(mangled: str) -> str:
    parts = []
    while length := re.match(r"\d+", mangled):
        end = length.end() + int(length[0])
        parts.append(mangled[length.end() : end])
        mangled = mangled[end:]
    return re.sub(r"_3c(\w+?)_3e", r"<\1>", ".".join(parts))


@cache
def _cxx_demangler() -> Callable[[str], str]:
    import ctypes

    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return str
    cxa_demangle, free = runtime["__cxa_demangle"], ctypes.CDLL(None)["free"]
    cxa_demangle.restype = ctypes.c_void_p
    free.argtypes = [ctypes.c_void_p]

    def demangled(name: str) -> str:
        text = cxa_demangle(name.encode(), None, None, None)
        if not text:
            return name
        name = ctypes.string_at(text).decode(errors="replace")
        free(text)
        return name

    return demangled
