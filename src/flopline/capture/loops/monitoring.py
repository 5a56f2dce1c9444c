"""Counts loops with `sys.monitoring`, on Python 3.12 and later. The program's code is unchanged.

An INSTRUCTION event that is disabled everywhere else is a breakpoint. Each loop gets one where its
body starts, one where it takes its iterable, and one wherever control leaves it.
"""

import ast
import ctypes
import dis
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from pathlib import Path
from types import CodeType
from typing import Any

from flopline.capture.cpython import LAYOUTS
from flopline.capture.loops.allocations import nested_code
from flopline.capture.loops.loop_counter import LoopCounter, LoopStatement, known_length, loops_in
from flopline.capture.loops.watcher import Watcher
from flopline.capture.target import Target
from flopline.profile.code import Frame

monitoring: Any = getattr(sys, "monitoring", None)
_TOOL = 4  # Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimisers
_MOST_IDLE_HITS = 1000
# It gives whether it is still needed, or the counter that it ticked.
Breakpoint = Callable[[], bool | LoopCounter]


class _ControlFlow:
    """The instructions of a code object and the edges between them, by offset."""

    def __init__(self, code: CodeType) -> None:
        listed = list(dis.get_instructions(code))
        self.instructions = {each.offset: each for each in listed}
        # From each instruction to the next ones, with the change in the value stack's depth.
        self.edges: dict[int, dict[int, int]] = {each.offset: {} for each in listed}
        for each, following in zip(listed, [*listed[1:], None], strict=True):
            ends = each.opname.startswith(("JUMP", "RETURN_VALUE", "RETURN_CONST", "RAISE", "RERA"))
            if following and not ends:
                effect = dis.stack_effect(each.opcode, each.arg, jump=False)
                self.edges[each.offset][following.offset] = effect
            # From 3.14 END_ASYNC_FOR names an offset, but does not jump to it.
            if each.opcode in dis.hasjrel and each.opname != "END_ASYNC_FOR":
                effect = dis.stack_effect(each.opcode, each.arg, jump=True)
                self.edges[each.offset][each.argval] = effect
        self.handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        self.depths = {each.target: each.depth + each.lasti + 1 for each in self.handlers}
        # The stack is empty at a function's first RESUME, after a generator's preamble.
        self.depths[next(i.offset for i in listed if (i.opname, i.arg) == ("RESUME", 0))] = 0
        pending = list(self.depths)
        for offset in pending:
            for target, effect in self.edges[offset].items():
                if target not in self.depths:
                    self.depths[target] = self.depths[offset] + effect
                    pending.append(target)

    def position(self, offset: int) -> tuple[int, int] | None:
        """Line and column. The compiler's own instructions, such as a handler's, have none."""
        where = self.instructions[offset].positions
        return (where.lineno, where.col_offset or 0) if where and where.lineno else None

    def between(self, start: tuple[int, int], end: tuple[int, int]) -> set[int]:
        return {at for at in self.edges if (where := self.position(at)) and start <= where < end}

    def after(self, offsets: set[int], raising: bool = False) -> set[int]:
        """The instructions with a position that can run next."""
        seen, pending = set[int](), list(offsets)
        for offset in pending:
            caught = [h.target for h in self.handlers if raising and h.start <= offset < h.end]
            for target in {*self.edges[offset], *caught} - seen:
                seen.add(target)
                if not self.position(target):
                    pending.append(target)
        return set(filter(self.position, seen))


def _end_of(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


class _MonitoredLoop:
    """The frame that starts an iteration while no other is in the loop enters it."""

    def __init__(self, code: CodeType, statement: LoopStatement, frame: Frame, watcher: Watcher):
        self.counter = LoopCounter(frame, _end_of(statement)[0], watcher, self._switch)
        self.counter.suspends = bool(
            code.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)
        )
        self.is_on = True
        self._code, self._statement = code, statement
        self._owner = self._idle_hits = 0
        self._length: int | None = None

    def breakpoints(self, flow: _ControlFlow) -> Iterator[tuple[int, Breakpoint]]:
        loop = self._statement
        header_end = _end_of(loop.test if isinstance(loop, ast.While) else loop.iter)
        header = flow.between((loop.lineno, loop.col_offset), header_end)
        body = flow.between(header_end, _end_of(loop.body[-1]))
        inside, names = header | body, {at: flow.instructions[at].opname for at in flow.edges}
        starts = flow.after(header) & body or set(sorted(body)[:1])
        if not body:  # it is a `pass` on the header's line, which compiles to nothing
            back = [at for at in sorted(header) if names[at] == "JUMP_BACKWARD"]
            starts = set(back[-1:])
        elif isinstance(loop.body[0], ast.While):  # which jumps back to the same instruction
            starts = {at for at in header if flow.after({at}) & starts} or starts
        yield from ((at, self._start_iteration) for at in starts)
        returns = {at for at in inside if names[at] in ("RETURN_VALUE", "RETURN_CONST")}
        yield from ((at, self.leave) for at in flow.after(inside, raising=True) - inside | returns)
        for at in header:
            if names[at] == "GET_ITER" and at in flow.depths and isinstance(loop, ast.For):
                yield at, self._length_reader(flow.depths[at])

    def _length_reader(self, depth: int) -> Breakpoint:
        """No event passes the iterable, so it is read from the top of the frame's value stack."""
        code, layout = self._code, LAYOUTS[sys.version_info[:2]]
        variables = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
        # The variables start in the word after `owner`, and the stack follows them.
        offset = 8 * (layout.frame_owner // 8 + variables + depth)

        def read_length() -> bool:
            frame = ctypes.c_size_t.from_address(id(sys._getframe(2)) + 24).value  # its f_frame
            address = ctypes.c_size_t.from_address(frame + offset).value & ~1  # less a tag
            self._length = known_length(ctypes.cast(address, ctypes.py_object).value)
            return self._is_needed()

        return read_length

    def _start_iteration(self) -> bool | LoopCounter:
        if not self._owner:
            if not self.is_on:
                return False
            if self._idle_hits > _MOST_IDLE_HITS:
                self._switch(True)
            self._owner, self._idle_hits = id(sys._getframe(2)), 0
            self.counter.enter()
            self.counter.expect(self._length)
            self._length = None
        self.counter.tick()
        return self.counter

    def leave(self) -> bool:
        if self._owner == id(sys._getframe(2)):
            self._owner = 0
            self.counter.leave()
        return self._is_needed()

    def abandon(self) -> None:
        if self._owner:
            self._owner = 0
            self.counter.abandon()

    def _is_needed(self) -> bool:
        """A loop that never iterates cannot retire, so its breakpoints lapse until it does."""
        self._idle_hits += not self._owner
        is_needed = self.is_on and self._idle_hits <= _MOST_IDLE_HITS
        self._length = self._length if is_needed else None
        return is_needed

    def _switch(self, on: bool) -> None:
        self.is_on, self._idle_hits = on, 0
        if on:  # setting the events afresh brings back this code's disabled breakpoints
            monitoring.set_local_events(_TOOL, self._code, 0)
            monitoring.set_local_events(_TOOL, self._code, _local_events())


def _local_events() -> int:
    return int(monitoring.events.INSTRUCTION | monitoring.events.PY_START)


class LoopMonitor:
    """Code goes by its id, which is safe because the allocation tracker keeps it alive."""

    def __init__(self, watcher: Watcher, target: Target) -> None:
        self._watcher = watcher
        self._command = target.name if target.kind == "code" else None
        self._unstarted: dict[int, list[tuple[LoopStatement, Frame]]] = {}
        self._loops: dict[int, list[_MonitoredLoop]] = {}
        self._breakpoints: dict[int, dict[int, list[Breakpoint]]] = {}
        events = monitoring.events
        monitoring.use_tool_id(_TOOL, "flopline")
        for event, callback in (
            (events.PY_START, self._on_start),
            (events.INSTRUCTION, self._on_instruction),
            (events.PY_UNWIND, self._on_unwind),
        ):
            wrapped = watcher.tracker.library.monitoring_callback(callback)
            monitoring.register_callback(_TOOL, event, wrapped)
        monitoring.set_events(_TOOL, events.PY_START | events.PY_UNWIND)

    def stop(self) -> None:
        monitoring.set_events(_TOOL, 0)
        self._breakpoints.clear()

    close = stop

    def _on_start(self, code: CodeType, _: int) -> object:
        if code.co_name == "<module>" and code.co_filename in self._watcher.user_code:
            self._find_loops(code)
        if statements := self._unstarted.pop(id(code), None):
            self._set_breakpoints(code, statements)
        # From 3.13 a generator that is dropped sends no event. A new one takes its loops over.
        suspending = [each for each in self._loops.get(id(code), ()) if each.counter.suspends]
        for loop in suspending:
            loop.abandon()
        return None if any(loop.is_on for loop in suspending) else monitoring.DISABLE

    def _find_loops(self, module: CodeType) -> None:
        source: str | bytes | None = None
        if module.co_filename == "<string>" and not sys._getframe(2).f_back:
            source, self._command = self._command, None
        elif os.path.isfile(module.co_filename):
            with suppress(OSError):
                source = Path(module.co_filename).read_bytes()
        if source is None:  # generated code, of which there may be no end
            return
        self._watcher.tracker.add_code(module)
        by_scope = defaultdict(list)
        with suppress(SyntaxError, ValueError, RecursionError):
            with warnings.catch_warnings(action="ignore"):  # compiling it has shown them
                tree = ast.parse(source)
            for loop, frame in loops_in(tree, self._watcher.tracker.path(module.co_filename)):
                by_scope[frame.function.rpartition(".")[2], frame.first_line].append((loop, frame))
        for code in nested_code(module):
            if statements := by_scope.get((code.co_name, code.co_firstlineno)):
                self._unstarted[id(code)] = statements

    def _set_breakpoints(self, code: CodeType, found: list[tuple[LoopStatement, Frame]]) -> None:
        flow, breakpoints = _ControlFlow(code), defaultdict[int, list[Breakpoint]](list)
        loops = [
            _MonitoredLoop(code, statement, frame, self._watcher) for statement, frame in found
        ]
        # Where loops share an instruction, inner ones are left before any other is entered.
        listed = [(loop, *each) for loop in loops for each in loop.breakpoints(flow)]
        for loop, offset, action in listed:
            is_exit = action == loop.leave and "RETURN" not in flow.instructions[offset].opname
            breakpoints[offset].insert(0 if is_exit else len(listed), action)
        self._loops[id(code)], self._breakpoints[id(code)] = loops, dict(breakpoints)
        monitoring.set_local_events(_TOOL, code, _local_events())

    def _on_instruction(self, code: CodeType, offset: int) -> object:
        needed = []
        for action in self._breakpoints.get(id(code), {}).get(offset, ()):
            if answer := action():
                needed.append(answer)
        if len(needed) == 1 and isinstance(needed[0], LoopCounter):
            return (needed[0],)  # the native wrapper ticks it until something else happens
        return None if needed else monitoring.DISABLE

    def _on_unwind(self, code: CodeType, *_: object) -> None:
        for loop in reversed(self._loops.get(id(code), ())):
            loop.leave()
