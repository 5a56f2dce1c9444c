"""Finds a module's loop statements, and counts the iterations of each.

`monitoring` or `rewriting` makes the program call a loop's counter. A counter retires when its
loop is so quick that counting would slow the program.
"""

import ast
from collections.abc import Callable, Iterator
from operator import length_hint
from threading import get_ident
from typing import Protocol, TypeVar

from flopline.profile.code import Frame

Iterated = TypeVar("Iterated")
LoopStatement = ast.For | ast.AsyncFor | ast.While
Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

LONG = 16  # iterations; a shorter loop has no trend
# Counting costs about a hundredth of these, so a loop that is quicker is too hot to count.
_HOT_ENTRY_SECONDS, _HOT_ITERATION_SECONDS = 150e-6, 7e-6
TRIAL_SECONDS = 2e-3  # enough of a loop to judge whether it is hot


def loops_in(
    node: ast.AST, file: str, function: str = "<module>", first_line: int = 1, prefix: str = ""
) -> Iterator[tuple[LoopStatement, Frame]]:
    """Each loop statement, outermost first, with its first line and the function around it."""
    if isinstance(node, LoopStatement):
        yield node, Frame(file, node.lineno, function, first_line, True)
    elif isinstance(node, Scope):
        function = prefix + node.name
        prefix = function + ("." if isinstance(node, ast.ClassDef) else ".<locals>.")
        first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from loops_in(child, file, function, first_line, prefix)


class Observer(Protocol):
    def due(self, counter: "LoopCounter") -> int:
        """Called at the start of an iteration. Gives the number of iterations to the next call."""

    def left(self, counter: "LoopCounter", seconds: float) -> None:
        """The loop has ended, `seconds` after it was entered."""

    def retired(self, counter: "LoopCounter") -> None:
        """The loop is no longer counted. If it is switched on again, its count starts from 0."""

    def now(self) -> float:
        """Seconds on a clock that stands still while the observer works."""


_running: dict[int, list["LoopCounter"]] = {}  # by thread, outermost first


class LoopCounter:
    """`switch` turns the program's calls on and off. A loop that is wrapped by hand has none."""

    def __init__(
        self,
        frame: Frame,
        last_line: int,
        observer: Observer,
        switch: Callable[[bool], None] | None = None,
    ) -> None:
        self.frame, self.last_line, self.switch = frame, last_line, switch
        self.depth = 0  # recursion, threads and coroutines can all be in the loop at once
        self.thread = 0
        self.suspends = False  # in a generator or coroutine, so later loops need not be inside it
        self.outer: LoopCounter | None = None
        self.long_inner: set[LoopCounter] = set()  # loops inside it that are long themselves
        self._observer = observer
        self._entered_at = self._seen_at = 0.0
        self._reset()

    def _reset(self) -> None:
        self.entries = self._entered_count = self._slow_entries = 0
        self._longest = self._longest_entry = 0  # the most iterations in one entry, and which
        self.expected: int | None = None  # the count at which this entry will end
        self._finished_seconds = 0.0
        self._due_at = self._left = LONG // 4 + 1

    @property
    def count(self) -> int:
        """Iterations begun."""
        return self._due_at - self._left

    @property
    def busy_seconds(self) -> float:
        # A generator may have been dropped in mid-loop, so its time ends where it was last seen.
        now = self._seen_at if self.suspends else self._observer.now()
        return self._finished_seconds + (now - self._entered_at if self.depth else 0)

    @property
    def on_trial(self) -> bool:
        """Whether it is an inner loop that may yet prove too hot."""
        return self._inside_long_loop() and self.busy_seconds < TRIAL_SECONDS

    @property
    def follows_longer_run(self) -> bool:
        """Whether readings of this entry would hide the trend of a much longer one before it."""
        return self.entries > self._longest_entry and self.count < 1.25 * self._longest

    def _inside_long_loop(self) -> bool:
        outer = self.outer
        while outer and max(outer.expected or 0, outer.count) < LONG:
            outer = outer.outer
        return outer is not None

    def enter(self) -> None:
        self.depth += 1
        if self.depth == 1:
            self.entries += 1
            self._entered_count = self.count
            self.thread = get_ident()
            running = _running.setdefault(self.thread, [])
            self.outer = running[-1] if running else None
            if not self.suspends:
                running.append(self)
            self.expected = None
            self._entered_at = self._seen_at = self._observer.now()

    def over(self, iterable: Iterated) -> Iterated:
        self.expect(known_length(iterable))
        return iterable

    def expect(self, length: int | None) -> None:
        if self.depth == 1:
            self.expected = None if length is None else self.count + length

    def tick(self) -> None:
        """Most ticks only lower `_left`, which native/allocations/callbacks.c does too."""
        self._left -= 1
        if self._left <= 0:
            self._due_at, self._left = self.count + 1, 1
            self._seen_at = self._observer.now()
            stride = self._observer.due(self) if get_ident() == self.thread else 1
            self._due_at += stride - 1
            self._left += stride - 1

    def abandon(self) -> None:
        """Ends an entry whose generator may never go on. It is too late for a last reading."""
        self._finished_seconds, self.depth = self.busy_seconds, 0
        self._end_entry(0)

    def leave(self) -> None:
        self.depth -= 1
        if not self.depth:
            seconds = self._observer.now() - self._entered_at
            self._finished_seconds += seconds
            self._end_entry(seconds)

    def _end_entry(self, seconds: float) -> None:
        iterations = self.count - self._entered_count
        self._slow_entries += seconds >= _HOT_ENTRY_SECONDS + iterations * _HOT_ITERATION_SECONDS
        if iterations > self._longest:
            self._longest, self._longest_entry = iterations, self.entries
        running = _running.get(self.thread, [])
        if self in running:
            running.remove(self)
        if not running:
            _running.pop(self.thread, None)
        if self.switch and self._should_retire():
            if self.outer:
                self.outer.long_inner.discard(self)
            self.switch(False)
            self._observer.retired(self)
            self._reset()
        else:
            if self.outer and self.count >= LONG * self.entries and not self._is_hot():
                self.outer.long_inner.add(self)
            self._observer.left(self, seconds)
        self.outer = None

    def _is_hot(self) -> bool:
        least = self.entries * _HOT_ENTRY_SECONDS + self.count * _HOT_ITERATION_SECONDS
        return self._finished_seconds < least

    def _should_retire(self) -> bool:
        """A long loop around a hot or short one sees all that the inner one would."""
        if not self._inside_long_loop():
            return self.entries >= LONG and self._is_hot()
        tried = self.entries >= LONG or self._finished_seconds > TRIAL_SECONDS
        # One wait for a CPU can outweigh thousands of hot entries.
        mostly_hot = 4 * self._slow_entries <= self.entries
        return tried and (mostly_hot or self._is_hot() or self.count < LONG * self.entries)


def known_length(iterable: object) -> int | None:
    """Asks only types whose answer runs none of the program's code."""
    kind = type(iterable)
    if kind is enumerate:
        iterable = iterable.__reduce__()[1][0]
        kind = type(iterable)
    if kind.__name__ == "tqdm" and type(total := vars(iterable).get("total")) is int:
        return total
    if kind.__module__ in ("builtins", "numpy"):
        try:
            length = length_hint(iterable, -1)
        except (OverflowError, ValueError):
            return None
        return length if length >= 0 else None
    return None
