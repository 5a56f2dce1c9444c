"""Memory, events, files or threads that a loop takes and never gives back, and what holds them.

That is a `leak`, unless the loop goes on reading the memory: then it is `growing-state`.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.loops.device_traffic import queue_growth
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
from flopline.analysis.statements import statements_in
from flopline.profile.lines import NO_LINE, Location, file_names, label_of
from flopline.profile.loops import OPEN_FIGURES, Holder, Loop, Metric

_REMEDIES: dict[Memory, str] = {
    "python": "Find what still refers to these objects and drop it, or bound it.",
    "array": "Find what still refers to these arrays and drop it, or reuse one buffer.",
    "native": "Free what this call allocates (the library's free, destroy or close), or "
    "allocate once before the loop.",
    "device": "Allocate the buffer once before the loop, or release it when its work is done.",
    "mapped": "Close or unmap what each iteration maps. If there is none, the allocator is "
    "fragmenting: reuse buffers.",
    "unknown": "Run more iterations, so that the allocating line can be seen.",
}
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


def _holder_of(watched: WatchedLoop, line: Location) -> Holder | None:
    holders = [h for h in watched.loop.holders if h.stack is not None]
    found = [holder for holder in holders if watched.line_of(holder.stack) == line]
    holder = max(found, key=lambda each: each.rank, default=None)
    if holder and holder.capacity and holder.length == holder.capacity:
        # A bounded container that filled early cannot be what grew at the end.
        return holder if holder.capacity >= watched.loop.iterations / 4 else None
    return holder


def _graph_of(watched: WatchedLoop) -> Holder | None:
    return next((holder for holder in watched.loop.holders if holder.kind == "graph"), None)


def _describe(holder: Holder | None, resource: Memory) -> tuple[str, str]:
    """A sentence on what holds the memory, empty if that is unknown, and the remedy."""
    if holder is None:
        return "", _REMEDIES[resource]
    if holder.name == OPEN_FIGURES:
        return (
            " It belongs to figures that are never closed, which pyplot keeps.",
            "Call `plt.close(fig)` when each figure is done with, or draw on one figure again.",
        )
    what = f"{holder.type} `{holder.name}`"
    if holder.kind == "view":
        return (
            f" The {what} keeps a view of {units.size(holder.view_bytes)}, and each view keeps "
            f"its base of {units.size(holder.base_bytes)} alive.",
            "Store a copy of the view (`.copy()`, `.clone()` or `.item()`), so that its base "
            "can be freed.",
        )
    if holder.kind == "graph":
        return (
            f" The {what} keeps the autograd graph of every iteration.",
            f"Store the value in `{holder.name}` without its graph: use `.item()` or `.detach()`.",
        )
    if holder.kind == "uncollected":
        return (
            " It is garbage in reference cycles, and the cycle collector is off.",
            "Break the cycle, or call `gc.enable()`, or `gc.collect()` now and then.",
        )
    if holder.length is None:
        return (
            f" The {what} grows to hold it.",
            "Write it out in parts, or keep only a summary. If all of it is needed, collect the "
            "parts in a list and join them once, after the loop.",
        )
    if holder.type == "lru_cache":
        return f" The {what} holds it.", "Give the cache a `maxsize` that fits in memory."
    return (
        f" The {what} holds it.",
        f"Unless the loop needs all of it again, keep less in `{holder.name}`: a summary, every "
        "nth item, or only the latest ones (`collections.deque(maxlen=n)`).",
    )


def _storing_line(watched: WatchedLoop, holder: Holder, rates: dict[Location, float]) -> Location:
    """The statement that stores a tensor with its graph in `holder`, as `total += loss` does.

    `rates` has the lines that allocated the graph. A statement is known to have run if it is one
    of those or called one, or if it follows one with no branch between them.
    """
    weights: dict[Location, float] = {}
    for line, rate in rates.items():
        for each in {line, *((frame.file, frame.line) for frame in watched.callers(line))}:
            weights[each] = weights.get(each, 0) + rate
    found: dict[Location, float] = {}
    for file in {file for file, _ in weights if file}:
        for block in _blocks(watched.profile.sources.get(file, "")):
            made: dict[str, float] = {}  # the variables that this block has given such memory
            for statement in block:
                lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
                weight = sum(weights.get((file, line), 0) for line in lines)
                names = [each for each in ast.walk(statement) if isinstance(each, ast.Name)]
                if kept := _stored_in(statement, holder.name):
                    passed = sum(made.get(each.id, 0) for each in kept if type(each) is ast.Name)
                    found[file, statement.lineno] = weight + passed
                made |= {each.id: weight for each in names if type(each.ctx) is ast.Store}
    return max((line for line in found if found[line]), key=found.__getitem__, default=NO_LINE)


def _blocks(source: str) -> Iterator[list[ast.stmt]]:
    for statement in statements_in(source):
        yield from (getattr(statement, name, []) for name in ("body", "orelse", "finalbody"))


def _stored_in(statement: ast.stmt, holder: str) -> list[ast.AST]:
    """The variables and calls whose values the statement stores in the holder, graph and all."""
    targets: list[ast.expr]
    match statement:
        case ast.AugAssign(target=target, value=value):
            targets = [target]
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
            pass
        case ast.Assign(targets=targets, value=value):
            pass
        case ast.Expr(ast.Call(func=ast.Attribute(value=target), args=[*_, value])):
            targets = [target]
        case _:
            return []
    targets = [*targets, *(each.value for each in targets if isinstance(each, ast.Subscript))]
    return [*_attached(value)] if any(_may_name(each, holder) for each in targets) else []


def _may_name(target: ast.expr, holder: str) -> bool:
    """The last part decides, since `self.history` in a method is `solver.history` outside it."""
    if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Constant):
        return holder.endswith("]") and _may_name(target.value, holder.rpartition("[")[0])
    return f".{holder}".endswith("." + ast.unparse(target).rpartition(".")[2])


def _attached(value: ast.AST) -> Iterator[ast.AST]:
    """The parts of an expression, less those that it takes out of their graph."""
    match value:
        case ast.Call(func=ast.Name("float" | "int")):
            return
        case ast.Call(func=ast.Attribute(attr="item" | "detach" | "tolist")):
            return
    if isinstance(value, ast.Name | ast.Call):
        yield value
    for part in ast.iter_child_nodes(value):
        yield from _attached(part)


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
    """Joins leaks that have one cause. With no `line`, the one with most events or bytes leads."""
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
        holder, since = _holder_of(watched, line), growth.since.get(line, 0)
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
    graph = _graph_of(watched)
    if graph and (held := [leak for leak in leaks if _may_be_in(graph, leak)]):
        line = _storing_line(watched, graph, {leak.line: leak.rate for leak in held})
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
    held, remedy = _describe(holder, resource)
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
            f"line {line}"
            if file == leak.line[0]
            else label_of(file, line, file_names(watched.profile))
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
