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
from types import FrameType
from typing import Any, NamedTuple

from flopline._native import numpy_hooks as native
from flopline.capture.mpi import rank_in
from flopline.capture.operations.ledger import COMPILING, MOST_ROWS, Ledger
from flopline.capture.user_code import UserCode
from flopline.libraries.array_hooks import ArrayHooks
from flopline.libraries.hooks import Call, Listener, Site, Timer, quiet, site_of
from flopline.libraries.recipes import NotReplayable, Recipe, reason_for
from flopline.profile.operations import HOST, NEVER_REPLAYED, VARIOUS

_MOST_SHAPES = 64  # of one operation on one line; the rest share a row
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

    def stop(self) -> None:
        if OperationTracer.running is not self:
            return
        OperationTracer.running = None
        self._hooks.listen(None)
        try:
            with quiet():
                self._settle(wait=True)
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
        budget = self._replay_bytes
        self._jobs = JobWriter(ledger, budget, self._hooks.is_programs) if budget else None
        process = {"pid": os.getpid(), "command": sys.orig_argv, "rank": rank_in(os.environ)}
        ledger.write("process", folder=os.getcwd(), **process)
        native.set_tally(self._numpy_row, ledger.rows, ledger.spans)

    def forked(self) -> None:
        """The child must not add to the parent's counters, nor touch its devices."""
        self._inherited.append(self._pending)  # even freeing an event would call the driver
        try:
            self._open_ledger()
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
            various = key._replace(shapes=(VARIOUS,), job=None)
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
        return self._row(_Key(naming[0], "numpy", site, shapes=shapes, counted=naming[1]))

    def starting(self, call: Call) -> None:
        shapes = tuple(call.adapter.shapes(call))
        crowded = self._shape_counts[call.name, call.site] >= _MOST_SHAPES
        job = self._jobs.starting(call, shapes, not crowded) if self._jobs else None
        call.note = (shapes, job)

    def finished(self, call: Call) -> None:
        shapes, job = call.note
        if self._jobs and job:
            self._jobs.finished(call, job)
        if not shapes:
            shapes = tuple(map(call.adapter.describe, call.adapter.arrays_in([call.result])[:1]))
        where = (call.name, call.library, call.site, call.device)
        row, _ = self._row(_Key(*where, shapes, call.clock, call.waits, job=job and job.name))
        native.add_call(row, call.start, call.host_nanoseconds, call.bytes)
        if call.clock != "host":
            self._pending.append((row, call.timers))
            self._settle(wait=False)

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
        if call.library == "numpy" or call.name in NEVER_REPLAYED:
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
