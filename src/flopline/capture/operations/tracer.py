"""Runs inside the program: adds each array operation to a ledger, and saves inputs for replays."""

import atexit
import os
import pickle
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from time import monotonic_ns
from types import FrameType
from typing import Any, NamedTuple

from flopline._native import numpy_hooks as native
from flopline.capture.mpi import rank_in
from flopline.capture.operations.ledger import COMPILING, MOST_ROWS, Ledger
from flopline.capture.user_code import UserCode
from flopline.libraries.adapters.cuda import current_device, is_initialised
from flopline.libraries.array_hooks import ArrayHooks
from flopline.libraries.cuda_trace import IGNORED, Activity, CannotTrace, CudaTrace, Stall
from flopline.libraries.hooks import Call, Listener, Site, Timer, quiet, site_of
from flopline.libraries.recipes import NotReplayable, Recipe, reason_for
from flopline.profile.operations import HOST, HOST_LIBRARIES, NEVER_REPLAYED, VARIOUS

_MOST_SHAPES = 64  # of one operation on one line; the rest share a row
_MOST_TICKETS = 1 << 16  # far more operations than a GPU's queues hold
_READ_EVERY = 50_000_000  # nanoseconds
_NO_CUPTI = (
    "NVIDIA's CUPTI could not time the GPU: {}. So each operation was waited for, and kernels that "
    "no hook saw are missing."
)
_SPARE_ROWS = 4096  # once the others are used up, these take operations with no line


class _Key(NamedTuple):
    """What a row of the ledger stands for."""

    name: str
    library: str
    site: Site | None
    device: str = HOST
    shapes: tuple[str, ...] = ()
    clock: str = "host"
    waits: bool = False
    counted: bool = True  # False for the later steps of a call, which add only their time
    job: str | None = None  # the replay that stands for these calls
    flops: int | None = None  # of each call, by formula
    precision: str | None = None
    sized: bool = True  # False if its bytes are unknown


class OperationTracer(Listener):
    """`replay_bytes` is how much input may be kept for replays; None keeps none."""

    timed = True
    running: "OperationTracer | None" = None

    def __init__(self, folder: Path, include: list[str], replay_bytes: int | None) -> None:
        self._folder, self._replay_bytes = folder, replay_bytes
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
        self._rows: dict[_Key, int] = {}
        self._shape_counts: Counter[tuple[str, Site | None]] = Counter()
        self._pending: deque[tuple[int, list[Timer]]] = deque()
        self._lock = threading.RLock()
        self._settling = threading.Lock()
        self._cuda = CudaLaunches(ledger, lambda key: self._row(key)[0])
        budget = self._replay_bytes
        self._jobs = JobWriter(ledger, budget, self._hooks.is_programs) if budget else None
        process = {"pid": os.getpid(), "command": sys.orig_argv, "rank": rank_in(os.environ)}
        ledger.write("process", folder=os.getcwd(), **process)
        native.set_tally(self._numpy_row, ledger.rows, ledger.spans)

    def forked(self) -> None:
        """The child must not add to the parent's counters, nor touch its devices."""
        self._inherited.append(self._pending)  # even freeing an event would call the driver
        may_trace = not self._cuda.was_started  # CUDA does not survive a fork
        try:
            self._open_ledger()
            self._cuda.was_started = not may_trace
        except OSError:  # the capture is over
            self._hooks.close()
            OperationTracer.running = None

    def _on_fault(self, message: str) -> None:
        with suppress(OSError, AttributeError):
            self._ledger.write("fault", message=message)

    def _row(self, key: _Key) -> tuple[int, bool]:
        """The row, and whether it takes every further shape."""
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
                fields = key._asdict() | {"site": key.site and tuple(key.site)}
                self._rows[key] = len(self._rows)
                self._ledger.write("row", row=self._rows[key], **fields)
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
        return self._row(_Key(naming[0], label.library, site, shapes=shapes, counted=naming[1]))

    def starting(self, call: Call) -> None:
        entered = monotonic_ns()
        shapes = tuple(call.adapter.shapes(call))
        crowded = self._shape_counts[call.name, call.site] >= _MOST_SHAPES
        job = self._jobs.starting(call, shapes, not crowded) if self._jobs else None
        ticket = self._cuda.open_ticket() if call.adapter.can_trace(call) else None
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
            shapes = tuple(map(call.adapter.describe, call.adapter.arrays_in([call.result])[:1]))
        where = (call.name, call.library, call.site, call.device)
        key = _Key(*where, shapes, call.clock, call.waits, job=job and job.name)
        if formula := call.adapter.formula(call):
            key = key._replace(flops=formula.flops, precision=formula.precision)
        row, _ = self._row(key)
        native.add_call(row, call.start, host, call.bytes)
        if call.clock == "events":
            self._ledger.note_launch(row, host)
        if ticket:
            self._cuda.assign(ticket, row, launches)
        elif call.clock != "host":
            self._pending.append((row, call.timers))
            self._settle(wait=False)
        own = host + call.compile_nanoseconds
        self._ledger.add_other_time(row, max(monotonic_ns() - entered - own, 0))

    def cuda_started(self) -> None:
        with quiet():
            self._cuda.start()

    def profiler_starting(self) -> None:
        self._cuda.give_way()

    def compiled(self, library: str, name: str, site: Site | None, time: int, count: int) -> None:
        row, _ = self._row(_Key(name, library, site, clock=COMPILING, counted=count > 0))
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


@dataclass(slots=True)
class _Ticket:
    """Where the launches under one ticket are charged: to an operation's row, or else to a line."""

    row: int | None = None
    site: Site | None = None
    is_open: bool = False  # the operation has not returned, so its row is not known yet
    is_timed: bool = False  # a first record has come


class CudaLaunches:
    """Adds CUPTI's records to the ledger. Those of no operation get rows under their own names."""

    def __init__(self, ledger: Ledger, row_of: Callable[[_Key], int]) -> None:
        self.was_started = False
        self._ledger, self._row_of = ledger, row_of
        self._trace: CudaTrace | None = None
        self._tickets: dict[int, _Ticket] = {}
        self._early: list[Activity | Stall] = []  # records whose tickets are still open
        self._reading = threading.Lock()
        self._next_read = 0

    def start(self) -> None:
        if not self.was_started:
            self.was_started = True
            try:
                self._trace = CudaTrace(self._on_unhooked)
            except CannotTrace as error:
                self._ledger.write("note", message=_NO_CUPTI.format(error))

    def stop(self) -> None:
        self.was_started = True
        trace, self._trace = self._trace, None
        if trace:
            trace.close()
            with self._reading:
                self._read(trace)

    def give_way(self) -> None:
        if self._trace or not self.was_started:
            self._ledger.write("note", message=_NO_CUPTI.format("the program's profiler took it"))
        self.stop()

    def open_ticket(self) -> int | None:
        """None if CUDA cannot be traced."""
        self.start()
        if self._trace is None:
            return None
        number = native.open_ticket()
        self._keep(number, _Ticket(is_open=True))
        return number

    def _keep(self, number: int, ticket: _Ticket) -> None:
        self._tickets[number] = ticket
        self._tickets.pop(number - _MOST_TICKETS, None)

    def assign(self, number: int, row: int, launches: int) -> None:
        """A call counts as timed once a record of it comes. A launch into a graph has none."""
        if launches:
            self._tickets[number] = _Ticket(row)
        else:
            self._tickets.pop(number, None)
            self._ledger.add_device_time(row, 0)
        self._read_if_due()

    def _on_unhooked(self, number: int, waited: int) -> None:
        frame = native.user_frame(None)
        site = site_of(frame) if frame else None
        self._keep(number, _Ticket(site=site))
        if waited and site:
            row = self._row_of(_Key("wait", "cuda", site, current_device(), (), "events", True))
            native.add_call(row, monotonic_ns() - waited, waited, 0)
            self._ledger.add_device_time(row, 0)
        self._read_if_due()

    def _read_if_due(self) -> None:
        trace = self._trace
        if trace and monotonic_ns() > self._next_read and self._reading.acquire(blocking=False):
            try:
                self._read(trace)
            finally:
                self._next_read = monotonic_ns() + _READ_EVERY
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
            elif record.ticket != IGNORED:
                self._add_unhooked(record, ticket.site)

    def _add_unhooked(self, record: Activity, site: Site | None) -> None:
        key = _Key(record.name, "cuda", site, f"cuda:{record.device}", clock="events")
        row = self._row_of(key._replace(sized=record.bytes is not None))
        native.add_call(row, 0, record.launch_nanoseconds, record.bytes or 0)
        self._ledger.add_device_time(row, record.nanoseconds)
        self._ledger.note_launch(row, record.launch_nanoseconds)


def _after_fork() -> None:
    if OperationTracer.running is not None:
        OperationTracer.running.forked()


os.register_at_fork(after_in_child=_after_fork)


def start(folder: Path, settings: dict[str, Any]) -> None:
    """The entry point in a target."""
    tracer = OperationTracer(folder, **settings)
    tracer.start()
    atexit.register(tracer.stop)


_MOST_VARIANTS = 4  # sets of scalar arguments for the same shapes; the last stands for the rest
_MOST_JOBS = 5000
_LONGEST_SEQUENCE = 16


@dataclass
class Job:
    name: str
    recipe: Recipe | None = None  # until it is saved


def _scalars(value: Any) -> object:
    """What, beside its arrays, may change the cost of a call."""
    if isinstance(value, int | float | complex | str | type):
        return repr(value)
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    elif isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, tuple | list) and len(value) <= _LONGEST_SEQUENCE:
        return tuple(map(_scalars, value))
    is_numpy_scalar = type(value).__module__ == "numpy" and not hasattr(value, "__len__")
    return repr(value) if is_numpy_scalar else None


class JobWriter:
    """Saves a copy of each distinct operation's inputs, to replay after the program has ended."""

    def __init__(
        self, ledger: Ledger, most_bytes: int, is_programs: Callable[[Exception], bool]
    ) -> None:
        self._is_programs = is_programs
        self._ledger = ledger
        self._bytes_left = most_bytes
        self._jobs: dict[object, Job] = {}
        self._latest: dict[object, Job] = {}
        self._variants: Counter[object] = Counter()
        self._numbers = count()

    def starting(self, call: Call, shapes: tuple[str, ...], may_add: bool) -> Job | None:
        """Copies the inputs before the call can change them."""
        if call.library in HOST_LIBRARIES or call.name in NEVER_REPLAYED:
            return None
        # Two kernels or unnamed functions on different lines may share a name and nothing else.
        identity = call.path or (call.site, str(call.function) if call.library == "torch" else "")
        kind = (call.library, call.name, identity, shapes)
        key = (kind, _scalars((call.args, call.kwargs)))
        if self._variants[kind] >= _MOST_VARIANTS:
            return self._jobs.get(key) or self._latest[kind]
        if key in self._jobs or not may_add or len(self._jobs) >= _MOST_JOBS:
            return self._jobs.get(key)
        job = Job(f"{self._ledger.path.stem}-{next(self._numbers)}")
        self._jobs[key] = self._latest[kind] = job
        self._variants[kind] += 1
        try:
            size = sum(map(call.adapter.size, call.operands))
            if size > self._bytes_left:
                raise NotReplayable("its inputs pass the memory budget; raise --replay-memory")
            job.recipe = call.adapter.recipe(call)
            self._bytes_left -= size
        except Exception as error:
            self._refuse(job, error)
        return job

    def finished(self, call: Call, job: Job) -> None:
        recipe, job.recipe = job.recipe, None
        if recipe is None:
            return
        path = self._ledger.path.with_name(f"{job.name}.job")
        try:
            call.adapter.finish_recipe(call, recipe)
            with open(path, "wb") as file:
                pickle.dump(recipe, file, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            path.unlink(missing_ok=True)
            self._refuse(job, error)

    def _refuse(self, job: Job, error: Exception) -> None:
        self._ledger.write("refusal", job=job.name, reason=reason_for(error))
        if self._is_programs(error):
            raise error
