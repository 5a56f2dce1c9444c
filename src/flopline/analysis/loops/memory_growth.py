"""How many bytes per iteration each line allocates and never frees."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from flopline.analysis.loops.trend import Trend, settled_rate, trend_of
from flopline.analysis.loops.watched_loop import WatchedLoop
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.loops import Loop, Resource, Window

Memory = Resource | Literal["mapped", "unknown"]
HOST: tuple[Resource, ...] = ("python", "array", "native")
_SMALLEST_OBJECT = 16  # bytes; stands in where no window measured the size of those that stay
_LEAST_MAPPED_BYTES = 16e6
_ACCOUNTS_FOR = 1 / 3  # one measure of growth confirms another if it has this share of it


@dataclass
class Growth:
    """Bytes per iteration, by line and then by kind. NO_LINE has what no line accounts for."""

    rates: dict[Location, dict[Memory, float]] = field(default_factory=dict)
    since: dict[Location, float] = field(default_factory=dict)  # the iteration at which it began
    footprint: float = 0  # the growth of the process, which includes the allocator's waste

    def add(self, line: Location, kind: Memory, rate: float, since: float) -> None:
        if rate > 0:
            rates = self.rates.setdefault(line, defaultdict(float))
            before = sum(rates.values())
            self.since[line] = (before * self.since.get(line, 0) + rate * since) / (before + rate)
            rates[kind] += rate

    def total(self, *kinds: Memory) -> float:
        parts = (part for rates in self.rates.values() for part in rates.items())
        return sum(rate for kind, rate in parts if kind in kinds or not kinds)


def live_bytes(loop: Loop) -> list[float] | None:
    """Live host memory. Under an allocator that cannot say, resident memory."""
    if "heap" not in loop.gauges:
        return loop.gauges.get("resident")
    size = (loop.window and loop.window.object_bytes) or _SMALLEST_OBJECT
    blocks = loop.gauges.get("python_blocks", [0] * len(loop.iteration))
    return [heap + size * count for heap, count in zip(loop.gauges["heap"], blocks, strict=True)]


def reused_rates(watched: WatchedLoop) -> dict[Location, float]:
    """The growth of each line's arrays that the loop keeps reading."""
    rates = watched.by_line((each.stack, [each.bytes_per_iteration]) for each in watched.loop.reuse)
    return {line: rate for line, [rate] in rates.items()}


def growth_of(watched: WatchedLoop) -> Growth:
    growth = Growth()
    if live := live_bytes(watched.loop):
        _add_large_blocks(growth, watched, live)
        _add_small_blocks(growth, watched, live)
        _add_mappings(growth, watched, live)
    _add_device(growth, watched, live)
    return growth


def _add_large_blocks(growth: Growth, watched: WatchedLoop, live: list[float]) -> None:
    """Each is tracked all its life, so a line's own history shows its growth."""
    loop = watched.loop
    for line, values in watched.live_amounts(*HOST).items():
        if not (trend := trend_of(loop, values)):
            continue
        # One line can gain what another gives up, and a free through a saved pointer is missed.
        overall = settled_rate(loop.iteration, live, trend.since)
        if "heap" not in loop.gauges or overall > _ACCOUNTS_FOR * trend.rate:
            gains = {each: watched.live_amounts(each).get(line, [0]) for each in HOST}
            growth.add(line, max(gains, key=lambda each: gains[each][-1] - gains[each][0]), *trend)


def _add_small_blocks(growth: Growth, watched: WatchedLoop, live: list[float]) -> None:
    """The gauges say how much, and a window's survivors say whose it is."""
    large = watched.live_amounts(*HOST)
    rest = _less(live, large.values())
    # The table of a growing dict doubles now and then, and a growing array becomes a large block.
    # Both are part of the same growth.
    parts = [
        line
        for line, values in large.items()
        if line not in growth.rates
        and (
            (values == sorted(values) and values[-1] - values[0] < 2 * (rest[-1] - rest[0]))
            or line in reused_rates(watched)
        )
    ]
    rest = _less(live, (values for line, values in large.items() if line not in parts))
    if trend := trend_of(watched.loop, rest):
        unknown = _share_out(growth, watched, watched.loop.window, trend, "array")
        # Large blocks are rounded up to pages, and resident memory grows as an array is filled.
        if trend.rate > growth.total() / 10 and "heap" in watched.loop.gauges:
            growth.add(NO_LINE, "unknown", unknown, trend.since)


def _less(totals: list[float], parts: Iterable[list[float]]) -> list[float]:
    return [total - sum(each) for total, *each in zip(totals, *parts, strict=True)]


def _share_out(
    growth: Growth, watched: WatchedLoop, window: Window | None, trend: Trend, arrays: Memory
) -> float:
    """Shares growth among the lines whose blocks survived. Gives what they do not account for."""
    shares: list[tuple[Location, Memory, float]] = [
        (watched.line_of(each.stack), each.resource, each.bytes / window.iterations)
        for each in (window.survivors if window else [])
        if window
    ]
    # An array that is joined anew on each iteration grows, but no block of it survives. It may
    # also be a temporary, so such arrays get only the growth that the survivors leave.
    joined = {}
    for line, rate in reused_rates(watched).items():
        known = sum(share for each, _, share in shares if each == line)
        if rate > known and line not in growth.rates:
            joined[line] = rate - known
    left = trend.rate - sum(share for *_, share in shares)
    if joined and left > 0:
        scale = min(1, left / sum(joined.values()))
        shares += [(line, arrays, scale * rate) for line, rate in joined.items()]
    seen = sum(share for *_, share in shares)
    explained = trend.rate if seen >= _ACCOUNTS_FOR * trend.rate else seen
    for line, kind, share in shares if seen else []:
        growth.add(line, kind, explained * share / seen, trend.since)
    return trend.rate - explained


def _add_mappings(growth: Growth, watched: WatchedLoop, live: list[float]) -> None:
    """Memory from mmap or a private allocator. Filling an empty array maps nothing new."""
    loop = watched.loop
    resident, virtual = (trend_of(loop, loop.gauges.get(name)) for name in ("resident", "virtual"))
    if resident and virtual:
        rate, since = min(resident.rate, virtual.rate), resident.since
        known = max(settled_rate(loop.iteration, live, since), 0)
        growth.footprint = rate
        if growth.total() and "heap_free" in loop.gauges:  # the holes between leaked blocks
            known += settled_rate(loop.iteration, loop.gauges["heap_free"], since)
        if known < _ACCOUNTS_FOR * rate and rate * (loop.iterations - since) > _LEAST_MAPPED_BYTES:
            growth.add(busiest_survivor(watched), "mapped", rate - known, since)


def busiest_survivor(watched: WatchedLoop) -> Location:
    """The line with most small blocks that stayed. A handle is usually made with its resource."""
    window = watched.loop.window
    sizes: Counter[Location] = Counter()
    for each in window.survivors if window else []:
        sizes[watched.line_of(each.stack)] += each.bytes
    return sizes.most_common(1)[0][0] if sizes else NO_LINE


def _add_device(growth: Growth, watched: WatchedLoop, live: list[float] | None) -> None:
    loop = watched.loop
    if not (trend := trend_of(loop, loop.gauges.get("device"))):
        return
    rate, since = trend
    for line, values in watched.live_amounts("device").items():
        if own := trend_of(loop, values):
            growth.add(line, "device", *own)
    if growth.total("device") < rate / 2:
        rest = Trend(rate - growth.total("device"), since)
        unknown = _share_out(growth, watched, loop.device_window, rest, "device")
        growth.add(NO_LINE, "device", unknown, since)
    # A device that is the CPU takes its buffers from malloc, often on another line or thread.
    # Those bytes are taken off the host's growth, so that they count once.
    twice = settled_rate(loop.iteration, live, since) / rate if live else 0
    left = (twice - 1) * rate if twice > 1.25 else 0
    kinds: tuple[Memory, ...] = ("array", "native", "unknown") if twice > 0.75 else ()
    for kind in kinds:
        total = growth.total(kind)
        share = min(1, left / total) if total else 0
        left -= share * total
        for rates in growth.rates.values():
            if kind in rates:
                rates[kind] *= share
