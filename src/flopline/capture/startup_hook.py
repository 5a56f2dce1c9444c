"""Starts some of flopline's code inside a Python target, before the program's first line.

Python itself runs the program, so `sys.argv`, `sys.path[0]`, `__main__`, tracebacks and the exit
status are what they always are. The way in is a sitecustomize module on PYTHONPATH.
"""

import marshal
import os
import sys
import tempfile
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, Self

from flopline import _native
from flopline.capture.cpython import LAYOUTS

_STARTUP = Path(__file__).with_name("startup")
_HOOKS = str(Path(_native.__file__).with_name("numpy_hooks" + EXTENSION_SUFFIXES[0]))
_ANY_PYTHON = 2  # the version of marshal's format


def helper_command(python: str, module: str, *arguments: str) -> list[str]:
    """Calls `main(*arguments)` of one of flopline's modules, with that Python's packages."""
    return [python, "-P", str(_STARTUP / "loan.py"), _HOOKS, module, *arguments]


class StartupHook:
    """A context manager that owns `folder`, where the target's processes leave their records.

    `entry` is "module:function", called in the target with the folder and `settings` (plain
    data). With `children`, every Python that the target starts calls it too; without, the target
    gets its own environment back.
    """

    def __init__(self, entry: str, settings: dict[str, Any], children: bool = False) -> None:
        self._request = (entry, settings, children)

    def __enter__(self) -> Self:
        self._temporary = tempfile.TemporaryDirectory(
            prefix="flopline-", ignore_cleanup_errors=True
        )
        self.folder = Path(self._temporary.name)
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    def environment(self, base: Mapping[str, str] | None = None) -> dict[str, str]:
        """The whole environment to start the target in."""
        environment = dict(os.environ if base is None else base)
        python_path = environment.get("PYTHONPATH")
        request = (*self._request, python_path, sorted({*LAYOUTS, sys.version_info[:2]}), _HOOKS)
        (self.folder / "request").write_bytes(marshal.dumps(request, _ANY_PYTHON))
        environment["FLOPLINE_INSIDE"] = str(self.folder)
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), python_path]))
        return environment

    def variables(self) -> dict[str, str]:
        """What the target's environment needs besides this process's own."""
        return dict(self.environment().items() - os.environ.items())
