"""The IPython magics `%%flopline` and `%flopline_timeit`."""

import ast
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display
from msgspec.structs import replace

from flopline.api.cells import name_cells
from flopline.api.profiling import profile
from flopline.api.results import Result
from flopline.api.timed import Timing
from flopline.capture.timed_calls import DEFAULT_BUDGET, time_candidates
from flopline.errors import FloplineError
from flopline.profile import cache
from flopline.profile.model import Profile
from flopline.report import outputs
from flopline.timing.rounds import from_statement


def register(shell: Any) -> None:
    magics = _Magics(shell)
    shell.register_magic_function(magics.profile, "cell", "flopline")
    shell.register_magic_function(magics.time, "line_cell", "flopline_timeit")


class _Magics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def profile(self, line: str, cell: str) -> object:
        """Profile this cell: its FLOPs and time by line, and why each takes its time.

        Usage: %%flopline [-o FILE]...

        The cell runs once, as it would without the magic. Each -o also writes the profile in the
        form that its suffix picks, such as .html, .json or .flopline.
        """
        __tracebackhide__ = True  # IPython leaves this frame out of the cell's tracebacks
        with _as_usage_errors():
            paths = _output_paths(line)
            statements, last = self._compile(cell)
            block = profile()
            try:
                with block:
                    exec(statements, self._shell.user_global_ns, self._shell.user_ns)
                    return eval(last, self._shell.user_global_ns, self._shell.user_ns)
            finally:
                if block.has_ended:
                    self._report(block.profile, statements.co_filename, paths)

    def time(self, line: str, cell: str | None = None) -> Timing:
        """Time a statement, and count the FLOPs of one call.

        Usage: %flopline_timeit STATEMENT, or %%flopline_timeit [SETUP] above a cell.

        The result has .seconds, .flops and .flops_per_second.
        """
        statement = self._shell.transform_cell(line if cell is None else cell).strip()
        if not statement:
            raise UsageError("give a statement to time, as in `%flopline_timeit a @ b`")
        namespace = self._shell.user_ns
        if cell is not None:
            namespace = dict(namespace)  # the setup's names are the timing's own
            exec(self._shell.transform_cell(line), namespace)
        with _as_usage_errors():
            candidate = from_statement(statement, "<statement>", namespace)
            return Timing(time_candidates(lambda _: [candidate], None, DEFAULT_BUDGET, True))

    def _compile(self, cell: str) -> tuple[CodeType, CodeType]:
        """The cell's statements, and its last expression. Line 1 is the magic, as on the screen."""
        compiler = self._shell.compile
        blank = "\n" * (len(cell) - len(cell.lstrip("\n")))  # which transforming drops
        source = "# %%flopline\n" + blank + self._shell.transform_cell(cell)
        name = compiler.cache(source, self._running_cell())
        body = compiler.ast_parse(source, name).body
        silenced = source.rstrip().endswith(";")
        last: ast.expr = ast.Constant(None)
        if body and isinstance(body[-1], ast.Expr) and not silenced:
            last = body.pop().value
        expression = ast.fix_missing_locations(ast.Expression(last))
        return compiler(ast.Module(body, []), name, "exec"), compiler(expression, name, "eval")

    def _running_cell(self) -> int:
        return len(self._shell.history_manager.input_hist_raw) - 1

    def _report(self, result: Result, cell_file: str, paths: list[str]) -> None:
        result._profile.command = []  # the kernel's would say nothing of the cell
        self._hide_magic_call(result._profile, cell_file)
        name_cells(result._profile)
        cache.keep(result._profile)
        display(result)
        for path in paths:
            result.save(path)

    def _hide_magic_call(self, profile: Profile, cell_file: str) -> None:
        """The running cell is there twice: as written, and as IPython's call of the magic."""
        label_of = self._shell.compile.format_code_name
        running = label_of(cell_file)
        for index, frame in enumerate(profile.frames):
            if running and frame.file != cell_file and label_of(frame.file) == running:
                profile.frames[index] = replace(frame, file="<%%flopline>", user=False)
                profile.sources.pop(frame.file, None)


def _output_paths(line: str) -> list[str]:
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise UsageError(f"%%flopline cannot read {line!r}: {error}") from None
    if len(words) % 2 or set(words[::2]) - {"-o", "--output"}:
        raise UsageError(f"%%flopline takes only `-o FILE`, not {line!r}; put code below it")
    paths = [os.path.abspath(word) for word in words[1::2]]  # the cell may change the folder
    for path in paths:
        outputs.check(path)
    return paths


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    """IPython shows these as one line."""
    try:
        yield
    except FloplineError as error:
        raise UsageError(str(error)) from None
