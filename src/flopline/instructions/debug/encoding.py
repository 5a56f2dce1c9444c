"""DWARF's numbers, strings and attribute forms, in versions 2 to 5."""

import re
from typing import NamedTuple

from flopline.instructions.debug.files import Bytes

_TEXT = re.compile(rb"[^\0]*")

ADDRESS, STRING, STRING_OFFSET, LINE_STRING = 0x01, 0x08, 0x0E, 0x1F
REFERENCE_ANYWHERE, IMPLICIT, RANGES_INDEX = 0x10, 0x21, 0x23
STRING_INDICES = (0x1A, 0x25, 0x26, 0x27, 0x28)
ADDRESS_INDICES = (0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01)
REFERENCES = (0x11, 0x12, 0x13, 0x14, 0x15)  # within the unit
_SIGNED, _INDIRECT = 0x0D, 0x16
_VARIABLE = {0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02}
_BLOCKS = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0, 0x18: 0}  # the size of their length; 0 if it varies
_OFFSETS = (0x0E, 0x10, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)
_FIXED = {
    0x19: 0, 0x21: 0,
    0x0B: 1, 0x0C: 1, 0x11: 1, 0x25: 1, 0x29: 1,
    0x05: 2, 0x12: 2, 0x26: 2, 0x2A: 2,
    0x27: 3, 0x2B: 3,
    0x06: 4, 0x13: 4, 0x1C: 4, 0x28: 4, 0x2C: 4,
    0x01: 8, 0x07: 8, 0x14: 8, 0x20: 8, 0x24: 8,
    0x1E: 16,
}  # fmt: skip
# The sizes of the forms that have one, by the size of an offset.
FORM_SIZES = {size: _FIXED | dict.fromkeys(_OFFSETS, size) for size in (4, 8)}


class Value(NamedTuple):
    form: int
    number: int  # of a string or a block, where it starts


class Cursor:
    """Reading past the end raises IndexError or ValueError."""

    __slots__ = ("at", "data", "offset_size")

    def __init__(self, data: Bytes, at: int = 0, offset_size: int = 4) -> None:
        self.data, self.at, self.offset_size = data, at, offset_size

    def number(self, size: int) -> int:
        self.at += size
        if self.at > len(self.data):
            raise ValueError("a section is cut short")
        return int.from_bytes(self.data[self.at - size : self.at], "little")

    def offset(self) -> int:
        return self.number(self.offset_size)

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, 140, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number has no end")

    def signed(self) -> int:
        start, value = self.at, self.unsigned()
        bits = 7 * (self.at - start)
        return value - (value >> bits - 1 << bits)

    def text(self) -> str:
        found = _TEXT.match(self.data, self.at)
        if not found or found.end() >= len(self.data):
            raise ValueError("a string has no end")
        self.at = found.end() + 1
        return found[0].decode(errors="surrogateescape")

    def unit_end(self) -> int:
        """Reads the length that opens a unit, which also tells the size of its offsets."""
        length, self.offset_size = self.number(4), 4
        if length == 0xFFFFFFFF:
            length, self.offset_size = self.number(8), 8
        if self.at + length > len(self.data):
            raise ValueError("a unit is longer than its section")
        return self.at + length

    def value(self, form: int) -> Value:
        start = self.at
        if (size := FORM_SIZES[self.offset_size].get(form)) is not None:
            return Value(form, self.number(size))
        if form in _VARIABLE:
            return Value(form, self.unsigned())
        if form == _SIGNED:
            return Value(form, self.signed())
        if form == _INDIRECT:
            return self.value(self.unsigned())
        if form == STRING:
            self.text()
        elif form in _BLOCKS:
            length = self.number(_BLOCKS[form]) if _BLOCKS[form] else self.unsigned()
            self.at += length
        else:
            raise ValueError(f"form {form:#x} is unknown")
        return Value(form, start)
