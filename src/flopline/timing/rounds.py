"""Turns functions and statements into candidates: things to call once, or in a bare loop."""

import ast
import linecache
import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

from flopline.hardware.host import read_words
from flopline.timing.statistics import FEWEST_SAMPLES


@dataclass(frozen=True)
class Candidate:
    name: str
    call: Callable[[], object]
    loop: Callable[[int], None]


def from_function(name: str, function: Callable[..., object], *arguments: object) -> Candidate:
    namespace = {"function": function} | {f"a{i}": each for i, each in enumerate(arguments)}
    # Each gets code of its own, because the interpreter specialises a call site for its callee.
    return _compile(name, f"function({', '.join(list(namespace)[1:])})", "<timeit>", namespace)


def from_statement(statement: str, label: str, namespace: dict[str, Any]) -> Candidate:
    """Its result is the value of its last line, if that is an expression."""
    _remember(statement, label)
    return _compile(statement, statement, label, namespace)


def run_setup(source: str, namespace: dict[str, Any]) -> None:
    _remember(source, "<setup>")
    exec(compile(source, "<setup>", "exec", dont_inherit=True), namespace)


def _remember(source: str, label: str) -> None:
    """Lets tracebacks quote the source. An entry with no modification time never goes stale."""
    linecache.cache[label] = (len(source), None, (source + "\n").splitlines(True), label)


_TEMPLATE = """
def _bind(_repeat, {names}):
    def statement():
        {share}
    def statement_in_loop(_calls):
        {share}
        for _call in _repeat(None, _calls):
            pass
    return statement, statement_in_loop
"""


def _compile(name: str, source: str, label: str, namespace: dict[str, Any]) -> Candidate:
    """A name that the statement assigns starts from the setup's value, and is then its own."""
    compile(source, label, "exec", dont_inherit=True)  # refuses a stray `return` or `break`
    body = ast.parse(source, label).body
    assigned = [each for each in _assigned_names(body, label) if each in namespace]
    names = ", ".join(assigned)
    module: Any = ast.parse(
        _TEMPLATE.format(names=names, share=f"nonlocal {names}" if names else "pass")
    )
    for node in ast.walk(module):
        if hasattr(node, "lineno"):  # an interrupt may land here, and a traceback then quotes it
            vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    once, looped, _ = module.body[0].body
    looped.body[-1].body += body
    once.body += body
    if body and isinstance(body[-1], ast.Expr):
        once.body[-1] = ast.copy_location(ast.Return(body[-1].value), body[-1])
    defined: dict[str, Any] = {}
    exec(compile(module, label, "exec", dont_inherit=True), namespace, defined)
    return Candidate(name, *defined["_bind"](repeat, *(namespace[each] for each in assigned)))


def _assigned_names(body: list[ast.stmt], label: str) -> set[str]:
    module: Any = ast.parse("def statement(): pass")
    module.body[0].body += body
    defined: dict[str, Any] = {}
    exec(compile(module, label, "exec", dont_inherit=True), defined)
    code = defined["statement"].__code__
    return {*code.co_varnames, *code.co_cellvars}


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
