"""Traces the array operations of a few iterations: what moves on each one, and what is reused."""

import struct
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from flopline.capture.loops.allocations import AllocationTracker
from flopline.capture.loops.array_memory import Extent, checksum_of, extent_of, is_a
from flopline.capture.loops.needless_copies import SMALLEST_BUFFER, CopyChecker, CopyProbes
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.libraries.array_hooks import ArrayHooks
from flopline.libraries.hooks import Call, Listener, Site
from flopline.profile.loops import Metric, Movement, Resource, Reuse, Survivors, Window
from flopline.profile.operations import HOST

Kind = Literal["to_host", "to_device", "copy"]

_ITERATIONS = 4  # the last may be cut short
CALL_SECONDS = 40e-6  # about what tracing adds to an operation
_MOST_RESULTS = 2000
_MOST_COUNTERS = 256
_SHORT_QUEUE = 100  # launches; draining a longer one would hide that it grows
_BUFFER = struct.Struct("QQHH")  # address, size, stack and iteration
_JOINS = {"append", "array", "cat", "concat", "concatenate", "hstack", "stack", "vstack"}


@dataclass
class _Tally:
    device: str
    kernel: str | None = None
    calls: Counter[int] = field(default_factory=Counter)  # by iteration, as are the next two
    bytes: Counter[int] = field(default_factory=Counter)
    contents: defaultdict[int, list[int | None]] = field(default_factory=lambda: defaultdict(list))


class DeviceResults:
    """Weak references to what the traced operations made on a device."""

    def __init__(self) -> None:
        self.iterations = 0
        self._made: list[tuple[weakref.ref[Any], int, int]] = []

    def add(self, call: Call, stack: int) -> None:
        for array in call.hooks.arrays_in([call.result]):
            is_new = not any(array is each for each in call.operands)
            if is_new and len(self._made) < _MOST_RESULTS:
                # An autograd graph keeps a tensor's storage, and not its Python object.
                owner = array.untyped_storage() if call.library == "torch" else array
                if type(owner).__weakrefoffset__:
                    self._made.append((weakref.ref(owner), stack, call.hooks.size(array)))

    def survivors(self) -> Window | None:
        sizes: Counter[int] = Counter()
        self._made = [each for each in self._made if each[0]() is not None]
        for _, stack, size in self._made:
            sizes[stack] += size
        survivors = [Survivors(stack, "device", size) for stack, size in sizes.items()]
        return Window(self.iterations, survivors) if survivors else None


class _Reads:
    """Finds growing data that the loop goes on reading, as attention reads a key-value cache.

    The data is either in parts, which an earlier trace saw made, or in one array that is joined
    anew on each iteration. Being copied into the next such array is not a use.
    """

    def __init__(self, earlier: bytes) -> None:
        """`earlier` is what `packed` gave in the trace before."""
        # Each buffer's stack, iteration, and whether a join made it. These are not weak references,
        # because NumPy refuses to resize an array that has one.
        self._made: dict[tuple[int, int], tuple[int, int, bool]] = {}
        self._old = {row[:2]: row[2:] for row in _BUFFER.iter_unpack(earlier)}
        self._old_iterations = len({iteration for _, iteration in self._old.values()})
        self._old_read: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)  # by iteration
        self._joined_read: defaultdict[int, Counter[int]] = defaultdict(Counter)  # by stack

    def add(self, call: Call, stack: int, iteration: int) -> None:
        def extent_or_id(array: Any) -> Extent | None:
            """JAX has no views, and asking it for an address would wait for the device."""
            if call.library == "jax" and not is_a(array, "numpy", "ndarray"):
                return Extent(id(array), size := call.hooks.size(array), size, False)
            return extent_of(array)

        given = {(e.address, e.size): e for e in map(extent_or_id, call.operands) if e}
        for key, extent in given.items():
            if 2 * extent.used < extent.size:
                continue
            if key in self._old:
                self._old_read[iteration].add(key)
            elif key in self._made and call.name not in _JOINS:
                maker, made_in, is_joined = self._made[key]
                self._joined_read[maker][made_in] += extent.size * is_joined
                self._made[key] = maker, made_in, False
        for made in map(extent_or_id, call.hooks.arrays_in([call.result])):
            if made and (key := (made.address, made.size)) not in given:
                self._old.pop(key, None)  # it was freed, and its address is used again
                if key in self._made or len(self._made) < _MOST_RESULTS:
                    self._made[key] = stack, iteration, call.name in _JOINS

    def packed(self) -> bytes:
        """The buffers that were made, in a form too small to show in the program's gauges."""
        return b"".join(_BUFFER.pack(*key, *made[:2]) for key, made in self._made.items())

    def reuse(self, iterations: int) -> list[Reuse]:
        """The last iteration's results may not have been read yet, so they do not count."""
        rates: defaultdict[int, float] = defaultdict(float)
        for stack, sizes in self._joined_read.items():
            rates[stack] = min(sizes[each + 1] - sizes[each] for each in range(iterations - 2))
        for key in self._old_read[iterations - 1] & self._old.keys():
            rates[self._old[key][0]] += key[1] / self._old_iterations
        return [Reuse(stack, rate) for stack, rate in rates.items() if rate > 0]


class Trace(Listener):
    """Stacks go by the tracker's numbers, which `number` gives."""

    def __init__(
        self,
        number: Callable[[Site | None], int],
        probes: CopyProbes,
        earlier: bytes,
        most_calls: float,
        stop: Callable[[], None],
    ) -> None:
        self.device_results = DeviceResults()
        self._number, self._stop = number, stop
        self._copies = CopyChecker(probes)
        self._tallies: dict[tuple[int, Kind], _Tally] = {}
        self._iterations = self._calls = 0
        self._most_calls = most_calls
        self.reads = _Reads(earlier)

    @property
    def cost(self) -> float:
        """An estimate, in seconds, of what the whole trace would take."""
        return self._calls * CALL_SECONDS * _ITERATIONS / max(self._iterations, 1)

    @property
    def is_enough(self) -> bool:
        return self._iterations >= _ITERATIONS - 1

    def next_iteration(self) -> bool:
        """Whether to go on tracing."""
        if self._calls > self._most_calls:
            return False
        self.device_results.iterations = self._iterations = self._iterations + 1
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
        self.reads.add(call, stack, self._iterations)
        if call.device != HOST:
            self._note_device_work(call, stack)
        for size in self._copies.after(call, stack):
            self._count(call, stack, "copy", size).kernel = call.name if call.kernel else None

    def _note_device_work(self, call: Call, stack: int) -> None:
        if call.name == "to_device":
            source = call.args[0] if call.source is None else call.source
            if call.bytes >= SMALLEST_BUFFER and not is_a(source, "pyopencl.array", "Array"):
                tally = self._count(call, stack, "to_device", call.bytes)
                tally.contents[self._iterations].append(checksum_of(source))
        elif call.name == "to_host":
            self._count(call, stack, "to_host", call.bytes)
        elif call.waits and call.name not in ("wait", "map"):  # it needs its result's size
            self._count(call, stack, "to_host", 0)
        if call.library != "pyopencl":  # whose buffers are followed all the time
            self.device_results.add(call, stack)

    def _count(self, call: Call, stack: int, kind: Kind, size: int) -> _Tally:
        tally = self._tallies.setdefault((stack, kind), _Tally(call.device))
        tally.calls[self._iterations] += 1
        tally.bytes[self._iterations] += size
        return tally

    def reuse(self) -> list[Reuse]:
        return self.reads.reuse(self._iterations)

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


class ArrayLibraries:
    """Their gauges of device memory, queues and transfers, and traces of their operations."""

    def __init__(self, tracker: AllocationTracker, user_code: UserCode) -> None:
        self.counter_keys: dict[tuple[int, Resource], None] = {}  # an ordered set
        self.notes: list[str] = []
        self._tracker = tracker
        self._probes = CopyProbes()
        self._hooks: ArrayHooks | None = ArrayHooks(user_code.__contains__, self._note_fault)
        try:
            self._hooks.open()
        except FloplineError:
            self._hooks = None
            self.notes.append("Devices and copies were not watched, because ops() was recording.")

    def _note_fault(self, fault: str) -> None:
        self.notes.append(f"Some array operations were not seen: {fault}")

    def close(self) -> None:
        if self._hooks:
            self._hooks.close()

    def _number(self, site: Site | None) -> int:
        return self._tracker.number((self._tracker.frame(*site),)) if site else 0

    def read(self) -> tuple[dict[Metric, int], list[int]]:
        """The gauges, and a counter for each of `counter_keys`."""
        hooks = self._hooks
        if hooks is None:
            return {}, []
        has_opencl = "pyopencl" in hooks.libraries
        readings: dict[Literal["device", "pending", "events"], dict[Site | None, int]]
        readings = {"device": hooks.device_memory_sites()}
        if has_opencl:  # the other libraries bound their queues, and hand out no events
            readings |= {"pending": hooks.pending_sites(), "events": hooks.live_events()}
        gauges: dict[Metric, int] = {
            name: sum(sites.values()) for name, sites in readings.items() if sites or has_opencl
        }
        if has_opencl:
            gauges["transfers"], gauges["transfer_bytes"] = hooks.transfers()
        amounts: dict[tuple[int, Resource], int] = {
            (self._number(site), resource): amount
            for resource, sites in readings.items()
            for site, amount in sites.items()
            if site
        }
        if len(self.counter_keys) < _MOST_COUNTERS:
            self.counter_keys |= dict.fromkeys(amounts)
        return gauges, [amounts.get(key, 0) for key in self.counter_keys]

    def start_trace(self, earlier: bytes, most_calls: float, pending: int) -> Trace:
        self._probes.may_drain = pending < _SHORT_QUEUE
        trace = Trace(self._number, self._probes, earlier, most_calls, self.end_trace)
        if self._hooks:
            self._hooks.listen(trace)
        return trace

    def end_trace(self) -> None:
        if self._hooks:
            self._hooks.listen(None)

    def memory_limit(self) -> int | None:
        """The memory of the CUDA device that PyTorch or CuPy is using, if one is."""
        libraries: dict[str, Any] = self._hooks.libraries if self._hooks else {}
        if "torch" in libraries and libraries["torch"].device_memory():
            cuda = libraries["torch"].module.cuda
            return int(cuda.get_device_properties(cuda.current_device()).total_memory)
        if "cupy" in libraries and libraries["cupy"].device_memory():
            return int(libraries["cupy"].module.cuda.Device().mem_info[1])
        return self._probes.device_memory
