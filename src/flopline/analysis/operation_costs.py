"""Array operations in groups, with their costs and their speedups over the CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from flopline.analysis.attribution import Key
from flopline.profile.code import Frame
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.model import Profile
from flopline.profile.operations import (
    HOST,
    NEVER_REPLAYED,
    PRECISIONS,
    TRANSFERS,
    Device,
    Operation,
)

if TYPE_CHECKING:
    from flopline.analysis import Analysis


def frame_of(profile: Profile, stack: int | None) -> Frame | None:
    return None if stack is None else profile.frames[profile.stacks[stack].frame]


def line_of(profile: Profile, stack: int | None) -> Location:
    frame = frame_of(profile, stack)
    return (frame.file, frame.line) if frame else NO_LINE


def cost(row: Operation) -> float:
    """What it adds to the run. Launching and running overlap, so the longer of the two counts."""
    return max(row.seconds or 0.0, 0.0 if row.waits else row.host_seconds)


def cpu_seconds(row: Operation) -> float | None:
    return row.replay.seconds if row.replay else None


def is_compared(row: Operation) -> bool:
    return cpu_seconds(row) is not None and row.seconds is not None


def _ratio(cpu: float, device: float) -> float | None:
    return cpu / device if cpu and device else None


@dataclass(frozen=True)
class Group:
    """Some operations together. Speedups are over those that have a time on both sides."""

    rows: list[Operation]
    transfer_share: float = 0.0  # seconds of transfers that are not among the rows

    @property
    def names(self) -> list[str]:
        """Longest first."""
        return list(grouped(self.rows, lambda row: row.name))

    @property
    def calls(self) -> int:
        return sum(row.calls for row in self.rows)

    @property
    def bytes(self) -> int | None:
        """Of the rows whose bytes are known."""
        sizes = [row.bytes for row in self.rows if row.bytes is not None]
        return sum(sizes) if sizes else None

    @property
    def seconds(self) -> float | None:
        times = [row.seconds for row in self.rows if row.seconds is not None]
        return sum(times) if times else None

    @property
    def flops(self) -> int | None:
        """Counted on the CPU; None unless that was done for every row."""
        counts = [row.flops for row in self.rows]
        return None if None in counts else sum(filter(None, counts))

    @property
    def flops_per_second(self) -> float | None:
        """Calls that have no time, such as those that compiled, leave out their share."""
        if self.flops is None or not self.seconds:
            return None
        called = (row for row in self.rows if row.flops and row.calls)
        return (
            sum((row.flops or 0) * (1 - row.untimed_calls / row.calls) for row in called)
            / self.seconds
        )

    @property
    def cost(self) -> float:
        return sum(map(cost, self.rows))

    @property
    def launch_seconds(self) -> float | None:
        """The host's time in queueing work that a device then timed by itself."""
        times = [row.host_seconds for row in self.rows if row.clock == "events" and not row.waits]
        return sum(times) if times else None

    @property
    def compared(self) -> Group:
        return Group([row for row in self.rows if is_compared(row)])

    @property
    def cpu_seconds(self) -> float | None:
        rows = self.compared.rows or self.rows
        times = [time for time in map(cpu_seconds, rows) if time is not None]
        return sum(times) if times else None

    @property
    def transfers(self) -> Group:
        return Group([row for row in self.rows if row.name in TRANSFERS and row.device != HOST])

    @property
    def kernel_speedup(self) -> float | None:
        """By device time alone, as if launching were free."""
        return _ratio(self.cpu_seconds or 0.0, self.compared.seconds or 0.0)

    @property
    def speedup(self) -> float | None:
        return _ratio(self.cpu_seconds or 0.0, self.compared.cost)

    @property
    def speedup_with_transfers(self) -> float | None:
        if self.speedup is None:
            return None
        transfers = self.transfers.cost + self.transfer_share
        return _ratio(self.cpu_seconds or 0.0, self.compared.cost + transfers)

    @property
    def replayed_share(self) -> float | None:
        """Of the cost of what could in principle run on the CPU instead."""
        whole = sum(cost(row) for row in self.rows if row.replay is not None)
        return self.compared.cost / whole if whole else None


def rows_of(profile: Profile) -> list[Operation]:
    return profile.operations.rows if profile.operations else []


def grouped(rows: list[Operation], key: Callable[[Operation], Key]) -> dict[Key, Group]:
    """Longest first."""
    members = defaultdict(list)
    for row in rows:
        members[key(row)].append(row)
    groups = [(each, Group(found)) for each, found in members.items()]
    return dict(sorted(groups, key=lambda item: (-(item[1].seconds or 0.0), -item[1].calls)))


def costliest(groups: dict[Key, Group]) -> list[tuple[Key, Group]]:
    """By device time alone, a line of many tiny launches would come last."""
    return sorted(groups.items(), key=lambda item: -item[1].cost)


def uncovered_lines(profile: Profile) -> list[tuple[Location, float]] | None:
    """The seconds outside operations by line, longest first. None if the run was not sampled."""
    uncovered = profile.operations.uncovered if profile.operations else None
    if uncovered is None or uncovered.lines is None:
        return None
    seconds: defaultdict[Location, float] = defaultdict(float)
    for line in uncovered.lines:
        seconds[line_of(profile, line.stack)] += line.seconds
    return sorted(seconds.items(), key=lambda item: -item[1])


def by_line(profile: Profile) -> dict[Location, Group]:
    return grouped(rows_of(profile), lambda row: line_of(profile, row.stack))


def singly(analysis: Analysis) -> list[Group]:
    """Each row, longest first, with a share of its line's transfers in proportion to its bytes."""
    groups = []
    for line in analysis.operations_by_line.values():
        transfers, size = line.transfers.cost, line.compared.bytes
        for row in line.rows:
            share = transfers * (row.bytes or 0) / size if size and is_compared(row) else 0.0
            groups.append(Group([row], share))
    return sorted(groups, key=lambda group: (-(group.seconds or 0.0), -group.calls))


Bound = Literal["compute", "bandwidth", "launch"]

_FAR_BELOW = 0.1  # of a ceiling
_LAUNCH_LIKE = 3  # a call within this many empty launches' time is mostly launch


def _device_of(profile: Profile, row: Operation) -> Device | None:
    measured = profile.devices.measured if profile.devices else []
    same = [device for device in measured if device.label == row.device]
    return min(same, key=lambda device: device.library != row.library, default=None)


@dataclass(frozen=True)
class Limit:
    bound: Bound | None = None
    fraction: float | None = None  # of the ceiling that binds it


def limit_of(profile: Profile, row: Operation) -> Limit:
    """From the least time that its FLOPs, bytes and launch would each take."""
    timed_calls = row.calls - row.untimed_calls
    if row.device == HOST or row.name in NEVER_REPLAYED or not row.seconds or timed_calls <= 0:
        return Limit()
    seconds = row.seconds / timed_calls
    # A first call also loads the kernel and allocates memory, so the quickest launch decides.
    launch = row.quickest_launch or row.host_seconds / row.calls
    if row.clock == "events" and not row.waits and row.calls > 1 and launch > seconds:
        return Limit("launch")
    device = _device_of(profile, row)
    if device is None or not device.bandwidth:
        return Limit()
    launching = device.launch_seconds or 0.0
    # A time that was waited for includes the launch, and one by the device's clock does not.
    if seconds < (_LAUNCH_LIKE if row.clock == "waited" else 1) * launching:
        return Limit("launch")
    flops, peak = flops_of(row), _peak(device, row)
    if flops is None or peak is None or row.bytes is None:
        return Limit()
    moved = row.bytes * (2 if row.name == "copy" else 1)  # a copy's size is both read and written
    moving, computing = moved / row.calls / device.bandwidth, flops / row.calls / peak
    fraction = max(computing, moving) / seconds
    mostly_launch = row.host_seconds > row.seconds / 2 and fraction < _FAR_BELOW
    is_tiny = max(moving, computing) < launching and seconds < _LAUNCH_LIKE * launching
    if is_tiny or (row.clock == "waited" and mostly_launch):
        return Limit("launch")
    return Limit("compute" if computing > moving else "bandwidth", fraction)


def _peak(device: Device, row: Operation) -> float | None:
    """The FLOP/s that the device reaches in the precision of this operation."""
    if row.formula_flops is not None:
        return device.peak_flops.get(row.precision or "")
    precisions = [PRECISIONS.get(shape.partition("[")[0]) for shape in row.shapes]
    widest = "f64" if "f64" in precisions else next(filter(None, precisions), "f32")
    peak = device.peak_flops.get(widest)
    if widest == "f32" and peak and (flop_rate(row) or 0) > peak:  # only TF32 can do that
        return device.peak_flops.get("tf32", peak)
    return peak


def flops_of(row: Operation) -> int | None:
    """By formula where there is one: the replay on the CPU may use another algorithm."""
    if row.formula_flops is not None:
        return row.formula_flops
    return row.replay.flops if row.replay else None


def flop_rate(row: Operation) -> float | None:
    flops = flops_of(row)
    if flops is None or not row.seconds or not row.calls:
        return None
    return flops * (1 - row.untimed_calls / row.calls) / row.seconds
