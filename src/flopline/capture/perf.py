"""The perf_event_open system call, and the reasons that it fails."""

import ctypes
import enum
import errno
import os
import struct
import time
from pathlib import Path

from flopline.hardware.host import read_words

SOFTWARE, RAW = 1, 4  # event types
CPU_CLOCK = 0  # a software event
SET_OUTPUT = 0x2405  # the ioctl that sends an event's records to another's ring

_SYSTEM_CALL = {"x86_64": 298, "aarch64": 241}
_CLOSE_ON_EXEC = 8
# type, size, config, period, sample type, read format, flags; from byte 80, registers, stack, clock
_ATTRIBUTES = struct.Struct("=IIQQQQQ32xQIi")
_syscall = ctypes.CDLL(None, use_errno=True).syscall


class Flag(enum.IntFlag):
    """The bit field of `perf_event_attr`."""

    NONE = 0
    DISABLED = 1 << 0
    INHERIT = 1 << 1
    PINNED = 1 << 2
    EXCLUDE_KERNEL = 1 << 5
    EXCLUDE_HYPERVISOR = 1 << 6
    MMAP = 1 << 8
    COMM = 1 << 9
    ENABLE_ON_EXEC = 1 << 12
    TASK = 1 << 13
    SAMPLE_ID_ALL = 1 << 18
    USE_CLOCK_ID = 1 << 25


# An event opened on this thread with these flags sleeps here, and wakes in each program that the
# thread starts, at its first instruction. It needs an `anchor`.
IN_CHILDREN = Flag.DISABLED | Flag.INHERIT | Flag.ENABLE_ON_EXEC


def open_event(
    kind: int,
    config: int,
    flags: Flag,
    *,
    thread: int = 0,
    cpu: int = -1,
    period: int = 0,
    sample_type: int = 0,
    read_format: int = 0,
    registers: int = 0,
    stack_bytes: int = 0,
) -> int:
    """A descriptor for an event in user mode, which is all that an ordinary user may watch."""
    number = _SYSTEM_CALL.get(os.uname().machine)
    if number is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    flags |= Flag.EXCLUDE_KERNEL | Flag.EXCLUDE_HYPERVISOR
    fields = kind, _ATTRIBUTES.size, config, period, sample_type, read_format, flags
    packed = _ATTRIBUTES.pack(*fields, registers, stack_bytes, time.CLOCK_MONOTONIC)
    attributes = ctypes.create_string_buffer(packed)
    arguments = map(ctypes.c_long, (thread, cpu, -1, _CLOSE_ON_EXEC))
    descriptor: int = _syscall(ctypes.c_long(number), attributes, *arguments)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def anchor(kind: int, config: int) -> int:
    """An idle event that children do not inherit. Hold one while using IN_CHILDREN.

    When a child's events are an exact copy of its parent's, the kernel may swap the two sets to
    save time. That child's exec would then use up ENABLE_ON_EXEC for all later children.
    """
    return open_event(kind, config, Flag.DISABLED)


def refusal(error: OSError, root: Path = Path("/")) -> str:
    """The cause of an error from `open_event`, and its remedy."""
    if error.errno not in (errno.EACCES, errno.EPERM, errno.ENOSYS):
        return f"perf_event_open failed ({error.strerror})"
    level = read_words(root / "proc/sys/kernel/perf_event_paranoid")
    if not level:
        return "this kernel has no perf_event_open; use one built with CONFIG_PERF_EVENTS"
    if int(level[0]) > 2:
        return (
            f"kernel.perf_event_paranoid is {level[0]}, which forbids perf_event_open; "
            "`sudo sysctl kernel.perf_event_paranoid=2` allows it"
        )
    return (
        "a seccomp filter or security policy forbids perf_event_open; "
        "in Docker, `--cap-add PERFMON` allows it"
    )
