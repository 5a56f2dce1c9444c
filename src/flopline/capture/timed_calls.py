"""Times candidates in this process: first calls, rounds, host against device, a counted call."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from numbers import Integral, Real
from time import perf_counter

from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.libraries.registry import ADAPTERS
from flopline.libraries.waiting import WaitedDevice, Waiter, Waiters
from flopline.profile.builder import no_collections
from flopline.profile.model import Profile
from flopline.profile.timings import Timing, Timings
from flopline.timing.agreement import Mismatch, mismatch, snapshot
from flopline.timing.rounds import Candidate, Pools, QueueClock, calibrate, interleave

DEFAULT_BUDGET = 0.5
_MOST_SIZES = 1000
_MOST_PROBES = 9  # calls that look for a device, and calls timed by its clock
# A call that ran code of one of these gave work to a GPU, where nothing counts it.


def time_candidates(
    candidates_at: Callable[[int | None], Sequence[Candidate]],
    sizes: Iterable[int] | None,
    budget: float,
    count: bool,
    tolerance: float | None = None,
) -> Profile:
    """`budget` is the seconds for each candidate and size. One size's data is alive at a time."""
    if not isinstance(budget, Real) or not 0 < budget < math.inf:
        raise FloplineError(f"the time budget is {budget!r}; give a positive number of seconds")
    if tolerance is not None and (not isinstance(tolerance, Real) or not 0 <= tolerance < math.inf):
        raise FloplineError(
            f"the tolerance is {tolerance!r}; give a share of the largest value, such as 0.01"
        )
    timings = Timings()
    profile = Profile(kind="timeit", host=describe_host(), timings=timings, time_basis="native")
    for size in [None] if sizes is None else _checked(sizes):
        with Waiters(adapter.waiter for adapter in ADAPTERS) as waiters:
            runs = [_Run(candidate, size, waiters) for candidate in candidates_at(size)]
            _first_calls(runs, waiters, tolerance, profile.notes)
            timings.candidates += _time(runs, budget, count, profile)
            del runs
    profile.notes = list(dict.fromkeys(profile.notes))
    return profile


def _checked(sizes: Iterable[object]) -> list[int]:
    found: set[int] = set()
    for number, size in enumerate(sizes if isinstance(sizes, Iterable) else ()):
        if not isinstance(size, Real) or not 0 < float(size) < math.inf or size % 1:
            raise FloplineError(f"one size is {size!r}; each must be a positive whole number")
        if number >= _MOST_SIZES:
            raise FloplineError(f"there are over {_MOST_SIZES} sizes; a dozen show a crossover")
        found.add(int(size) if isinstance(size, Integral) else int(float(size)))
    if not found:
        raise FloplineError("there are no sizes; give a list such as [10, 100, 1000]")
    return sorted(found)


def _time(runs: Sequence["_Run"], budget: float, count: bool, profile: Profile) -> list[Timing]:
    settle = Pools().settle
    for run in runs:
        if len(runs) > 1:
            settle()
        run.find_devices(budget)
        run.timing.calls_per_sample = calibrate(run.batch, budget)
    calls = [run.timing.calls_per_sample for run in runs]
    queueing = QueueClock()
    rounds = interleave([run.batch for run in runs], calls, budget, settle)
    queued_share = queueing.share()
    for run, samples in zip(runs, rounds, strict=True):
        run.timing.samples, run.timing.queued_share = samples, queued_share
        if run.devices:
            run.timing.host_samples = [run.host_seconds[sample] for sample in samples]
            run.clock_device(budget)
    # Last, so that nothing the engine does to the process can touch a timing.
    for run in runs if count else ():
        if reason := run.count(profile.notes):
            profile.notes.append(f"FLOPs were not counted: {reason}")
    return [run.timing for run in runs]


def _first_calls(
    runs: Sequence["_Run"], waiters: Waiters, tolerance: float | None, notes: list[str]
) -> None:
    """Times each first call, and checks its result against the first candidate's."""
    waiters.refresh()  # the setup's pending work is no candidate's
    expected = None
    for run in runs:
        start = perf_counter()
        result = run.call_and_wait()
        run.timing.first_call_seconds = perf_counter() - start
        waiters.refresh()  # it may have imported a library or made a queue
        if run is not runs[0]:
            run.note(mismatch(expected, snapshot(result), tolerance))
        elif len(runs) > 1:
            expected = snapshot(result)
        del result
        waiters.wait()
    disagreeing = [run for run in runs if run.timing.disagreement]
    if disagreeing and mismatch(expected, snapshot(runs[0].call_and_wait()), tolerance).words:
        notes.append("Results were not compared: the first candidate's change from call to call.")
        for run in runs:
            run.note(Mismatch())


class _Run:
    """One candidate at one size."""

    def __init__(self, candidate: Candidate, size: int | None, waiters: Waiters) -> None:
        self.timing = Timing(candidate.name, [1.0], 1, 0.0, size)
        self.devices: dict[Waiter, WaitedDevice] = {}
        self.host_seconds: dict[float, float] = {}  # per call in a batch, by its seconds per call
        self._candidate = candidate
        self._waiters = waiters

    def note(self, found: Mismatch) -> None:
        timing = self.timing
        timing.disagreement, timing.is_numerical = found.words, found.is_numerical
        timing.largest_difference, timing.relative_difference = found.largest, found.relative

    def call_and_wait(self) -> object:
        result = self._candidate.call()
        self._waiters.wait(result)
        return result

    def find_devices(self, budget: float) -> None:
        """A short kernel may end before we look, so this looks several times."""
        deadline = perf_counter() + budget / 10
        for _ in range(_MOST_PROBES if self._waiters.started else 0):
            result = self._candidate.call()
            self.devices |= self._waiters.used(result)
            self._waiters.wait(result)
            if perf_counter() > deadline:
                break
        if self.devices:
            self.timing.device = self.devices[self._main_waiter()].name

    def _main_waiter(self) -> Waiter:
        return min(self.devices, key=lambda waiter: self.devices[waiter].is_cpu)

    def batch(self, calls: int) -> float:
        """Waits after each call that is known to use a device, and at the end in any case."""
        loop = self._waiting_loop if self.devices else self._candidate.loop
        wait = self._waiters.wait
        with no_collections():  # as in the standard library's timeit
            start = perf_counter()
            on_host = loop(calls)
            wait()
            seconds = perf_counter() - start
        if on_host is not None:
            self.host_seconds[seconds / calls] = on_host / calls
        return seconds

    def _waiting_loop(self, calls: int) -> float:
        """Gives the seconds until the calls returned, which are thus part of the batch's own."""
        call = self._candidate.call
        wait = self._main_waiter().wait if len(self.devices) == 1 else self._waiters.wait
        on_host = 0.0
        for _ in repeat(None, calls):
            start = perf_counter()
            result = call()
            on_host += perf_counter() - start
            wait(result)
            del result
        return on_host

    def clock_device(self, budget: float) -> None:
        """In calls of their own, because a device's clock slows the launch."""
        deadline = perf_counter() + budget / 4
        clocked = []
        for _ in range(_MOST_PROBES):
            clocked.append(self._main_waiter().clock(self._candidate.call))
            self._waiters.wait()
            if perf_counter() > deadline and len(clocked) >= 3:
                break
        if clocked.count(None) < len(clocked) / 2:
            self.timing.device_samples = [seconds for seconds in clocked if seconds is not None]

    def count(self, notes: list[str]) -> str | None:
        """Counts one more call. Gives the reason if that cannot be done."""
        from flopline.capture.exact import unavailable

        on_gpu = "work on a GPU cannot be. `flopline ops --replay cpu` counts it on the CPU."
        if not all(device.is_cpu for device in self.devices.values()):
            return on_gpu
        if reason := unavailable():
            return reason
        from flopline.capture.exact.gaps import BUSY_CHILD
        from flopline.capture.exact.inprocess import Counter

        try:
            with no_collections(), Counter() as counter:
                self.call_and_wait()
            counted = counter.profile()
        except FloplineError as error:
            return str(error)
        for gap in counted.gaps:
            if gap != BUSY_CHILD:
                return gap.message
            # It may have nothing to do with the call, so the count stands.
            notes.append(
                "A child process was busy during the counted call; its FLOPs are left out."
            )
        self.timing.work = counter.work
        working = [count.threads for count in counted.counts or [] if count.work.flops]
        self.timing.threads = max(working, default=1)
        return None
