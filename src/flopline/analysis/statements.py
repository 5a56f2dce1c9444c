"""What the source says of a statement: its lines, its loop, and the names that it uses."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_PLACES = (ast.Name, ast.Attribute, ast.Subscript)


@dataclass(frozen=True)
class SourceStatement:
    """Of a block, such as a `for`, only the header."""

    line: int
    end_line: int
    node: ast.AST | None = None
    loop: int | None = None  # the first line of the innermost loop around it
    reads: set[str] = field(default_factory=set)  # names, such as "x" or "self.x"
    writes: set[str] = field(default_factory=set)
    repeats: int = 1  # how often it has its commonest operator
    # The names that it reads anew for each item of a loop, where no item needs the one before.
    rereads: set[str] = field(default_factory=set)

    @property
    def is_repeated(self) -> bool:
        """By a loop around it, or a comprehension in it."""
        nodes = ast.walk(self.node) if self.node else ()
        return bool(self.loop) or any(isinstance(node, ast.comprehension) for node in nodes)

    def is_linked_to(self, other: "SourceStatement") -> bool:
        """Whether they are in one loop, and one of the two uses what the other makes."""
        hands_on = self.reads & other.writes or self.writes & other.reads
        return other is not self and self.loop == other.loop and bool(hands_on)


def statements_in(source: str) -> list[ast.stmt]:
    """Outermost first. There are none if a newer Python wrote it, or it is a notebook's cell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    for node in nodes:  # most of a tree is expressions, which hold no statement
        nodes += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
    return [node for node in nodes if isinstance(node, ast.stmt)]


class Statements:
    """Those of one file. Few of them are ever asked for, so each is described only then."""

    def __init__(self, source: str) -> None:
        self._nodes: dict[int, tuple[ast.stmt, ast.For | ast.While | None]] = {}
        loops: dict[int, ast.For | ast.While] = {}
        for node in statements_in(source):
            lines = range(node.lineno, _last_line(node) + 1)
            self._nodes |= dict.fromkeys(lines, (node, loops.get(node.lineno)))
            if isinstance(node, ast.For | ast.While):
                loops |= dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node)

    def at(self, line: int) -> SourceStatement:
        return _describe(*self._nodes[line]) if line in self._nodes else SourceStatement(line, line)


def _body_of(statement: ast.stmt) -> list[Any] | None:
    return getattr(statement, "body", None) or getattr(statement, "cases", None)


def _last_line(statement: ast.stmt) -> int:
    if not (body := _body_of(statement)):
        return statement.end_lineno or statement.lineno
    inner = body[0].pattern if isinstance(statement, ast.Match) else body[0]
    return max(int(inner.lineno) - 1, statement.lineno)


def _describe(statement: ast.stmt, around: ast.For | ast.While | None) -> SourceStatement:
    first, last, loop = statement.lineno, _last_line(statement), around.lineno if around else None
    if _body_of(statement):
        header = getattr(statement, "iter", None) or getattr(statement, "test", None)
        return SourceStatement(first, last, header, loop)
    reads: set[str] = set()
    writes: set[str] = set()
    operators: Counter[type] = Counter()
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.BinOp | ast.AugAssign):
            operators[type(node.op)] += 1
        if isinstance(node, ast.keyword) and node.arg == "out":
            writes.add(_name(node.value))
        elif isinstance(node, ast.AugAssign):
            reads.add(_name(node.target))
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            (writes if isinstance(node.ctx, ast.Store) else reads).add(_name(node))
        if not isinstance(node, ast.Subscript):  # whose arithmetic is on indices
            pending += ast.iter_child_nodes(node)
    repeats = max(operators.values(), default=1)
    reads, writes = reads - {""}, writes - {""}
    rereads = reads - writes if _treats_items_apart(statement, around) else set()
    return SourceStatement(first, last, statement, loop, reads, writes, repeats, rereads)


def _treats_items_apart(statement: ast.stmt, around: ast.For | ast.While | None) -> bool:
    """Whether it uses its loop's variable, and nothing else that the loop changes."""
    nodes = list(ast.walk(statement))
    used = _loaded(statement) - {""}
    if inner := [node for node in nodes if isinstance(node, ast.comprehension)]:
        return bool(used & _assigned(each.target for each in inner))
    if not isinstance(around, ast.For) or not used & _assigned([around.target]):
        return False
    return not used & _assigned(around.body) - _assigned([statement]) and not any(
        isinstance(node, ast.Assign) and _assigned(node.targets) & _loaded(node.value)
        for node in nodes
    )


def _assigned(trees: Iterable[ast.AST]) -> set[str]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {
        _name(node)
        for node in nodes
        if isinstance(node, _PLACES) and isinstance(node.ctx, ast.Store)
    }


def _loaded(tree: ast.AST) -> set[str]:
    return {
        _name(node)
        for node in ast.walk(tree)
        if isinstance(node, _PLACES) and isinstance(node.ctx, ast.Load)
    }


def _name(node: ast.expr) -> str:
    """Of the array that an expression is, or is a part of; empty for anything else."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
