"""The sampler's clock. Ticks are spaced to cost the target little, even with no spare core."""

import ctypes
import math
import os
import random
import select
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, Self

from flopline.capture import perf
from flopline.capture.sampling.process_tree import Charge, ProcessTree, WatchedProcess
from flopline.capture.sampling.ptrace import Tracer
from flopline.capture.sampling.rings import Rings
from flopline.capture.user_code import UserCode
from flopline.hardware.host import cpu_quota
from flopline.profile.builder import Builder

_SHORTEST, _LONGEST = 0.002, 0.25  # seconds between ticks
# Ticks may use these shares of one core.
_BUDGET = 0.018
_SPARE_BUDGET = 0.08  # more, while a core is spare and the target is not kept waiting for one
_EARLY_BUDGET, _EARLY_SECONDS = 0.14, 2.0  # more, while a core is idle: a short run needs many
_NEW_PROCESS_BUDGET = 0.08  # more, while a pool's processes are new, and may not live long
_MOST_BUDGET = 0.5
_MOST_QUEUED = 0.03  # of the wall time
_SMOOTHING = 8  # ticks
_SWITCHING = 0.0003  # seconds to wake, drain and sleep; too many do less harm than too few

_SET_TIMER_SLACK = 29
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SCHED_ATTRIBUTES = struct.Struct("=IIQiIQ16x")  # size, policy, flags, nice, priority, slice
_SHORTEST_SLICE = 100_000  # nanoseconds


@contextmanager
def punctual() -> Iterator[None]:
    """Asks to be woken on time. A tick that waits for the target to sleep finds it sleeping.

    Children inherit these settings, so enter this only once the target has started.
    """
    _schedule(slack=1, time_slice=_SHORTEST_SLICE)
    try:
        yield
    finally:
        _schedule(slack=0, time_slice=0)


def _schedule(slack: int, time_slice: int) -> None:
    """0 restores a default. Linux heeds the slice from 6.12, and a refusal does no harm."""
    libc, word = ctypes.CDLL(None), ctypes.c_ulong
    libc.prctl(_SET_TIMER_SLACK, word(slack))
    number = _SCHED_SETATTR.get(os.uname().machine)
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        fields = _SCHED_ATTRIBUTES.size, os.SCHED_OTHER, 0, nice, 0, time_slice
        libc.syscall(word(number), word(0), _SCHED_ATTRIBUTES.pack(*fields), word(0))


class Load(NamedTuple):
    """What a tick found, in seconds since the one before."""

    elapsed: float
    used: float  # CPU time
    working: float  # that without spinning threads, which lose nothing to us
    queued: float  # the longest that a Python thread waited for a CPU
    processes: float = 1  # that ran


class Pacer:
    def __init__(self) -> None:
        self._cpus = min(len(os.sched_getaffinity(0)), cpu_quota() or math.inf)
        self._spent = time.thread_time()
        self._cost = 0.0002  # CPU seconds for a tick
        self._load = Load(_SHORTEST, _SHORTEST, _SHORTEST, 0.0)
        self.pause = 0.0  # for which the last tick seems to have kept the target from its CPU

    def ticked(self, load: Load, draining: float) -> None:
        """`draining` is all our CPU time so far for samples, which fewer ticks would not save."""
        before, self._spent = self._spent, time.thread_time() - draining
        cost = self._spent - before
        # One slow tick, as when a library is first examined, must not blind us for long.
        self._cost = _smoothed(self._cost, min(cost, 4 * self._cost))
        self._load = Load(*map(_smoothed, self._load, load))
        self.pause = cost + _SWITCHING if load.queued > self._cost / 2 else 0.0

    def interval(self, age: float, youngest_age: float) -> float:
        """It is uneven, so that ticks cannot keep step with a loop of the target's."""
        load = self._load
        # Each busy process adds to a tick's cost, and bears only its part of it.
        processes = max(min(load.processes, self._cpus), 1)
        budget = min(_BUDGET * processes, _MOST_BUDGET)
        if load.processes > 1:
            budget += _NEW_PROCESS_BUDGET * math.exp(-youngest_age / _EARLY_SECONDS)
        if self._spare(load.used) > 0.5:
            budget += _EARLY_BUDGET * math.exp(-age / _EARLY_SECONDS)
        if load.queued < _MOST_QUEUED * load.elapsed:
            # None with under a tenth of a core to spare, and all from half of one.
            budget += _SPARE_BUDGET * min(max((self._spare(load.working) - 0.1) / 0.4, 0), 1)
        return min(max(self._cost / budget, _SHORTEST), _LONGEST) * random.uniform(0.6, 1.4)

    def _spare(self, seconds: float) -> float:
        return self._cpus - max(seconds / self._load.elapsed, 1)


def _smoothed(known: float, new: float) -> float:
    return known + (new - known) / _SMOOTHING


_CHORES_EVERY = 0.1  # seconds
_READING = 0.0005  # seconds into a tick; a later sample may not be of the stacks that it read
_SELECT_LIMIT = 1024

# Hears, after each tick, where each process spent its CPU time.
Listener = Callable[[list[tuple[WatchedProcess, list[Charge]]]], None]


class Sampler:
    """Call `prepare` and start the target, or `attach` to it; then `watch`."""

    def __init__(self, builder: Builder, user_code: UserCode, *, keep_code: bool = True) -> None:
        self.tree = ProcessTree(builder, user_code, keep_code=keep_code)
        self.source: Rings | Tracer = Tracer(self.tree)
        self.no_rings: str | None = None  # why the source is ptrace
        self.listeners: list[Listener] = []
        self.read_stacks: Callable[[WatchedProcess], None] = WatchedProcess.read_stacks
        self.ticks = 0
        self.started = self.now = time.monotonic()
        self._chores_due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.source.close()
        self.tree.close()

    def prepare(
        self, threads: list[int] | None = None, *, registers: bool = False, stacks: bool = False
    ) -> None:
        """`registers` tell how far each line's data is spread."""
        try:
            self.source = Rings(self.tree, threads, registers=registers, stacks=stacks)
        except OSError as error:
            self.no_rings = perf.refusal(error)

    def attach(self, pid: int, *, registers: bool = False) -> None:
        self.tree.add(pid, time.monotonic())
        self.tree.scan_proc()
        self.prepare(
            [tid for process in self.tree.everyone for tid in process.threads],
            registers=registers,
            stacks=True,
        )
        for process in self.tree.everyone:
            process.reload_mappings()
            process.examine()

    def watch(self, pid: int, finished: Callable[[], bool], seconds: float = float("inf")) -> None:
        """Samples until `finished` says so, or for that long."""
        self.started = self.now = time.monotonic()
        if not self.tree.everyone:
            self.tree.add(pid, self.started)
        end = self.started + seconds
        pacer = Pacer()
        with punctual(), _end_of(pid) as ending:
            while self.now < end:
                wanted = self.now + pacer.interval(self.now - self.started, self._youngest_age())
                due = self.source.aligned(wanted, pacer.pause)
                select.select(ending, [], [], max(min(due, end) - time.monotonic(), 0))
                if finished():
                    break
                pacer.ticked(self._tick(due, read_stacks=True), self.source.draining)
            self._tick(end, read_stacks=False)

    def _youngest_age(self) -> float:
        """Of the Python processes, since each starts on lines of its own."""
        starts = (each.started for each in self.tree.living.values() if each.is_python)
        return self.now - max(starts, default=self.started)

    def _tick(self, due: float, *, read_stacks: bool) -> Load:
        before, self.now = self.now, time.monotonic()
        elapsed, late = self.now - before, self.now - due
        self.ticks += 1
        living = self.tree.living
        if read_stacks:
            for process in living.values():
                self.read_stacks(process)
        self.source.poll(self.now + _READING)
        if read_stacks:
            self.tree.note_waits(elapsed)
        period = self.source.period
        threads = [thread for each in living.values() for thread in each.threads.values()]
        samples = sum(thread.working_samples for thread in threads)
        charges = [(each, each.settle(self.now, elapsed, period, late)) for each in living.values()]
        for listener in self.listeners:
            listener(charges)
        self.tree.reap()
        for process in living.values():
            process.examine()
        if self.now > self._chores_due:
            self._chores_due = self.now + min(self.now - self.started, _CHORES_EVERY)
            for thread in threads:
                thread.note_affinity()
        used = sum(seconds for _, each in charges for _, seconds in each)
        queued = max((thread.queued for thread in threads if thread.walk), default=0.0)
        busy = sum(bool(each) for _, each in charges)
        return Load(elapsed, used, samples * period if period else used, queued, busy)


@contextmanager
def _end_of(pid: int) -> Iterator[list[int]]:
    """Descriptors to wait on. With none, as before Linux 5.3, the next tick notices the end."""
    with ExitStack() as stack:
        descriptors = []
        with suppress(AttributeError, OSError):
            stack.callback(os.close, descriptor := os.pidfd_open(pid))
            descriptors = [descriptor] if descriptor < _SELECT_LIMIT else []
        yield descriptors
