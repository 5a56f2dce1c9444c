"""One process's record of operations. It lies in files, so it survives any end of the process.

Counters are in a mapped file of fixed size, where C and Python add to them. What each row of
counters stands for is appended to a log when the row is first needed.
"""

import mmap
import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from flopline.capture.startup.loan import ALIAS
from flopline.libraries.hooks import Site
from flopline.profile.operations import HOST, Clock, Precision

MOST_ROWS = 1 << 16
MOST_SPANS = 20_000
MANY_ROWS = -1


class RowKey(NamedTuple):
    """What a row of the ledger stands for."""

    name: str
    library: str
    site: Site | None
    device: str = HOST
    shapes: tuple[str, ...] = ()
    clock: Clock = "host"
    waits: bool = False
    counted: bool = True  # False for the later steps of a call, which add only their time
    job: str | None = None  # the replay that stands for these calls
    flops: int | None = None  # of each call, by formula
    precision: Precision | None = None
    sized: bool = True  # False if its bytes are unknown
    is_compilation: bool = False


class Row(NamedTuple):
    number: int
    key: RowKey


class Header(NamedTuple):
    """The first entry of a log."""

    pid: int
    command: list[str]
    rank: int | None
    folder: str  # the working directory
    python: str


class Refusal(NamedTuple):
    """Why an operation's inputs were not saved for a replay."""

    job: str
    reason: str


class Fault(NamedTuple):
    """An error in flopline's own hooks."""

    message: str


class Note(NamedTuple):
    message: str


class Counters(NamedTuple):
    """As `Row` in native/numpy_hooks/tally.c."""

    calls: int
    bytes: int
    host_nanoseconds: int
    timed_calls: int
    device_nanoseconds: int
    other_nanoseconds: int  # in the calls but not their own: waiting, and flopline's work
    quickest_nanoseconds: int  # the least host time of a call that a device timed, or 0
    stands_for: int  # where this row is a label: its calls' true row plus one, or MANY_ROWS


_WORD = 8
_ROW_WORDS = len(Counters._fields)
_SPAN_WORDS = 4  # row, start, nanoseconds, thread; the first span only counts the others
_SPANS_AT = MOST_ROWS * _ROW_WORDS * _WORD
_SIZE = _SPANS_AT + (MOST_SPANS + 1) * _SPAN_WORDS * _WORD
_CALLS, _BYTES, _HOST, _TIMED_CALLS, _DEVICE, _OTHER, _QUICKEST, _STANDS_FOR = range(_ROW_WORDS)


class Ledger:
    def __init__(self, folder: Path) -> None:
        descriptor, name = tempfile.mkstemp(".rows", f"{os.getpid()}-", folder)
        try:
            os.posix_fallocate(descriptor, 0, _SIZE)  # or a full disk would kill the program
            memory = memoryview(mmap.mmap(descriptor, _SIZE))
        finally:
            os.close(descriptor)
        self.path = Path(name)
        self.rows = memory[:_SPANS_AT].cast("q")
        self.spans = memory[_SPANS_AT:].cast("q")

    def write(self, entry: Header | Row | Refusal | Fault | Note) -> None:
        append_entry(self.path.with_suffix(".log"), entry)

    def add_device_time(self, row: int, nanoseconds: int, calls: int = 1) -> None:
        self.rows[row * _ROW_WORDS + _TIMED_CALLS] += calls
        self.rows[row * _ROW_WORDS + _DEVICE] += nanoseconds

    def add_other_time(self, row: int, nanoseconds: int) -> None:
        self.rows[row * _ROW_WORDS + _OTHER] += nanoseconds

    def move_to_other_time(self, row: int, nanoseconds: int) -> None:
        """That much of the row's host time was spent waiting for earlier work."""
        nanoseconds = min(nanoseconds, self.rows[row * _ROW_WORDS + _HOST])
        self.rows[row * _ROW_WORDS + _HOST] -= nanoseconds
        self.add_other_time(row, nanoseconds)

    def take_back(self, row: int, nanoseconds: int, size: int) -> None:
        """One call, with its host time and bytes."""
        for word, amount in ((_CALLS, 1), (_HOST, nanoseconds), (_BYTES, size)):
            self.rows[row * _ROW_WORDS + word] -= amount

    def point_label(self, label: int, row: int) -> None:
        index = label * _ROW_WORDS + _STANDS_FOR
        self.rows[index] = row + 1 if self.rows[index] in (0, row + 1) else MANY_ROWS

    def note_launch(self, row: int, nanoseconds: int) -> None:
        index = row * _ROW_WORDS + _QUICKEST
        if nanoseconds and not 0 < self.rows[index] <= nanoseconds:
            self.rows[index] = nanoseconds


def append_entry(log: Path, entry: object) -> None:
    with open(log, "ab") as file:
        file.write(pickle.dumps(entry))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.replace(ALIAS, "flopline"), name)


def read_entries(log: Path) -> Iterator[Any]:
    """All the whole entries; the writer may have been killed in the middle of the last."""
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), open(log, "rb") as file:
        while True:
            yield _Unpickler(file).load()


class WrittenLedger:
    def __init__(self, log: Path) -> None:
        self.entries = list(read_entries(log))
        self._words = memoryview(log.with_suffix(".rows").read_bytes()).cast("q")

    def counters(self, row: int) -> Counters:
        return Counters(*self._words[row * _ROW_WORDS : (row + 1) * _ROW_WORDS])

    def spans(self) -> Iterator[list[int]]:
        words = self._words[_SPANS_AT // _WORD :]
        for index in range(1, words[0] + 1):
            yield words[index * _SPAN_WORDS : (index + 1) * _SPAN_WORDS].tolist()
