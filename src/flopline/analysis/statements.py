"""What the source says of a line's array operations."""

import ast
import warnings
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ArrayOperations:
    operations: int = 1  # how many array operations in a row it is part of
    in_place: bool = False  # it writes into an array that exists
    reads: frozenset[str] = frozenset()  # names, such as "x" or "self.x"
    writes: frozenset[str] = frozenset()
    loop: int | None = None  # the first line of the innermost loop around it

    def is_linked_to(self, other: "ArrayOperations") -> bool:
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


def statements_by_line(source: str) -> dict[int, ArrayOperations]:
    """Operators and calls such as `np.add` count as operations."""
    found: dict[int, ArrayOperations] = {}
    loops: dict[int, int] = {}
    for node in statements_in(source):
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        if isinstance(node, ast.For | ast.While):
            loops |= dict.fromkeys(lines, node.lineno)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr):
            found |= dict.fromkeys(lines, replace(_describe(node), loop=loops.get(node.lineno)))
    return found


def _describe(statement: ast.AST) -> ArrayOperations:
    operations, in_place, pending = 0, isinstance(statement, ast.AugAssign), [statement]
    reads: set[str] = set()
    writes: set[str] = set()
    while pending:
        node = pending.pop()
        operations += isinstance(node, ast.BinOp | ast.AugAssign)
        operations += isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
        if isinstance(node, ast.keyword) and node.arg == "out":
            in_place = True
            writes.add(_name(node.value))
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            (writes if isinstance(node.ctx, ast.Store) else reads).add(_name(node))
        if not isinstance(node, ast.Subscript):  # whose arithmetic is on indices
            pending += ast.iter_child_nodes(node)
    return ArrayOperations(operations, in_place, frozenset(reads - {""}), frozenset(writes - {""}))


def _name(node: ast.expr) -> str:
    """Of the array that an expression is, or is a part of; empty for anything else."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
