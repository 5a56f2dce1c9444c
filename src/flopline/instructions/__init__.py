"""What a machine instruction does, and which function holds it."""

import os
import sys
from importlib.util import find_spec


def decoder_package(architecture: str | None = None) -> str:
    """The library that decodes for this Python. iced-x86 has no free-threaded build, and a
    free-threaded flopline also lends Capstone to the standard Pythons that it profiles."""
    on_x86 = (architecture or os.uname().machine) == "x86_64"
    return (
        "iced_x86" if on_x86 and "t" not in sys.abiflags and find_spec("iced_x86") else "capstone"
    )
