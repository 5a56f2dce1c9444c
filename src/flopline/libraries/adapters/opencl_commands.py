"""For the PyOpenCL adapter: follows each command's event, from its launch until it is released."""

import math
import sys
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from functools import partial
from time import monotonic_ns
from types import CodeType
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.libraries.hooks import Call, Elapsed, Finisher, Reporter, Site, site_at
from flopline.profile.operations import TRANSFERS

_COMPLETE = 0  # CL_COMPLETE; failures are below it
_SWEEP_EVERY = 32
_SAMPLED = 64

_Entry = tuple[Any, Site | None]


def is_complete(event: Any) -> bool:
    return bool(event.command_execution_status <= _COMPLETE)


def _references(entry: _Entry) -> int:
    return sys.getrefcount(entry[0])


_UNSHARED = _references((object(), None))


@dataclass(frozen=True, slots=True)
class EventTimer:
    event: Any
    gates: list[Any]  # user events, which hold commands back until the program completes them

    def done(self) -> bool:
        return is_complete(self.event)

    def wait(self) -> None:
        if all(map(is_complete, self.gates)):
            self.event.wait()

    def nanoseconds(self) -> int | None:
        if self.event.command_execution_status != _COMPLETE:
            return None
        profile = self.event.profile
        return int(profile.end - profile.start)


class Events:
    """Counts, by line, the unfinished launches and the finished events that the program holds.

    Once nothing else needs an event, the next sweep drops it, so that following leaks nothing.
    """

    def __init__(self) -> None:
        self._queues: defaultdict[int, deque[_Entry]] = defaultdict(deque)
        self._pending: defaultdict[Site | None, int] = defaultdict(int)  # quicker than a Counter
        self._held: list[_Entry] = []
        self._held_sites: Counter[Site | None] = Counter()
        self._sweeping = False
        self._launches: list[tuple[Any, Any, CodeType | None, int]] = []  # since the last sweep
        # Call it with the queue and the event.
        self.note_launch = partial(native.note_with_line, self._launches, _SWEEP_EVERY, self._sweep)

    def _enqueue_launches(self) -> None:
        while self._launches:
            queue, event, code, line = self._launches.pop(0)
            site = site_at(code, line) if code else None
            self._queues[queue.int_ptr].append((event, site))
            self._pending[site] += 1

    def _sweep(self) -> None:
        if self._sweeping:  # on another thread
            return
        self._sweeping = True
        try:
            self._enqueue_launches()
            for queue, entries in list(self._queues.items()):
                while entries and is_complete(entries[0][0]):
                    entry = entries.popleft()
                    self._pending[entry[1]] -= 1
                    if _references(entry) > _UNSHARED:
                        self._held.append(entry)
                        self._held_sites[entry[1]] += 1
                if not entries:
                    del self._queues[queue]
            self._forget_released()
        finally:
            self._sweeping = False

    def _forget_released(self) -> None:
        """Looks at a sample first, so that a program that keeps every event pays little."""
        sample = self._held[:: len(self._held) // _SAMPLED + 1]
        if _UNSHARED in map(_references, sample):
            self._held = [entry for entry in self._held if _references(entry) > _UNSHARED]
            self._held_sites = Counter(site for _, site in self._held)

    def pending(self) -> dict[Site | None, int]:
        self._sweep()
        return +Counter(self._pending)

    def held(self) -> dict[Site | None, int]:
        self._sweep()
        return +self._held_sites


def profiles(queue: Any) -> bool:
    return bool(queue.properties & 2)  # CL_QUEUE_PROFILING_ENABLE


def transfer_size(args: Any, kwargs: dict[str, Any]) -> int:
    if "buffer_origin" in kwargs:
        return int(math.prod(kwargs["region"]))
    host = next((each for each in reversed(args[2:5]) if not isinstance(each, tuple | int)), b"")
    return int(getattr(host, "nbytes", None) or memoryview(host).nbytes)


class Commands:
    """Sees every command, whichever operation sent it, and times those of a timed operation."""

    def __init__(self, cl: Any, reporter: Reporter) -> None:
        self._cl, self._reporter = cl, reporter
        self._gates: list[Any] = []
        self.events = Events()
        self.transfers = (0, 0)  # their count and bytes

    def note_gate(self, event: Any) -> None:
        if event is not NotImplemented:
            self._gates[:] = [each for each in self._gates if not is_complete(each)] + [event]

    def can_wait(self) -> bool:
        return all(map(is_complete, self._gates))

    def on_command(self, name: str, _: Any, args: Any, kwargs: Any) -> Finisher:
        listener = self._reporter.listener
        if listener and listener.timed and (call := self._reporter.thread.call):
            finisher: Finisher = self._reporter.untimed(self._time, call, name, args, kwargs)
            return finisher
        return partial(self._follow, name, args, kwargs)

    def on_wait(self, *_: Any) -> Finisher | None:
        """An array waits for its oldest events now and then, which is not its operation's cost."""
        call, start = self._reporter.thread.call, monotonic_ns()
        if call is None or call.waits:
            return None

        def finish(_: Any) -> None:
            call.excluded_nanoseconds += monotonic_ns() - start

        return finish

    def _follow(self, name: str, args: Any, kwargs: Any, result: Any) -> None:
        if result is not NotImplemented:
            self._note(name, args, kwargs, self._event_of(name, result))

    def _note(self, name: str, args: Any, kwargs: Any, event: Any) -> None:
        self.events.note_launch(args[0] if args else kwargs["queue"], event)
        if name in TRANSFERS:
            count, size = self.transfers
            self.transfers = (count + 1, size + transfer_size(args, kwargs))

    def _event_of(self, name: str, result: Any) -> Any:
        event = result[1] if name == "map" else result
        if type(event) is self._cl.Event:
            return event
        # Dropping the event of a host transfer waits for it, and programs rely on that.
        return self._cl.Event.from_int_ptr(event.int_ptr)

    def _time(self, call: Call, name: str, args: Any, kwargs: Any) -> Finisher:
        queue = args[0] if args else kwargs.get("queue")
        if not profiles(queue) and self.can_wait():
            queue.finish()
        start = monotonic_ns()

        def finish(result: Any) -> None:
            if result is not NotImplemented:
                returned = monotonic_ns()
                event = self._event_of(name, result)
                self._note(name, args, kwargs, event)
                self._add_timer(call, queue, event, start)
                call.excluded_nanoseconds += monotonic_ns() - returned

        return finish

    def _add_timer(self, call: Call, queue: Any, event: Any, start: int) -> None:
        if profiles(queue):
            call.timers.append(EventTimer(event, self._gates))
        elif not self.can_wait():
            call.timers.append(Elapsed(None))
        else:  # a queue from before the hooks
            event.wait()
            call.timers.append(Elapsed(monotonic_ns() - start))
            call.clock = "waited"
