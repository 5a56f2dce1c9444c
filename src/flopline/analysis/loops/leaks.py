"""Memory, events, files or threads that a loop takes and never gives back.

That is a `leak`, unless the loop goes on reading the memory: then it is `growing-state`.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.loops.device_traffic import queue_growth
from flopline.analysis.loops.leak_causes import describe, graph_of, holder_of, storing_line
from flopline.analysis.loops.memory_growth import (
    Growth,
    Memory,
    busiest_survivor,
    growth_of,
    live_bytes,
    reused_rates,
)
from flopline.analysis.loops.trend import WARM_UP, settled_rate, trend_of
from flopline.analysis.loops.watched_loop import WatchedLoop
from flopline.profile.lines import NO_LINE, Location, label_of
from flopline.profile.loops import Holder, Loop, Metric

# A leak matters if it is quick and has shown itself, or if it comes to a lot in the end.
_QUICK_BYTES, _SHOWN_BYTES, _LARGE_BYTES = 512, 200e3, 32e6
_FEWEST_EVENTS, _FEWEST_HANDLES = 100, 24
_MOST_LEAKS = 5
_WHAT: dict[Memory, str] = {
    "python": "Python objects",
    "array": "array buffers",
    "native": "memory from malloc in native code",
    "device": "device buffers",
    "mapped": "memory that does not come from malloc",
    "unknown": "memory from a line that was not seen",
}


@dataclass
class _Leak:
    line: Location
    rates: dict[Memory, float]
    holder: Holder | None
    since: float  # the iteration at which it began
    events: float = 0  # per iteration
    others: list[Location] = field(default_factory=list)  # lines whose memory has the same cause

    @property
    def rate(self) -> float:
        return sum(self.rates.values())


def _matters(leaks: list[_Leak], loop: Loop) -> bool:
    rate = sum(leak.rate for leak in leaks)
    shown = sum(leak.rate * (loop.iterations - leak.since) for leak in leaks)
    in_the_end = shown + rate * max(0, (loop.expected or 0) - loop.iterations)
    quick = rate >= _QUICK_BYTES
    return shown >= _SHOWN_BYTES and (quick or in_the_end >= _LARGE_BYTES)


def _is_harmless(leak: _Leak, watched: WatchedLoop) -> bool:
    """Garbage awaits its collection, and a cache with a size that fits will level off."""
    holder, loops = leak.holder, watched.profile.loops
    if holder and holder.capacity and loops:
        return holder.capacity * leak.rate < (loops.memory_limit or float("inf"))
    if leak.line == NO_LINE and not holder:
        return any(each.kind in ("garbage", "bounded") for each in watched.loop.holders)
    return holder is not None and holder.kind == "garbage"


def _merged(leaks: list[_Leak], line: Location, holder: Holder | None) -> _Leak:
    """One leak on `line`; or else on the first line with most events, or with most bytes."""
    if line == NO_LINE:
        most = max(leak.events for leak in leaks)
        launching = [leak.line for leak in leaks if leak.events > 0.8 * most]
        largest = max(leaks, key=lambda leak: leak.rate).line
        line = min(launching, key=lambda each: each[1] or 0, default=largest)
    rates: dict[Memory, float] = defaultdict(float)
    for kind, rate in (part for leak in leaks for part in leak.rates.items()):
        rates[kind] += rate
    least = sum(rates.values()) / 10
    others = [leak.line for leak in leaks if leak.events or leak.rate >= least]
    others = [each for each in others if each not in (line, NO_LINE)]
    since = sum(leak.rate * leak.since for leak in leaks) / (sum(rates.values()) or 1)
    return _Leak(line, rates, holder, since, sum(leak.events for leak in leaks), others)


def _leaks(watched: WatchedLoop, growth: Growth) -> list[_Leak]:
    """All the growth that is not harmless, largest first, however small."""
    loop, queued = watched.loop, queue_growth(watched)
    events = {
        line: trend.rate
        for line, values in watched.live_amounts("events").items()
        if (trend := trend_of(loop, values)) and values[-1] >= _FEWEST_EVENTS
        if "device" not in growth.rates.get(line, ())  # an array that is kept keeps its events
    }
    leaks = []
    for line in sorted(growth.rates.keys() | events.keys(), key=str):
        holder, since = holder_of(watched, line), growth.since.get(line, 0)
        leak = _Leak(line, growth.rates.get(line, {}), holder, since, events.get(line, 0))
        # A growing queue takes memory too, which its own finding reports.
        is_queue = queued and (line in queued or not leak.holder) and line not in events
        if (not is_queue or "device" in leak.rates) and not _is_harmless(leak, watched):
            leaks.append(leak)
    if kept := [leak for leak in leaks if leak.events]:
        holder = next((leak.holder for leak in kept if leak.holder), None)
        kept += [
            leak
            for leak in leaks
            if not leak.events and not leak.holder and leak.rate < _QUICK_BYTES
        ]
        leaks = [leak for leak in leaks if leak not in kept] + [_merged(kept, NO_LINE, holder)]
    graph = graph_of(watched)
    if graph and (held := [leak for leak in leaks if _may_be_in(graph, leak)]):
        line = storing_line(watched, graph, {leak.line: leak.rate for leak in held})
        whole = _merged(held, line, graph)
        leaks = [leak for leak in leaks if leak not in held] + [whole]
    return sorted(leaks, key=lambda leak: leak.rate, reverse=True)


def _may_be_in(graph: Holder, leak: _Leak) -> bool:
    return not leak.events and (leak.holder is None or leak.holder.name == graph.name)


def _reported(leaks: list[_Leak], loop: Loop) -> list[_Leak]:
    total = sum(leak.rate for leak in leaks)
    return [
        leak
        for leak in leaks
        if leak.events
        or (leak is leaks[0] and _matters(leaks, loop))
        or (leak.rate >= total / 20 and _matters([leak], loop))
    ][:_MOST_LEAKS]


def bytes_per_iteration(watched: WatchedLoop) -> float | None:
    """The growth of live memory, on the host and on devices together."""
    growth = growth_of(watched)
    if growth.total() > 0:
        return growth.total()
    live = live_bytes(watched.loop)
    return settled_rate(watched.loop.iteration, live) if live and len(live) > 2 else None


def _runs_out_at(watched: WatchedLoop, gauge: Metric, limit: int | None, rate: float) -> int | None:
    loop = watched.loop
    if not limit or gauge not in loop.gauges or rate <= 0:
        return None
    return loop.iteration[-1] + int(max(0, limit - loop.gauges[gauge][-1]) / rate)


def _forecast(loop: Loop, what: str, iteration: int | None) -> str:
    if iteration is None:
        return ""
    sentence = f" At this rate {what} run out at about iteration {units.count(iteration)}"
    short = loop.expected and iteration < loop.expected
    return sentence + (f", short of the {units.count(loop.expected)} planned." if short else ".")


def _so_far(loop: Loop, leak: _Leak) -> str:
    last = loop.iteration[-1]
    total = units.size(leak.rate * (last - leak.since))
    if leak.since > WARM_UP * last:
        about = round(leak.since, 3 - len(str(last)))  # to a hundredth of the run, or finer
        return f"{total} from about iteration {about:,.0f} to {last:,}"
    return f"{total} over {last:,} iterations"


def _memory_finding(watched: WatchedLoop, leak: _Leak, growth: Growth) -> Finding:
    loop, loops = watched.loop, watched.profile.loops
    assert loops
    resource: Memory = max(leak.rates, key=leak.rates.__getitem__) if leak.rates else "native"
    if resource == "device" and loops.device_memory_limit:
        what = "device memory will"
        end = _runs_out_at(watched, "device", loops.device_memory_limit, growth.total("device"))
    else:
        what, rate = "memory will", max(growth.total(), growth.footprint)
        end = _runs_out_at(watched, "resident", loops.memory_limit, rate)
    holder = leak.holder
    held, remedy = describe(holder, resource)
    size = f"{units.size(leak.rate)} per iteration"
    message = f"Leaks {size} of {_WHAT[resource]}, {_so_far(loop, leak)}."
    if leak.events:
        message = "Completed device events are never released: "
        message += f"{units.digits(leak.events)} more on each iteration"
        message += f", which leaks {size}." if leak.rate else "."
        remedy = "Drop each event once it is complete; keep only the latest, or none."
    finding = "leak"
    is_graph = holder is not None and holder.kind == "graph"
    if not (leak.events or is_graph) and 2 * reused_rates(watched).get(leak.line, 0) > leak.rate:
        finding = "growing-state"
        message = f"Grows by {size} of {_WHAT[resource]}, {_so_far(loop, leak)}. The loop goes "
        message += "on reading them, so this is not a leak."
        remedy = (
            "Check that memory will last for the longest run. If that length is known, allocate "
            "the whole array once and fill it in place."
        )
    if watched.runs_beside(leak.line):
        message += " This loop was not seen to call the line, which may run in another thread."
    if leak.others:
        lines = ", ".join(
            f"line {line}" if file == leak.line[0] else label_of(file, line)
            for file, line in leak.others
        )
        message += f" That includes what is allocated on {lines}."
    evidence: dict[str, object] = {
        "resource": "events" if leak.events else resource,
        "bytes_per_iteration": leak.rate or None,
        "holder": holder.name or None if holder else None,
        "holder_kind": holder.kind if holder else None,
        "other_lines": [{"file": file, "line": line} for file, line in leak.others],
        "runs_out_at_iteration": end,
    }
    if leak.events:
        evidence["events_per_iteration"] = leak.events
    message += held + _forecast(loop, what, end)
    return watched.finding(finding, leak.line, message, remedy, evidence)


def _handle_finding(watched: WatchedLoop, gauge: Literal["files", "threads"]) -> Finding | None:
    loop, loops = watched.loop, watched.profile.loops
    trend = trend_of(loop, loop.gauges.get(gauge))
    if not trend or not loops or loop.gauges[gauge][-1] - loop.gauges[gauge][0] < _FEWEST_HANDLES:
        return None
    rate = trend.rate
    end = _runs_out_at(watched, gauge, loops.file_limit if gauge == "files" else None, rate)
    what, remedy = {
        "files": ("open files", "Close each file when it is done with, as a `with` block does."),
        "threads": ("threads", "Join each thread, or make one pool before the loop and reuse it."),
    }[gauge]
    message = f"Leaks {units.digits(rate)} {what} per iteration; there are now "
    message += f"{units.count(loop.gauges[gauge][-1])}." + _forecast(loop, "descriptors will", end)
    evidence = {"resource": gauge, f"{gauge}_per_iteration": rate, "runs_out_at_iteration": end}
    return watched.finding("leak", busiest_survivor(watched), message, remedy, {**evidence})


def leak_findings(watched: WatchedLoop) -> list[Finding]:
    growth = growth_of(watched)
    handles = [_handle_finding(watched, "files"), _handle_finding(watched, "threads")]
    leaks = _reported(_leaks(watched, growth), watched.loop)
    return [*filter(None, handles), *(_memory_finding(watched, leak, growth) for leak in leaks)]
