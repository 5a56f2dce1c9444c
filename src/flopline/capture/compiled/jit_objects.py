"""Finds the bytes of native code: in a library, or in an object file that Numba made in memory."""

from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flopline.instructions.elf import DAMAGE, Elf, open_elf
from flopline.instructions.symbols import CodeFile, demangle, extent_in, function_in
from flopline.profile.code import JIT, Function


class Extent(NamedTuple):
    """One function. In an object file, an address is an offset in the file."""

    function: Function
    elf: Elf
    addresses: range
    file: CodeFile | None = None  # of a library

    @property
    def code(self) -> bytes:
        start = self.elf.offset_of(self.addresses.start) if self.file else self.addresses.start
        return bytes(self.elf.view(start or 0, len(self.addresses)))


Spot = tuple[Extent, int]  # and an address in it


def spot_in(file: CodeFile, offset: int) -> Spot | None:
    elf, addresses = open_elf(file.source or ""), extent_in(file, offset)
    if not elf or not addresses or (address := elf.address_of(offset)) is None:
        return None
    return Extent(function_in(file, offset), elf, addresses, file), address


def functions_of(elf: Elf) -> Iterable[tuple[int, str, Extent]]:
    """Where each ran, and its symbol."""
    for address, size, name, offset in elf.object_functions():
        yield (
            address,
            name,
            Extent(Function(demangle(name), JIT), elf, range(offset, offset + size)),
        )


class Objects:
    """Those of one process."""

    def __init__(self, parent: "Objects | None" = None) -> None:
        self._parent = parent
        self._extents: dict[int, Extent] = {}
        self._starts: list[int] = []

    def add(self, objects: Iterable[bytes]) -> None:
        for data in objects:
            with suppress(*DAMAGE):
                self._extents |= {address: each for address, _, each in functions_of(Elf(data))}
        self._starts = sorted(self._extents)

    def spot_at(self, address: int) -> Spot | None:
        if place := bisect_right(self._starts, address):
            start = self._starts[place - 1]
            if address - start < len((extent := self._extents[start]).addresses):
                return extent, extent.addresses[address - start]
        return self._parent.spot_at(address) if self._parent else None


def kept_objects(folder: str, pid: int) -> list[bytes]:
    """Those that native/engine/files.c wrote, oldest first."""
    with suppress(OSError):
        paths = Path(folder).glob(f"object-{pid}-*")
        return [path.read_bytes() for path in sorted(paths, key=lambda p: (len(p.name), p.name))]
    return []
