"""Lends flopline to another environment's Python, and none of the packages that it depends on.

Where flopline is not installed, it goes by another name, so the program still cannot import it.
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
_HOOKS = "._native.numpy_hooks"
ALIAS = "flopline_on_loan"


def _renamed(module: str, package: str) -> str:
    first, dot, rest = module.partition(".")
    return package + dot + rest if first == "flopline" else module


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """flopline's modules import through this. The program's own msgspec, if any, is not touched."""
    if name.partition(".")[0] == "msgspec":
        return import_module(f"{ALIAS}.capture.startup.plain_structs")
    return builtins.__import__(_renamed(name, ALIAS), globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    """`hooks` is the file of the extension, whose name says which Python it was built with."""

    def __init__(self, hooks: str, package: str) -> None:
        self._hooks, self._package = hooks, package

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name == self._package + _HOOKS:
            loader = ExtensionFileLoader(name, self._hooks)
            return spec_from_file_location(name, self._hooks, loader=loader)
        if name == self._package:
            spec = spec_from_file_location(name, os.path.join(_PACKAGE, "__init__.py"))
        elif name.startswith(f"{self._package}."):
            spec = PathFinder.find_spec(name, path)
        else:
            return None
        if spec and spec.origin and self._package == ALIAS:
            spec.loader = _Loader(name, spec.origin)
        return spec


def lend(hooks: str, module: str) -> ModuleType | None:
    """Imports that module of flopline's. None if this Python cannot run it."""
    installed = find_spec("flopline")
    own = installed.origin if installed else None  # a mere folder of that name has none
    package = "flopline" if own else ALIAS
    is_same = own and os.path.realpath(os.path.dirname(own)) == os.path.realpath(_PACKAGE)
    # A free-threaded Python shares its extensions with no other.
    free_threaded = "t" in sys.abiflags or "t-" in os.path.basename(hooks)
    if not is_same and (not free_threaded or hooks.endswith(EXTENSION_SUFFIXES[0])):
        sys.meta_path.insert(0, _Finder(hooks, package))
    elif not own:
        return None
    return import_module(_renamed(module, package))


if __name__ == "__main__":
    _, _hooks, _name, *_arguments = sys.argv
    if not (_module := lend(_hooks, _name)):
        sys.exit("this Python cannot run flopline")
    _module.main(*_arguments)
