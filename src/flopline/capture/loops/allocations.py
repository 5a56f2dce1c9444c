"""Live bytes and time samples for each stack of the user's code, from native/allocations.

Large blocks are tracked all the time. Small ones are tracked only if they are allocated during a
window of a few iterations.
"""

import ctypes
import gc
import os
import sys
from array import array
from collections.abc import Iterator
from ctypes import c_bool, c_int, c_int64, c_long, c_size_t, c_void_p
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import NamedTuple

from flopline._native import library_path
from flopline.capture.cpython import (
    LAYOUTS,
    OWN_BUILD,
    Build,
    LineNumbers,
    line_numbers,
    packed_layout,
)
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.profile.code import Frame
from flopline.profile.loops import Resource, Survivors, Window

Stack = tuple[Frame, ...]  # outermost first

# Tracking a block costs a few percent of one pass over this many bytes.
LARGE_BLOCK = 64 * 1024
# These follow native/allocations/allocations.h.
RESOURCES: tuple[Resource, ...] = ("python", "array", "native")
SAMPLE_COLUMNS = 2  # all samples, and those that found the thread on a CPU
STEADY_WIDTH = 5  # those, then large blocks' bytes for each resource
WINDOW_WIDTH = 5  # small blocks' bytes for each resource, then Python objects' bytes and number
_SITE_DEPTH = 12
_MOST_STACKS = 1024

_SIGNATURES = {
    "set_layout": (None, [c_void_p]),
    "add_user_code": (None, [c_size_t]),
    "track": (c_bool, [c_size_t]),
    "stop_tracking": (None, []),
    "on_code_request": (None, [c_size_t]),
    "monitoring_callback": (ctypes.py_object, [ctypes.py_object]),
    "heap_bytes": (c_int64, [c_void_p]),
    "ignore_this_thread": (None, [c_bool]),
    "open_window": (None, []),
    "close_window": (None, []),
    "forget_window": (None, []),
    "sample_this_thread": (c_bool, []),
    "stop_sampling": (None, []),
    "count_sites": (c_size_t, []),
    "places_of": (ctypes.POINTER(c_size_t), [c_size_t]),
    "add_up": (None, [c_void_p, c_size_t, c_int, c_int, c_void_p]),
    "site_of_block": (c_long, [c_size_t, c_void_p]),
}


class Block(NamedTuple):
    address: int
    size: int
    stack: int


def check_supported(build: Build = OWN_BUILD) -> None:
    if build.implementation != "cpython" or build.version not in LAYOUTS or build.free_threaded:
        raise FloplineError(
            f"cannot watch loops in {build}; "
            f"use CPython 3.11 to 3.{max(LAYOUTS)[1]}, built with the GIL"
        )
    if not library_path("allocations").exists():
        raise FloplineError(f"{library_path('allocations')} is missing; reinstall flopline")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def frames_here() -> Iterator[FrameType]:
    """The calling thread's frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


class AllocationTracker:
    """The library numbers sites by instruction. Here those on the same lines share one stack."""

    def __init__(self) -> None:
        self._layout = LAYOUTS[sys.version_info[:2]]
        self.library = ctypes.PyDLL(str(library_path("allocations")))
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, arguments
        self.library.set_layout(packed_layout(sys.version_info[:2]))
        self.stacks: list[Stack] = [()]
        self._numbers: dict[Stack, int] = {(): 0}
        self._stack_of_site = array("H")
        self._code: dict[int, CodeType] = {}
        self._lines: dict[int, LineNumbers] = {}
        self._folder = os.getcwd()
        # Python warns of a fork in a process that has threads.
        os.register_at_fork(before=self.library.stop_sampling)

    def add_code(self, module: CodeType) -> None:
        for code in nested_code(module):
            if id(code) not in self._code:
                self._code[id(code)] = code
                self.library.add_user_code(id(code))

    def add_loaded_code(self, user_code: UserCode) -> None:
        """For a program whose modules loaded before watching began."""
        functions = [each for each in gc.get_objects() if type(each) is FunctionType]
        running = [frame.f_code for frame in frames_here()]
        typed_in = ("<ipython", "<python-input", *(code.co_filename for code in running))
        for code in running + [each.__code__ for each in functions]:
            file = code.co_filename
            is_generated = file.startswith("<") and not file.startswith(typed_in)
            if file in user_code and not is_generated:
                self.add_code(code)

    def number(self, stack: Stack) -> int:
        """The stack's index in `stacks`. Past the limit, stacks fall to the empty one."""
        if stack not in self._numbers and len(self.stacks) < _MOST_STACKS:
            self._numbers[stack] = len(self.stacks)
            self.stacks.append(stack)
        return self._numbers.get(stack, 0)

    def path(self, file: str) -> str:
        return file if file.startswith("<") else os.path.normpath(os.path.join(self._folder, file))

    def frame(self, file: str, line: int, function: str, first_line: int) -> Frame:
        return Frame(self.path(file), line, function, first_line, True)

    def _frame_at(self, address: int, instruction: int) -> Frame:
        code = self._code[address]
        if address not in self._lines:
            self._lines[address] = line_numbers(code.co_linetable, code.co_firstlineno)
        line = self._lines[address][instruction - address - self._layout.code_instructions]
        return self.frame(code.co_filename, line, code.co_qualname, code.co_firstlineno)

    def _number_new_sites(self) -> None:
        for site in range(len(self._stack_of_site), self.library.count_sites()):
            words = self.library.places_of(site)[: 2 * _SITE_DEPTH]
            places = zip(words[::2], words[1::2], strict=True)
            frames = [self._frame_at(code, instruction) for code, instruction in places if code]
            self._stack_of_site.append(self.number(tuple(reversed(frames))))

    def _add_up(self, first: int, width: int) -> "array[int]":
        self._number_new_sites()
        rows = array("q", bytes(8 * width * len(self.stacks)))
        self.library.add_up(*self._stack_of_site.buffer_info(), first, width, rows.buffer_info()[0])
        return rows

    def steady_counters(self) -> "array[int]":
        """A row of STEADY_WIDTH for each stack."""
        return self._add_up(0, STEADY_WIDTH)

    def _window_counters(self) -> "array[int]":
        """A row of WINDOW_WIDTH for each stack."""
        return self._add_up(STEADY_WIDTH, WINDOW_WIDTH)

    def heap_bytes(self) -> tuple[int, int] | None:
        """Of malloc's memory, the live and the free. None under another allocator."""
        free = c_int64()
        live = self.library.heap_bytes(ctypes.byref(free))
        return (live, free.value) if live >= 0 else None

    def live_bytes(self) -> list[int]:
        """Of all the tracked blocks, large or in the window, for each stack."""
        large, small = self.steady_counters(), self._window_counters()
        return [
            sum(large[stack * STEADY_WIDTH + SAMPLE_COLUMNS : (stack + 1) * STEADY_WIDTH])
            + sum(small[stack * WINDOW_WIDTH : (stack + 1) * WINDOW_WIDTH - 1])
            for stack in range(len(self.stacks))
        ]

    def survivors(self, iterations: int) -> Window:
        """The small blocks that are still live, of a window that was open for `iterations`."""
        counters = self._window_counters()
        survivors, object_bytes, objects = [], 0, 0
        for stack in range(len(counters) // WINDOW_WIDTH):
            *sizes, small_bytes, small = counters[stack * WINDOW_WIDTH : (stack + 1) * WINDOW_WIDTH]
            sizes[RESOURCES.index("python")] += small_bytes
            object_bytes, objects = object_bytes + small_bytes, objects + small
            found = zip(RESOURCES, sizes, strict=True)
            survivors += [Survivors(stack, resource, size) for resource, size in found if size]
        return Window(iterations, survivors, object_bytes / objects if objects else None)

    def block_at(self, address: int) -> Block | None:
        """The object or buffer at `address`, if it is tracked and the user's code allocated it."""
        size = c_size_t()
        site = self.library.site_of_block(address, ctypes.byref(size))
        if site >= len(self._stack_of_site):
            self._number_new_sites()
        stack = 0 if site < 0 else self._stack_of_site[site]
        return Block(address, size.value, stack) if stack else None


@cache
def the_tracker() -> AllocationTracker:
    """The library's tables belong to the process, so there is only one tracker."""
    check_supported()
    return AllocationTracker()
