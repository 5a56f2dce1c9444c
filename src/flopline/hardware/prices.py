"""Measures what single steps cost on this machine, with the kernels of native/kernels/prices.c."""

import ctypes
import mmap
import os
from contextlib import suppress
from itertools import pairwise

from flopline.hardware.host import cpu_flags
from flopline.hardware.kernels import Job, Kernel, best_kernels, fill, stamp
from flopline.hardware.measure import caches_of, spare_memory, working_sets
from flopline.profile.hardware import Host, Prices

_SECONDS = 0.002  # for each try of a kernel
_TRIES = 3
_REPEATS = 4000
_LARGEST_SET = 2**28  # bytes


def measure_prices(host: Host) -> Prices:
    steps, dividers, accesses = (
        best_kernels(table, host.supported, cpu_flags())
        for table in ("prices", "dividers", "accesses")
    )
    # Other work can only slow a kernel down, so each is tried at several moments.
    tries = [
        {name: _cost(each) for name, each in (steps | dividers).items()} for _ in range(_TRIES)
    ]
    least = {name: min(each[name] for each in tries) for name in tries[0]}
    by_operation: dict[str, dict[str, float]] = {"divide": {}, "root": {}}
    for name in dividers:
        operation, _, kind = name.partition("/")
        by_operation[operation][kind] = least[name]
    return Prices(**{name: least[name] for name in steps}, **by_operation, **_lines(host, accesses))  # type: ignore[arg-type]


def _lines(host: Host, kernels: dict[str, Kernel]) -> dict[str, dict[str, float]]:
    """For each way of reaching a cache line, its cost by the level that holds it."""
    caches = caches_of(sorted(os.sched_getaffinity(0)))
    sizes = working_sets(caches, host.allowed_cpus, 1, spare_memory())
    if "DRAM" in sizes:
        sizes["DRAM"] = min(
            sizes["DRAM"], max([_LARGEST_SET, *(4 * each.size for each in caches.values())])
        )
    words = {level: 1 << (size // 8).bit_length() - 1 for level, size in sizes.items()}
    costs: dict[str, dict[str, float]] = {name: {} for name in kernels}
    with mmap.mmap(-1, 8 * max(words.values()), flags=mmap.MAP_PRIVATE) as memory:
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)  # as NumPy asks for its large arrays
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        for level, length in sorted(words.items(), key=lambda each: -each[1]):
            fill(address, length)
            for name, kernel in kernels.items():
                costs[name][level] = min(_cost(kernel, address, length) for _ in range(_TRIES))
    return costs


def _cost(kernel: Kernel, address: int | None = None, length: int = 0) -> float:
    """Seconds for one step."""
    job = Job(a=address, length=length, repeats=_REPEATS)
    calls = sorted(end - start for start, end in pairwise(stamp(kernel, job, _SECONDS)))
    return float(calls[len(calls) // 4] / (_REPEATS * kernel.units))
