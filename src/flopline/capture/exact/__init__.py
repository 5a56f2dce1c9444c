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
    return None
