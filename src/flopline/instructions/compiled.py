"""Finds which instruction sets a binary holds.

Decoding all of a library such as PyTorch's would take a minute. Byte patterns instead point at
places that may hold a set, and only the functions there are decoded, until one confirms it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module

from flopline.instructions.elf import DAMAGE, Elf, Section, open_elf, remembered
from flopline.instructions.sets import rank
from flopline.profile.counts import InstructionKind

_WORTH_CACHING = 2_000_000  # bytes of file
_RUN_UP = 48  # bytes; x86 decoding that starts amiss falls into step well within this

_Sign = tuple[bytes, ...]  # the values that each byte of a sequence may have


def _where(mask: int, *values: int) -> bytes:
    return bytes(byte for byte in range(256) if byte & mask in values)


def _between(*limits: int) -> bytes:
    pairs = zip(limits[::2], limits[1::2], strict=True)
    return bytes(byte for first, last in pairs for byte in range(first, last + 1))


_VEX3 = (b"\xc4", _where(0x1F, 1, 2, 3))
_SIGNS: dict[str, dict[str, tuple[_Sign, ...]]] = {
    "x86_64": {
        "x87": ((b"\xdb", _where(0xA8, 0x28)), (b"\xde", b"\xc1\xc9\xe9\xf9")),
        "sse": ((b"\x0f", _between(0x10, 0x17, 0x28, 0x2F, 0x50, 0x7F, 0xD0, 0xFE)),),
        "avx": ((b"\xc5",), _VEX3),
        "avx2": (_VEX3, (b"\xc5", _where(0x07, 5), _between(0x60, 0x76, 0xD1, 0xFE))),
        "avx512": ((b"\x62", _where(0x0F, 1, 2, 3, 5, 6), _where(0x04, 4)),),
        "amx": ((b"\xc4", _where(0x1F, 2), _where(0, 0), b"\x49\x4b\x5c\x5e\x6c"),),
    },
    # The last byte of an instruction holds its top-level group.
    "aarch64": {"neon": ((_where(0x0C, 0x0C),),), "sve": ((_where(0x1E, 0x04),),)},
}


def compiled_sets(path: str) -> list[str] | None:
    """Oldest first. None if the file cannot be read."""
    elf = open_elf(path)
    if elf is None or elf.architecture is None or not elf.code_sections:
        return None
    with suppress(*DAMAGE):
        scan = _Scan(elf, elf.architecture)
        if len(elf.data) < _WORTH_CACHING:
            return scan.sets()
        return remembered("compiled", elf, lambda: " ".join(scan.sets()).encode()).decode().split()
    return None


def _places(sign: _Sign, elf: Elf, code: range) -> Iterator[int]:
    """Without NumPy, which `flopline.isa()` must not load before its caller has set it up."""
    first, *rest = (b"[" + re.escape(values) + b"]" for values in sign)
    pattern = re.compile(first + b"(?=" + b"".join(rest) + b")")
    return (found.start() for found in pattern.finditer(elf.data, code.start, code.stop))


class _Scan:
    def __init__(self, elf: Elf, architecture: str) -> None:
        self._elf = elf
        self._signs = _SIGNS[architecture]
        self._arm = architecture == "aarch64"
        # Each architecture's decoder is installed only there.
        self._flow = import_module(f"flopline.instructions.{'arm' if self._arm else 'x86'}_flow")
        self._found: set[str] = set()
        self._decoded: set[range] = set()

    def sets(self) -> list[str]:
        # Newest first: a function that confirms a new set usually holds the older ones too.
        for name, signs in reversed(self._signs.items()):
            for sign in signs:
                for section in self._elf.code_sections:
                    if name not in self._found:
                        self._search(name, sign, section)
        return sorted(self._found, key=rank)

    def _search(self, name: str, sign: _Sign, section: Section) -> None:
        code = range(section.offset, section.offset + section.size)
        data, label_at = self._elf.data, self._flow.label_at
        places = _places(sign, self._elf, code)
        for at in (at - 3 for at in places if at % 4 == 3) if self._arm else places:
            if _set_of(label_at(data[at : at + 16], 0)) == name:
                self._confirm(name, at, code)
                if name in self._found:
                    return

    def _confirm(self, name: str, at: int, code: range) -> None:
        """The bytes at `at` decode as `name`, but may be data, or inside an instruction."""
        data, function = self._elf.data, self._function_around(at)
        start = max(at - _RUN_UP, (function or code).start)
        if _set_of(self._flow.label_at(data[start : at + 16], at - start)) != name:
            return
        if function is None:
            # Without an unwind record, only a stretch of sound instructions tells code from data.
            end = min(at + _RUN_UP, code.stop)
            nearby = self._flow.decode(data[start : end + 16], 0)
            if all(each.valid for each in nearby if each.offset < end - start):
                self._found.add(name)
        elif function not in self._decoded:
            self._decoded.add(function)
            labels = self._flow.labels_in(data[function.start : function.stop])
            self._found.update(filter(None, map(_set_of, labels)))

    def _function_around(self, at: int) -> range | None:
        address = self._elf.address_of(at)
        unwound = None if address is None else self._elf.unwind_range(address)
        if address is None or unwound is None or address not in unwound:
            return None
        return range(unwound.start + at - address, unwound.stop + at - address)


@cache
def _set_of(label: str | None) -> str | None:
    return label and InstructionKind.from_key(label).instruction_set
