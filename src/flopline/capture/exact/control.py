"""Starts and stops the engine in this process, and tells it its settings.

The requests are those of native/engine/control.c, and the settings those of state.h.
"""

import ctypes
import os
import struct
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial

from flopline._native import library_path
from flopline.capture.cpython import PACKED_LAYOUT, layouts, packed_layout
from flopline.capture.exact import unavailable
from flopline.capture.exact.records import Record, Stream, Total
from flopline.capture.user_code import DOUBTFUL_PATHS, UserCode
from flopline.errors import FloplineError
from flopline.profile.code import LIBRARY_PATHS, SET_UP_PATHS

# The way into and out of a `count()` block. The engine keeps these frames, so that their work can
# be told from the user's.
COUNTING_FILES = ("/flopline/capture/exact/", "/flopline/api/counting.py")
_INCLUDED_BYTES, _HOOK_BYTES, _TORCH_BYTES = 1920, 3584, 1000  # all of it fills two pages
_SETTINGS = struct.Struct(
    f"{8 * PACKED_LAYOUT.size}s I {_INCLUDED_BYTES}s 256s 256s 512s {_HOOK_BYTES}s {_TORCH_BYTES}s"
)
_SHRINK_VARIABLE = "FLOPLINE_SHRINK"
_MOST_SHRINK = 10


def _shrink() -> int:
    value = os.environ.get(_SHRINK_VARIABLE) or "0"
    if not value.isdecimal() or int(value) > _MOST_SHRINK:
        raise FloplineError(
            f"{_SHRINK_VARIABLE} is {value!r}, but must be a whole number from 0 to "
            f"{_MOST_SHRINK}; correct or unset it"
        )
    return int(value)


def encode_settings(user_code: UserCode, numba_hook: str = "", torch_hook: str = "") -> bytes:
    """Each hook is Python source, which a program runs as it imports that library."""
    packed = b"".join(packed_layout(each, free) for free in (False, True) for each in layouts(free))
    included = os.fsencode("\0".join([*user_code.included_paths, *COUNTING_FILES]))
    if len(included) > _INCLUDED_BYTES - 2:
        raise FloplineError(
            f"the names given to --include take {len(included) // 2} bytes, and about "
            f"{_INCLUDED_BYTES // 2} fit; name a parent package instead of its parts"
        )
    parts = ("\0".join(each).encode() for each in (LIBRARY_PATHS, SET_UP_PATHS))
    doubtful = os.fsencode("\0".join(DOUBTFUL_PATHS))[:510]
    hook = numba_hook.encode() * (len(numba_hook.encode()) < _HOOK_BYTES)
    torch = torch_hook.encode() * (len(torch_hook.encode()) < _TORCH_BYTES)
    return _SETTINGS.pack(packed, _shrink(), included, *parts, doubtful, hook, torch)


class _Request(IntEnum):
    START = 0
    STOP = 1
    HARVEST = 2
    MUTE = 3
    THREADS = 6  # 4 and 5 are in capture/scopes/in_target.py


def _view_at(address: int) -> memoryview:
    """This process's memory from `address` on. Its reader knows where to stop."""
    return memoryview((ctypes.c_ubyte * (1 << 40)).from_address(address)).cast("B")


def _library() -> ctypes.PyDLL:
    """A process has room for one engine. Under `flopline run`, that may be another install's."""
    own, loaded = ctypes.PyDLL(os.fspath(library_path("engine"))), ctypes.PyDLL(None)

    def sources_of(library: ctypes.PyDLL) -> int:
        return ctypes.c_uint64.in_dll(library, "flopline_sources").value

    is_same = hasattr(loaded, "flopline_sources") and sources_of(loaded) == sources_of(own)
    return loaded if is_same else own


class Engine:
    def __init__(self) -> None:
        if cause := unavailable():
            raise FloplineError(
                f"FLOPs cannot be counted here, because the exact engine cannot run: {cause}; "
                "`flopline run` still gives times per line"
            )
        self._request = _library().flopline_request
        self._request.argtypes = [ctypes.c_uint64, ctypes.c_void_p]
        self._request.restype = ctypes.c_uint64
        # Sets whether this thread's work is left out.
        self.mute: Callable[[bool], object] = partial(self._request, _Request.MUTE)
        self._settings = encode_settings(UserCode())

    def start(self) -> Record:
        """Brings every thread into the engine. Under `flopline run` they are there already."""
        if address := self._request(_Request.START, self._settings):
            memory = _view_at(address)
            return Record(lambda offset, size: memory[offset : offset + size])
        raise FloplineError(
            "the exact engine could not start; it needs about 1.4 GB of address space (ulimit -v) "
            "and the right to map executable memory"
        )

    def addresses(self) -> tuple[int, int]:
        """Of the record and of the list of threads, while the engine runs."""
        return self._request(_Request.START, self._settings), self._request(_Request.THREADS, None)

    def stop(self) -> None:
        self._request(_Request.STOP, None)

    def harvest(self) -> list[Total]:
        """What all threads have counted since the last harvest."""
        totals = []
        if address := self._request(_Request.HARVEST, None):
            for total in Stream.TOTALS.entry.iter_unpack(_view_at(address)):
                if not total[0]:
                    break
                totals.append(total)
        return totals


@cache
def engine() -> Engine:
    return Engine()
