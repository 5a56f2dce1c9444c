"""The clock of the sample engine."""

import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from flopline.capture import perf
from flopline.capture.sampling.family import Family
from flopline.capture.sampling.pacing import Load, Pacer, punctual
from flopline.capture.sampling.process import Charge, WatchedProcess
from flopline.capture.sampling.rings import Rings
from flopline.capture.sampling.tracer import Tracer
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder

_CHORES_EVERY = 0.1  # seconds
_READING = 0.0005  # seconds into a tick; a later sample may not be of the stacks that it read
_SELECT_LIMIT = 1024

# Hears, after each tick, where each process spent its CPU time.
Listener = Callable[[list[tuple[WatchedProcess, list[Charge]]]], None]


class Sampler:
    """Call `prepare` and start the target, or `attach` to it; then `watch`."""

    def __init__(self, builder: Builder, user_code: UserCode, *, keep_code: bool = True) -> None:
        self.family = Family(builder, user_code, keep_code=keep_code)
        self.source: Rings | Tracer = Tracer(self.family)
        self.no_rings: str | None = None  # why the source is ptrace
        self.listeners: list[Listener] = []
        self.ticks = 0
        self.started = self.now = time.monotonic()
        self._chores_due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.source.close()
        self.family.close()

    def prepare(self, threads: list[int] | None = None, *, registers: bool = False) -> None:
        """`registers` are those of x86-64, and tell how far each line's data is spread."""
        try:
            self.source = Rings(self.family, threads, registers=registers)
        except OSError as error:
            self.no_rings = perf.refusal(error)

    def attach(self, pid: int) -> None:
        self.family.add(pid, time.monotonic())
        self.family.look_around()
        self.prepare([tid for process in self.family.everyone for tid in process.threads])
        for process in self.family.everyone:
            process.reload_mappings()
            process.examine()

    def watch(self, pid: int, finished: Callable[[], bool], seconds: float = float("inf")) -> None:
        """Samples until `finished` says so, or for that long."""
        self.started = self.now = time.monotonic()
        if not self.family.everyone:
            self.family.add(pid, self.started)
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
        starts = (each.started for each in self.family.living.values() if each.is_python)
        return self.now - max(starts, default=self.started)

    def _tick(self, due: float, *, read_stacks: bool) -> Load:
        before, self.now = self.now, time.monotonic()
        elapsed, late = self.now - before, self.now - due
        self.ticks += 1
        living = self.family.living
        if read_stacks:
            for process in living.values():
                process.read_stacks()
        self.source.poll(self.now + _READING)
        period = self.source.period
        threads = [thread for each in living.values() for thread in each.threads.values()]
        samples = sum(thread.working_samples for thread in threads)
        charges = [(each, each.settle(self.now, elapsed, period, late)) for each in living.values()]
        for listener in self.listeners:
            listener(charges)
        self.family.bury()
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
