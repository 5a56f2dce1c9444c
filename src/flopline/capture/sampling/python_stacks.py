"""Finds CPython in a process, and reads its Python stacks without stopping it.

The process changes its frames during a read. So every pointer is checked, and a read that makes no
sense raises ValueError.
"""

import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

from flopline.capture.cpython import (
    STRING_ENCODINGS,
    Layout,
    LineNumbers,
    is_shim,
    layouts,
    line_numbers,
)
from flopline.capture.sampling.address_space import Mapping, read_memory
from flopline.capture.sampling.variables import Variables
from flopline.instructions.elf import DAMAGE, Elf, open_elf

_LIBRARY = re.compile(r"\.so(\.|$)")
_FREE_THREADED = 16  # the place of this flag in _PyRuntime.debug_offsets


class Runtime(NamedTuple):
    address: int  # of _PyRuntime
    layout: Layout | None  # None for a Python that flopline cannot read


def runtime_in(mapping: Mapping, root: str) -> Runtime | None:
    """The runtime is in libpython or, if that was linked in, in the executable."""
    name = os.path.basename(mapping.path)
    if not mapping.on_disk or (_LIBRARY.search(name) and not name.startswith("libpython")):
        return None
    found = _in_file(root + mapping.path)
    return found and found._replace(address=found.address + mapping.start - mapping.offset)


@lru_cache(maxsize=1024)
def _in_file(path: str) -> Runtime | None:
    """Its address is relative to where the file would start, going by the mapping of its code."""
    with suppress(*DAMAGE):
        if (elf := open_elf(path)) and (address := elf.symbol(b"_PyRuntime")):
            return Runtime(address + elf.code_shift, _layout(elf, address))
    return None


def _layout(elf: Elf, runtime: int) -> Layout | None:
    def contents(address: int, size: int) -> bytes:
        offset = elf.offset_of(address)
        return bytes(size) if offset is None else bytes(elf.view(offset, size))

    version = elf.symbol(b"Py_Version")  # new in 3.11
    if not version:
        return None
    _, _, minor, major = contents(version, 4)
    free_threaded = (major, minor) >= (3, 13) and any(contents(runtime + _FREE_THREADED, 8))
    return layouts(free_threaded).get((major, minor))


# Takes a stack, and the file, line, function and first line of a frame to put on top of it.
Push = Callable[[int | None, str, int, str, int], int]

_PAGE = 4096
_POOL = 1 << 14  # bytes, in CPython's allocator
_MOST_FRAMES = 20_000
_MOST_THREADS = 20_000
_DOUBT_EVERY = 7  # walks
_OWNED_BY_GENERATOR = 1
_GENERATOR_ATTEMPTS = 6
_COMPACT, _ASCII = 1 << 5, 1 << 6

_line_numbers = lru_cache(maxsize=256)(line_numbers)


class _Fields:
    """Some fields of a C structure, each an offset and a format. They unpack in the order given."""

    def __init__(self, *fields: tuple[int, str]) -> None:
        layout, self.size = "<", 0
        for offset, code in sorted(fields):
            layout += f"{offset - self.size}x{code}"
            self.size = struct.calcsize(layout)
        self._unpack = struct.Struct(layout).unpack_from
        self._order = itemgetter(*map(sorted(fields).index, fields))

    def unpack(self, data: bytes, offset: int = 0) -> tuple[int, ...]:
        values: tuple[int, ...] = self._order(self._unpack(data, offset))
        return values

    def read(self, pid: int, address: int) -> tuple[int, ...]:
        return self.unpack(read_memory(pid, address, self.size))


class _Code(NamedTuple):
    file: str
    function: str
    lines: LineNumbers


class Walk(NamedTuple):
    """One thread's frames, outermost first, and the stack that ends at each."""

    frames: list[tuple[int, ...]]  # its caller, code, instruction, owner and own address
    stacks: list[int | None]


class FrameReader:
    def __init__(self, pid: int, runtime: int, layout: Layout, push: Push) -> None:
        self._pid = pid
        self._runtime = runtime
        self._layout = layout
        self._push = push
        self._codes: dict[tuple[int, ...], _Code] = {}
        self._walks = 0
        self._code_type = 0
        self._interpreters: tuple[int, int, int] | None = None
        self._thread = _Fields(
            (layout.thread_next, "Q"), (layout.thread_native_id, "Q"), (layout.thread_frame, "Q")
        )
        self._frame = _Fields(
            (layout.frame_previous, "Q"),
            (layout.frame_code, "Q"),
            (layout.frame_instruction, "Q"),
            (layout.frame_owner, "B"),
        )
        self._code = _Fields(
            (0, "Q"),  # its reference count
            (layout.object_type, "Q"),
            (layout.object_size, "q"),
            (layout.code_filename, "Q"),
            (layout.code_qualname, "Q"),
            (layout.code_line_table, "Q"),
            (layout.code_first_line, "i"),
        )
        self._string = _Fields((layout.object_size, "q"), (layout.string_state, "H"))

    def threads(self) -> list[tuple[int, int]]:
        """Each thread's own id and the address of its state, newest interpreter first."""
        head, following, first_thread = self._interpreters or self._interpreter_offsets()
        found: list[tuple[int, int]] = []
        interpreter = self._word(self._runtime + head)
        for _ in range(_MOST_THREADS):
            if not interpreter:
                return found
            state = self._word(interpreter + first_thread)
            while state and len(found) < _MOST_THREADS:
                next_state, tid, _ = self._thread.read(self._pid, state)
                found.append((tid, state))
                state = next_state
            interpreter = self._word(interpreter + following)
        raise ValueError("the list of interpreters has no end")

    def variables(self) -> Variables:
        """For one moment: it remembers names by their addresses."""
        return Variables(self._pid, self._layout, cache(self._text))

    def _interpreter_offsets(self) -> tuple[int, int, int]:
        layout = self._layout
        offsets = [layout.runtime_interpreters, layout.interpreter_next, layout.interpreter_threads]
        if layout.offsets_published:
            offsets = [self._word(self._runtime + offset) for offset in offsets]
            if not offsets[0]:
                raise ValueError("the runtime is not loaded yet")
        self._interpreters = offsets[0], offsets[1], offsets[2]
        return self._interpreters

    def walk(self, state: int, before: Walk | None, *, woken: bool) -> Walk | None:
        """None for a thread with no frames. What it shares with `before` is not decoded again."""
        frames = self._frames(state)
        if not frames:
            return None
        # A frame that has just returned forgets its caller, and would pass for the outermost.
        new_root = before and frames[0][1] != before.frames[0][1]
        if new_root and [each[1] for each in self._frames(state)[:1]] != [frames[0][1]]:
            raise ValueError("the stack was changing")
        self._walks += 1
        # New code can lie exactly where dead code did, with all the same pointers, as when a loop
        # calls `exec`. So the innermost frame's is read afresh now and then, and after a sleep.
        doubted = len(frames) - 1 if woken or self._walks % _DOUBT_EVERY == 0 else None
        stacks: list[int | None] = []
        if before:
            if frames == before.frames and doubted is None:
                return before
            for new, old, known in zip(frames[:doubted], *before, strict=False):
                if new != old:
                    break
                stacks.append(known)
        for _, code, instruction, owner, _ in frames[len(stacks) :]:
            stack = stacks[-1] if stacks else None
            if owner < self._layout.first_shim_owner:
                stack = self._on_top(stack, code & ~3, instruction, afresh=len(stacks) == doubted)
            stacks.append(stack)
        return Walk(frames, stacks) if stacks[-1] is not None else None

    def _frames(self, state: int) -> list[tuple[int, ...]]:
        address = self._word(state + self._layout.thread_frame)
        if address and self._layout.cframe_frame >= 0:
            address = self._word(address + self._layout.cframe_frame)
        frames: list[tuple[int, ...]] = []
        size, unpack = self._frame.size, self._frame.unpack
        start, data = 0, b""
        while address:
            if not 0 <= address - start <= len(data) - size:
                # Callers lie just below their callees, so one read gives many, at one moment.
                start = address - address % _PAGE
                data = read_memory(self._pid, start, address - start + size)
            frame = unpack(data, address - start)
            if not frame[0] and frame[3] == _OWNED_BY_GENERATOR:
                frame = (self._caller_of_generator(address), *frame[1:])
            frames.append((*frame, address))
            if len(frames) > _MOST_FRAMES or frame[0] == address:
                raise ValueError("the stack has no end")
            address = frame[0]
        frames.reverse()
        return frames

    def _caller_of_generator(self, frame: int) -> int:
        """It has just yielded, and forgotten its caller. A busy one is soon resumed."""
        for _ in range(_GENERATOR_ATTEMPTS):
            if caller := self._word(frame + self._layout.frame_previous):
                return caller
        raise ValueError("the generator is not running")

    def _on_top(
        self, stack: int | None, address: int, instruction: int, *, afresh: bool
    ) -> int | None:
        fields = self._code.read(self._pid, address)
        references, identity = fields[0], fields[1:]
        # Once it is freed, that word links the free blocks of its pool, and the rest looks sound.
        # Without the GIL it is the id of a thread, or 0.
        has_gil = self._layout.code_copies < 0
        if (has_gil and not references) or abs(references - address) < _POOL:
            raise ValueError("the code has been freed")
        kind, length, file, function, table, first_line = identity
        offset = instruction - address - self._layout.code_instructions
        if not has_gil and not -2 <= offset <= 2 * length:
            offset = self._offset_in_a_copy(address, instruction)
        if not -2 <= offset <= 2 * length or not self._is_code_type(kind):
            raise ValueError("the frame is not in its code")
        if afresh or (code := self._codes.get(identity)) is None:
            lines = _line_numbers(self._bytes(table), first_line)
            code = self._codes[identity] = _Code(self._text(file), self._text(function), lines)
        if is_shim(code.file, code.function):
            return stack
        return self._push(stack, code.file, code.lines[offset], code.function, first_line)

    def _offset_in_a_copy(self, code: int, instruction: int) -> int:
        """Without the GIL, each thread runs a copy of the bytecode."""
        copies = self._word(code + self._layout.code_copies)
        starts = memoryview(read_memory(self._pid, copies + 8, 8 * self._word(copies))).cast("Q")
        return instruction - max((start for start in starts if start <= instruction), default=0)

    def _is_code_type(self, kind: int) -> bool:
        if not self._code_type:
            name = self._word(kind + self._layout.type_name)
            self._code_type = kind if read_memory(self._pid, name, 5) == b"code\0" else 0
        return kind == self._code_type

    def _word(self, address: int) -> int:
        return int.from_bytes(read_memory(self._pid, address, 8), "little")

    def _bytes(self, address: int) -> bytes:
        size = self._word(address + self._layout.object_size)
        return read_memory(self._pid, address + self._layout.bytes_data, size)

    def _text(self, address: int) -> str:
        length, state = self._string.read(self._pid, address)
        state >>= self._layout.state_shift
        width = state >> 2 & 7
        if width not in STRING_ENCODINGS or length > _PAGE:
            raise ValueError("not a name")
        if not state & _COMPACT:  # a subclass of str points to its characters
            address = self._word(address + self._layout.compact_data)
        else:
            address += self._layout.ascii_data if state & _ASCII else self._layout.compact_data
        data = read_memory(self._pid, address, length * width)
        text = data.decode(STRING_ENCODINGS[width], "surrogatepass")
        if "\0" in text:  # the string was freed, and its memory used again
            raise ValueError("not a name")
        return text
