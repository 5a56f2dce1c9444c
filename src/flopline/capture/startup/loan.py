"""Lends flopline to another environment's Python, and none of the packages that it depends on.

It is loaded by its path. As a script, it runs the module of flopline that its first argument names.
"""

import builtins
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.util import find_spec, spec_from_file_location
from types import ModuleType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_HOOKS = "flopline._native.numpy_hooks"


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """flopline's modules import through this. The program's own msgspec, if any, is not touched."""
    if name.partition(".")[0] == "msgspec":
        return import_module("flopline.capture.startup.plain_structs")
    return builtins.__import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    """`hooks` is the file of the extension, whose name says which Python it was built with."""

    def __init__(self, hooks: str, has_dependencies: bool) -> None:
        self._hooks, self._has_dependencies = hooks, has_dependencies

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name == _HOOKS:
            loader = ExtensionFileLoader(name, self._hooks)
            return spec_from_file_location(name, self._hooks, loader=loader)
        if name.partition(".")[0] != "flopline":
            return None
        spec = PathFinder.find_spec(name, path or [os.path.dirname(_PACKAGE)])
        if spec and spec.origin and not self._has_dependencies:
            spec.loader = _Loader(name, spec.origin)
        return spec


def lend(hooks: str) -> bool:
    """Makes flopline importable. False if this Python cannot run it."""
    installed = find_spec("flopline")
    own = installed.origin if installed else None  # a mere folder of that name has none
    if own and os.path.realpath(os.path.dirname(own)) == os.path.realpath(_PACKAGE):
        return True
    # A free-threaded Python shares its extensions with no other.
    free_threaded = "t" in sys.abiflags or "t-" in os.path.basename(hooks)
    if free_threaded and not hooks.endswith(EXTENSION_SUFFIXES[0]):
        return own is not None
    sys.meta_path.insert(0, _Finder(hooks, has_dependencies=own is not None))
    return True


if __name__ == "__main__":
    _, _hooks, _module, *_arguments = sys.argv
    if not lend(_hooks):
        sys.exit("this Python cannot run flopline")
    import_module(_module).main(*_arguments)
