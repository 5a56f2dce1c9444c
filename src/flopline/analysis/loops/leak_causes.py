"""What holds leaked memory, which statement stores it there, and what to do about it."""

import ast
from collections.abc import Iterator

from flopline import units
from flopline.analysis.loops.memory_growth import Memory
from flopline.analysis.loops.watched_loop import WatchedLoop
from flopline.analysis.statements import statements_in
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.loops import OPEN_FIGURES, Holder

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


def holder_of(watched: WatchedLoop, line: Location) -> Holder | None:
    holders = [h for h in watched.loop.holders if h.stack is not None]
    found = [holder for holder in holders if watched.line_of(holder.stack) == line]
    holder = max(found, key=lambda each: each.rank, default=None)
    if holder and holder.capacity and holder.length == holder.capacity:
        # It was full too early to be what grew at the end.
        return holder if holder.capacity >= watched.loop.iterations / 4 else None
    return holder


def graph_of(watched: WatchedLoop) -> Holder | None:
    return next((holder for holder in watched.loop.holders if holder.kind == "graph"), None)


def describe(holder: Holder | None, resource: Memory) -> tuple[str, str]:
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


def storing_line(watched: WatchedLoop, holder: Holder, rates: dict[Location, float]) -> Location:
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
