"""Finds the basic blocks and the loops of one function."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple


class Loop(NamedTuple):
    """Instructions go by their number in the function."""

    own: list[int]  # without those of inner loops; from its head round to the end
    latch: int  # the branch that goes back to its head
    exits: list[int]  # the branches among `own` that can leave it
    innermost: bool


class Flow:
    def __init__(self, size: int, branches: dict[int, Sequence[int]]) -> None:
        """`branches` has the successors of each instruction that does not simply go on.

        A successor outside the function is `size`.
        """
        self.targets = {to for at, ways in branches.items() for to in ways if to != at + 1}
        starts = sorted({0, size, *self.targets, *(at + 1 for at in branches)})
        self.blocks = {start: range(start, end) for start, end in pairwise(starts)}
        self._successors = {
            start: branches.get(block[-1], (block.stop,)) for start, block in self.blocks.items()
        }

    def loops(self) -> list[Loop]:
        """Inner ones first."""
        order, last, latches = self._search()
        sources = defaultdict(list)
        for start, successors in self._successors.items():
            for successor in successors:
                sources[successor].append(start)
        loops: list[Loop] = []
        taken: set[int] = set()
        for head in sorted(latches, key=lambda head: -order[head]):
            body, pending = {head}, list(latches[head])
            while pending:
                # A loop that can be entered from the side must not take in what leads there.
                start = pending.pop()
                if start not in body and order[head] < order[start] <= last[head]:
                    body.add(start)
                    pending += sources[start]
            own = sorted(body - taken, key=lambda start: (start < head, start))
            exits = [self.blocks[s][-1] for s in own if not body.issuperset(self._successors[s])]
            latch = self.blocks[max(latches[head])][-1]
            instructions = [each for start in own for each in self.blocks[start]]
            loops.append(Loop(instructions, latch, exits, len(own) == len(body)))
            taken |= body
        return [loop for loop in loops if loop.own]

    def _search(self) -> tuple[dict[int, int], dict[int, int], dict[int, list[int]]]:
        """Depth first: each block's number, that of its last descendant, and the ways back to it.

        Blocks that only a jump table leads to are roots too.
        """
        order: dict[int, int] = {}
        last: dict[int, int] = {}
        latches = defaultdict(list)
        for root in self.blocks:
            if root in order:
                continue
            order[root] = len(order)
            path = [(root, iter(self._successors[root]))]
            while path:
                start, successors = path[-1]
                if (to := next(successors, None)) is None:
                    last[path.pop()[0]] = len(order) - 1
                elif to in self.blocks and to not in order:
                    order[to] = len(order)
                    path.append((to, iter(self._successors[to])))
                elif to in order and to not in last:
                    latches[to].append(start)
        return order, last, latches
