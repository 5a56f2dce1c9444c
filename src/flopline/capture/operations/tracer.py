"""Runs inside the program: adds each array operation to a ledger."""

import atexit
import ctypes
import os
import sys
import threading
from collections import Counter, deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic_ns
from types import FrameType
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.capture.cpython import own_layout
from flopline.capture.mpi import rank_in
from flopline.capture.operations.cuda_launches import CudaLaunches
from flopline.capture.operations.jobs import JobWriter
from flopline.capture.operations.ledger import (
    MOST_ROWS,
    Fault,
    Header,
    Ledger,
    Note,
    Row,
    RowKey,
)
from flopline.capture.user_code import UserCode
from flopline.libraries.adapters.cuda import is_initialised
from flopline.libraries.array_hooks import ArrayHooks
from flopline.libraries.hooks import Call, Listener, Part, Site, Timer, quiet, site_of
from flopline.profile.operations import VARIOUS

_MOST_SHAPES = 64  # of one operation on one line; the rest share a row
_SET_LABEL = 4  # a request of native/engine/control.c
_SPARE_ROWS = 4096  # once the others are used up, these take operations with no line


class OperationTracer(Listener):
    """Traces this process. `replay_bytes` is how much input to save for replays, if any."""

    timed = True
    _request_address = 0
    running: "OperationTracer | None" = None

    def __init__(self, folder: Path, include: list[str], replay_bytes: int | None) -> None:
        self._folder, self._replay_bytes = folder, replay_bytes
        self.scratch = folder
        self._hooks = ArrayHooks(UserCode(include).__contains__, self._on_fault)
        self._inherited: list[object] = []

    def start(self) -> None:
        self._hooks.open()
        try:
            self._open_ledger()
        except BaseException:
            self._hooks.close()
            raise
        OperationTracer.running = self
        self._hooks.listen(self)
        if is_initialised():
            self.cuda_started()

    def stop(self) -> None:
        if OperationTracer.running is not self:
            return
        OperationTracer.running = None
        self._hooks.listen(None)
        try:
            with quiet():
                self._settle(wait=True)
                self._cuda.stop()
        finally:
            self._hooks.close()
            native.set_tally()

    def _open_ledger(self) -> None:
        self._ledger = ledger = Ledger(self._folder)
        self._rows: dict[RowKey, int] = {}
        self._shape_counts: Counter[tuple[str, Site | None]] = Counter()
        self._pending: deque[tuple[int, list[Timer]]] = deque()
        self._lock = threading.RLock()
        self._settling = threading.Lock()
        self._cuda = CudaLaunches(ledger, lambda key: self._row(key)[0])
        budget = self._replay_bytes
        self._jobs = JobWriter(ledger, budget, self._hooks.is_programs) if budget else None
        ledger.write(
            Header(os.getpid(), sys.orig_argv, rank_in(os.environ), os.getcwd(), sys.executable)
        )
        native.set_tally(self._numpy_row, ledger.rows, ledger.spans, self._request_address)

    def forked(self) -> None:
        """A forked child must not add to the parent's counters, nor touch its devices."""
        self._inherited.append(self._pending)  # even freeing an event would call the driver
        had_cuda = self._cuda.was_started  # which a forked child cannot use
        try:
            self._open_ledger()
            self._cuda.was_started = had_cuda
        except OSError:  # the capture is over
            self._hooks.close()
            OperationTracer.running = None

    def _on_fault(self, message: str) -> None:
        with suppress(OSError, AttributeError):
            self._ledger.write(Fault(message))

    def _row(self, key: RowKey) -> tuple[int, bool]:
        """The row's number, and whether it is the one row for all further shapes."""
        row = self._rows.get(key)
        if row is not None:
            return row, False
        with self._lock:
            various = key._replace(shapes=(VARIOUS,), job=None, flops=None, precision=None)
            if len(self._rows) >= MOST_ROWS - _SPARE_ROWS and various not in self._rows:
                key = various._replace(site=None)
            elif self._shape_counts[key.name, key.site] >= _MOST_SHAPES or various in self._rows:
                key = various
            if key not in self._rows:
                if len(self._rows) == MOST_ROWS:
                    raise OverflowError(f"there are more than {MOST_ROWS:,} distinct operations")
                self._shape_counts[key.name, key.site] += 1
                self._rows[key] = len(self._rows)
                self._ledger.write(Row(self._rows[key], key))
            return self._rows[key], key.shapes == (VARIOUS,)

    def _numpy_row(
        self,
        label: Any,
        ufunc: Any,
        arrays: tuple[Any, ...],
        caller: FrameType | None,
        user: FrameType | None,
    ) -> tuple[int, bool]:
        numpy: Any = self._hooks.libraries["numpy"]
        naming = numpy.name_of(label, ufunc, caller)
        if naming is None:
            return -1, True
        shapes = tuple(map(numpy.describe, arrays))
        site = site_of(user) if user else None
        return self._row(RowKey(naming[0], label.library, site, shapes=shapes, counted=naming[1]))

    def starting(self, call: Call) -> None:
        entered = monotonic_ns()
        shapes = tuple(call.hooks.shapes(call))
        crowded = self._shape_counts[call.name, call.site] >= _MOST_SHAPES
        job = self._jobs.starting(call, shapes, not crowded) if self._jobs else None
        ticket = self._cuda.open_ticket(call)
        if ticket:
            call.clock = "events"
        call.note = (entered, shapes, job, ticket)

    def finished(self, call: Call) -> None:
        entered, shapes, job, ticket = call.note
        launches, waited = native.close_ticket() if ticket else (0, 0)
        host = call.host_nanoseconds if call.waits else max(call.host_nanoseconds - waited, 0)
        if self._jobs and job:
            self._jobs.finished(call, job)
        if not shapes:
            shapes = tuple(map(call.hooks.describe, call.hooks.arrays_in([call.result])[:1]))
        where = (call.name, call.library, call.site, call.device)
        key = RowKey(*where, shapes, call.clock, call.waits, job=job and job.name)
        if formula := call.hooks.formula(call):
            key = key._replace(flops=formula.flops, precision=formula.precision)
        row, _ = self._row(key)
        native.add_call(row, call.start, host, call.bytes)
        if call.clock == "events":
            self._ledger.note_launch(row, host)
        if ticket:
            self._cuda.assign(ticket, row, launches, waited)
        elif call.clock != "host":
            self._cuda.ignores_other_threads |= call.device.startswith("cuda")
            self._pending.append((row, call.timers))
            self._settle(wait=False)
        own = host + call.compile_nanoseconds
        self._ledger.add_other_time(row, max(monotonic_ns() - entered - own, 0))
        call.note = (row, key, call.bytes)

    def divided(self, note: Any, nanoseconds: int, parts: list[Part]) -> None:
        row, whole, size = note
        self._ledger.take_back(row, nanoseconds, size)
        for part in parts:
            key = whole._replace(name=part.name, shapes=part.shapes)
            if part.formula:
                key = key._replace(flops=part.formula.flops, precision=part.formula.precision)
            native.add_call(row := self._row(key)[0], part.start, part.nanoseconds, part.bytes)
        between = nanoseconds - sum(part.nanoseconds for part in parts)
        self._ledger.add_other_time(row, max(between, 0))

    def remark(self, message: str) -> None:
        self._ledger.write(Note(message))

    def cuda_started(self) -> None:
        with quiet():
            self._cuda.start()

    def profiler_starting(self) -> None:
        self._cuda.give_way()

    def compiled(self, library: str, name: str, site: Site | None, time: int, count: int) -> None:
        row, _ = self._row(RowKey(name, library, site, is_compilation=True, counted=count > 0))
        native.add_call(row, 0, time, 0)

    def _settle(self, wait: bool) -> None:
        """Reads the times of finished work and drops its events, or the profiler would leak."""
        if not self._settling.acquire(blocking=wait):
            return
        try:
            while self._pending:
                row, timers = self._pending[0]
                try:
                    for timer in timers if wait else ():
                        timer.wait()
                    done = all(timer.done() for timer in timers)
                    if not (done or wait):
                        return
                    times = [timer.nanoseconds() for timer in timers] if done else [None]
                except Exception as error:
                    if not self._hooks.is_ours(error):
                        raise
                    times = [None]
                self._pending.popleft()
                if None not in times:
                    self._ledger.add_device_time(row, sum(filter(None, times)))
        finally:
            self._settling.release()


class LabellingTracer(OperationTracer):
    """For `counted_pass.py`: each operation runs under a label of the engine's."""

    def __init__(self, folder: Path, include: list[str], request: Any) -> None:
        super().__init__(folder, include, None)
        self.scratch = None
        self._first_rows: dict[tuple[object, ...], int] = {}
        request.argtypes = [ctypes.c_uint64, ctypes.c_uint64]
        self._set_label = partial(request, _SET_LABEL)
        self._request_address = ctypes.cast(request, ctypes.c_void_p).value or 0

    def starting(self, call: Call) -> None:
        super().starting(call)
        # Under a name of its own, so as to use up none of the operation's shapes.
        key = RowKey(f"before {call.name}", call.library, call.site, shapes=call.note[1])
        call.note = (label := self._row(key)[0]), call.note
        self._set_label(label + 1)

    def returned(self, call: Call) -> None:
        self._set_label(0)

    def finished(self, call: Call) -> None:
        label, call.note = call.note
        super().finished(call)
        row, key, _ = call.note
        # Rows that differ only in how they were timed are one operation.
        alike = self._ledger, key.name, key.library, key.site, key.device, key.shapes
        self._ledger.point_label(label, self._first_rows.setdefault(alike, row))


def _after_fork() -> None:
    if OperationTracer.running is not None:
        OperationTracer.running.forked()


os.register_at_fork(after_in_child=_after_fork)


def start(folder: Path, settings: dict[str, Any]) -> None:
    """The entry point in a target."""
    if not settings.get("labelled"):
        tracer = OperationTracer(folder, **settings)
    elif own_layout() and (request := getattr(ctypes.PyDLL(None), "flopline_request", None)):
        tracer = LabellingTracer(folder, settings["include"], request)
    else:
        return
    tracer.start()
    atexit.register(tracer.stop)
