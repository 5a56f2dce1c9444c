"""Reads what `in_target.py` writes."""

import fcntl
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from flopline.capture.scopes import in_target
from flopline.capture.scopes.in_target import (
    FIRST_TALLY,
    LOST,
    MODULE,
    NAMES,
    REGION,
    TALLIES,
    TALLY,
)
from flopline.profile.scopes import Module


@contextmanager
def offered(folder: Path | None) -> Iterator[None]:
    """Meanwhile, this process's descendants keep their journal in that folder."""
    with ExitStack() as stack:
        with suppress(OSError):  # the run can go on without
            if folder:
                (folder / NAMES).touch()
                stack.callback(os.close, first := os.open(folder, os.O_PATH))
                lowest = in_target.DESCRIPTORS.start
                stack.callback(os.close, fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, lowest))
        yield


class Label(NamedTuple):
    """What is open, outermost first; the last is the one that was entered."""

    keys: tuple[tuple[str, str], ...] = ()

    @property
    def regions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for kind, name in self.keys if kind != MODULE))

    @property
    def own_regions(self) -> tuple[str, ...]:
        """Without PyTorch's ranges, which only the exact engine sees."""
        return tuple(name for kind, name in self.keys if kind == REGION)

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(name for kind, name in self.keys if kind == MODULE)


@dataclass
class Entries:
    labels: dict[int, Label] = field(default_factory=dict)
    modules: dict[str, Module] = field(default_factory=dict)
    calls: Counter[int] = field(default_factory=Counter)  # by label
    seconds: dict[str, float] = field(default_factory=dict)  # of a region, in its slowest process
    forward_nanoseconds: Counter[int] = field(default_factory=Counter)  # by label
    lost: bool = False  # there were too many labels

    @classmethod
    def read(cls, folder: Path | None, ended: int = 0, pid: int | None = None) -> Self:
        """Regions that are still open ended at that moment of `time.monotonic_ns`.

        With a `pid`, the calls and seconds are of that process alone.
        """
        entries = cls()
        with suppress(OSError):
            if folder:
                entries._read_names((folder / NAMES).read_bytes())
                for path in folder.glob(f"words-{pid or '*'}"):
                    entries._read_words(memoryview(path.read_bytes()).cast("q"), ended)
        return entries

    def subtract(self, earlier: Self) -> None:
        self.calls -= earlier.calls
        self.forward_nanoseconds -= earlier.forward_nanoseconds

    def _read_names(self, text: bytes) -> None:
        offset = 0
        for line in text.split(b"\n"):
            with suppress(ValueError):  # a full disk cut it short
                match json.loads(line):
                    case [int(parent), kind, name]:
                        outer = self.labels.get(parent, Label())
                        self.labels[offset] = Label((*outer.keys, (kind, name)))
                    case [name, kind, parent]:
                        self.modules.setdefault(name, Module(kind, parent))
            offset += len(line) + 1

    def _read_words(self, words: "memoryview[int]", ended: int) -> None:
        if len(words) < FIRST_TALLY:
            return
        self.lost |= bool(words[LOST])
        for place in range(FIRST_TALLY, FIRST_TALLY + TALLY * words[TALLIES], TALLY):
            label, calls, nanoseconds, forward = words[place : place + TALLY]
            if label in self.labels:
                self.calls[label] += calls
                self.forward_nanoseconds[label] += forward
                if nanoseconds > 0 or (nanoseconds and ended):
                    name = self.labels[label].keys[-1][1]
                    seconds = (nanoseconds + ended * (nanoseconds < 0)) / 1e9
                    self.seconds[name] = max(seconds, self.seconds.get(name, 0.0))


def forget_words(folder: Path | None) -> None:
    """So that another pass starts its calls and clocks from nothing."""
    for path in folder.glob("words-*") if folder else ():
        with suppress(OSError):
            path.unlink()
