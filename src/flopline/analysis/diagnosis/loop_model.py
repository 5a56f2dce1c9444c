"""Prices what a native loop did: each mechanism's count, from bursts, times its measured cost.

The mechanisms of a core work side by side, so the dearest sets the time. Only a mispredicted
branch stops them all.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec.structs import fields

from flopline.analysis.attribution import Measures
from flopline.analysis.roofs import Roofs
from flopline.profile.bursts import Link, Trace
from flopline.profile.counts import WIDTHS, FlopKind
from flopline.profile.hardware import LEVELS, Prices

LINE = 64  # bytes
_PAGE = 4096  # lines a multiple of this apart share their sets in every cache
# What the cores of the last ten years start in one cycle, near enough.
_INSTRUCTIONS, _LOADS, _STORES = 4.5, 2.5, 1.2
_GATHER_CYCLES = 8
_LEAST_KEPT_PAGES = 512  # half of the smallest second-level TLB
# Prices are a kernel's best on an idle core. Real code on a shared machine pays up to this much
# more.
SLACK = 2.2
_FITS = 1.25  # a cost this far above the measured time disproves its assumption
_LEAST_COUNTED = 0.04  # of a loop's instructions, for their exact count to tell its length
_NOT_SUMMED = ("stack", "function", "site", "stride", "stride_run", "stride_size", "scattered_over")
_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
_WIDTHS = {width: int(width) for width in WIDTHS if width.isdecimal()} | {"tile": 8192}
_TILE_PRODUCTS = 16 * 16 * 32
_DENSE = 12  # integer operations for each vector instruction, as in int8 dot products


def summed(traces: Iterable[Trace]) -> Trace:
    total = Trace(None, None)
    for trace in sorted(traces, key=lambda each: each.instructions):
        for name in (field.name for field in fields(Trace)):
            known, new = getattr(total, name), getattr(trace, name)
            if name in _NOT_SUMMED:
                setattr(total, name, known if new is None else new)  # the largest trace's stands
            elif isinstance(new, dict):
                setattr(total, name, dict(Counter(known) + Counter(new)))
            else:
                setattr(total, name, known + new)
    return total


def lanes_of(kind: FlopKind) -> int:
    if kind.width == "tile":
        return _TILE_PRODUCTS
    return int(kind.width) // _BITS.get(kind.precision, 64) if kind.width.isdecimal() else 1


@dataclass
class Traffic:
    """Cache lines that were reached in one way."""

    lines: float
    level: str  # that held them
    seconds: float


@dataclass
class LoopModel:
    """Its seconds are CPU time over the whole run."""

    trace: Trace
    seconds: float  # as sampled
    counted_instructions: int  # exactly, of the vector and floating-point kind
    footprint: int | None  # of the data that is used between two visits to the same line
    roofs: Roofs
    prices: Prices
    integer_seconds: float = 0.0  # at the peak, of a loop that is dense in integer arithmetic
    integer_bits: float = 0.0  # and the mean width of its instructions

    def count_dot_products(self, measures: Measures) -> None:
        """Bursts do not tell integer arithmetic apart, but the exact counts do."""
        if measures.integer_operations > _DENSE * self.counted_instructions > 0:
            self.integer_seconds = self.roofs.threads * self.roofs.integer_seconds(measures)
            widths = (_WIDTHS.get(kind.width, 64) * n for kind, n in measures.instructions.items())
            self.integer_bits = sum(widths) / self.counted_instructions

    @property
    def is_counted(self) -> bool:
        """Otherwise the length of the loop is unknown, and only its mechanisms' shares are."""
        trace = self.trace
        enough = trace.vector_instructions >= _LEAST_COUNTED * trace.looping
        return enough and self.counted_instructions > 0

    @cached_property
    def scale(self) -> float:
        """How many times as much ran in all as in the bursts."""
        if self.is_counted:
            return self.counted_instructions / self.trace.vector_instructions
        unscaled = _Unscaled(self.trace, math.inf, 0, self.footprint, self.roofs, self.prices)
        return self.seconds / unscaled.predicted

    @property
    def predicted(self) -> float:
        return max(self.core, self.division, self.dependency, self.memory) + self.branches

    # The core

    @cached_property
    def arithmetic(self) -> float:
        seconds = 0.0
        for key, instructions in self.trace.arithmetic.items():
            kind = FlopKind.from_key(key)
            peak = Roofs(self.roofs.ceilings, 1).peak(*kind)
            seconds += instructions * (2 * lanes_of(kind) / peak if peak else self.prices.cycle)
        return self.scale * seconds + self.integer_seconds

    @cached_property
    def core(self) -> float:
        """Starting its instructions, with nothing to wait for."""
        trace = self.trace
        loads = trace.loads / _LOADS + trace.gathers * _GATHER_CYCLES
        cycles = max(trace.looping / _INSTRUCTIONS, loads, trace.stores / _STORES)
        return max(self.scale * cycles * self.prices.cycle, self.arithmetic)

    @cached_property
    def division(self) -> float:
        trace, prices = self.trace, self.prices
        seconds = trace.integer_divisions * prices.integer_divide
        for counts, table in ((trace.divisions, prices.divide), (trace.roots, prices.root)):
            seconds += sum(n * table.get(key, table["f64/scalar"]) for key, n in counts.items())
        return self.scale * seconds

    @cached_property
    def links(self) -> dict[Link, float]:
        """The seconds of the longest chain, with its scattered loads taken for hits."""
        prices, cycle = self.prices, self.prices.cycle
        each: dict[Link, float] = {
            "integer": cycle,
            "integer_multiply": 3 * cycle,
            "integer_divide": 2 * prices.integer_divide,
            "load": 4 * cycle,
            "miss": 4 * cycle,
            "forwarding": 4 * cycle,
            "shuffle": 3 * cycle,
            "add": prices.add_latency,
            "multiply": prices.multiply_latency,
            "divide": prices.divide_latency,
            "root": prices.root_latency,
        }
        return {link: self.scale * count * each[link] for link, count in self.trace.chain.items()}

    @property
    def dependency(self) -> float:
        return sum(self.links.values())

    @property
    def branches(self) -> float:
        return self.scale * self.trace.mispredictions * self.prices.misprediction

    # Memory

    @property
    def memory(self) -> float:
        return self.in_order.seconds + self.strided.seconds + self.scattered.seconds

    @cached_property
    def in_order(self) -> Traffic:
        trace = self.trace
        lines = trace.read_lines + trace.written_lines
        written = trace.written_lines / (lines or 1)

        def from_memory(far_lines: float) -> Traffic:
            moved = {
                level: far_lines if level in ("L3", "DRAM") else lines
                for level in self._levels(self.footprint)
            }
            costs = {level: n * self.line_in_order(level, written) for level, n in moved.items()}
            traffic = self._traffic(lines, costs)
            traffic.lines = self.scale * moved.get(traffic.level, lines)
            return traffic

        # Streams that lie close together may be a stencil's rows, which are fetched once, or rows
        # that are each read once, as in a product of a matrix and a vector. The time tells which.
        shared, apart = from_memory(lines - trace.trailing_lines), from_memory(lines)
        too_quick = self.is_counted and self._leaves_time(shared)
        return apart if too_quick and apart.seconds > shared.seconds else shared

    def line_in_order(self, level: str, written: float = 0.0) -> float:
        """Seconds for a line, of which that share is written too."""
        reading, updating = (
            self.roofs.bandwidth(level, pattern) or math.inf for pattern in ("reading", "updating")
        )
        return self.roofs.threads * LINE * ((1 - written) / reading + 2 * written / updating)

    @cached_property
    def strided(self) -> Traffic:
        trace, stride = self.trace, self.trace.stride or LINE
        if stride <= 4 * LINE:  # the prefetchers follow such a walk
            levels = self._levels(self.footprint)
            costs = {
                each: self.line_in_order(each) * max(stride / LINE, 1) ** 0.5 for each in levels
            }
        else:
            # Each line of a walk takes as much of a cache as its share of the sets that it can use.
            room = max(math.gcd(stride, _PAGE), LINE)
            size = trace.stride_run * room if trace.stride_run else self.footprint
            if not trace.stride_run and (size or 0) < room * trace.strided_lines / trace.bursts:
                size = None  # one burst alone walked farther than that
            levels = self._levels(size)
            costs = {
                each: self.prices.strided[each] for each in levels if each in self.prices.strided
            }
        lines = trace.strided_lines
        traffic = self._traffic(lines, {level: lines * each for level, each in costs.items()})
        if self.walks_many_pages and self.is_counted and self._leaves_time(traffic):
            # Looking a page up is a load from afar, wherever the line itself is.
            most = traffic.lines * max(self.prices.strided.values())
            traffic.seconds = max(min(most, self.seconds - self.in_order.seconds), traffic.seconds)
        return traffic

    @property
    def walks_many_pages(self) -> bool:
        """More small pages than the CPU may keep the addresses of."""
        run, stride = self.trace.stride_run or 0, self.trace.stride or 0
        return run * min(stride / _PAGE, 1) > _LEAST_KEPT_PAGES

    @cached_property
    def first_visits(self) -> Traffic:
        """A strided walk that comes back to its lines still fetches each from afar once."""
        trace = self.trace
        lines = trace.strided_lines * (trace.stride_size or 0) / LINE if trace.stride_run else 0
        levels = self._levels(self.footprint)
        return self._traffic(lines, {each: lines * self.line_in_order(each) for each in levels})

    @cached_property
    def chased_lines(self) -> float:
        """The scattered lines of the bursts that could not be asked for until the last had come.

        Either its contents gave the next address, or it decided a branch that was mispredicted.
        """
        trace = self.trace
        return min(max(trace.chain.get("miss", 0), trace.mispredictions), trace.scattered_lines)

    @cached_property
    def scattered(self) -> Traffic:
        lines, prices, size = self.trace.scattered_lines, self.prices, self.trace.scattered_over
        # A cache that holds a small part of the data serves as small a part of such accesses.
        capacity = self.roofs.ceilings.cache_bytes
        costs = {
            level: max(lines * prices.scattered[level], self.chased_lines * prices.chased[level])
            for level in self._levels(size)
            if level in prices.scattered and 3 * capacity.get(level, math.inf) > (size or 0)
        }
        return self._traffic(lines, costs)

    def _levels(self, size: int | None) -> list[str]:
        """Those that can hold data of that size, up to the first that surely does."""
        known = [level for level in LEVELS if level in self.roofs.ceilings.one_core.reading]
        for at, level in enumerate(known):
            # The last cache is shared, in a virtual machine with strangers too.
            room = self.roofs.ceilings.cache_bytes.get(level, 0) / (3 if level == "L3" else 1.2)
            if size is not None and size <= room:
                return known[: at + 1]
        return known

    def _leaves_time(self, traffic: Traffic) -> bool:
        """Whether neither it nor the core's work can have taken as long as the loop did."""
        dearest = max(traffic.seconds, self.core, self.division, self.dependency)
        return SLACK * dearest + self.branches < self.seconds

    def _traffic(self, lines: float, costs: dict[str, float]) -> Traffic:
        """From the farthest of the levels that the measured time allows."""
        priced = [Traffic(self.scale * lines, at, self.scale * cost) for at, cost in costs.items()]
        if not priced or not self.is_counted:
            return priced[-1] if priced else Traffic(self.scale * lines, "L1", 0.0)
        allowed = [each for each in priced if each.seconds <= _FITS * self.seconds]
        left = max(self.seconds - self.branches, 0)
        if not allowed:
            return replace(priced[0], seconds=left)
        near, far = allowed[-1], next((each for each in priced if each not in allowed), None)
        # Where nothing else explains the time, some of the lines came from the next level.
        if far and self._leaves_time(near):
            return replace(far if left**2 > near.seconds * far.seconds else near, seconds=left)
        return near


class _Unscaled(LoopModel):
    """The bursts alone."""

    scale = 1.0

    @property
    def is_counted(self) -> bool:
        return False
