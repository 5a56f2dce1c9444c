"""Starts bursts in the threads that the sampler keeps finding in one place.

native/engine/bursts.h has the engine's side. A thread is stopped with ptrace for some
microseconds, and never in a system call.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from flopline.capture.exact.live import Area, LiveRecords
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.ptrace import PROGRAM_COUNTER, PtraceReader, Registers
from flopline.capture.sampling.threads import Thread

# A place gets a burst when it has been sampled this often, and then ever more seldom.
_FIRST = 3
# Under one stack, a place is the addresses that differ only in so many bits: all, a function's or
# a loop's. Each has the factor by which its samples must grow before the next burst.
_ALL, _FUNCTION, _LOOP = 64, 11, 7
_GROWTH = {_ALL: 1.7, _FUNCTION: 1.7, _LOOP: 4.0}
# Samples are spread thinly over the many places of an unrolled kernel, all of which one burst runs
# through. So a place's last _FIRST samples must have come within so many ticks of its stack: more
# for a function's first burst, and fewer for any other.
_WARM, _HOT = 30, 10
_PAUSE = 0.015  # mean seconds between bursts, which take half a millisecond
_EAGER = 30  # bursts for stacks that are still new, with no pause: a short run has nothing else

# Places in a Thread, as in native/engine/thread.c and each back end's offsets.h; and the place in
# `struct user_regs_struct` of the register that holds the Thread.
_IN_GATE, _STOP_COMING = 92, 93
_SELF, _NEXT, _THREAD = (
    (0x188, 0x198, 18) if os.uname().machine == "aarch64" else (0x108, 0x118, 22)
)


def _cache_of(area: Area) -> range:
    return range(area.header.cache_start, area.header.cache_end)


class Bursts:
    def __init__(self, records: LiveRecords, meanwhile: Callable[[int], None]) -> None:
        self._records = records
        self._ptrace = PtraceReader(meanwhile)
        self._seen: Counter[object] = Counter()
        self._due: dict[object, float] = {}
        self._ticks: dict[object, tuple[int, ...]] = {}  # of its stack, at a place's last samples
        self._earliest = 0.0
        self._eager = _EAGER

    def consider(self, processes: Iterable[WatchedProcess]) -> None:
        """Call it at each tick, with the processes that ran."""
        for process in processes:
            for thread in process.threads.values():
                if not thread.place or not thread.sampled_now:
                    continue
                address, mapping = thread.place
                if not mapping or mapping.on_disk:  # the engine's cache is not
                    continue
                if not self._ptrace.forbidden:
                    with suppress(OSError):
                        self._consider(process.pid, thread, address)

    def _consider(self, pid: int, thread: Thread, address: int) -> None:
        caller = pid, thread.walk and thread.walk.stacks[-1]  # in any scope
        places = {(caller, bits, address >> bits): growth for bits, growth in _GROWTH.items()}
        self._seen.update({caller: 1} | dict.fromkeys(places, thread.sampled_now))
        for each in places:
            self._ticks[each] = (*self._ticks.get(each, ()), self._seen[caller])[-_FIRST:]
        due = [each for each in places if self._is_due(each)]
        on_time = due and time.monotonic() > self._earliest
        if not on_time and not (self._eager and self._seen[caller] <= _FIRST):
            return
        # On a busy machine a thread often waits for a CPU in a system call. Looking costs it
        # nothing, so the next tick looks again.
        area = self._records.area_of(pid, thread.tid)
        if not area or address not in _cache_of(area) or any(area.read(_IN_GATE, 1)):
            return
        if on_time:
            self._earliest = time.monotonic() + _PAUSE
        else:
            self._eager -= 1
        if self._start(pid, thread.tid, area) and on_time:
            self._due |= {each: self._seen[each] * places[each] + 1 for each in due}

    def _is_due(self, place: tuple[object, int, int]) -> bool:
        is_new_function = place[1] == _FUNCTION and place not in self._due
        ticks, most = self._ticks[place], _WARM if is_new_function else _HOT
        return self._seen[place] >= self._due.get(place, _FIRST) and ticks[-1] - ticks[0] < most

    def _start(self, pid: int, tid: int, area: Area) -> bool:
        """Whether a burst began."""
        began, cache = False, _cache_of(area)
        thread = int.from_bytes(area.read(_SELF, 8), "little")

        def redirect(registers: Registers) -> bool:
            nonlocal began
            # On AArch64 the program has that register back for an instruction now and then.
            if registers[PROGRAM_COUNTER] not in cache or registers[_THREAD] != thread:
                return False
            if not self._ptrace.poke(tid, thread + _NEXT, registers[PROGRAM_COUNTER]):
                return False
            registers[PROGRAM_COUNTER] = area.header.burst_entry
            return (began := True)

        # A thread that comes to a system call between the warning and the stop waits in the engine,
        # where no burst can begin. So as little as possible is done between the two.
        with open(area.path, "r+b", buffering=0) as record, self._ptrace.reading():
            os.pwrite(record.fileno(), b"\1", area.start + _STOP_COMING)
            try:
                if os.pread(record.fileno(), 1, area.start + _IN_GATE) == b"\0":
                    self._ptrace.of(pid, tid, redirect)
            finally:
                os.pwrite(record.fileno(), b"\0", area.start + _STOP_COMING)
        return began
