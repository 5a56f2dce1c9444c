"""Puts one activity under its roof, and names what holds it back. See docs/roofline.md."""

import math
from dataclasses import dataclass
from typing import Literal

from flopline.analysis.activity import Activity
from flopline.analysis.roofs import TOLERANCE, Roofs, rung_above
from flopline.profile.hardware import Ceilings

Bound = Literal["compute", "memory", "interpreter", "latency"]


@dataclass(frozen=True)
class Placement:
    bound: Bound | None
    level: str | None = None  # of a memory bound
    fraction: float | None = None  # of its ceiling
    threads: int = 1
    narrow: bool = False  # the widest vectors would raise its peak by half or more
    cached: bool = False  # its data is known to fit in L1 or L2


@dataclass(frozen=True)
class _Use:
    """The share of each resource that an activity kept busy."""

    peak: float  # of the FLOP/s at the best width
    arithmetic: float  # of the FLOP/s at the widths that it used
    issue: float  # of the rate at which this CPU starts multiply-adds
    memory: float  # of the bandwidth of `level`
    level: str
    first_level: float  # of the bandwidth of L1
    cached: bool
    # Loads of neighbours hit L1, as in a stencil, but each store and its source go to DRAM.
    stores_stream: bool

    @property
    def cached_near_core(self) -> bool:
        return self.cached and self.level != "L3"


def place(
    activity: Activity,
    ceilings: Ceilings | None,
    *,
    per_thread: bool = False,
    known: Bound | None = None,
) -> Placement:
    """`per_thread` says that the seconds are summed over threads. `known` dictates the bound."""
    threads = min(activity.threads, ceilings.all_cores.threads) if ceilings else activity.threads
    use = _use(activity, ceilings, threads, per_thread)
    if use and max(use.peak, use.first_level) > TOLERANCE:
        # A function's threads did not run at once, or a line's workers were charged elsewhere.
        threads = 1 if per_thread else activity.most_threads
        use = _use(activity, ceilings, threads, per_thread)
    bound = known or _bound(activity, use)
    if use is None or bound is None or (bound == "interpreter" and not activity.flops):
        return Placement(bound, threads=threads)
    return Placement(
        bound,
        level=use.level if bound == "memory" else None,
        fraction=max(use.peak, use.first_level if bound == "compute" else use.memory),
        threads=threads,
        narrow=use.arithmetic >= 1.5 * use.peak > 0,
        cached=use.cached_near_core,
    )


def _use(
    activity: Activity, ceilings: Ceilings | None, threads: int, per_thread: bool
) -> _Use | None:
    if not ceilings or activity.flops is None or not activity.seconds:
        return None
    roofs, seconds = Roofs(ceilings, threads), activity.seconds / (threads if per_thread else 1)
    home = roofs.level_holding(activity.footprint)
    ladder = roofs.ladder(activity.stored_share, home or "DRAM")
    best = roofs.compute_seconds(activity.kinds, widest=True)
    as_written = roofs.compute_seconds(activity.kinds, widest=False)
    scalar_peak = roofs.peak("f64", "scalar")
    if best is None or as_written is None or scalar_peak is None:
        return None
    moving = (activity.bytes or 0) / seconds
    level, bandwidth = rung_above(ladder, moving)
    memory = moving / bandwidth
    storing = 2 * activity.stored_bytes / seconds / (roofs.bandwidth("DRAM") or math.inf)
    if stores_stream := home == "DRAM" != level and 0.5 <= storing <= TOLERANCE:
        level, memory = "DRAM", storing
    return _Use(
        peak=best / seconds,
        arithmetic=as_written / seconds,
        issue=sum(activity.instructions.values()) / seconds / (scalar_peak / 2),
        memory=memory,
        level=level,
        first_level=moving / max(rate for _, rate in ladder),
        cached=home not in (None, "DRAM"),
        stores_stream=stores_stream,
    )


def _bound(activity: Activity, use: _Use | None) -> Bound | None:
    if activity.interpreter_share >= 0.5:
        return "interpreter"
    if activity.in_generator:
        return None
    if use is None:
        return "compute" if _reuses_registers(activity) else None
    if use.arithmetic >= 0.5 or _reuses_registers(activity) or activity.in_math_library:
        return "compute"
    if activity.interpreter_share >= 0.15 and use.issue < 0.1 and use.memory < 0.3:
        return "interpreter"  # most of the rest goes to the overhead of many small calls
    if activity.bytes is None:
        return None  # hardware counters do not tell memory from latency
    # Functions such as exp load constants from L1, which must not pass for traffic.
    streaming = use.stores_stream or (activity.stored_share >= 0.25 and use.memory >= 0.7)
    if use.issue >= 0.3 and activity.instructions_per_access >= 1.6 and not streaming:
        return "compute"
    # Fresh pages and strides slow an array operation down, but it still waits for memory.
    least = 0.15 if use.cached_near_core else 0.02
    if not _is_array_operation(activity) or (use.cached and _is_stepwise(activity)):
        least = 0.6
    if use.memory > use.peak and (streaming or use.memory >= least):
        return "memory"
    if use.cached and activity.in_solver and use.issue >= 0.2:
        return "compute"
    # With hardly any FLOPs, the time went to work that this model does not see.
    return "latency" if (activity.flops_per_second or 0) >= 1e6 else None


def _is_array_operation(activity: Activity) -> bool:
    """Its elements do not depend on each other. Some of NumPy's loops, such as sum, are scalar."""
    in_numpy = any("_multiarray_umath" in loop.library for loop in activity.loops)
    return in_numpy or activity.lanes > 1.5 or activity.flops_per_element < 0.6


def _is_stepwise(activity: Activity) -> bool:
    """With its data in a cache, what such a loop waits for is its own steps."""
    return activity.in_solver or (activity.lanes <= 1.5 and activity.flops_per_element > 0.05)


def _reuses_registers(activity: Activity) -> bool:
    """Looks like a matrix product: nearly all vector multiply-adds, few loads and fewer stores."""
    most = 2 * activity.lanes * sum(activity.instructions.values())
    tiles = (activity.by_width or {}).get("tile", 0)
    return tiles > 0.5 * (activity.flops or 0) or (
        activity.lanes > 1.5
        and 3 <= activity.flops_per_element <= 100
        and activity.stored_share < 0.15
        and (activity.flops or 0) >= 0.25 * most
    )
