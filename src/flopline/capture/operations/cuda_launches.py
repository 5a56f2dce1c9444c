"""Charges the kernels and copies that CUPTI reports to operations and lines in the ledger."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic_ns

from flopline._native import numpy_hooks as native
from flopline.capture.operations.ledger import (
    Ledger,
    Note,
    RowKey,
)
from flopline.libraries.adapters.cuda import current_device
from flopline.libraries.cuda_trace import IGNORED, Activity, CannotTrace, CudaTrace, Stall
from flopline.libraries.hooks import Call, Site, site_of

_MOST_TICKETS = 1 << 16  # far more operations than a GPU's queues hold
_FLUSH_EVERY = 50_000_000  # nanoseconds; a process that is killed loses what was not flushed
_NO_CUPTI = (
    "NVIDIA's CUPTI could not time the GPU: {}. So each operation was waited for, and kernels that "
    "no hook saw are missing."
)


@dataclass(slots=True)
class _Ticket:
    """Where the launches under one ticket are charged: to an operation's row, or else to a line."""

    row: int | None = None
    site: Site | None = None
    is_open: bool = False  # the operation has not returned, so its row is not known yet
    is_timed: bool = False  # a first record has come


class CudaLaunches:
    """Adds CUPTI's records to the ledger. Those of no operation get rows under their own names."""

    def __init__(self, ledger: Ledger, row_of: Callable[[RowKey], int]) -> None:
        self.was_started = False
        # JAX also launches from threads of its own, and waiting has timed that work already.
        self.ignores_other_threads = False
        self._ledger, self._row_of = ledger, row_of
        self._trace: CudaTrace | None = None
        self._obstacle: str | None = None  # why there is no trace, until a note has said so
        self._tickets: dict[int, _Ticket] = {}
        self._early: list[Activity | Stall] = []  # records whose tickets are still open
        self._thread = threading.local()
        self._reading = threading.Lock()
        self._next_flush = 0

    def start(self) -> None:
        if not self.was_started:
            self.was_started = True
            try:
                self._trace = CudaTrace(self._on_unhooked)
            except CannotTrace as error:
                self._obstacle = str(error)

    def stop(self) -> None:
        self.was_started = True
        trace, self._trace = self._trace, None
        if trace:
            trace.close()
            with self._reading:
                self._read(trace)

    def give_way(self) -> None:
        self._obstacle = "the program's profiler took it"
        if self._trace:
            self._note_obstacle()
        self.stop()

    def _note_obstacle(self) -> None:
        if self._obstacle:
            self._ledger.write(Note(_NO_CUPTI.format(self._obstacle)))
            self._obstacle = None

    def open_ticket(self, call: Call) -> int | None:
        """None if the call is not to be timed by CUPTI, or cannot be."""
        if earlier := vars(self._thread).pop("ticket", None):  # still open if its operation raised
            earlier.is_open = False
            native.close_ticket()
        if not call.hooks.can_trace(call):
            return None
        self.start()
        if self._trace is None:
            self._note_obstacle()
            return None
        number = native.open_ticket()
        self._thread.ticket = _Ticket(site=call.site, is_open=True)
        self._keep(number, self._thread.ticket)
        return number

    def _keep(self, number: int, ticket: _Ticket) -> None:
        self._tickets[number] = ticket
        self._tickets.pop(number - _MOST_TICKETS, None)

    def assign(self, number: int, row: int, launches: int, waited: int) -> None:
        """A call counts as timed once a record of it comes. A launch into a graph has none."""
        if launches:
            self._tickets[number] = _Ticket(row)
        else:
            self._tickets.pop(number, None)
            self._ledger.add_device_time(row, 0)
        self._catch_up(waited > 0)

    def _on_unhooked(self, number: int, waited: int) -> None:
        frame = native.user_frame(None)
        site = site_of(frame) if frame else None
        self._keep(number, _Ticket(site=site))
        if waited and site:
            row = self._row_of(RowKey("wait", "cuda", site, current_device(), (), "events", True))
            native.add_call(row, monotonic_ns() - waited, waited, 0)
            self._ledger.add_device_time(row, 0)
        self._catch_up(waited > 0)

    def _catch_up(self, has_waited: bool) -> None:
        trace = self._trace
        if trace is None or not self._reading.acquire(blocking=False):
            return
        try:
            # Just after a wait the records are complete, and no graph is being captured.
            if has_waited and monotonic_ns() > self._next_flush:
                trace.flush()
                self._next_flush = monotonic_ns() + _FLUSH_EVERY
            self._read(trace)
        finally:
            self._reading.release()

    def _read(self, trace: CudaTrace) -> None:
        records, self._early = [*self._early, *trace.read()], []
        for record in records:
            ticket = self._tickets.get(record.ticket) or _Ticket()
            if ticket.is_open:
                self._early.append(record)
            elif isinstance(record, Stall):
                if ticket.row is not None:
                    self._ledger.move_to_other_time(ticket.row, record.nanoseconds)
            elif ticket.row is not None:
                self._ledger.add_device_time(ticket.row, record.nanoseconds, not ticket.is_timed)
                ticket.is_timed = True
            elif record.ticket != IGNORED and (ticket.site or not self.ignores_other_threads):
                self._add_unhooked(record, ticket.site)

    def _add_unhooked(self, record: Activity, site: Site | None) -> None:
        key = RowKey(record.name, "cuda", site, f"cuda:{record.device}", clock="events")
        row = self._row_of(key._replace(sized=record.bytes is not None))
        native.add_call(row, 0, record.launch_nanoseconds, record.bytes or 0)
        self._ledger.add_device_time(row, record.nanoseconds)
        self._ledger.note_launch(row, record.launch_nanoseconds)
