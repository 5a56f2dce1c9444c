"""Sees every OpenCL command, whichever operation sent it, and times those of a timed one."""

import math
from functools import partial
from time import monotonic_ns
from typing import Any

from flopline.libraries.arrays.calls import Call
from flopline.libraries.arrays.library import Elapsed
from flopline.libraries.arrays.opencl_events import Events, EventTimer, is_complete
from flopline.libraries.arrays.reporter import Finisher, Reporter
from flopline.profile.operations import TRANSFERS


def profiles(queue: Any) -> bool:
    return bool(queue.properties & 2)  # CL_QUEUE_PROFILING_ENABLE


def transfer_size(args: Any, kwargs: dict[str, Any]) -> int:
    if "buffer_origin" in kwargs:
        return int(math.prod(kwargs["region"]))
    host = next((each for each in reversed(args[2:5]) if not isinstance(each, tuple | int)), b"")
    return int(getattr(host, "nbytes", None) or memoryview(host).nbytes)


class Commands:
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
            finisher: Finisher = self._reporter.unbilled(self._time, call, name, args, kwargs)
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
