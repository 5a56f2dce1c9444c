"""Measures this machine's ceilings, from many short windows on working sets sized for its caches.

Other work can only slow a kernel down, and seldom hits every window of a millisecond or two.
"""

import math
import os
import sys
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from flopline.errors import FloplineError
from flopline.hardware.host import cgroup_folders, cpu_flags, read_words
from flopline.hardware.kernels import KernelRun, best_kernels, run_on_threads
from flopline.profile.counts import FlopKind
from flopline.profile.hardware import Ceilings, Host, Limits

KIB, MIB = 2**10, 2**20


@dataclass(frozen=True)
class Cache:
    size: int  # bytes in one of them
    count: int  # how many serve the CPUs in question


def caches_of(cpus: list[int], root: Path = Path("/")) -> dict[str, Cache]:
    """The data caches by level, as far as Linux describes them."""
    found: dict[str, dict[str, int]] = {}
    for cpu in cpus:
        for folder in sorted((root / f"sys/devices/system/cpu/cpu{cpu}/cache").glob("index*")):
            level, kind, size, sharers = (
                "".join(read_words(folder / name))
                for name in ("level", "type", "size", "shared_cpu_list")
            )
            if level in ("1", "2", "3") and kind != "Instruction" and size.endswith("K"):
                found.setdefault(f"L{level}", {})[sharers] = int(size[:-1]) * KIB
    return {level: Cache(min(each.values()), len(each)) for level, each in found.items()}


def working_sets(caches: dict[str, Cache], cpus: int, threads: int, memory: int) -> dict[str, int]:
    """Bytes for each of `threads` on `cpus` that fit a level and overflow the one above.

    A level is left out if no such size exists, or if it would not fit in `memory` bytes.
    """

    def share(cache: Cache) -> int:
        """What one thread has of a cache even if the threads are packed closely."""
        return cache.size // min(threads, -(-cpus // cache.count))

    # These two sizes are safe guesses for any 64-bit CPU.
    first = share(caches.get("L1", Cache(32 * KIB, cpus)))
    second = share(caches.get("L2", Cache(256 * KIB, cpus)))
    sets = {"L1": first * 3 // 4, "L2": max(second // 2, 2 * first)}
    if "L3" in caches:
        # A VM shares its L3 with strangers, so stay near the low end.
        sets["L3"] = min(4 * second, second + share(caches["L3"]) // 2)
        if sets["L3"] < 1.25 * second:
            del sets["L3"]
    reachable = sum(cache.size * min(threads, cache.count) for cache in caches.values())
    total = min(max(8 * reachable, 512 * MIB), max(3 * reachable, 2048 * MIB), memory)
    if total >= max(3 * reachable, 64 * MIB):
        sets["DRAM"] = total // threads
    return sets


def spare_memory() -> int:
    """Half of what this process could take without swapping or passing a cgroup's limit."""
    import psutil

    free = [psutil.virtual_memory().available]
    for folder in cgroup_folders("memory"):
        words = read_words(folder / "memory.max") or read_words(folder / "memory.limit_in_bytes")
        if words and words[0].isdigit():
            # Most of the page cache, which counts towards the limit too, would make way.
            stat = read_words(folder / "memory.stat")
            counters = dict(zip(stat[::2], stat[1::2], strict=False))
            free.append(int(words[0]) - int(counters.get("anon", counters.get("total_rss", 0))))
    return max(min(free) // 2, 0)


def window_rates(threads: list[list[float]], window: float) -> list[float]:
    """Calls per second of all threads together, in windows that overlap by half.

    Each thread's list holds its start, then the end of each of its calls.
    """
    start = min(stamps[0] for stamps in threads)
    span = max(stamps[-1] for stamps in threads) - start
    step = min(window, span) / 2
    done = [
        sum(_calls_done(stamps, start + index * step) for stamps in threads)
        for index in range(int(span / step) + 1)
    ]
    return [(late - early) / (2 * step) for early, late in zip(done, done[2:], strict=False)]


def _calls_done(stamps: list[float], time: float) -> float:
    after = bisect_right(stamps, time)
    if after in (0, len(stamps)):
        return max(after - 1, 0)
    return after - 1 + (time - stamps[after - 1]) / (stamps[after] - stamps[after - 1])


def sustained(rates: list[float], spread: float) -> float:
    """The median of the undisturbed windows: those that are within `spread` of the best."""
    floor = (1 - spread) * max(rates)
    return median(rate for rate in rates if rate >= floor)


_ROUNDS = 5  # each kernel is tried this often, at different moments
_RUN_SECONDS = 0.008
_DRAM_RUN_SECONDS = 0.024
_WINDOW_SECONDS = 0.001
_DRAM_WINDOW_SECONDS = 0.003
_CLOCK_SPREAD, _DRAM_SPREAD = 0.1, 0.25  # of undisturbed windows
_LEAST_CPU_SHARE = 0.7
_LARGEST_SPREAD = 0.1


def measure_ceilings(host: Host, tries: int = _ROUNDS, *, one_core: bool = False) -> Ceilings:
    start = time.monotonic()
    cpus = sorted(os.sched_getaffinity(0))
    caches = caches_of(cpus)
    # More threads than the quota pays for would only reach their rate in bursts.
    cores = min(len(cpus), math.ceil(host.cpu_quota or len(cpus)))
    threads = 1 if one_core else cores
    plans = {size: _plan(host, caches, size, tries) for size in (1, threads)}
    with _progress(sum(map(len, plans.values()))) as advance:
        for size, runs in plans.items():
            run_on_threads(runs, [*cpus] if size == len(cpus) else [None] * size, advance)
    rounds = {size: _rates(runs) for size, runs in plans.items()}
    allowance = min(1.0, (host.cpu_quota or threads) / threads)
    return Ceilings(
        one_core=_limits(rounds[1], 1),
        all_cores=_limits(rounds[threads], threads),
        cache_bytes={level: cache.size for level, cache in caches.items()},
        noise=noise(
            min(map(_cpu_share, plans.values())) / allowance,
            [list(map(max, each)) for rates in rounds.values() for each in rates.values()],
        ),
        measuring_seconds=(time.monotonic() - start) / tries,
        one_core_only=threads < cores,
    )


def measure_products(host: Host, threads: int) -> dict[str, dict[str, float]]:
    """The peaks of int8 and of tiles alone, by precision and width."""
    kernels = best_kernels("products", host.supported, cpu_flags())
    if runs := [KernelRun(*each, _RUN_SECONDS) for _ in range(_ROUNDS) for each in kernels.items()]:
        run_on_threads(runs, [None] * threads, lambda: None)
    return _peaks(_rates(runs))


def _plan(host: Host, caches: dict[str, Cache], threads: int, tries: int) -> list[KernelRun]:
    flags = cpu_flags()
    arithmetic = best_kernels("arithmetic", host.supported, flags)
    arithmetic |= best_kernels("products", host.supported, flags)
    streams = best_kernels("streams", host.supported, flags)
    if not arithmetic:
        raise FloplineError(
            f"this CPU is {host.architecture}, and ceilings are measured on x86-64 or AArch64"
        )
    sizes = working_sets(caches, host.allowed_cpus, threads, spare_memory())
    starting = 4e-5 * threads  # threads leave a barrier one after another
    runs = []
    for _ in range(tries):
        runs += [KernelRun(*each, _RUN_SECONDS + starting) for each in arithmetic.items()]
        for level, size in sizes.items():
            seconds = (_DRAM_RUN_SECONDS if level == "DRAM" else _RUN_SECONDS) + starting
            runs += [KernelRun(*each, seconds, level, size) for each in streams.items()]
    return runs


# By (kernel's name, level): the rate in each window of each round.
Rates = dict[tuple[str, str | None], list[list[float]]]


def _rates(runs: list[KernelRun]) -> Rates:
    rates: Rates = defaultdict(list)
    for run in runs:
        window = _DRAM_WINDOW_SECONDS if run.level == "DRAM" else _WINDOW_SECONDS
        units = run.units_per_call
        rates[run.name, run.level].append(
            [units * calls for calls in window_rates(run.stamps, window)]
        )
    return rates


def _peaks(rates: Rates) -> dict[str, dict[str, float]]:
    peaks: dict[str, dict[str, float]] = {}
    for (name, level), rounds in rates.items():
        if level is None:
            precision, width = FlopKind.from_key(name)
            windows = [rate for each in rounds for rate in each]
            # A clock that boosts for one window is no peak that a line could hold.
            peaks.setdefault(precision, {})[width] = sustained(windows, _CLOCK_SPREAD)
    return peaks


def _limits(rates: Rates, threads: int) -> Limits:
    peaks = _peaks(rates)
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for (name, level), rounds in rates.items():
        if level is not None and (name, level) == ("triad", "DRAM"):
            # As in STREAM, the best try counts. One window may only have filled the last cache.
            patterns[name][level] = max(sustained(each, _DRAM_SPREAD) for each in rounds)
        elif level is not None:
            patterns[name][level] = max(map(max, rounds))
    integers = peaks.pop("int8", {})
    return Limits(threads, peaks, patterns["triad"], patterns["read"], patterns["update"], integers)


def _cpu_share(runs: list[KernelRun]) -> float:
    """The part of their planned time for which the threads had a CPU."""
    had = sum(sum(run.cpu_seconds) for run in runs)
    return had / sum(stamps[-1] - stamps[0] for run in runs for stamps in run.stamps)


def noise(cpu_share: float, rounds: list[list[float]]) -> str | None:
    """Why a measurement cannot be trusted. `rounds` has each kernel's best rate in each round."""
    if cpu_share < _LEAST_CPU_SHARE:
        return f"other work left the kernels only {cpu_share:.0%} of their CPU time"
    spread = median(1 - median(rates) / max(rates) for rates in rounds)
    if spread > _LARGEST_SPREAD:
        return f"repeats of one kernel typically fell {spread:.0%} short of its best"
    return None


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and otherwise one line."""
    from rich.console import Console
    from rich.progress import Progress

    text = "flopline: measuring this machine's ceilings (a few seconds)"
    console = Console(stderr=True)
    if not console.is_terminal:
        print(text, file=sys.stderr, flush=True)
        yield lambda: None
        return
    with Progress(console=console, transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(text, total=total)
        yield lambda: progress.advance(task)
