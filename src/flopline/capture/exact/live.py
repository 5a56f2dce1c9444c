"""Finds a thread's area (native/engine/thread.h) while its process runs."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from flopline.capture.exact.records import Header, Record, thread_areas

_TID, _ORIGIN = 88, 96  # places in a Thread, as in native/engine/thread.c


class Area(NamedTuple):
    path: Path  # of the file that holds it
    start: int
    header: Header

    def read(self, offset: int, size: int) -> bytes:
        return read_at(self.path, self.start + offset, size)

    def origin(self) -> int:
        return int.from_bytes(self.read(_ORIGIN, 8), "little")

    def threads_started(self) -> int:
        """In its process, by now."""
        return Record(partial(read_at, self.path)).header.threads_started


def read_at(path: Path, offset: int, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset).ljust(size, b"\0")


class LiveRecords:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[int, Area] = {}

    def area_of(self, pid: int, tid: int) -> Area | None:
        own = tid.to_bytes(4, "little")
        return next((each for each in self._areas(pid) if each.read(_TID, 4) == own), None)

    def areas_by_thread(self, pid: int) -> dict[int, Area]:
        return {int.from_bytes(each.read(_TID, 4), "little"): each for each in self._areas(pid)}

    def _areas(self, pid: int) -> list[Area]:
        number = 1
        while (self._folder / f"{pid}-{number + 1}").exists():
            number += 1
        path = self._folder / f"{pid}-{number}"
        header = Record(lambda offset, size: read_at(path, offset, size)).header
        return [Area(path, start, header) for start in thread_areas(header)]

    def origin_of(self, pid: int, tid: int) -> int:
        """Where autograd made the node that the thread runs, or ran last; otherwise 0."""
        with suppress(OSError):
            if area := self._known.get(tid) or self.area_of(pid, tid):
                fields = area.read(_TID, _ORIGIN + 8 - _TID)
                if int.from_bytes(fields[:4], "little") == tid:
                    self._known[tid] = area
                    return int.from_bytes(fields[-8:], "little")
                self._known.pop(tid, None)
        return 0
