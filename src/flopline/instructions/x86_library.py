"""The names of iced-x86. That has no free-threaded build, so there they come from a stand-in."""

from importlib import import_module
from typing import Any

from flopline.instructions import decoder_package

_HAS_ICED = decoder_package("x86_64") == "iced_x86"
_library = import_module("iced_x86" if _HAS_ICED else f"{__package__}.x86_capstone")


def __getattr__(name: str) -> Any:
    return getattr(_library, name)
