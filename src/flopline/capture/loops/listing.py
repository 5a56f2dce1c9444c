"""Lists the array operations of a few iterations, to see what moves on every one."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from flopline.capture.loops.buffers import checksum_of, is_a
from flopline.capture.loops.copies import Copies, Verdicts
from flopline.libraries.hooks import Call, Listener, Site
from flopline.profile.loops import Movement, Survivors, Window
from flopline.profile.operations import HOST

Kind = Literal["to_host", "to_device", "copy"]

_ITERATIONS, _FEWEST_ITERATIONS = 4, 3
_CALL_SECONDS = 40e-6  # about what listening adds to an operation
_LEAST_CALLS, _BUDGET = 2000, 0.05  # a listing may hear this many, or cost this share of the loop
_MOST_RESULTS = 2000
_SMALLEST_UPLOAD = 1024


@dataclass
class _Tally:
    device: str
    kernel: str | None = None
    calls: Counter[int] = field(default_factory=Counter)  # by iteration, as are the next two
    bytes: Counter[int] = field(default_factory=Counter)
    contents: defaultdict[int, list[int | None]] = field(default_factory=lambda: defaultdict(list))


class Results:
    """Weak references to what the listed operations made on a device."""

    def __init__(self) -> None:
        self.iterations = 0
        self._made: list[tuple[weakref.ref[Any], int, int]] = []

    def add(self, call: Call, stack: int) -> None:
        for array in call.adapter.arrays_in([call.result]):
            is_new = not any(array is each for each in call.operands)
            if is_new and len(self._made) < _MOST_RESULTS:
                # An autograd graph keeps a tensor's storage, and not its Python object.
                owner = array.untyped_storage() if call.library == "torch" else array
                if type(owner).__weakrefoffset__:
                    self._made.append((weakref.ref(owner), stack, call.adapter.size(array)))

    def survivors(self) -> Window | None:
        sizes: Counter[int] = Counter()
        self._made = [each for each in self._made if each[0]() is not None]
        for _, stack, size in self._made:
            sizes[stack] += size
        survivors = [Survivors(stack, "device", size) for stack, size in sizes.items()]
        return Window(self.iterations, survivors) if survivors else None


class Listing(Listener):
    """Stacks go by the tracker's numbers, which `number` gives."""

    def __init__(
        self,
        number: Callable[[Site | None], int],
        verdicts: Verdicts,
        loop_seconds: float,
        stop: Callable[[], None],
    ) -> None:
        self.results = Results()
        self._number, self._stop = number, stop
        self._copies = Copies(verdicts)
        self._tallies: dict[tuple[int, Kind], _Tally] = {}
        self._iterations = self._calls = 0
        self._most_calls = max(_LEAST_CALLS, _BUDGET * loop_seconds / _CALL_SECONDS)

    @property
    def cost(self) -> float:
        """An estimate, in seconds, of what the whole listing would take."""
        return self._calls * _CALL_SECONDS * _ITERATIONS / max(self._iterations, 1)

    @property
    def is_enough(self) -> bool:
        return self._iterations >= _FEWEST_ITERATIONS

    def next_iteration(self) -> bool:
        """Whether to go on listing."""
        if self._calls > self._most_calls:
            return False
        self.results.iterations = self._iterations = self._iterations + 1
        return self._iterations < _ITERATIONS

    def starting(self, call: Call) -> None:
        if call.kernel and call.site:
            self._copies.before_kernel(call, self._number(call.site))

    def finished(self, call: Call) -> None:
        self._calls += 1
        if self._calls > self._most_calls:
            self._stop()
        if call.is_view or call.site is None:
            return
        stack = self._number(call.site)
        if call.device != HOST:
            self._note_device_work(call, stack)
        for size in self._copies.after(call, stack):
            self._count(call, stack, "copy", size).kernel = call.name if call.kernel else None

    def _note_device_work(self, call: Call, stack: int) -> None:
        if call.name == "to_device":
            source = call.args[0] if call.source is None else call.source
            if call.bytes >= _SMALLEST_UPLOAD and not is_a(source, "pyopencl.array", "Array"):
                tally = self._count(call, stack, "to_device", call.bytes)
                tally.contents[self._iterations].append(checksum_of(source))
        elif call.name == "to_host":
            self._count(call, stack, "to_host", call.bytes)
        elif call.waits and call.name not in ("wait", "map"):  # it needs its result's size
            self._count(call, stack, "to_host", 0)
        if call.library != "pyopencl":  # whose buffers are followed all the time
            self.results.add(call, stack)

    def _count(self, call: Call, stack: int, kind: Kind, size: int) -> _Tally:
        tally = self._tallies.setdefault((stack, kind), _Tally(call.device))
        tally.calls[self._iterations] += 1
        tally.bytes[self._iterations] += size
        return tally

    def movements(self) -> list[Movement]:
        whole = range(self._iterations)  # the last may have been cut short
        found = []
        for (stack, kind), tally in self._tallies.items():
            first, *others = (tally.contents[each] for each in whole)
            movement = Movement(
                stack,
                kind,
                tally.device,
                iterations=len(whole),
                iterations_with=sum(each in tally.calls for each in whole),
                calls=sum(tally.calls[each] for each in whole),
                bytes=sum(tally.bytes[each] for each in whole) or None,
                unchanged=bool(first) and None not in first and all(o == first for o in others),
                swappable=kind == "copy" and self._copies.is_swappable(stack),
                kernel=tally.kernel,
            )
            found.append(movement)
        return found
