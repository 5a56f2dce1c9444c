"""The counters engine, which reads the CPU's FLOP events through perf_event_open.

The hardware counts the total, and the sampler says which lines the counts belong to.
"""

import errno
import os
import struct
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from flopline.capture import perf
from flopline.capture.flop_events import Event, cpu_of
from flopline.capture.passes import sample_run
from flopline.capture.perf import Flag
from flopline.capture.sampling.process_tree import Charge, WatchedProcess
from flopline.capture.user_code import UserCode
from flopline.errors import FloplineError
from flopline.hardware.host import cpu_fields, read_words
from flopline.profile.builder import Builder
from flopline.profile.code import GPU_DRIVERS
from flopline.profile.counts import Count, Work
from flopline.profile.model import Gap, Profile

_WITH_TIMES = 0b11
_READING = struct.Struct("=QQQ")
_FULLY = 0.999  # counters are not all read at one instant


class Core(NamedTuple):
    """One kind of core, and what to count on it."""

    event_type: int
    events: Sequence[Event]
    # On a hybrid CPU, an event with a counter of its own: it runs whenever the target is on this
    # kind of core, which tells time spent on the other kind from time lost to multiplexing.
    clock: int | None = None
    cpu: int = -1  # the one CPU to count on, if not all


class Reading(NamedTuple):
    value: int
    enabled: int  # nanoseconds
    running: int


class Total(NamedTuple):
    flops: dict[str, int]
    estimated: bool  # some were scaled
    starved: list[str]  # kinds whose event never got a counter
    blind_share: float  # of the time, spent on cores that have no event


class OpenCounters:
    def __init__(self, cores: Sequence[Core], flags: Flag) -> None:
        self._cores = cores
        self._descriptors: list[int] = []
        try:
            for core in cores:
                for event in core.events[:1]:
                    self._descriptors.append(perf.anchor(core.event_type, event.config))
            self._clocks = [
                None if core.clock is None else self._open(core, core.clock, flags | Flag.PINNED)
                for core in cores
            ]
            self._counters = [
                [(event, self._open(core, event.config, flags)) for event in core.events]
                for core in cores
            ]
        except OSError:
            self.__exit__()
            raise

    def _open(self, core: Core, config: int, flags: Flag) -> int:
        self._descriptors.append(
            perf.open_event(core.event_type, config, flags, cpu=core.cpu, read_format=_WITH_TIMES)
        )
        return self._descriptors[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def read(self) -> Total:
        """Over all the threads and processes that inherited the counters, living or ended."""
        return total_of(
            [
                (None if clock is None else _read(clock), [(e, _read(d)) for e, d in counters])
                for clock, counters in zip(self._clocks, self._counters, strict=True)
            ]
        )


def _read(descriptor: int) -> Reading:
    # A pinned event that lost its counter reads as empty.
    return Reading(*_READING.unpack(os.read(descriptor, _READING.size).ljust(_READING.size, b"\0")))


def total_of(cores: Sequence[tuple[Reading | None, Sequence[tuple[Event, Reading]]]]) -> Total:
    """Takes the readings of each kind of core: that of its clock, and those of its events."""
    flops: Counter[str] = Counter()
    estimated, starved, blind_share = False, [], 0.0
    for clock, readings in cores:
        if clock and clock.running and not readings:
            blind_share += clock.running / sum(each.running for each, _ in cores if each)
        for event, reading in readings:
            due = clock.running if clock else reading.enabled
            if reading.running >= _FULLY * due:
                flops[str(event.kind)] += reading.value * event.weight
            elif reading.running:
                flops[str(event.kind)] += reading.value * event.weight * due // reading.running
                estimated = True
            else:
                starved.append(str(event.kind))
    return Total(dict(+flops), estimated, starved, blind_share)


_INSTRUCTIONS_RETIRED = 0xC0  # Intel has a fixed counter for it
_OTHER_ENGINES = "use --engine exact, or --engine sample for times alone"
_HIDDEN = (
    "the hypervisor hides the CPU's counters; enable its virtual PMU or take a bare-metal "
    f"instance, or {_OTHER_ENGINES}"
)


class Plan(NamedTuple):
    cores: list[Core]
    caveat: str | None = None


def plan(root: Path = Path("/")) -> Plan:
    """What to count here. The error says why there is nothing."""
    fields = cpu_fields(root)
    sve_bytes = read_words(root / "proc/sys/abi/sve_default_vector_length") or ["16"]
    cpu = cpu_of(fields, int(sve_bytes[0]))
    if cpu is None:
        raise FloplineError(f"flopline knows no FLOP event of this CPU; {_OTHER_ENGINES}")
    if not cpu.events:
        raise FloplineError(f"this CPU ({cpu.name}) has no FLOP event; {_OTHER_ENGINES}")
    flags = {"", *fields.get("flags", fields.get("Features", "")).split()}
    usable = {core: [e for e in events if e.needs in flags] for core, events in cpu.events.items()}
    devices = root / "sys/bus/event_source/devices"
    cores = [
        Core(int(words[0]), events, _INSTRUCTIONS_RETIRED)
        for core, events in usable.items()
        if core and (words := read_words(devices / core / "type"))
    ]
    # A hybrid model that has only its large cores has one ordinary unit.
    return Plan(cores or [Core(perf.RAW, next(iter(usable.values())))], cpu.caveat)


def unavailable(root: Path = Path("/")) -> str | None:
    try:
        with OpenCounters(plan(root).cores, perf.Flag.NONE) as counters:
            sum(index * 0.5 for index in range(20_000))
            total = counters.read()
    except FloplineError as error:
        return str(error)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.EINVAL):
            return perf.refusal(error, root)
        fields = cpu_fields(root)
        if "flags" in fields and "hypervisor" not in fields["flags"].split():
            return (
                f"this kernel has no driver for the CPU's counters; update it, or {_OTHER_ENGINES}"
            )
        return _HIDDEN
    # Some hypervisors accept any event, and count nothing.
    return None if total.flops or total.starved or total.blind_share else _HIDDEN


Key = TypeVar("Key")
_Owner = tuple[int, int | None]  # a pid and a stack
_NEGLIGIBLE = 0.001


class _Shares:
    """Gives what was counted between two ticks to the stacks that were running."""

    def __init__(self, counters: OpenCounters) -> None:
        self._counters = counters
        self._given: dict[str, int] = {}
        self.by_kind: defaultdict[str, defaultdict[_Owner, float]] = defaultdict(
            lambda: defaultdict(float)
        )

    def __call__(self, charges: list[tuple[WatchedProcess, list[Charge]]]) -> None:
        owners = [((each.pid, stack), time) for each, spent in charges for stack, time in spent]
        if whole := sum(time for _, time in owners):
            for kind, flops in self._counters.read().flops.items():
                # A scaled count can fall back.
                if (new := flops - self._given.get(kind, 0)) > 0:
                    self._given[kind] = flops
                    for owner, time in owners:
                        self.by_kind[kind][owner] += new * time / whole


def apportion(total: int, weights: Mapping[Key, float]) -> dict[Key, int]:
    """Whole shares that sum to `total` exactly."""
    whole, so_far, given = sum(weights.values()), 0.0, 0
    shares = {}
    for left, (key, weight) in zip(reversed(range(len(weights))), weights.items(), strict=True):
        so_far += weight
        shares[key] = (min(round(total * so_far / whole), total) if left else total) - given
        given += shares[key]
    return shares


def count_run(
    builder: Builder,
    user_code: UserCode,
    command: list[str],
    environment: Mapping[str, str],
    chosen: Plan | None = None,
) -> None:
    profile = builder.profile
    cores, caveat = chosen or plan()
    with OpenCounters(cores, perf.IN_CHILDREN) as counters:
        shares = _Shares(counters)
        pid = sample_run(builder, user_code, command, environment, listeners=[shares])
        total = counters.read()
    by_stack: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    by_process: Counter[int] = Counter()
    for kind, flops in total.flops.items():
        weights: Mapping[_Owner, float] = shares.by_kind.get(kind) or {(pid, None): 1.0}
        for (owner, stack), share in apportion(flops, weights).items():
            by_stack[stack][kind] += share
            by_process[owner] += share
    profile.counts = [
        Count(stack, None, Work(flops=dict(+flops), bytes=None))
        for stack, flops in by_stack.items()
        if flops.total()
    ]
    for process in profile.processes:
        process.flops = by_process.pop(process.pid, 0)
    profile.estimated = total.estimated
    profile.gaps += _gaps(total) + _device_gaps(profile)
    profile.notes.append(
        "Hardware counted the total; sampling shared it among lines and processes."
    )
    profile.notes += [caveat] if caveat else []


def _device_gaps(profile: Profile) -> list[Gap]:
    """Counters see no launches, so a GPU's driver that was found running has to stand for them."""
    files = (os.path.basename(function.library) for function in profile.functions)
    if not any(file.startswith(GPU_DRIVERS) for file in files):
        return []
    message = "A GPU's driver ran, and work on a GPU is not counted: the figures are the CPU's."
    return [Gap(message, "Use `flopline ops`, which times each operation on the device.")]


def _gaps(total: Total) -> list[Gap]:
    gaps = []
    if total.starved:
        gaps.append(
            Gap(
                f"The events for {', '.join(total.starved)} never got a hardware counter.",
                "Run for longer, stop other users of the counters, or use --engine exact.",
            )
        )
    if total.blind_share > _NEGLIGIBLE:
        gaps.append(
            Gap(
                f"{total.blind_share:.1%} of the CPU time was on cores that have no FLOP event.",
                "Keep to the large cores with `taskset -c $(cat /sys/devices/cpu_core/cpus)`, "
                "or use --engine exact.",
            )
        )
    return gaps
