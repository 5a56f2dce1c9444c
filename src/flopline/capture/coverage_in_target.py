"""Runs inside the target, and writes down each line of the user's code the first time it runs."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from flopline.libraries.on_import import when_imported

_TOOL = 4  # a sys.monitoring identifier that no kind of tool has reserved


class _Log:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._path = os.fspath(folder / "lines")
        self._settings = settings
        self._start = os.getcwd()
        self._seen: dict[str, set[int] | None] = {}  # None for a file that is not the user's

    def seen(self, file: str) -> set[int] | None:
        if file not in self._seen:
            wanted = any(part in file for part in self._settings["included"]) or not any(
                part in file for part in self._settings["excluded"]
            )
            self._seen[file] = set() if wanted else None
        return self._seen[file]

    def add(self, file: str, line: int | None) -> None:
        seen = self.seen(file)
        if seen is None or not line or line in seen:
            return
        seen.add(line)
        path = file if file.startswith("<") else os.path.join(self._start, file)
        # Opened anew each time, since the program may close descriptors that it does not own.
        try:
            with open(self._path, "ab", buffering=0) as records:
                records.write(b"%d %s\0" % (line, os.fsencode(path)))
        except (OSError, UnicodeError):
            pass  # a daemon that outlives the capture, say

    def add_all(self, code: CodeType) -> None:
        for _, _, line in code.co_lines():
            self.add(code.co_filename, line)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.add_all(constant)


def start(folder: Path, settings: dict[str, Any]) -> None:
    log = _Log(folder, settings)
    when_imported("numba.core.dispatcher", lambda module: _follow_numba(module, log))
    if sys.version_info >= (3, 12):

        def on_line(code: CodeType, line: int) -> object:
            log.add(code.co_filename, line)
            return sys.monitoring.DISABLE

        sys.monitoring.use_tool_id(_TOOL, "flopline")
        sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, on_line)
        sys.monitoring.set_events(_TOOL, sys.monitoring.events.LINE)
    else:
        with suppress(OSError):
            (folder / "traced").touch()
        _trace(log)


def _trace(log: _Log) -> None:
    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        file = frame.f_code.co_filename
        if (seen := log.seen(file)) is None:
            return None

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            if frame.f_lineno not in seen and event == "line":
                log.add(file, frame.f_lineno)
            return frame.f_trace

        return on_line

    when_imported("threading", lambda module: module.settrace(on_call))
    sys.settrace(on_call)


def _follow_numba(dispatcher: ModuleType, log: _Log) -> None:
    """A compiled function's lines never run in Python. Like compiled C, they all count as used."""
    base = getattr(dispatcher, "_DispatcherBase", None)
    if base is None:
        return
    add_overload = base.add_overload

    def noting(self: Any, result: object) -> None:
        if code := getattr(self.py_func, "__code__", None):
            log.add_all(code)
        add_overload(self, result)

    base.add_overload = noting
