"""Starts bursts in the threads that the sampler keeps finding in one place.

native/engine/bursts.h has the engine's side. A thread is stopped with ptrace for some
microseconds, and never in a system call.
"""

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flopline.capture.exact.records import Record, file_reader, thread_areas
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.ptrace import PtraceReader, Registers

# A place gets a burst when it has been sampled this often, and then ever more seldom.
_FIRST, _GROWTH = 3, 1.3
_LEAST_PAUSE = 0.015  # seconds between bursts, which take under a millisecond
_CODE_BITS = 11  # addresses that differ only in so many bits are one place

# Places in a Thread, as in native/engine/thread.c and x86_64/offsets.h.
_TID, _IN_GATE, _STOP_COMING, _NEXT = 88, 92, 93, 0x118
_RIP, _GS_BASE = 16, 22  # in `struct user_regs_struct`


class Bursts:
    def __init__(self, records: Path) -> None:
        self._records = records
        self._ptrace = PtraceReader()
        self._seen: Counter[object] = Counter()
        self._due: dict[object, float] = {}
        self._earliest = 0.0

    def consider(self, processes: Iterable[WatchedProcess]) -> None:
        """Call it at each tick, with the processes that ran."""
        for process in processes:
            for thread in process.threads.values():
                if not thread.place or not thread.sampled_now:
                    continue
                address, mapping = thread.place
                if mapping and not mapping.on_disk:  # as the engine's cache is
                    caller = process.pid, thread.stack
                    places = caller, (*caller, address >> _CODE_BITS)
                    self._seen.update(places)
                    due = [
                        each for each in places if self._seen[each] >= self._due.get(each, _FIRST)
                    ]
                    if due and time.monotonic() > self._earliest and not self._ptrace.forbidden:
                        self._due |= {each: self._seen[each] * _GROWTH + 1 for each in due}
                        with suppress(OSError):
                            self._start(process.pid, thread.tid, address)
                        self._earliest = time.monotonic() + _LEAST_PAUSE

    def _start(self, pid: int, tid: int, sampled: int) -> None:
        number = 1
        while (self._records / f"{pid}-{number + 1}").exists():
            number += 1
        header = Record(read := file_reader(path := self._records / f"{pid}-{number}")).header
        cache, own = range(header.cache_start, header.cache_end), tid.to_bytes(4, "little")
        area = next((each for each in thread_areas(header) if read(each + _TID, 4) == own), None)
        if area is None or sampled not in cache:
            return

        def redirect(registers: Registers) -> bool:
            if registers[_RIP] not in cache:
                return False
            if not self._ptrace.poke(tid, registers[_GS_BASE] + _NEXT, registers[_RIP]):
                return False
            registers[_RIP] = header.burst_entry
            return True

        with open(path, "r+b", buffering=0) as record:
            os.pwrite(record.fileno(), b"\1", area + _STOP_COMING)
            try:
                if read(area + _IN_GATE, 1) == b"\0":
                    with self._ptrace.reading():
                        self._ptrace.of(pid, tid, redirect)
            finally:
                os.pwrite(record.fileno(), b"\0", area + _STOP_COMING)
