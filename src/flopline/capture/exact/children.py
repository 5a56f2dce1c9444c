"""Tells whether the processes below this one did work, which a `count()` block cannot see."""

import os
import time
from contextlib import suppress

from flopline.capture import procfs

_IDLE_NANOSECONDS = 1_000_000  # a helper that only wakes up takes less


def cpu_times() -> dict[int, int]:
    """The nanoseconds that each has run, by its id."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # the quick way to learn that there are none
        return {}
    times, parents = {}, [os.getpid()]
    for parent in parents:
        for pid in filter(procfs.is_alive, procfs.children(parent, procfs.threads(parent))):
            parents.append(pid)
            with suppress(OSError):
                times[pid] = time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid gives
    return times


def have_worked(before: dict[int, int]) -> bool:
    """One that has ended since may have."""
    now = cpu_times() if before else {}
    return any(pid not in now or now[pid] - before[pid] > _IDLE_NANOSECONDS for pid in before)
