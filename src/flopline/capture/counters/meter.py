"""A set of open counters, and the arithmetic of reading them."""

import os
import struct
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from flopline.capture import perf
from flopline.capture.counters.events import Event
from flopline.capture.perf import Flag

_WITH_TIMES = 0b11
_READING = struct.Struct("=QQQ")
_FULLY = 0.999  # counters are not all read at one instant


class Core(NamedTuple):
    """One kind of core, and what to count on it."""

    event_type: int
    events: Sequence[Event]
    # On a hybrid CPU, an event with a counter of its own: it runs whenever the target is on this
    # kind of core, which tells time spent on the other kind from time lost to multiplexing.
    clock: int | None = None
    cpu: int = -1  # the one CPU to count on, if not all


class Reading(NamedTuple):
    value: int
    enabled: int  # nanoseconds
    running: int


class Total(NamedTuple):
    flops: dict[str, int]
    estimated: bool  # some were scaled
    starved: list[str]  # kinds whose event never got a counter
    blind_share: float  # of the time, spent on cores that have no event


class Meter:
    def __init__(self, cores: Sequence[Core], flags: Flag) -> None:
        self._cores = cores
        self._descriptors: list[int] = []
        try:
            for core in cores:
                for event in core.events[:1]:
                    self._descriptors.append(perf.anchor(core.event_type, event.config))
            self._clocks = [
                None if core.clock is None else self._open(core, core.clock, flags | Flag.PINNED)
                for core in cores
            ]
            self._counters = [
                [(event, self._open(core, event.config, flags)) for event in core.events]
                for core in cores
            ]
        except OSError:
            self.__exit__()
            raise

    def _open(self, core: Core, config: int, flags: Flag) -> int:
        self._descriptors.append(
            perf.open_event(core.event_type, config, flags, cpu=core.cpu, read_format=_WITH_TIMES)
        )
        return self._descriptors[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def read(self) -> Total:
        """Over all the threads and processes that inherited the counters, living or ended."""
        return total_of(
            [
                (None if clock is None else _read(clock), [(e, _read(d)) for e, d in counters])
                for clock, counters in zip(self._clocks, self._counters, strict=True)
            ]
        )


def _read(descriptor: int) -> Reading:
    # A pinned event that lost its counter reads as empty.
    return Reading(*_READING.unpack(os.read(descriptor, _READING.size).ljust(_READING.size, b"\0")))


def total_of(cores: Sequence[tuple[Reading | None, Sequence[tuple[Event, Reading]]]]) -> Total:
    """Takes the readings of each kind of core: that of its clock, and those of its events."""
    flops: Counter[str] = Counter()
    estimated, starved, blind_share = False, [], 0.0
    for clock, readings in cores:
        if clock and clock.running and not readings:
            blind_share += clock.running / sum(each.running for each, _ in cores if each)
        for event, reading in readings:
            due = clock.running if clock else reading.enabled
            if reading.running >= _FULLY * due:
                flops[str(event.kind)] += reading.value * event.weight
            elif reading.running:
                flops[str(event.kind)] += reading.value * event.weight * due // reading.running
                estimated = True
            else:
                starved.append(str(event.kind))
    return Total(dict(+flops), estimated, starved, blind_share)
