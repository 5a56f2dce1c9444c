"""The suffixes of the files that outputs.py writes. They are checked before that is imported."""

import os
from collections.abc import Sequence

from flopline.errors import FloplineError
from flopline.profile.store import AnyPath, check_writable

SUFFIXES = (
    ".flopline", ".json", ".txt", ".md", ".html", ".csv", ".svg", ".png", ".speedscope.json",
    ".trace.json",
)  # fmt: skip


def suffix_of(path: AnyPath, allowed: Sequence[str] = SUFFIXES) -> str:
    name = os.fspath(path)
    suffix = max(filter(name.lower().endswith, SUFFIXES), key=len, default="")
    if suffix not in allowed:
        raise FloplineError(f"cannot write {name}; end it in one of {', '.join(allowed)}")
    return suffix


def check_output(path: AnyPath, allowed: Sequence[str] = SUFFIXES) -> None:
    suffix_of(path, allowed)
    check_writable(path)
