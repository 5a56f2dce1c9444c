"""Counts a stretch of this process's own run. Counters nest, and may overlap across threads."""

import os
import platform
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from typing import ParamSpec, Self, TypeVar
from weakref import WeakSet

from flopline.capture import procfs
from flopline.capture.cpython import no_lines_note, own_layout
from flopline.capture.exact import gaps
from flopline.capture.exact.blocks import Blocks, NegativeWorkError
from flopline.capture.exact.contexts import Contexts
from flopline.capture.exact.control import COUNTING_FILES, engine
from flopline.capture.exact.records import BLOCK_BITS, GAP_KINDS, Record, Total
from flopline.capture.exact.tally import Tally, total_work
from flopline.capture.kernel_names import name_kernels
from flopline.capture.mpi import rank_in
from flopline.capture.scopes.settling import Settler
from flopline.capture.user_code import UserCode, keep_sources
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.profile.builder import Builder
from flopline.profile.counts import Work
from flopline.profile.folding import fold
from flopline.profile.model import Gap, Process, Profile

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class _Thread(threading.local):
    muted = False


_thread = _Thread()


def unobserved(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Keeps flopline's own work out of any count that is in progress."""

    @wraps(function)
    def muted(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        mute, was_muted = engine().mute, _thread.muted
        try:
            _thread.muted = True
            mute(True)
            return function(*arguments, **keywords)
        finally:  # it enters no Python function, so Ctrl-C cannot come between
            _thread.muted = was_muted
            mute(was_muted)

    return muted


def _set_muted(muted: bool) -> None:
    _thread.muted = muted
    engine().mute(muted)


class _Shared:
    """What the counters of this process have in common."""

    record: Record

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.active: WeakSet[Counter] = WeakSet()  # Ctrl-C can keep one from ever ending
        self._harvests = 0
        self._gaps_seen: tuple[int, ...] = (0,) * GAP_KINDS
        os.register_at_fork(after_in_child=self._replace_lock)

    def _replace_lock(self) -> None:
        self.lock = threading.RLock()

    def distribute_counts(self) -> None:
        """A signal's handler can raise meanwhile, or count a block of its own."""
        own = self._harvests = self._harvests + 1
        whole = False
        try:
            totals = engine().harvest()
            for counter in list(self.active):
                counter._add(totals)
            whole = own == self._harvests
        finally:
            if not whole:
                for counter in list(self.active):
                    counter._gaps.append(gaps.INTERRUPTED)

    def distribute_gaps(self) -> None:
        header = self.record.header
        new = [now > seen for now, seen in zip(header.gaps, self._gaps_seen, strict=True)]
        self._gaps_seen = header.gaps
        for counter in list(self.active) if any(new) else ():
            line = self.contexts.user_line(header.stop.context)
            counter._gaps += gaps.engine_gaps(header, new, "the block", counter._started, line)

    # There is one record for the life of the process, so what it says is decoded once.
    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.record)

    @cached_property
    def contexts(self) -> Contexts:
        return Contexts(self.record, UserCode(), os.getcwd())


_shared = _Shared()


class Counter:
    """A context manager. Its results are there once the block has ended."""

    def __init__(self, include: Sequence[str] = ()) -> None:
        self._include = include
        self._counts: dict[int, tuple[int, int]] = {}
        self._gaps: list[Gap] = []
        self._started: int | None = None
        self._ended: int | None = None
        self._work: Work | None = None
        self._children: dict[int, int] = {}
        self.helper: int | None = None  # a child of flopline's own, whose work is no gap
        self._was_muted = False  # only in a signal's handler that interrupted flopline's own work

    def __enter__(self) -> Self:
        if self._started:
            raise FloplineError("this counter has been used; call flopline.count() for a new one")
        start = engine().start
        try:
            with _shared.lock:
                if any(counter._started for counter in list(_shared.active)):
                    _shared.distribute_gaps()
                _shared.active.add(self)
                _shared.record = start()
                self._begin()
            if _thread.muted:
                self._was_muted = True
                _set_muted(False)
        except BaseException:
            self.leave()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.end()
        finally:
            self.leave()

    @unobserved
    def _begin(self) -> None:
        self._children = _children_cpu_times()
        self._children.pop(self.helper or 0, None)
        _shared.distribute_counts()
        self._counts, self._gaps = {}, []
        _shared.distribute_gaps()
        self._gaps = [gap for gap in self._gaps if gap != gaps.STARTED_CHILD]  # before the block
        self._started = time.perf_counter_ns()

    @unobserved
    def end(self) -> None:
        ended = time.perf_counter_ns()
        with _shared.lock:
            _shared.distribute_counts()
            _shared.distribute_gaps()
            _shared.active.discard(self)
        if _children_have_worked(self._children):
            self._gaps.append(gaps.BUSY_CHILD)
        self._ended = ended

    def leave(self) -> None:
        with _shared.lock:
            _shared.active.discard(self)
            if not _shared.active:
                engine().stop()
        if self._was_muted:
            self._was_muted = False
            _set_muted(True)

    def _add(self, totals: list[Total]) -> None:
        for key, count, threads in totals:
            known_count, known_threads = self._counts.get(key, (0, 0))
            self._counts[key] = known_count + count, known_threads | threads

    def _totals(self) -> list[Total]:
        self._require_ended()
        return [(key, count, threads) for key, (count, threads) in self._counts.items()]

    @property
    def has_ended(self) -> bool:
        return self._ended is not None

    def _require_ended(self) -> int:
        if self._started is None or self._ended is None:
            raise FloplineError("the count is not ready; read it after its `with` block has ended")
        return self._ended - self._started

    @property
    @unobserved
    def seconds(self) -> float:
        return self._require_ended() / 1e9

    # Not a cached_property: in Python 3.11 that holds a lock, which a fork would leave held.
    @property
    @unobserved
    def work(self) -> Work:
        try:
            self._work = self._work or total_work(self._totals(), _shared.blocks)
        except NegativeWorkError as amount:
            gap = gaps.negative_sum(str(amount), "the block")
            raise FloplineError(f"{gap.message} {gap.remedy}") from None
        return self._work

    @property
    def flops(self) -> int:
        return sum(self.work.flops.values())

    @unobserved
    def findings(self) -> tuple[list[Total], list[Gap]]:
        with _shared.lock:
            _shared.contexts.refresh()
            totals = [total for total in self._totals() if not _is_own(total[0] >> BLOCK_BITS)]
        return totals, list(dict.fromkeys(self._gaps))

    @unobserved
    def profile(self) -> Profile:
        totals, found = self.findings()
        profile = Profile(
            kind="run",
            origin="block",
            command=list(sys.orig_argv),
            host=describe_host(),
            engine="exact",
            seconds=self.seconds,
            time_basis="counting",
            gaps=found,
            notes=[] if own_layout() else [no_lines_note(f"Python {platform.python_version()}")],
        )
        with _shared.lock:
            tally = Tally(builder := Builder(profile))
            contexts, user_code = _shared.contexts, UserCode(self._include)
            if self._include:
                contexts = Contexts(_shared.record, user_code, os.getcwd())
                contexts.refresh()
            flops = tally.add([(totals, _shared.blocks, contexts)])
        tally.finish()
        settler = Settler(builder)
        settler.settle()
        settler.finish()
        profile.processes = [Process(os.getpid(), profile.command, rank_in(os.environ), flops)]
        keep_sources(profile)
        name_kernels(profile)
        profile.notes += [
            f"No line of {package} was seen. `include` takes the name that `import` does."
            for package in user_code.unseen(profile.frames)
        ]
        fold(profile)
        return profile


def _is_own(context: int) -> bool:
    """The few instructions on the way into and out of a block, where muting cannot reach."""
    found = _shared.contexts.innermost(context)
    return found is not None and any(part in found[0].file for part in COUNTING_FILES)


_IDLE_NANOSECONDS = 1_000_000  # a helper that only wakes up takes less


def _children_cpu_times() -> dict[int, int]:
    """The nanoseconds that each process below this one has run, by its id."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # the quick way to learn that there are none
        return {}
    times, parents = {}, [os.getpid()]
    for parent in parents:
        for pid in filter(procfs.is_alive, procfs.children(parent, procfs.threads(parent))):
            parents.append(pid)
            with suppress(OSError):
                times[pid] = time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid gives
    return times


def _children_have_worked(before: dict[int, int]) -> bool:
    """One that has ended since may have."""
    now = _children_cpu_times() if before else {}
    return any(pid not in now or now[pid] - before[pid] > _IDLE_NANOSECONDS for pid in before)
