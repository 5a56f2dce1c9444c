"""The data model and its file format. Imports no other part of flopline but its errors."""

import sys
from importlib import import_module
from types import ModuleType


class _AlsoAFunction(ModuleType):
    """Once this package is imported, it stands where the function `flopline.profile` would."""

    def __call__(self) -> object:
        return import_module("flopline.api.profiling").profile()


sys.modules[__name__].__class__ = _AlsoAFunction
