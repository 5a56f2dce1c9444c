"""Takes readings of the loops that are counted, looks closer at times, and makes the profile.

There are two closer looks. A window tracks every allocation of a few iterations when a gauge
drifts. A trace lists a few iterations' array operations, early and then at growing intervals.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from itertools import zip_longest
from traceback import walk_tb
from typing import TypeVar

from msgspec.structs import replace

from flopline.capture.loops.allocations import (
    LARGE_BLOCK,
    RESOURCES,
    SAMPLE_COLUMNS,
    STEADY_WIDTH,
    the_tracker,
)
from flopline.capture.loops.data_flow import CALL_SECONDS, ArrayLibraries, DeviceResults, Trace
from flopline.capture.loops.holders import autograd_nodes_made, find_holders
from flopline.capture.loops.loop_counter import LONG, TRIAL_SECONDS, LoopCounter
from flopline.capture.loops.readings import (
    Series,
    cgroup_limits,
    file_limit,
    memory_limit,
    process_gauges,
)
from flopline.capture.user_code import UserCode
from flopline.libraries.hooks import quiet
from flopline.profile.builder import Builder
from flopline.profile.loops import (
    Holder,
    LiveAmount,
    Loop,
    Loops,
    Metric,
    Movement,
    Reuse,
    Samples,
    Survivors,
    Window,
)
from flopline.profile.model import Profile

OnStack = TypeVar("OnStack", Holder, LiveAmount, Movement, Reuse, Samples, Survivors)

# Watching may take this long, and then this share of the run, before it looks less often.
_ALLOWANCE_SECONDS, _BUDGET = 0.1, 0.03
_LONGEST_GAP_SECONDS = 0.25  # between readings, and from a window's close to its end
_WINDOW_SECONDS = 0.01
# Growth by these amounts over the later half of the iterations is worth a window.
_DRIFT: dict[Metric, int] = {"heap": 48_000, "python_blocks": 600, "device": 48_000, "events": 16}
_DRIFT |= {"files": 4, "threads": 4, "virtual": 4_000_000}
_MOST_HISTORIES = 64  # of live amounts, and of samples, for one loop
_STRAY_BLOCKS = 100  # that free lists or other threads can add to the count during a call
_NEVER = sys.maxsize


@dataclass
class LoopState:
    """What is known of one loop, and when to look at it next. Stacks have the tracker's numbers."""

    counter: LoopCounter
    first_autograd_node: int = field(default_factory=autograd_nodes_made)
    series: Series = field(default_factory=Series)
    attended_at: int = 0
    read_at: int = 0
    window_started: int = 0
    window_stretch: int = 1  # grows while windows find nothing, to catch what is rare
    window: Window | None = None
    holders: dict[int | None, Holder] = field(default_factory=dict)
    live_at_search: list[int] = field(default_factory=list)  # for holders; bytes by stack
    trace_at: int = 6
    trace_ended: int = 0
    traces: int = 0
    inspected: int = 0  # iterations that a window or a trace slowed
    traced_buffers: bytes = b""
    device_results: DeviceResults | None = None
    movements: list[Movement] = field(default_factory=list)
    reuse: list[Reuse] = field(default_factory=list)
    device_window: Window | None = None

    @property
    def iteration_seconds(self) -> float:
        recent = self.series.growth("iteration", 0.75) if self.series else 0
        if recent:
            return max(self.series.growth("seconds", 0.75) / 1e9 / recent, 1e-9)
        return max(self.counter.busy_seconds / max(self.counter.count, 1), 1e-9)

    def is_drifting(self) -> bool:
        gauges = dict(_DRIFT)
        if self.series.latest("heap") < 0:
            gauges["resident"] = gauges["heap"]
        return any(
            self.series.growth(name, 0.5) >= least and self.series.growth(name, 0.75) > 0
            for name, least in gauges.items()
        )

    def has_quickened(self) -> bool:
        """Whether something new has begun to grow, which an earlier window cannot have seen."""
        growth = self.series.growth
        recent = growth("iteration", 0.9)
        before = growth("iteration", 0.5) - recent
        return any(
            (gain := growth(name, 0.9)) >= least
            and gain * before > 3 * abs(growth(name, 0.5) - gain) * recent
            for name, least in _DRIFT.items()
        )

    def knows_holders(self, live: list[int]) -> bool:
        """Whether all that grows is in known containers. `live` is each stack's large blocks."""
        known = {at for at, each in self.holders.items() if each.length and not each.capacity}
        survivors = self.window.survivors if self.window else []
        held = sum(each.bytes for each in survivors if each.stack in known)
        if self.has_quickened() or held <= 0.9 * sum(each.bytes for each in survivors):
            return False
        sizes = enumerate(zip_longest(self.live_at_search, live, fillvalue=0))
        return all(now <= then or stack in known or not stack for stack, (then, now) in sizes)

    def plan_reading(self, done: int, cost: float, generous: bool) -> None:
        """A `generous` plan gives even a quick loop plenty of readings, whatever they cost."""
        seconds, counter = self.iteration_seconds, self.counter
        affordable = int(cost / (_BUDGET / 8) / seconds)
        stride = max(min(done // 64, int(_LONGEST_GAP_SECONDS / seconds)), affordable)
        planned = counter.expected if counter.entries == 1 else None
        # A trend needs readings all through the run, whether or not that ends as planned.
        stride = min(stride, done // (10 if self.is_drifting() or not planned else 4))
        stride = min(stride, planned // (36 if generous else 24) if planned else stride)
        if 1 < counter.entries < LONG and (generous or self.is_drifting()):
            stride = min(stride, done // counter.entries // 8)  # and within each entry
        # An even stride could fall in step with something that the loop does every nth time.
        self.read_at = done + max(1, stride - (done * 2654435761 >> 8) % (stride // 4 + 1))


@dataclass
class _OpenWindow:
    """It takes in allocations until iteration `close_at`, and sees them freed until `end_at`."""

    state: LoopState
    close_at: int
    end_at: int
    live_before: list[int] | None  # by stack; None once it has closed
    first_autograd_node: int = field(default_factory=autograd_nodes_made)


class Watcher:
    """A process has one at a time. Only one of its loops at a time has a window, or a trace."""

    current: "Watcher | None" = None

    def __init__(self, user_code: UserCode) -> None:
        self.user_code = user_code
        self.tracker = the_tracker()
        self.libraries = ArrayLibraries(self.tracker, user_code)
        self.states: dict[LoopCounter, LoopState] = {}
        self.after_reading: list[Callable[[LoopState], None]] = []
        self.notes: dict[str, None] = {}
        self._began = time.perf_counter()
        self._spent = self._spent_cpu = 0.0
        self._listeners_blocks = 0  # that `after_reading` kept, as when it first imports a module
        self._busy = threading.Lock()
        self._process: int | None = os.getpid()
        self._window: _OpenWindow | None = None
        self._tracing: tuple[LoopState, Trace] | None = None
        self._retired: list[LoopCounter] = []
        cgroup_limits()  # read once, before the program can interrupt it
        Watcher.current = self

    @property
    def active(self) -> bool:
        """False once closed, and in a forked child."""
        return self._process == os.getpid()

    def now(self) -> float:
        return time.perf_counter() - self._began - self._spent

    def close(self) -> None:
        if self.active:
            self.tracker.library.stop_sampling()
            self.tracker.library.stop_tracking()
            self.libraries.close()
        self._process = Watcher.current = None

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        """Keeps the watcher's time and allocations out of what it measures."""
        start, start_cpu = time.perf_counter(), time.thread_time()
        try:
            self.tracker.library.ignore_this_thread(True)
            with quiet():
                yield
        except (MemoryError, RecursionError):
            pass  # the program has run out of one or the other, and should meet that by itself
        except Exception as error:
            files = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)]
            if any(file in self.user_code for file in files):
                raise  # from one of the program's signal handlers
            self.notes.setdefault(
                f"Some readings are missing, because of a {type(error).__name__}."
            )
        finally:
            self.tracker.library.ignore_this_thread(False)
            self._spent += time.perf_counter() - start
            self._spent_cpu += time.thread_time() - start_cpu
            self._busy.release()

    @property
    def _has_time(self) -> bool:
        return self._spent_cpu < _ALLOWANCE_SECONDS + _BUDGET * self.now()

    def due(self, counter: LoopCounter) -> int:
        done = counter.count - 1
        if not self.active:
            return _NEVER
        if counter.on_trial:
            return done // 2
        if counter.follows_longer_run:
            return done // 16 + 1
        if not self._busy.acquire(blocking=False):
            return 1
        stride = done // 4
        with self._own_work():
            stride = self._attend(counter, done) - done
        return max(stride, 1)

    def _attend(self, counter: LoopCounter, done: int) -> int:
        """Does what is due, and gives the iteration at which something next is."""
        state = self.states.get(counter) or self.states.setdefault(counter, LoopState(counter))
        if self._is_inspecting(state):
            state.inspected += done - state.attended_at
        state.attended_at = done
        if done >= state.read_at:
            self._read(state, done)
        return min(self._attend_window(state, done), self._attend_trace(state, done), state.read_at)

    def _is_inspecting(self, state: LoopState) -> bool:
        """Whether this loop has a trace running, or a window that takes in allocations."""
        if (window := self._window) and window.state is state and window.live_before is not None:
            return True
        return self._tracing is not None and self._tracing[0] is state

    def _read(self, state: LoopState, done: int) -> None:
        library = self.tracker.library
        gauges: dict[Metric, int] = {
            "iteration": done,
            "entries": state.counter.entries,
            "inspected": state.inspected,
            "seconds": int(self.now() * 1e9),
            "thread_cpu": max(0, int((time.thread_time() - self._spent_cpu) * 1e9)),
            "process_cpu": max(0, int((time.process_time() - self._spent_cpu) * 1e9)),
        }
        tracking, sampling = library.track(LARGE_BLOCK), library.sample_this_thread()
        start = time.thread_time()
        device_gauges, device_counters = self.libraries.read()
        heap = self.tracker.heap_bytes()
        gauges |= device_gauges | process_gauges()
        # Take off flopline's own: the readings, and two objects and a pointer for each event.
        own = [each.series for each in self.states.values()]
        events = gauges.get("pending", 0) + gauges.get("events", 0)
        if heap:
            gauges["heap"] = heap[0] - sum(each.own_bytes for each in own) - 8 * events
            gauges["heap_free"] = heap[1]
        gauges["python_blocks"] -= sum(map(len, own)) + 2 * events + self._listeners_blocks
        if "threads" in gauges:
            gauges["threads"] -= sampling
        counters = self.tracker.steady_counters()
        if tracking:
            arrays = SAMPLE_COLUMNS + RESOURCES.index("array")
            gauges["arrays"] = sum(counters[arrays::STEADY_WIDTH])
        state.series.add(gauges, device_counters, counters)
        if state.device_results and done >= state.trace_ended + state.device_results.iterations:
            state.device_window = state.device_results.survivors() or state.device_window
        state.plan_reading(done, time.thread_time() - start, self._has_time)
        for callback in tuple(self.after_reading):
            callback(state)

    def do_for_listener(self, action: Callable[[], None]) -> None:
        """The objects that it keeps are not the program's. Counting them walks the whole heap."""
        blocks = sys.getallocatedblocks()
        action()
        self._listeners_blocks += max(sys.getallocatedblocks() - blocks - _STRAY_BLOCKS, 0)

    def _wants_window(self, state: LoopState, done: int) -> bool:
        if done < max(LONG // 2, state.window_started * 5 // 4) or not state.is_drifting():
            return False
        is_due = done >= 3 * state.window_started or state.has_quickened()
        return is_due and (self._has_time or done >= 9 * state.window_started)

    def _attend_window(self, state: LoopState, done: int) -> int:
        # The two never overlap, or a trace's own objects would count as the program's.
        if not (self._window or self._is_inspecting(state)) and self._wants_window(state, done):
            seconds = state.iteration_seconds / state.window_stretch
            length = int(min(done / LONG, _WINDOW_SECONDS / seconds))
            length = max(length, 4 if 4 * seconds < _ALLOWANCE_SECONDS else 1)
            end_at = (
                done + length + max(int(min(done / 2, _LONGEST_GAP_SECONDS / seconds)), length, 2)
            )
            state.window_started = done
            self._window = _OpenWindow(state, done + length, end_at, self.tracker.live_bytes())
            self.tracker.library.open_window()
        if not (window := self._window) or window.state is not state:
            return _NEVER
        if done < window.close_at:
            return window.close_at
        if (before := window.live_before) is not None:
            window.live_before = None
            self.tracker.library.close_window()
            if self._spent_cpu < _BUDGET * self.now() or not state.knows_holders(before):
                past = range(state.first_autograd_node, window.first_autograd_node)
                # A container stays what it was, but garbage in a warm-up says nothing of later.
                kept = {at: each for at, each in state.holders.items() if each.kind != "garbage"}
                state.holders = kept | find_holders(self.tracker, self.user_code, past, before)
                state.live_at_search = before
        if done < window.end_at:
            return window.end_at
        self._end_window(state, done)
        if state.traces < 2:  # see soon whether the loop reads what it keeps
            state.trace_at = min(state.trace_at, done)
        return _NEVER

    def _end_window(self, state: LoopState, done: int) -> None:
        if (window := self._window) and window.state is state:
            self._window = None
            found = self.tracker.survivors(window.close_at - state.window_started)
            self.tracker.library.forget_window()
            if done >= window.close_at + 2:  # before that, temporaries are still live
                state.window = found if found.survivors else state.window
                state.window_stretch *= 1 if found.survivors else 4

    def _attend_trace(self, state: LoopState, done: int) -> int:
        # What an inner loop does now and then would seem to happen on every step of this one.
        trace_at = _NEVER if state.counter.long_inner else state.trace_at
        if not (self._tracing or self._is_inspecting(state)) and done >= trace_at:
            seconds = _ALLOWANCE_SECONDS * (4 if state.is_drifting() else 1)
            seconds = max(seconds, _BUDGET * state.counter.busy_seconds)
            pending = state.series.latest("pending")
            trace = self.libraries.start_trace(
                state.traced_buffers, seconds / CALL_SECONDS, pending
            )
            self._tracing = state, trace
        elif self._tracing and self._tracing[0] is state and not self._tracing[1].next_iteration():
            self._end_trace(state, done)
            return state.trace_at
        if self._tracing is None:
            return max(trace_at, state.read_at if self._is_inspecting(state) else done + 1)
        return done + 1 if self._tracing[0] is state else _NEVER

    def _end_trace(self, state: LoopState, done: int) -> None:
        if self._tracing and self._tracing[0] is state:
            (_, trace), self._tracing = self._tracing, None
            self.libraries.end_trace()
            if trace.is_enough:
                state.movements, state.device_results = trace.movements(), trace.device_results
                state.reuse, state.traced_buffers = trace.reuse(), trace.reads.packed()
            state.traces += 1
            affordable = trace.cost / (_BUDGET / 3) / state.iteration_seconds
            state.trace_ended, state.trace_at = done, done + max(4 * done, int(affordable))

    def left(self, counter: LoopCounter, seconds: float) -> None:
        state = self.states.get(counter)
        if counter.outer is None and seconds > 2 * TRIAL_SECONDS:
            while self._retired and self.active:  # they may be the long ones in the next phase
                switch = self._retired.pop().switch
                assert switch
                switch(True)
        looked_at = self._window and self._window.state, self._tracing and self._tracing[0]
        if state is None or not (seconds > TRIAL_SECONDS / 2 or any(s is state for s in looked_at)):
            return
        if self.active and self._busy.acquire(blocking=False):
            with self._own_work():
                self._end_window(state, counter.count)
                self._end_trace(state, counter.count)
                if (
                    seconds
                    and counter.outer is None
                    and counter.count >= LONG
                    and (counter.entries == 1 or self._has_time)
                    and not counter.follows_longer_run
                    and threading.get_ident() == counter.thread
                ):
                    self._read(state, counter.count)

    def retired(self, counter: LoopCounter) -> None:
        self.left(counter, 0)
        self._retired.append(counter)
        self.states.pop(counter, None)

    def ensure_reading(self, counter: LoopCounter) -> None:
        """For a loop that is to be reported however short it is."""
        unread = counter.count and counter not in self.states
        if unread and self.active and self._busy.acquire(blocking=False):
            with self._own_work():
                self._read(self.states.setdefault(counter, LoopState(counter)), counter.count)

    def profile(self, states: Iterable[LoopState]) -> Profile:
        profile = Profile(kind="watch", notes=[*self.notes, *self.libraries.notes])
        builder = Builder(profile)
        loops = [self._loop(state, builder) for state in states if state.series]
        profile.loops = Loops(loops, memory_limit(), self.libraries.memory_limit(), file_limit())
        return profile

    def _loop(self, state: LoopState, builder: Builder) -> Loop:
        def renumbered(records: Iterable[OnStack]) -> list[OnStack]:
            """From the tracker's numbers for stacks to the profile's."""
            stacks = self.tracker.stacks
            return [
                replace(each, stack=reduce(builder.stack, stacks[each.stack or 0], None))
                for each in records
            ]

        def window(found: Window | None) -> Window | None:
            return found and replace(found, survivors=renumbered(found.survivors))

        keys, series, counter = self.libraries.counter_keys, state.series, state.counter
        histories = zip(keys, series.device_counters(), strict=False)
        amounts, samples = [LiveAmount(*key, list(values)) for key, values in histories], []
        columns = list(series.host_counters())
        for stack in range(len(columns) // STEADY_WIDTH):
            wall, cpu, *live = columns[stack * STEADY_WIDTH : (stack + 1) * STEADY_WIDTH]
            kinds = zip(RESOURCES, live, strict=True)
            amounts += [LiveAmount(stack, kind, list(each)) for kind, each in kinds if any(each)]
            if stack and wall[-1] > wall[0]:
                samples.append(Samples(stack, *([v - c[0] for v in c] for c in (wall, cpu))))
        amounts = [each for each in amounts if min(each.values) < max(each.values)]
        amounts.sort(key=lambda each: (each.resource in RESOURCES, -max(each.values)))
        samples.sort(key=lambda each: -each.values[-1])
        gauges = series.gauges()
        return Loop(
            stack=builder.stack(None, counter.frame),
            last_line=counter.last_line,
            iterations=counter.count,
            busy_seconds=counter.busy_seconds,
            iteration=[int(each) for each in gauges.pop("iteration")],
            seconds=gauges.pop("seconds"),
            gauges=gauges,
            running=counter.depth > 0,
            expected=counter.expected,
            live_amounts=renumbered(amounts[:_MOST_HISTORIES]),
            samples=renumbered(samples[:_MOST_HISTORIES]),
            window=window(state.window),
            device_window=window(state.device_window),
            holders=renumbered(state.holders.values()),
            movements=renumbered(each for each in state.movements if each.stack),
            reuse=renumbered(each for each in state.reuse if each.stack),
        )
