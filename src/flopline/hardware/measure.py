"""Measures this machine's ceilings, from many short windows.

Other work can only slow a kernel down, and seldom hits every window of a millisecond or two.
"""

import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

from flopline.errors import FloplineError
from flopline.hardware.caches import Cache, caches_of, spare_memory, working_sets
from flopline.hardware.host import cpu_flags
from flopline.hardware.kernels import best_kernels
from flopline.hardware.rates import sustained, window_rates
from flopline.hardware.team import Trial, run_trials
from flopline.profile.ceilings import Ceilings, Limits
from flopline.profile.counts import FlopKind
from flopline.profile.host import Host

_ROUNDS = 5  # each kernel is tried this often, at different moments
_TRIAL_SECONDS = 0.008
_DRAM_TRIAL_SECONDS = 0.024
_WINDOW_SECONDS = 0.001
_DRAM_WINDOW_SECONDS = 0.003
_CLOCK_SPREAD, _DRAM_SPREAD = 0.1, 0.25  # of undisturbed windows
_LEAST_CPU_SHARE = 0.7
_LARGEST_SPREAD = 0.1


def measure_ceilings(host: Host, tries: int = _ROUNDS) -> Ceilings:
    start = time.monotonic()
    cpus = sorted(os.sched_getaffinity(0))
    caches = caches_of(cpus)
    # More threads than the quota pays for would only reach their rate in bursts.
    threads = min(len(cpus), math.ceil(host.cpu_quota or len(cpus)))
    plans = {size: _plan(host, caches, size, tries) for size in (1, threads)}
    with _progress(sum(map(len, plans.values()))) as advance:
        for size, trials in plans.items():
            run_trials(trials, [*cpus] if size == len(cpus) else [None] * size, advance)
    rounds = {size: _rates(trials) for size, trials in plans.items()}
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
    )


def _plan(host: Host, caches: dict[str, Cache], threads: int, tries: int) -> list[Trial]:
    flags = cpu_flags()
    arithmetic = best_kernels("arithmetic", host.supported, flags)
    streams = best_kernels("streams", host.supported, flags)
    if not arithmetic:
        raise FloplineError(
            f"this CPU is {host.architecture}, and ceilings are measured on x86-64 or AArch64"
        )
    sizes = working_sets(caches, host.allowed_cpus, threads, spare_memory())
    starting = 4e-5 * threads  # threads leave a barrier one after another
    trials = []
    for _ in range(tries):
        trials += [Trial(*each, _TRIAL_SECONDS + starting) for each in arithmetic.items()]
        for level, size in sizes.items():
            seconds = (_DRAM_TRIAL_SECONDS if level == "DRAM" else _TRIAL_SECONDS) + starting
            trials += [Trial(*each, seconds, level, size) for each in streams.items()]
    return trials


# By (kernel's name, level): the rate in each window of each round.
Rates = dict[tuple[str, str | None], list[list[float]]]


def _rates(trials: list[Trial]) -> Rates:
    rates: Rates = defaultdict(list)
    for trial in trials:
        window = _DRAM_WINDOW_SECONDS if trial.level == "DRAM" else _WINDOW_SECONDS
        units = trial.units_per_call
        rates[trial.name, trial.level].append(
            [units * calls for calls in window_rates(trial.stamps, window)]
        )
    return rates


def _limits(rates: Rates, threads: int) -> Limits:
    peaks: dict[str, dict[str, float]] = {}
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for (name, level), rounds in rates.items():
        windows = [rate for each in rounds for rate in each]
        if level is None:
            precision, width = FlopKind.from_key(name)
            # A clock that boosts for one window is no peak that a line could hold.
            peaks.setdefault(precision, {})[width] = sustained(windows, _CLOCK_SPREAD)
        elif (name, level) == ("triad", "DRAM"):
            # As in STREAM, the best try counts. One window may only have filled the last cache.
            patterns[name][level] = max(sustained(each, _DRAM_SPREAD) for each in rounds)
        else:
            patterns[name][level] = max(windows)
    return Limits(threads, peaks, patterns["triad"], patterns["read"], patterns["update"])


def _cpu_share(trials: list[Trial]) -> float:
    """The part of their planned time for which the threads had a CPU."""
    had = sum(sum(trial.cpu_seconds) for trial in trials)
    return had / sum(stamps[-1] - stamps[0] for trial in trials for stamps in trial.stamps)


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
