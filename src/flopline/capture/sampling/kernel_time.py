"""The part of a thread's CPU time that the kernel had, and the page faults behind it.

An ordinary user may not sample the kernel. But /proc says how long a thread has been there and how
many faults it took, and a sample that is overdue says that it is there now.
"""

import math
import mmap
import operator
import os
from typing import NamedTuple

FAULT_PERIOD = 31  # a prime, so as not to keep step with the pages of an array
_STAT_TICK = 1 / os.sysconf("SC_CLK_TCK")  # seconds; /proc is up to one behind
# In /proc/PID/stat, counting from the state.
_MINOR, _MAJOR, _SYSTEM, _MAPPED, _RESIDENT = 7, 9, 12, 20, 21
_HUGE_PAGE = 1 << 21
_MOST_OWED = 0.1  # seconds that may be carried over to later ticks
# Kernel time goes to memory only as far as faults and unmapping can have taken that long. These
# prices are some times the usual ones, since a hypervisor can have faults of its own to serve.
_FAULT_SECONDS, _BYTE_SECONDS, _FREED_BYTE_SECONDS = 1.6e-5, 5e-9, 2e-10
_USUAL = 0.05  # of those: for faults inside a system call, whose other work must not be hidden
_NEW = 0.05  # seconds for which the faults after a new mapping may be huge ones
_RECENT = 0.01  # seconds for which a fault still explains kernel time


class Faults(NamedTuple):
    number: int = 0
    bytes: int = 0  # that they mapped
    growth: int = 0  # those of the bytes that made the process larger than ever before

    def plus(self, other: "Faults") -> "Faults":
        return Faults(*map(operator.add, self, other))


class KernelTime:
    def __init__(self) -> None:
        self.huge_bytes = 0  # beyond one small page each, in the faults sampled since `read`
        self.faulted_at = -math.inf  # the last fault that was sampled
        self.in_call = False  # its latest faults were inside system calls
        self._counts: tuple[int, int, int, int] | None = None
        self._newly_mapped = 0.0  # bytes
        self._read_at = 0.0
        self._known_fault = -math.inf  # `faulted_at`, at the last reading
        self._unsampled = 0  # faults since the last that was sampled
        self._page_bytes = 0.0  # beyond a small page, in the last fault that was sampled
        self._owed = 0.0  # seconds in the kernel that no tick has been charged with
        self._memory = 0.0  # the most seconds that recent faults and unmapping can explain
        self._faults = Faults()
        self._largest = 0  # bytes that the process has had

    def read(self, stat: bytes, now: float) -> None:
        """Catches up with the thread's line in /proc."""
        fields = stat.rpartition(b") ")[2].split(None, _RESIDENT + 1)
        if len(fields) <= _RESIDENT:
            return
        counts = (
            int(fields[_MINOR]) + int(fields[_MAJOR]),
            int(fields[_SYSTEM]),
            int(fields[_RESIDENT]) * mmap.PAGESIZE,
            int(fields[_MAPPED]),
        )
        before, self._counts = self._counts or counts, counts
        faults, ticks, grown = counts[0] - before[0], counts[1] - before[1], counts[2] - before[2]
        self._owed = min(self._owed, _MOST_OWED) + max(ticks, 0) * _STAT_TICK
        self._memory *= math.exp((self._read_at - now) / _RECENT)
        self._newly_mapped *= math.exp((self._read_at - now) / _NEW)
        self._newly_mapped = max(self._newly_mapped + counts[3] - before[3], 0)
        self._memory += max(-grown, 0) * _FREED_BYTE_SECONDS
        # The event sees only the faults of user code, one in FAULT_PERIOD, and a reading late.
        if self.faulted_at > self._known_fault:
            self._known_fault = self.faulted_at
            self._unsampled, self._page_bytes = 0, self.huge_bytes / FAULT_PERIOD
        self.in_call = self.faulted_at > 0 and self._unsampled > 2 * FAULT_PERIOD
        self._unsampled += faults
        self._read_at = now
        growth = max(counts[2] - max(self._largest, before[2]), 0)
        self._largest = max(self._largest, counts[2])
        if faults > 0 or self.huge_bytes:
            faults = max(faults, 0)
            fresh = faults * mmap.PAGESIZE + self.huge_bytes
            self._faults = self._faults.plus(Faults(faults, fresh, growth))
            # Sampled faults and the process's size tell of huge pages late, and in leaps.
            filled = min(faults * _HUGE_PAGE, self._newly_mapped)
            unseen = 0 if self.in_call else max(filled, faults * self._page_bytes)
            mapped = max(fresh, grown, unseen)
            most = faults * _FAULT_SECONDS + mapped * _BYTE_SECONDS
            self._memory += _USUAL * most if self.in_call else most
        self.huge_bytes = 0

    def take_faults(self) -> Faults:
        faults, self._faults = self._faults, Faults()
        return faults

    def take(self, most: float, *, certain: bool = False) -> tuple[float, float]:
        """Of `most` seconds that the kernel may have had: those for memory, and for other calls."""
        if self._counts is None and not certain:
            return 0.0, 0.0
        seconds = most if certain else max(min(most, self._owed + _STAT_TICK), 0.0)
        self._owed = max(self._owed - seconds, -_STAT_TICK)
        memory = min(seconds, self._memory)
        self._memory -= memory
        return memory, seconds - memory
