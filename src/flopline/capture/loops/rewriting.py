"""Counts loops on Python 3.11, which has no `sys.monitoring`, by rewriting the user's modules.

Each loop becomes the following, with its line numbers unchanged. A loop that proves too hot to
count has its switch set to None, and then runs as it was written.

    if SWITCH and SWITCH():
        try:
            for x in COUNTER.over(iterable):
                COUNTER.tick()
                body
        finally:
            COUNTER.leave()
    else:
        for x in iterable:
            body
"""

import ast
import builtins
import copy
import gc
import os
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from flopline.capture.loops.allocations import nested_code
from flopline.capture.loops.loop_counter import LoopCounter, LoopStatement, Scope, loops_in
from flopline.capture.loops.watcher import Watcher
from flopline.capture.startup.loan import ALIAS
from flopline.capture.target import Target
from flopline.libraries.on_import import drop_own_frame, when_imported
from flopline.profile.code import Frame

# This module, as the program's Python names it: see startup/loan.py.
_NAMES = __name__, __name__.replace("flopline", ALIAS, 1)
_HERE = f'next(filter(None, map(__import__("sys").modules.get, {_NAMES!r})))'
# Python offers no hook between compiling the main program and running it, so this runs instead.
_BOOTSTRAP = f"""
try:
    exec({_HERE}.LoopRewriter.current.main_code())
except BaseException:
    {_HERE}.drop_own_frame(__import__("sys").exception())
    raise
"""
# A suspended generator may be closed while Python shuts down, after the added names have gone.
_TEMPLATE = """
if {switch} and {switch}():
    try:
        {counter}.over()
        {counter}.tick()
    finally:
        try:
            {counter}.leave()
        except NameError:
            pass
"""


def bootstrapped(target: Target) -> Target:
    """What to start in place of `target`. Python itself reports source that does not compile."""
    if target.kind == "module" or (target.kind == "script" and not os.path.isfile(target.name)):
        return target
    try:
        source = target.name if target.kind == "code" else Path(target.name).read_bytes()
        with warnings.catch_warnings(action="ignore"):
            compile(source, "<target>", "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return target
    return Target("code", _BOOTSTRAP, target.arguments, target.python)


class _Undeclare(ast.NodeTransformer):
    """Drops `global` and `nonlocal` from a loop's second copy, where Python would refuse them."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        return node if isinstance(node, Scope | ast.expr) else self.generic_visit(node)


class _AddCounters(ast.NodeTransformer):
    def __init__(self, templates: dict[LoopStatement, str]) -> None:
        self._templates = templates

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, LoopStatement):
            return node if isinstance(node, ast.expr) else self.generic_visit(node)
        plain = _Undeclare().visit(copy.deepcopy(node))
        self.generic_visit(node)
        choice: Any = ast.parse(self._templates[node]).body[0]
        for each in ast.walk(choice):
            ast.copy_location(each, node.test if isinstance(node, ast.While) else node.target)
        over, tick = choice.body[0].body
        if not isinstance(node, ast.While):
            over.value.args = [node.iter]
            node.iter = ast.copy_location(over.value, node.iter)
        node.body.insert(0, tick)
        choice.body[0].body, choice.orelse = [node], [plain]
        return choice  # type: ignore[no-any-return]


def _inside_torch_compile() -> bool:
    return False


def _heed_torch_compile(torch: ModuleType) -> None:
    """torch.compile traces a loop's switch, finds it off, and so sees the loop as written."""
    global _inside_torch_compile
    tracing = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
    frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    intercepting = getattr(frames, "get_eval_frame_callback", bool)

    def inside() -> bool:
        return tracing() or bool(intercepting())

    _inside_torch_compile = inside


class LoopRewriter:
    current: "LoopRewriter"

    def __init__(self, watcher: Watcher, target: Target) -> None:
        LoopRewriter.current = self
        self._watcher, self._target = watcher, target
        self._switches: list[Callable[[bool], None]] = []
        self._originals: dict[int, CodeType] = {}  # by the id of the code that replaced each
        self._callback = self._on_code_request
        plain_get_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            try:
                code = plain_get_code(loader, fullname)
            except BaseException as error:
                drop_own_frame(error)
                raise
            if code is None or code.co_filename not in self._watcher.user_code:
                return code
            if type(loader) is not SourceFileLoader:  # it may transform the source itself
                self._watcher.tracker.add_code(code)
                return code
            return self._counting(code, loader.get_data(loader.path))

        SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
        self._watcher.tracker.library.on_code_request(id(self._callback))
        when_imported("torch", _heed_torch_compile)

    def main_code(self) -> CodeType:
        """Sets the process up as Python does for a script or for `-c`, and compiles the program."""
        name = self._target.name
        sys.orig_argv[:] = self._target.command
        if self._target.kind == "code":
            return self._counting(compile(name, "<string>", "exec", dont_inherit=True), name)
        path = os.path.join(os.getcwd(), name)
        sys.argv[0] = name
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(path))
        loader = SourceFileLoader("__main__", path)
        vars(sys.modules["__main__"]).update(__file__=path, __cached__=None, __loader__=loader)
        source = loader.get_data(path)
        return self._counting(compile(source, path, "exec", dont_inherit=True), source)

    def _counting(self, code: CodeType, source: bytes | str) -> CodeType:
        """The code to run in place of `code`, which was compiled from `source`."""
        tracker = self._watcher.tracker
        tracker.add_code(code)
        try:
            with warnings.catch_warnings(action="ignore"):  # compiling the original has shown them
                tree = ast.parse(source)
                loops = loops_in(tree, tracker.path(code.co_filename))
                templates = {loop: self._template(frame, loop) for loop, frame in loops}
                if not templates:
                    return code
                _AddCounters(templates).visit(tree)
                changed = compile(tree, code.co_filename, "exec", dont_inherit=True)
        except (SyntaxError, RecursionError):  # such as blocks nested past Python's limit
            return code
        tracker.add_code(changed)
        originals = {(each.co_name, each.co_firstlineno): each for each in nested_code(code)}
        for each in nested_code(changed):
            original = originals.get((each.co_name, each.co_firstlineno), each)
            if each != original and not each.co_name.startswith("<"):  # no lambda has a loop
                self._originals[id(each)] = original
        return changed

    def _template(self, frame: Frame, loop: LoopStatement) -> str:
        """Makes a loop's counter and switch, as built-in names."""
        number = len(self._switches)
        switch_name, counter_name = f"__flopline_on_{number}__", f"__flopline_loop_{number}__"

        def enter() -> bool:
            if _inside_torch_compile():
                return False
            if not counter.entries:
                flags = sys._getframe(1).f_code.co_flags
                counter.suspends = bool(flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR))
            counter.enter()
            return True

        def switch(on: bool) -> None:
            setattr(builtins, switch_name, enter if on else None)

        counter = LoopCounter(frame, loop.end_lineno or loop.lineno, self._watcher, switch)
        self._switches.append(switch)
        setattr(builtins, counter_name, counter)
        switch(True)
        return _TEMPLATE.format(switch=switch_name, counter=counter_name)

    def _on_code_request(self, function: object, _: str) -> None:
        """Whoever asks for a function's code, as Numba and cloudpickle do, gets the original.

        The standard library only reads signatures and flags there, so it may see either.
        """
        asker = sys._getframe().f_back
        package = str(asker.f_globals.get("__name__")).partition(".")[0] if asker else ""
        if package != __name__.partition(".")[0] and package not in sys.stdlib_module_names:
            self._restore(function)

    def _restore(self, function: object) -> None:
        if type(function) is FunctionType:
            original = self._originals.get(id(function.__code__))
            if original is not None:
                function.__code__ = original

    def stop(self) -> None:
        for switch in self._switches:
            switch(False)

    def close(self) -> None:
        """Python drops the added built-in names before the last `__del__` methods run."""
        self.stop()
        self._watcher.tracker.library.on_code_request(0)
        if self._originals:
            for function in [each for each in gc.get_objects() if type(each) is FunctionType]:
                self._restore(function)
