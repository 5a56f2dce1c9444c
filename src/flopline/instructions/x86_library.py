"""The names of iced-x86. That has no free-threaded build, so there they come from a stand-in."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# A free-threaded flopline also lends the stand-in to the standard Pythons that it profiles.
_HAS_ICED = "t" not in sys.abiflags and find_spec("iced_x86")
_library = import_module("iced_x86" if _HAS_ICED else f"{__package__}.x86_capstone")


def __getattr__(name: str) -> Any:
    return getattr(_library, name)
