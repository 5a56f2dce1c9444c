"""Reads a Python frame's variables, and the NumPy arrays among them, from outside the process.

The process runs on meanwhile. A read that makes no sense raises ValueError.
"""

import struct
import zlib
from collections.abc import Callable

from flopline.capture.cpython import Layout
from flopline.capture.sampling.address_space import LARGEST_READ, read_memory
from flopline.profile.operands import Operand

_MOST_NAMES = 4096
_TAG_BITS = 3  # from 3.14, of a frame's references
_MANAGED_DICT, _INLINE_VALUES = 1 << 4, 1 << 2  # a type's flags
_KEYS = struct.Struct("<9xBB13xq")  # log2 of its index's bytes, kind, entries
_GENERAL_KEYS = 0  # the kind whose entries start with a hash, and whose keys may be anything

# NumPy's structures go on like this after the header, in versions 1 and 2.
_ARRAY = struct.Struct("<Qi4xQQ8xQi")  # data, ndim, shape, strides, dtype, flags
_DTYPE = struct.Struct("<Q2xc")  # its scalars' type, byte order
_CONTIGUOUS = 3  # flags, for C and Fortran order
_MOST_AXES = 64


class Variables:
    """Objects are known by their addresses. `text` reads a string."""

    def __init__(self, pid: int, layout: Layout, text: Callable[[int], str]) -> None:
        self._pid, self._layout, self._text = pid, layout, text

    def of_frame(self, frame: int) -> dict[str, int]:
        """Its globals, and its locals over them."""
        layout = self._layout
        code = self._word(frame + layout.frame_code) & ~_TAG_BITS
        names = self._word(code + layout.code_local_names)
        count = self._word(names + layout.object_size)
        keys = self._words(names + layout.tuple_items, count)
        values = (each & ~_TAG_BITS for each in self._words(frame + layout.frame_locals, count))
        own = dict(zip(map(self._text, keys), values, strict=True))
        return self._dict(self._word(frame + layout.frame_globals)) | own

    def unwrapped(self, value: int) -> int:
        """A variable that a closure shares lies in a cell."""
        is_cell = value and self._type_name(self._type(value)) == "cell"
        return self._word(value + self._layout.object_size) if is_cell else value

    def attributes(self, instance: int) -> dict[str, int]:
        """Those of an instance of a plain Python class; otherwise none."""
        layout, kind = self._layout, self._type(instance)
        flags = self._word(kind + layout.type_flags)
        if not flags & _MANAGED_DICT:
            return {}
        # Until something asks for its `__dict__`, it has only values, whose keys its class holds.
        before = self._word(instance + layout.managed_dict)
        if before and not before & 1:
            return self._dict(before)
        if layout.values_items:
            values = instance + self._word(kind + layout.type_size) if flags & _INLINE_VALUES else 0
        else:
            values = before + 1 if before else self._word(instance - 32) * layout.values_apart
        return self._entries(self._word(kind + layout.type_keys), values) if values else {}

    def _dict(self, address: int) -> dict[str, int]:
        return self._entries(*self._words(address + self._layout.dict_keys, 2))

    def _entries(self, keys: int, values: int) -> dict[str, int]:
        """`values` is 0 where they lie beside their keys."""
        index_bits, kind, count = _KEYS.unpack(read_memory(self._pid, keys, _KEYS.size))
        if kind == _GENERAL_KEYS:
            return {}
        entries = self._words(keys + _KEYS.size + (1 << index_bits), 2 * count)
        items = self._words(values + self._layout.values_items, count) if values else entries[1::2]
        pairs = zip(entries[::2], items, strict=True)
        return {self._text(key): item for key, item in pairs if key and item}

    def array(self, name: str, address: int) -> Operand | None:
        kind = address and self._type(address)
        for _ in range(_MOST_AXES):
            if not kind or self._type_name(kind) == "numpy.ndarray":
                break
            kind = self._word(kind + self._layout.type_base)
        if not kind:
            return None
        _, axes, shape, strides, dtype, flags = self._array_fields(address)
        if not 0 < axes <= _MOST_AXES:
            return None
        scalars, order = _DTYPE.unpack(
            read_memory(self._pid, dtype + self._layout.object_size, _DTYPE.size)
        )
        return Operand(
            name,
            self._type_name(scalars).removeprefix("numpy.").rstrip("_"),
            self._words(shape, axes),
            self._words(strides, axes, "q"),
            contiguous=bool(flags & _CONTIGUOUS),
            swapped=order == b">",
        )

    def checksum(self, address: int, size: int) -> int:
        """Of the first `size` bytes of that array's data."""
        start, checksum = self._array_fields(address)[0], 0
        for offset in range(0, size, LARGEST_READ):
            part = read_memory(self._pid, start + offset, min(size - offset, LARGEST_READ))
            checksum = zlib.crc32(part, checksum)
        return checksum

    def _array_fields(self, address: int) -> tuple[int, ...]:
        return _ARRAY.unpack(
            read_memory(self._pid, address + self._layout.object_size, _ARRAY.size)
        )

    def _type(self, address: int) -> int:
        return self._word(address + self._layout.object_type)

    def _type_name(self, kind: int) -> str:
        name = read_memory(self._pid, self._word(kind + self._layout.type_name), 32)
        return name.partition(b"\0")[0].decode()

    def _word(self, address: int) -> int:
        return self._words(address, 1)[0]

    def _words(self, address: int, count: int, code: str = "Q") -> tuple[int, ...]:
        if not 0 <= count <= 2 * _MOST_NAMES or not 0 < address < 2**63:
            raise ValueError("no such object")
        return struct.unpack(f"<{count}{code}", read_memory(self._pid, address, 8 * count))
