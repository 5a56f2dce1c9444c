"""Finds a binary's debug sections: in itself or in a separate file, compressed or not."""

import os
import struct
import zlib
from contextlib import suppress

from flopline.instructions.elf import DAMAGE, Elf, open_elf

DEBUG_FOLDER = "/usr/lib/debug"
_COMPRESSED = 0x800
_COMPRESSION = struct.Struct("<I4xQ8x")  # method, size
_ZLIB, _ZSTD = 1, 2
_MOST_GROWTH = 2000  # times; a damaged header may ask for any size
# The sizes of absolute relocations, on x86-64 and on AArch64.
_RELOCATED_BYTES = {1: 8, 10: 4, 11: 4, 257: 8, 258: 4}

Bytes = bytes | bytearray | memoryview


def separate_file(elf: Elf, path: str) -> Elf | None:
    """By build id or by debug link. One that belongs to another build is passed over."""
    roots = [*filter(None, os.environ.get("FLOPLINE_DEBUG_PATH", "").split(":")), DEBUG_FOLDER]
    own = elf.build_id
    candidates = [f"{root}/.build-id/{own[:2]}/{own[2:]}.debug" for root in roots] if own else []
    checksum = None
    if link := elf.named_sections.get(".gnu_debuglink"):
        name, folder = os.fsdecode(elf.text_at(link.offset)), os.path.dirname(path)
        checksum = int.from_bytes(elf.view(link.offset + link.size - 4, 4), "little")
        folders = [folder, f"{folder}/.debug", *roots, *(root + folder for root in roots)]
        candidates += [os.path.join(each, name) for each in folders]
    for candidate in candidates:
        with suppress(*DAMAGE):
            found = open_elf(candidate)
            if not found or found.identity == elf.identity:
                continue
            if found.build_id == own if own else zlib.crc32(found.data) == checksum:
                return found
    return None


def has_lines(elf: Elf) -> bool:
    return not {".debug_line", ".zdebug_line"}.isdisjoint(elf.named_sections)


class Sections(dict[str, Bytes]):
    """By name, such as "debug_info". Each is unpacked when first asked for; an absent one is empty.

    In an object file, an address is the offset of that code in the file.
    """

    def __init__(self, elf: Elf) -> None:
        self._elf = elf

    def __missing__(self, name: str) -> Bytes:
        elf, data = self._elf, self._unpacked(name)
        if data and not elf.segments:
            data = bytearray(data)
            for each in elf.relocations(elf.named_sections.get(f".{name}")):
                if size := _RELOCATED_BYTES.get(each.kind):
                    data[each.place : each.place + size] = each.value.to_bytes(size, "little")
        self[name] = data
        return data

    def _unpacked(self, name: str) -> Bytes:
        elf = self._elf
        if section := elf.named_sections.get(f".{name}"):
            data = elf.view(section.offset, section.size)
            if not section.flags & _COMPRESSED:
                return data
            method, size = _COMPRESSION.unpack_from(data)
            return _decompress(data[_COMPRESSION.size :], method, size)
        if section := elf.named_sections.get(f".z{name}"):  # as GNU's tools did before 2015
            data = elf.view(section.offset, section.size)
            return _decompress(data[12:], _ZLIB, int.from_bytes(data[4:12], "big"))
        return b""


def _decompress(packed: memoryview, method: int, size: int) -> Bytes:
    if method not in (_ZLIB, _ZSTD) or size > _MOST_GROWTH * len(packed):
        raise ValueError("a section's compression is unknown")
    if method == _ZLIB:
        try:
            return zlib.decompressobj().decompress(packed, size)
        except zlib.error as error:
            raise ValueError(error) from None
    import ctypes

    try:
        decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    except OSError:
        raise ValueError("it is compressed with zstd, and libzstd is not installed") from None
    decompress.restype, word = ctypes.c_size_t, ctypes.c_size_t
    data = ctypes.create_string_buffer(size)
    if decompress(data, word(size), bytes(packed), word(len(packed))) != size:
        raise ValueError("a section does not decompress")
    return memoryview(data).cast("B")
