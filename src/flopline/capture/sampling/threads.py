"""One thread of the target: what the scheduler says of it, and where its time went."""

import os
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from flopline.capture.procfs import OpenFile, state_in
from flopline.capture.sampling.address_space import Mapping
from flopline.capture.sampling.blocking import Blocked, blocked_in
from flopline.capture.sampling.kernel_time import Faults, KernelTime
from flopline.capture.sampling.python_stacks import Walk
from flopline.instructions.symbols import function_at
from flopline.profile.samples import Doing


@cache
def is_pool_library(path: str) -> bool:
    """Such a library does another library's work."""
    return bool(re.search(r"/lib(c|pthread|[gi]?omp5?|tbb)[-.][^/]*$", path))


def is_spinning(address: int, mapping: Mapping | None) -> bool:
    if mapping and "openblas" in mapping.path:  # it has a pool of its own
        return function_at(mapping.path, mapping.offset_of(address)).name == "blas_thread_server"
    return mapping is not None and is_pool_library(mapping.path)


# A place is an address and its mapping. These have negative addresses, and no mapping.
Place = tuple[int, Mapping | None]
BLOCKED: Place = (-1, None)
QUEUED: Place = (-2, None)  # runnable, but with no CPU
IN_KERNEL: Place = (-3, None)
UNSEEN: Place = (-4, None)  # running at an address that could not be sampled

StackByMapping = dict[Mapping | None, int | None]

# Samples are of user code. A thread that has run this long without one is in a system call.
_LONG_SYSTEM_CALL = 0.015
_STALL = 0.5  # seconds between ticks that mean the sampler itself was stopped, as by Ctrl-Z
_PUNCTUAL = 0.05  # seconds by which a tick may be late, and still tell where the time went
_MOST_OWED = 0.1  # seconds of queueing that may be carried over to later ticks
_CLOCK_LAG = 0.01  # seconds by which the scheduler's clock of a running thread may be behind
_FAULTING_TICKS = 10  # for which faults go to the stack that was last caught taking one


class Wait(NamedTuple):
    """What the other threads did while one was blocked, as in `Sample`."""

    holder: int | None = None
    waiters: int = 1
    beside: int = 0
    aside: bool = False


class ThreadState(NamedTuple):
    """What a thread was doing."""

    stack: int | None
    place: Place
    worker: bool = False
    # For a worker, the Python threads that were running, any of which it may have been serving.
    running_callers: tuple[tuple[int | None, Place], ...] = ()
    doing: Doing | None = None
    wait: Wait = Wait()


class JniCall(NamedTuple):
    """The last call of a native library in which a JVM's thread was seen, or that it works for.

    Ticks find calls in proportion to their lengths, so it stands for those that they miss.
    """

    stack: int | None
    code: Mapping | None  # where the engine runs that library
    active: bool  # the thread made the call, and is still in it


class Thread:
    def __init__(self, pid: int, tid: int) -> None:
        self.tid = tid
        self.seconds: defaultdict[ThreadState, float] = defaultdict(float)
        self.samples: defaultdict[ThreadState, int] = defaultdict(int)
        self.faults: dict[ThreadState, Faults] = {}
        self.unpaired: Counter[tuple[int | None, Place]] = Counter()  # by the next tick's stack
        self.cpus: set[int] = set()  # its affinity, as last seen

        self.fresh: list[Place] = []  # sampled since the last tick
        self.place: Place | None = None  # sampled last
        self.sampled_at: float | None = None  # when; None if its samples catch the kernel too
        self.kernel = KernelTime()
        self.fault_place: Place | None = None  # of the fault that was sampled last
        self.blocked = Blocked(None)
        self.wait = Wait()
        self.sampled_now = 0  # times, between the last two ticks
        self.registers = b""  # at that sample, if they were asked for
        self.walk: Walk | None = None
        self.scoped: int | None = None  # that stack with its scope on top, if it has one
        self.jni: JniCall | None = None
        self.running = True  # or runnable
        self.last_ran = 0.0  # the last tick that found it running
        self.queued = 0.0  # seconds that it waited for a CPU since the last tick

        self._stat = OpenFile(pid, f"task/{tid}/stat")
        self._schedstat = OpenFile(pid, f"task/{tid}/schedstat")
        self._syscall = OpenFile(pid, f"task/{tid}/syscall")
        self._clocks = b""
        self._faulting: ThreadState | None = None  # where it was last caught taking a fault
        self._ticks_since_fault = 0
        self._unsampled = 0.0  # CPU seconds since the last sample
        self._runnable: float | None = None  # seconds since the last tick, by the scheduler
        self._slept_through = False
        self._charged_stack: int | None = None  # at the last tick
        self._owed = 0.0  # seconds queued that no tick has been charged with
        self._undecided: list[tuple[int | None, float]] = []

    @property
    def stack(self) -> int | None:
        return self.walk and (self.scoped or self.walk.stacks[-1])

    @property
    def working_samples(self) -> int:
        """The fresh ones, unless it is a worker that was last seen spinning."""
        idle = self.fresh and not self.walk and is_spinning(*self.fresh[-1])
        return 0 if idle else len(self.fresh)

    def _charge(self, seen: ThreadState, seconds: float, samples: int = 1) -> None:
        self.seconds[seen] += max(seconds, 0.0)  # a remainder can round to just below 0
        self.samples[seen] += samples

    def state(self) -> bytes:
        return state_in(self._stat.read())

    def _read_stat(self) -> bytes:
        self.kernel.read(stat := self._stat.read(), time.monotonic())
        return state_in(stat)

    def look_if_blocked(self) -> None:
        """For a thread with no Python frames."""
        self.blocked = blocked_in(self._syscall.read())
        self.running = self.blocked.doing is None

    def charge_blocked(self, stack: int | None, elapsed: float) -> None:
        self._charge(ThreadState(stack, BLOCKED, doing=self.blocked.doing, wait=self.wait), elapsed)

    def charge_unseen(self, elapsed: float) -> None:
        self._charge(ThreadState(None, UNSEEN), elapsed)

    def still_asleep(self) -> bool:
        """Whether it has not run since before its stack was last read."""
        return self._slept_through and self._schedstat.read() == self._clocks

    def read_scheduler(self) -> None:
        was_running, self.running = self.running, self._read_stat() == b"R"
        self.blocked = Blocked(None) if self.running else blocked_in(self._syscall.read())
        progress = self._progress()
        self._runnable = sum(progress) if progress else None
        self._slept_through = self._runnable == 0 and not (was_running or self.running)
        self.queued = progress[1] if progress else 0.0
        self._owed = min(self._owed, _MOST_OWED) + self.queued

    def charge_tick(self, elapsed: float, late: float, since: float | None) -> float:
        """Charges a Python thread's wall time to its stack, and returns the CPU time in it.

        Only the last address goes with the stack: earlier ones may belong to other lines. A thread
        in user code has a sample `since` that moment, unless there are no samples at all.
        """
        if since is None:
            self.place = UNSEEN
        faulting = since is not None and self.kernel.faulted_at > since
        self._charge_faults(ThreadState(self.stack, self.place or IN_KERNEL), caught=faulting)
        if self.running and elapsed > _STALL and self._runnable is not None:
            self._charge(ThreadState(self.stack, BLOCKED), max(elapsed - self._runnable, 0.0), 0)
            elapsed = min(elapsed, self._runnable)
        moved, self._charged_stack = self.stack != self._charged_stack, self.stack
        if moved and (unseen := min(late - _PUNCTUAL, elapsed)) > 0:
            # The sampler was held up, and any number of lines may have run meanwhile.
            owed = min(self._owed, unseen)
            self._owed -= owed
            self._charge(ThreadState(None, QUEUED), owed, 0)
            self._charge(ThreadState(None, UNSEEN if self.running else BLOCKED), unseen - owed, 0)
            elapsed -= unseen
        if self.running and not self.fresh and self._runnable == 0:
            # It may be queued, which the scheduler reports only once that is over.
            self._undecided.append((self.stack, elapsed))
            return 0.0
        used = self._decide()
        if self.fresh:
            self._unsampled = 0.0
            self.unpaired.update((self.stack, place) for place in self.fresh[:-1])
            self.fresh.clear()
        if self.running:
            overdue = since is None or (self.sampled_at or 0.0) < since
            return used + self._charge_runnable(self.stack, elapsed, overdue=overdue)
        self.charge_blocked(self.stack, elapsed)
        return used

    def _decide(self) -> float:
        used = sum(self._charge_runnable(*tick, overdue=True) for tick in self._undecided)
        self._undecided.clear()
        return used

    def _charge_runnable(self, stack: int | None, elapsed: float, *, overdue: bool) -> float:
        queued = min(self._owed, elapsed)
        self._owed -= queued
        used = elapsed - queued
        place = self.place or UNSEEN  # a new thread has yet to be sampled
        if self.place != UNSEEN and self._unsampled > _LONG_SYSTEM_CALL:
            place = IN_KERNEL
        self._unsampled += used
        seen, in_kernel = ThreadState(stack, place), 0.0
        if used and overdue:
            in_kernel = self._charge_kernel(seen, used, certain=place == IN_KERNEL)
        if used > in_kernel:
            self._charge(seen, used - in_kernel, in_kernel <= used / 2)
        if queued:
            self._charge(ThreadState(stack, QUEUED), queued, 0)
        return used

    def _charge_kernel(self, seen: ThreadState, most: float, *, certain: bool = False) -> float:
        """Charges what the kernel had of `most` seconds, and returns that."""
        memory, calls = self.kernel.take(most, certain=certain)
        counted = memory + calls > most / 2
        if memory:
            self._faulting, self._ticks_since_fault = self._as_faulting(seen), 0
            self._charge(self._faulting, memory, counted and memory >= calls)
        if calls:
            self._charge(seen._replace(doing="system"), calls, counted and memory < calls)
        return memory + calls

    def _as_faulting(self, seen: ThreadState) -> ThreadState:
        place = None if self.kernel.in_call else self.fault_place
        return seen._replace(place=place or seen.place, doing="faults")

    def _charge_faults(self, seen: ThreadState, *, caught: bool) -> None:
        """Those since the last tick may be of any line, so they go where faults were last seen."""
        self._ticks_since_fault += 1
        if (faults := self.kernel.take_faults()).bytes:
            if caught or not self._faulting or self._ticks_since_fault > _FAULTING_TICKS:
                self._faulting = self._as_faulting(seen)
                self._ticks_since_fault *= not caught
            self.faults[self._faulting] = faults.plus(self.faults.get(self._faulting, Faults()))
            self._charge(self._faulting, 0.0, 0)

    def charge_samples(self, seen: ThreadState, period: float, stacks: StackByMapping) -> float:
        """Shares its CPU time between the kernel and the fresh samples.

        Those in one of the mappings of `stacks` go to that stack, and not to the seen's.
        """
        count = len(self.fresh)
        run, wait = self._progress() or (count * period, 0.0)
        self._read_stat()
        last = seen._replace(place=self.place or IN_KERNEL)
        self._charge_faults(last, caught=True)
        # Each sample stands for one period. The time that none stands for may be the kernel's.
        sampled = 0.0 if self.sampled_at is None and self._has_clocks else count * period
        self._unsampled += run - sampled
        own = sampled + min(self._unsampled + _CLOCK_LAG, 0.0)
        if self._unsampled > 0:
            own += self._unsampled - self._charge_kernel(last, self._unsampled)
        self._unsampled = min(max(self._unsampled, -_CLOCK_LAG), 0.0)
        for place in self.fresh:
            stack = stacks.get(place[1], seen.stack)
            self._charge(ThreadState(stack, place, seen.worker, seen.running_callers), own / count)
        if not count:
            self._unsampled += own
        if wait:
            self._charge(ThreadState(seen.stack, QUEUED, seen.worker), wait, 0)
        self.fresh.clear()
        return run

    @property
    def _has_clocks(self) -> bool:
        return self._clocks not in (b"", b"0 0 0\n")

    def _progress(self) -> tuple[float, float] | None:
        """Seconds on a CPU, and queued for one, since the last call; None if not known."""
        before, self._clocks = self._clocks, self._schedstat.read()
        if not before or not self._has_clocks:
            return None
        old, new = before.split(), self._clocks.split()
        run, wait = (max(int(new[each]) - int(old[each]), 0) * 1e-9 for each in (0, 1))
        return run, wait

    def note_affinity(self) -> None:
        with suppress(OSError):
            self.cpus = os.sched_getaffinity(self.tid)

    def close(self) -> None:
        self._decide()
        self._stat.close()
        self._schedstat.close()
        self._syscall.close()
