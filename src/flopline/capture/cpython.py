"""Where each CPython version keeps its threads, frames and code: 64-bit builds."""

import struct
import sys
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

STRING_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}  # by bytes for a character


class Build(NamedTuple):
    implementation: str
    version: tuple[int, int]
    free_threaded: bool

    def __str__(self) -> str:
        name = "CPython" if self.implementation == "cpython" else self.implementation
        return "{}{} {}.{}".format("free-threaded " * self.free_threaded, name, *self.version)


OWN_BUILD = Build(sys.implementation.name, sys.version_info[:2], "t" in sys.abiflags)


@dataclass(frozen=True)
class Layout:
    """Byte offsets into CPython's structures, each named for its structure and field."""

    # From 3.13 these three move between releases, and the runtime publishes them. They are then
    # the places in _PyRuntime.debug_offsets where the true offsets stand.
    offsets_published: bool
    runtime_interpreters: int
    interpreter_next: int
    interpreter_threads: int

    thread_next: int
    thread_native_id: int
    thread_status: int  # from 3.12 it says whether its OS thread now runs another interpreter
    thread_frame: int  # `cframe` up to 3.12, `current_frame` after
    thread_recursion: int  # falls by one for each Python frame
    cframe_frame: int  # -1 where threads point straight at their frame

    frame_previous: int
    frame_code: int  # from 3.14 the low bit may be a tag
    frame_instruction: int  # `prev_instr` up to 3.12, `instr_ptr` after
    frame_owner: int
    first_shim_owner: int  # owners from this one up mark the interpreter's own entry frames

    code_filename: int
    code_qualname: int
    code_first_line: int
    code_line_table: int
    code_instructions: int

    ascii_data: int  # where the characters of an ASCII string start
    compact_data: int  # and those of any other compact string
    object_type: int = 8
    object_size: int = 16  # the length of a string or of bytes
    type_name: int = 24
    string_state: int = 32
    bytes_data: int = 32
    state_shift: int = 0  # bits by which a string's kind and flags lie higher in its state
    # Without the GIL, each thread runs a copy of the bytecode. These are -1 with it.
    frame_copy: int = -1  # `tlbc_index`
    code_copies: int = -1  # `co_tlbc`, which points to their number and then to each

    # For reading variables.
    frame_globals: int = 8
    frame_locals: int = 72
    code_local_names: int = 96
    tuple_items: int = 24
    dict_keys: int = 32  # its values follow
    values_items: int = 0  # where the values of an instance's attributes start, after a header
    values_apart: bool = True  # an instance points to those and to its dict with two words
    managed_dict: int = -24
    type_size: int = 32  # of an instance
    type_flags: int = 168
    type_base: int = 256
    type_keys: int = 872  # the names of attributes, which a class's instances share


_3_11 = Layout(
    offsets_published=False,
    runtime_interpreters=40,
    interpreter_next=0,
    interpreter_threads=16,
    thread_next=8,
    thread_native_id=160,
    thread_status=24,
    thread_frame=56,
    thread_recursion=32,
    cframe_frame=8,
    frame_previous=48,
    frame_code=32,
    frame_instruction=56,
    frame_owner=69,
    first_shim_owner=127,
    code_filename=112,
    code_qualname=128,
    code_first_line=72,
    code_line_table=136,
    code_instructions=184,
    ascii_data=48,
    compact_data=72,
)
_3_12 = replace(
    _3_11,
    interpreter_threads=72,
    thread_native_id=144,
    thread_recursion=28,
    cframe_frame=0,
    frame_previous=8,
    frame_code=0,
    frame_owner=70,
    first_shim_owner=3,
    code_first_line=68,
    code_instructions=192,
    ascii_data=40,
    compact_data=56,
    frame_globals=24,
    values_apart=False,
    type_keys=880,
)
_3_13 = replace(
    _3_12,
    offsets_published=True,
    runtime_interpreters=40,
    interpreter_next=64,
    interpreter_threads=72,
    thread_native_id=160,
    thread_status=32,
    thread_frame=72,
    thread_recursion=44,
    cframe_frame=-1,
    code_instructions=200,
    values_items=8,
)
_3_14 = replace(
    _3_13,
    thread_recursion=48,
    frame_owner=74,
    frame_locals=80,
    code_instructions=208,
    tuple_items=32,
)
_3_15 = replace(_3_14, thread_native_id=184, thread_recursion=52, type_keys=888)


def _free_threaded(layout: Layout) -> Layout:
    """Every object's header is two words longer. A frame and a code object gain a field."""
    in_objects = (
        "code_filename code_qualname code_first_line code_line_table code_local_names ascii_data "
        "compact_data object_type object_size type_name string_state bytes_data tuple_items "
        "dict_keys type_size type_flags type_base type_keys"
    )
    moved: dict[str, Any] = {name: getattr(layout, name) + 16 for name in in_objects.split()}
    return replace(
        layout,
        **moved,
        state_shift=6,
        frame_copy=72,
        frame_owner=78,
        code_copies=224,
        code_instructions=232,
        managed_dict=-8,
    )


LAYOUTS: dict[tuple[int, int], Layout] = {
    (3, 11): _3_11,
    (3, 12): _3_12,
    (3, 13): _3_13,
    (3, 14): _3_14,
    (3, 15): _3_15,
}
FREE_THREADED_LAYOUTS: dict[tuple[int, int], Layout] = {
    (3, 14): _free_threaded(_3_14),
    (3, 15): _free_threaded(_3_15),
}
SUPPORTED = "CPython {}.{} to {}.{}, and from {}.{} if it is free-threaded".format(
    *min(LAYOUTS), *max(LAYOUTS), *min(FREE_THREADED_LAYOUTS)
)


def layouts(free_threaded: bool) -> dict[tuple[int, int], Layout]:
    return FREE_THREADED_LAYOUTS if free_threaded else LAYOUTS


_PACKED_FIELDS = (
    "thread_frame cframe_frame thread_recursion thread_native_id thread_status "
    "frame_previous frame_code frame_instruction frame_owner first_shim_owner "
    "code_filename code_qualname code_first_line code_line_table code_instructions "
    "ascii_data compact_data object_type state_shift frame_copy code_copies"
)
PACKED_LAYOUT = struct.Struct("22h")


def packed_layout(version: tuple[int, int], free_threaded: bool = False) -> bytes:
    """As `Layout` in native/common/python_frames.h."""
    offsets = (getattr(layouts(free_threaded)[version], field) for field in _PACKED_FIELDS.split())
    return PACKED_LAYOUT.pack(version[0] << 8 | version[1], *offsets)


def own_layout() -> Layout | None:
    """That of the Python that runs this; None if flopline cannot read its frames."""
    if sys.implementation.name != "cpython":
        return None
    return layouts(OWN_BUILD.free_threaded).get(OWN_BUILD.version)


def no_lines_note(python: str) -> str:
    return (
        f"The lines of {python} cannot be read, so its work is shown by native function alone. "
        f"Lines need {SUPPORTED}: upgrade flopline, or use one of those."
    )


_EMPTY_CODE = compile("", "", "exec")


class LineNumbers:
    """Index it by a byte offset into the bytecode. Code that has no line takes the one before."""

    def __init__(self, starts: list[int], lines: list[int]) -> None:
        self._starts = starts
        self._lines = lines

    def __getitem__(self, offset: int) -> int:
        return self._lines[bisect_right(self._starts, offset)]


def line_numbers(line_table: bytes, first_line: int) -> LineNumbers:
    """Decodes a code object's `co_linetable`."""
    # Every supported version has the same format, so this interpreter's decoder reads them all.
    code = _EMPTY_CODE.replace(co_linetable=line_table, co_firstlineno=max(first_line, 0))
    starts, lines = [], [first_line]
    for start, _, line in code.co_lines():
        if line and line != lines[-1]:
            starts.append(start)
            lines.append(line)
    return LineNumbers(starts, lines)


def is_shim(file: str, function: str) -> bool:
    """From 3.13, a call of a class gets a frame of its own, which only checks the result."""
    return file == function == "__init__"
