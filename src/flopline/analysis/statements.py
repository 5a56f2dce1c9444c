"""What the source says of a statement: its lines, its loop, and the names that it uses."""

import ast
import warnings
from collections import Counter
from dataclasses import dataclass, field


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

    def is_linked_to(self, other: "SourceStatement") -> bool:
        """Whether they are in one loop, and one of the two uses what the other makes."""
        hands_on = self.reads & other.writes or self.writes & other.reads
        return other is not self and self.loop == other.loop and bool(hands_on)


def statements_in(source: str) -> list[ast.stmt]:
    """Outermost first. There are none if a newer Python wrote it, or it is a notebook's cell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def statements_by_line(source: str) -> dict[int, SourceStatement]:
    found: dict[int, SourceStatement] = {}
    loops: dict[int, int] = {}
    for node in statements_in(source):
        statement = _describe(node, loops.get(node.lineno))
        found |= dict.fromkeys(range(node.lineno, statement.end_line + 1), statement)
        if isinstance(node, ast.For | ast.While):
            loops |= dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node.lineno)
    return found


def _describe(statement: ast.stmt, loop: int | None) -> SourceStatement:
    first = statement.lineno
    if body := getattr(statement, "body", None) or getattr(statement, "cases", None):
        inner = body[0].pattern if isinstance(statement, ast.Match) else body[0]
        header = getattr(statement, "iter", None) or getattr(statement, "test", None)
        return SourceStatement(first, max(inner.lineno - 1, first), header, loop)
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
    last, repeats = statement.end_lineno or first, max(operators.values(), default=1)
    return SourceStatement(first, last, statement, loop, reads - {""}, writes - {""}, repeats)


def _name(node: ast.expr) -> str:
    """Of the array that an expression is, or is a part of; empty for anything else."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
