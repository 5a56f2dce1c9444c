"""The exact engine's Python side: starts it, and gives meaning to what it records."""

import platform
import sys

from flopline._native import library_path


def unavailable() -> str | None:
    """Why it cannot run; None if it can."""
    machine = platform.machine()
    if sys.platform != "linux" or machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return f"it needs x86-64 or AArch64 Linux, and this is {machine} {platform.system()}"
    if not library_path("engine").exists():
        return "its library was not built (reinstall flopline with a C compiler present)"
    return no_decoder()


def no_decoder() -> str | None:
    """Why this Python cannot decode instructions, which counting and sampling both need."""
    if "t" not in getattr(sys, "abiflags", "") or platform.machine() != "x86_64":
        return None
    return (
        "iced-x86, which decodes instructions, has no build for a free-threaded Python; also "
        "install flopline on a standard one, with pipx or `uv tool`, and its command will profile "
        "scripts in this environment"
    )
