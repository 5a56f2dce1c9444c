"""Runs inside the watched program: starts watching, and hands out snapshots of the profile."""

import atexit
import ctypes
import gc
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from flopline.capture.loops.allocations import frames_here
from flopline.capture.loops.loop_counter import LONG, LoopCounter
from flopline.capture.loops.readings import unless_system_fails
from flopline.capture.loops.watcher import LoopState, Watcher
from flopline.capture.target import Target
from flopline.capture.user_code import UserCode, keep_sources
from flopline.profile.model import Profile
from flopline.profile.store import to_json

if sys.version_info >= (3, 12):
    from flopline.capture.loops.monitoring import LoopMonitor as LoopFinder
else:
    from flopline.capture.loops.rewriting import LoopRewriter as LoopFinder

SNAPSHOT = "snapshot"
_MOST_LOOPS = 16
# A loop is reported if it is not dwarfed by another, and has many iterations or slow ones.
_LEAST_SHARE, _MANY_ITERATIONS, _LEAST_SECONDS = 0.05, 100, 0.02
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5  # seconds between snapshots


def start(folder: Path, settings: dict[str, Any]) -> None:
    """For `flopline watch`, before the program's first line."""
    watcher = Watcher(UserCode(settings["include"]))

    def write_snapshot(final: bool = False) -> None:
        profile = watcher.profile(_long_loops(watcher))
        for loop in profile.loops.watched if profile.loops and final else []:
            loop.running = False  # a generator may still be suspended in it
        content = to_json(profile)
        with unless_system_fails():  # the one before it stays
            (folder / "draft").write_bytes(content)
            os.replace(folder / "draft", folder / SNAPSHOT)

    def finish() -> None:
        if watcher.active:
            with suppress(MemoryError):
                write_snapshot(final=True)
        watcher.close()
        gc.unfreeze()
        finder.close()

    watcher.after_reading.append(_Throttled(watcher, write_snapshot))
    finder = LoopFinder(watcher, Target(*settings["target"]))
    os.register_at_fork(after_in_child=finder.stop)
    atexit.register(finish)
    _hide_from_collector()


def _long_loops(watcher: Watcher) -> list[LoopState]:
    """Of those that were found, not wrapped by hand."""
    states = [
        state
        for counter, state in list(watcher.states.items())
        if counter.switch
        and counter.count >= LONG
        and (counter.count >= _MANY_ITERATIONS or counter.busy_seconds >= _LEAST_SECONDS)
    ]
    states.sort(key=lambda state: state.counter.busy_seconds, reverse=True)
    least = _LEAST_SHARE * states[0].counter.busy_seconds if states else 0
    return [state for state in states[:_MOST_LOOPS] if state.counter.busy_seconds >= least]


def _hide_from_collector() -> None:
    """flopline's modules would make each of a small program's full collections 5 times as long."""
    gc.freeze()
    namespace = ctypes.py_object(vars(sys.modules["__main__"]))
    if gc.is_tracked(namespace.value):  # gc.get_referrers must still find the program's globals
        python = ctypes.PyDLL(None)
        python.PyObject_GC_UnTrack(namespace)
        python.PyObject_GC_Track(namespace)


class _Throttled:
    """Call it after each reading. It does `action` often at first, then twice a second at most."""

    def __init__(self, watcher: Watcher, action: Callable[[], None]) -> None:
        self._watcher, self._action = watcher, action
        self._began: float | None = None
        self._next = 0.0
        self._resident = self._count = 0

    def __call__(self, state: LoopState) -> None:
        counter, now = state.counter, time.perf_counter()
        if counter.count < LONG:
            return
        if self._began is None:
            self._began, self._next = now, now + _SHORTEST_PAUSE
        resident = state.series.latest("resident")
        self._resident = self._resident or resident
        ended = not counter.depth and counter.entries == 1
        swollen = resident > 1.25 * self._resident  # an out-of-memory kill may be near
        if now >= self._next or ended or swollen or counter.count > 2 * self._count > 0:
            start = time.thread_time()
            self._watcher.do_for_listener(self._action)
            self._count = max(self._count, counter.count)
            age = time.perf_counter() - self._began
            pause = min(max(age, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            pause = max(pause, min(100 * (time.thread_time() - start), age))  # 1% of the run
            self._next, self._resident = time.perf_counter() + pause, resident


class WrappedLoop:
    """A loop that the program wraps by hand. Call `counter.tick` before each iteration."""

    _lock = threading.RLock()
    _sharing: ClassVar[set["WrappedLoop"]] = set()  # those whose watcher was made for them

    def __init__(self, total: int | None, on_progress: Callable[[Profile], None]) -> None:
        with self._lock:
            watcher = Watcher.current
            if watcher is None or not watcher.active:
                self._sharing.clear()
                watcher = Watcher(UserCode())
                watcher.tracker.add_loaded_code(watcher.user_code)
                self._sharing.add(self)
            elif self._sharing:
                self._sharing.add(self)
        self._watcher = watcher
        self.counter = self._counter_here(watcher)
        self._began = watcher.now()
        self._throttled = _Throttled(watcher, lambda: on_progress(self.profile()))
        watcher.after_reading.append(self._after_reading)
        self.counter.enter()
        self.counter.expect(total)

    @staticmethod
    def _counter_here(watcher: Watcher) -> LoopCounter:
        frames = list(frames_here())
        frame = next((f for f in frames if f.f_code.co_filename in watcher.user_code), frames[-1])
        code, line = frame.f_code, frame.f_lineno or 0
        place = watcher.tracker.frame(code.co_filename, line, code.co_qualname, code.co_firstlineno)
        return LoopCounter(place, line, watcher)

    def _after_reading(self, state: LoopState) -> None:
        if state.counter is self.counter and self.counter.depth:
            self._throttled(state)

    def profile(self) -> Profile:
        self._watcher.ensure_reading(self.counter)
        state = self._watcher.states.get(self.counter)
        profile = self._watcher.profile([state] if state else [])
        profile.seconds = self._watcher.now() - self._began
        keep_sources(profile)
        return profile

    def end(self) -> Profile:
        try:
            self.counter.leave()
            return self.profile()
        finally:
            self._watcher.after_reading.remove(self._after_reading)
            self._watcher.states.pop(self.counter, None)
            with self._lock:
                if self._sharing == {self}:
                    self._watcher.close()
                self._sharing.discard(self)
