"""Chooses how many calls make a sample, and samples candidates in turn."""

import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from flopline.hardware.host import read_words
from flopline.timing.statistics import FEWEST_SAMPLES

Batch = Callable[[int], float]  # makes that many calls, and gives the seconds that they took

# Long against the clock's cost, and so short that most samples escape other processes.
_SAMPLE_SECONDS = 0.004
_MOST_ROUNDS = 2000
# An interval is worth passing the budget for, up to this many seconds.
_LONGEST_OVERRUN = 30
_FEWEST_SLOW_ROUNDS = 3
_SETTLING_OVERRUN = 4  # times the budget, with the pauses between candidates
_WAKING_MATTERS = 0.2  # to calls of fewer seconds than this


def calibrate(batch: Batch, budget: float) -> int:
    """Warms a candidate up, and gives the number of calls for one sample."""
    target = max(min(_SAMPLE_SECONDS, budget / 20), budget / _MOST_ROUNDS)
    calls, long_enough = 1, 0
    # One long batch may be a late compilation or another process, so it takes two in a row.
    while long_enough < 2:
        seconds = batch(calls)
        if seconds >= target:
            long_enough += 2 if seconds > _LONGEST_OVERRUN / FEWEST_SAMPLES else 1
        else:
            long_enough = 0
            calls = math.ceil(calls * min(10, 1.2 * target / max(seconds, 1e-9)))
    return calls


def interleave(
    batches: Sequence[Batch], calls: Sequence[int], budget: float, settle: Callable[[], bool]
) -> list[list[float]]:
    """Each candidate's seconds per call, round by round. `budget` is the seconds for each.

    The order changes from round to round, so that none always inherits another's caches.
    `settle` lets the last candidate's threads fall asleep, and says whether it had to.
    """
    samples: list[list[float]] = [[] for _ in batches]
    order = list(range(len(batches)))
    shuffle = random.Random().shuffle  # the program's own random state stays as it is
    spent = 0.0  # per candidate
    deadline = time.monotonic() + _SETTLING_OVERRUN * budget * len(batches)
    previous = order[-1]
    while not _enough(len(samples[0]), spent, budget):
        if len(samples[0]) >= FEWEST_SAMPLES and time.monotonic() > deadline:
            break
        shuffle(order)
        for index in order:
            quick = not samples[index] or samples[index][-1] < _WAKING_MATTERS
            if index != previous and settle() and quick:
                _wake(batches[index], calls[index])
            previous = index
            seconds = batches[index](calls[index])
            samples[index].append(seconds / calls[index])
            spent += seconds / len(batches)
    return samples


def _wake(batch: Batch, calls: int) -> None:
    """After a sleep, threads need some milliseconds to spread over the cores again."""
    seconds = 0.0
    while seconds < 5 * _SAMPLE_SECONDS:
        seconds += batch(calls)


def _enough(rounds: int, spent: float, budget: float) -> bool:
    if rounds >= FEWEST_SAMPLES:
        return spent >= budget or rounds >= _MOST_ROUNDS
    if rounds < _FEWEST_SLOW_ROUNDS:
        return False
    return spent / rounds * FEWEST_SAMPLES > max(budget, _LONGEST_OVERRUN)


_LONGEST_SPIN = 0.3
_POLL_SECONDS = 0.002


class Pools:
    """Keeps one candidate's thread pool from slowing the next.

    BLAS and OpenMP threads spin for up to 200 ms after their work. On a machine with no spare
    cores, that makes another library's threads several times slower than they are alone.
    """

    def __init__(self) -> None:
        self._timeouts = 0

    def settle(self) -> bool:
        """Sleeps until this process's other threads do. Says whether any was running."""
        # Threads that outlast every pool's spinning, time after time, are the program's own.
        if self._timeouts >= 2 or not _others_running():
            return False
        deadline = time.monotonic() + _LONGEST_SPIN
        while (running := _others_running()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._timeouts = self._timeouts + 1 if running else 0
        return True


def _others_running() -> bool:
    own = str(threading.get_native_id())
    for task in Path("/proc/self/task").glob("[0-9]*"):
        try:
            state = (task / "stat").read_bytes().rpartition(b") ")[2][:1]
        except OSError:  # the thread has ended
            continue
        if state == b"R" and task.name != own:
            return True
    return False


class QueueClock:
    """Measures how much the calling thread waits for a CPU, from when this is made."""

    def __init__(self) -> None:
        self._start = self._read()

    def share(self) -> float:
        """Of the time for which it was running or ready to."""
        running, queued = (now - then for now, then in zip(self._read(), self._start, strict=True))
        return queued / (running + queued) if queued else 0.0

    @staticmethod
    def _read() -> list[int]:
        words = read_words(Path("/proc/thread-self/schedstat"))  # a kernel may be built without it
        return [int(word) for word in words[:2]] or [0, 0]
