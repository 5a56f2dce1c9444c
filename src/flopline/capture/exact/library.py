"""The engine as a library in this process. The requests are those of native/engine/control.c."""

import ctypes
import os
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial

from flopline._native import library_path
from flopline.capture.exact.availability import unavailable
from flopline.capture.exact.records import Record, Stream, Total
from flopline.capture.exact.settings import encode_settings
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError


class _Request(IntEnum):
    START = 0
    STOP = 1
    HARVEST = 2
    MUTE = 3


def _view_at(address: int) -> memoryview:
    """This process's memory from `address` on. Its reader knows where to stop."""
    return memoryview((ctypes.c_ubyte * (1 << 40)).from_address(address)).cast("B")


class Engine:
    def __init__(self) -> None:
        if cause := unavailable():
            raise FloplineError(
                f"FLOPs cannot be counted here, because the exact engine cannot run: {cause}; "
                "`flopline run` still gives times per line"
            )
        self._request = ctypes.PyDLL(os.fspath(library_path("engine"))).flopline_request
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
            "the exact engine could not start; it needs about 800 MB of address space (ulimit -v) "
            "and the right to map executable memory"
        )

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
