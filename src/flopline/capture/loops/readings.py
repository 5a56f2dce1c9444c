"""Reads the gauges of the whole process, and keeps a loop's readings in bounded memory."""

import os
import resource
import sys
import time
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import zip_longest
from typing import get_args

from flopline.hardware.host import cgroup_folders
from flopline.profile.loops import Metric

MOST_READINGS = 256
_MISSING = -1
_PAGE = resource.getpagesize()
_COLUMN: dict[Metric, int] = {name: column for column, name in enumerate(get_args(Metric))}
_IN_NANOSECONDS = ("seconds", "thread_cpu", "process_cpu", "runnable", "pace")


@contextmanager
def unless_system_fails() -> Iterator[None]:
    """Like `suppress(OSError)`, but lets through the TimeoutError of a signal handler."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise


def _read(path: str) -> bytes:
    """No descriptor stays open, so the program's own are numbered as always."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def _time_fixed_work() -> int:
    """Nanoseconds for a fixed piece of work, which tell a slower machine from a slower loop."""
    times = []
    for _ in range(4):
        start = time.perf_counter_ns()
        sum(range(200))
        times.append(time.perf_counter_ns() - start)
    return min(times)


def process_gauges() -> dict[Metric, int]:
    """Times are in nanoseconds. A gauge that cannot be read is absent."""
    gauges: dict[Metric, int] = {
        "python_blocks": sys.getallocatedblocks(),
        "preempted": resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw,
        "pace": _time_fixed_work(),
    }
    with unless_system_fails():  # as when the program has run out of descriptors
        fields = _read("/proc/self/stat").rpartition(b")")[2].split()
        threads, _, _, virtual, pages = map(int, fields[17:22])  # proc(5) numbers them from 20
        gauges |= {"threads": threads, "virtual": virtual, "resident": pages * _PAGE}
        # From Linux 6.2 the folder's size is the count. A listing includes its own descriptor.
        gauges["files"] = os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd")) - 1
        gauges["runnable"] = int(_read("/proc/thread-self/schedstat").split()[1])
    return gauges


def _words(path: str) -> list[bytes]:
    words = []
    with unless_system_fails():
        words = _read(path).split()
    return words


@cache
def cgroup_limits() -> list[int]:
    names = ("memory.max", "memory.limit_in_bytes")
    paths = [str(folder / name) for folder in cgroup_folders("memory") for name in names]
    return [int(word) for path in paths for word in _words(path) if word.isdigit()]


def memory_limit() -> int | None:
    """The resident size at which the machine, a cgroup or `ulimit -v` will refuse more."""
    sizes, memory = _words("/proc/self/statm"), _words("/proc/meminfo")
    if not sizes or b"MemAvailable:" not in memory:
        return None
    virtual, resident = int(sizes[0]) * _PAGE, int(sizes[1]) * _PAGE
    limits = [resident + 1024 * int(memory[memory.index(b"MemAvailable:") + 1]), *cgroup_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(resident + address_space - virtual)
    return min(limits)


def file_limit() -> int | None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return None if limit == resource.RLIM_INFINITY else limit


class Series:
    """A reading is one array, so that what it adds to the program's heap is known.

    It holds the gauges, the number of device counters, those counters, and the tracker's counters.
    """

    def __init__(self) -> None:
        self._rows: list[array[int]] = []
        self.own_bytes = 0

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self, gauges: Mapping[Metric, int], devices: Sequence[int], counters: "array[int]"
    ) -> None:
        head = [*(gauges.get(name, _MISSING) for name in _COLUMN), len(devices), *devices]
        if self._rows and self._rows[-1][0] >= head[0]:
            return
        self._rows.append(array("q", head) + counters)
        self.own_bytes += 8 * len(self._rows[-1])
        if len(self._rows) >= MOST_READINGS:
            self._thin()

    def _thin(self) -> None:
        """Keeps readings evenly spaced. Totals are cumulative, so no time or count is lost."""
        spacing = self._rows[-1][0] / (MOST_READINGS // 2)
        first_in_each = {int(row[0] / spacing): row for row in reversed(self._rows[:-1])}
        self._rows = [*reversed(first_in_each.values()), self._rows[-1]]
        self.own_bytes = 8 * sum(map(len, self._rows))

    def latest(self, name: Metric) -> int:
        """-1 if it could not be read."""
        return self._rows[-1][_COLUMN[name]]

    def growth(self, name: Metric, since: float) -> int:
        """By how much a gauge has grown since that fraction of the iterations."""
        last, column = self._rows[-1], _COLUMN[name]
        earlier = (row for row in reversed(self._rows) if row[0] <= since * last[0])
        then = next(earlier, self._rows[0])
        return 0 if _MISSING in (then[column], last[column]) else last[column] - then[column]

    def gauges(self) -> dict[Metric, list[float]]:
        """Those that were ever read. A gap takes the value before it; a leading gap, the first."""
        columns: dict[Metric, list[float]] = {}
        for name, column in _COLUMN.items():
            values = [row[column] for row in self._rows]
            known = next((value for value in values if value != _MISSING), None)
            if known is not None:
                filled = [known := (known if value == _MISSING else value) for value in values]
                columns[name] = [v / 1e9 for v in filled] if name in _IN_NANOSECONDS else [*filled]
        return columns

    def device_counters(self) -> Iterator[tuple[int, ...]]:
        """The history of each device counter."""
        start = len(_COLUMN) + 1
        parts = (row[start : start + row[start - 1]] for row in self._rows)
        return zip_longest(*parts, fillvalue=0)

    def host_counters(self) -> Iterator[tuple[int, ...]]:
        """The history of each of the tracker's counters."""
        start = len(_COLUMN) + 1
        return zip_longest(*(row[start + row[start - 1] :] for row in self._rows), fillvalue=0)
