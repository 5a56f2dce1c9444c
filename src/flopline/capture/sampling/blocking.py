"""What a blocked thread waits for, from the system call that /proc says it is in."""

import os
import struct
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from flopline.capture.sampling.address_space import read_memory
from flopline.profile.samples import Doing

# The numbers of system calls, on x86-64 and on AArch64.
_CALLS: dict[Doing, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "lock": ((202, 449), (98, 449)),  # futex, futex_waitv
    "sleep": ((34, 35, 128, 130, 230), (101, 115, 133, 137)),  # also the waits for a signal
    "child": ((56, 58, 61, 247, 435), (95, 220, 260, 435)),  # wait4, waitid, and vfork's forms
}
_IS_ARM = os.uname().machine == "aarch64"
_SELECTS = (72,) if _IS_ARM else (23, 270)  # with no descriptors, they only sleep
_DOING = {number: doing for doing, numbers in _CALLS.items() for number in numbers[_IS_ARM]}


class Blocked(NamedTuple):
    doing: Doing | None  # None if the system does not say
    futex: int = 0


def blocked_in(call: bytes) -> Blocked:
    """`call` is the text of /proc/PID/syscall. A wait outside any call is for a page from disk."""
    words = call.split(None, 2)
    if len(words) < 3:  # it runs again, or has gone
        return Blocked(None)
    number, first = int(words[0]), int(words[1], 16)
    doing = "sleep" if number in _SELECTS and not first else _DOING.get(number, "io")
    return Blocked(doing, first if doing == "lock" else 0)


# `struct _gil_runtime_state` starts with the switch interval, the thread state that held it last,
# and whether it is locked. Its mutexes and condition variables follow.
_GIL_START = struct.Struct("=QQi")
_GIL_BYTES = 232
_RUNTIME_BYTES = 1 << 20  # _PyRuntime is smaller, and has the main interpreter's GIL in it


class Gil:
    """Found from the first thread that waits for it, since its place moves between releases."""

    def __init__(self, pid: int, runtime: int) -> None:
        self._pid = pid
        self._runtime = runtime
        self._address = 0

    def has(self, futex: int, states: Collection[int]) -> bool:
        """`states` are the addresses of the process's thread states."""
        if not self._address and 0 < futex - self._runtime < _RUNTIME_BYTES:
            self._find(futex - futex % 8, states)
        return 0 < futex - self._address < _GIL_BYTES

    def _find(self, futex: int, states: Collection[int]) -> None:
        with suppress(OSError, ValueError):
            data = read_memory(self._pid, start := futex - _GIL_BYTES, _GIL_BYTES)
            for offset in range(0, _GIL_BYTES - _GIL_START.size, 8):
                interval, holder, locked = _GIL_START.unpack_from(data, offset)
                if 0 < interval < 1 << 32 and holder in states and locked in (0, 1):
                    self._address = start + offset

    def holder(self) -> int | None:
        """The thread state that holds it, or has just let it go."""
        with suppress(OSError, ValueError):
            return int(_GIL_START.unpack(read_memory(self._pid, self._address, _GIL_START.size))[1])
        return None
