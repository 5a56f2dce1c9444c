"""Finds which instruction sets a binary holds.

Decoding all of a library such as PyTorch's would take a minute. Byte patterns instead point at
places that may hold a set, and only the functions there are decoded, until one confirms it.
"""

import re
from contextlib import suppress
from functools import cache

from flopline.instructions.decoders import decoder_for
from flopline.instructions.elf import DAMAGE, Elf, Section, open_elf, remembered
from flopline.instructions.sets import rank
from flopline.profile.counts import InstructionKind

_WORTH_CACHING = 2_000_000  # bytes of file
_RUN_UP = 48  # bytes; x86 decoding that starts amiss falls into step well within this


def _bytes_where(mask: int, *values: int) -> bytes:
    return b"[" + re.escape(bytes(byte for byte in range(256) if byte & mask in values)) + b"]"


_VEX3 = rb"\xc4(?=" + _bytes_where(0x1F, 1, 2, 3) + rb")"
_EVEX = rb"\x62(?=" + _bytes_where(0x0F, 1, 2, 3, 5, 6) + _bytes_where(0x04, 4) + rb")"
_AMX = rb"\xc4(?=" + _bytes_where(0x1F, 2) + rb".[\x49\x4b\x5c\x5e\x6c])"
# Each set's patterns. Every one starts with a literal, which `re` finds several times faster.
# NumPy is no help here: `flopline.isa()` must not load it before its caller has set it up.
_SIGNS: dict[str, dict[str, tuple[bytes, ...]]] = {
    "x86_64": {
        "x87": (rb"\xdb[\x28-\x2f\x38-\x3f\x68-\x6f\x78-\x7f]", rb"\xde[\xc1\xc9\xe9\xf9]"),
        "sse": (rb"\x0f[\x10-\x17\x28-\x2f\x50-\x7f\xd0-\xfe]",),
        "avx": (rb"\xc5", _VEX3),
        "avx2": (_VEX3, rb"\xc5(?=" + _bytes_where(0x07, 5) + rb"[\x60-\x76\xd1-\xfe])"),
        "avx512": (_EVEX,),
        "amx": (_AMX,),
    },
    # The last byte of an instruction holds its top-level group.
    "aarch64": {"neon": (_bytes_where(0x0C, 0x0C),), "sve": (_bytes_where(0x1E, 0x04),)},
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


class _Scan:
    def __init__(self, elf: Elf, architecture: str) -> None:
        self._elf = elf
        self._signs = _SIGNS[architecture]
        self._arm = architecture == "aarch64"
        self._decoder = decoder_for(architecture)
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

    def _search(self, name: str, sign: bytes, section: Section) -> None:
        code = range(section.offset, section.offset + section.size)
        data, label_at = self._elf.data, self._decoder.label_at
        matches = re.compile(sign, re.DOTALL).finditer(data, code.start, code.stop)
        places = (match.start() for match in matches)
        for at in (at - 3 for at in places if at % 4 == 3) if self._arm else places:
            if _set_of(label_at(data[at : at + 16], 0)) == name:
                self._confirm(name, at, code)
                if name in self._found:
                    return

    def _confirm(self, name: str, at: int, code: range) -> None:
        """The bytes at `at` decode as `name`, but may be data, or inside an instruction."""
        data, function = self._elf.data, self._function_around(at)
        start = max(at - _RUN_UP, (function or code).start)
        if _set_of(self._decoder.label_at(data[start : at + 16], at - start)) != name:
            return
        if function is None:
            # Without an unwind record, only a stretch of sound instructions tells code from data.
            end = min(at + _RUN_UP, code.stop)
            nearby = self._decoder.decode(data[start : end + 16], 0)
            if all(each.valid for each in nearby if each.offset < end - start):
                self._found.add(name)
        elif function not in self._decoded:
            self._decoded.add(function)
            labels = self._decoder.labels_in(data[function.start : function.stop])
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
