"""Finds the version of a library that ran, which may have been deleted or rebuilt since."""

import os
from contextlib import suppress

from flopline.instructions.symbols import CodeFile


def find_version(path: str, inode: int, size: int, modified: int, copies: str | None) -> CodeFile:
    """`copies` is the folder that native/engine/files.c writes to."""
    with suppress(OSError):
        if copies and os.path.getsize(copy := f"{copies}/copy-{inode}-{modified}") == size:
            return CodeFile(path, copy)
    with suppress(OSError):
        now = os.stat(path)
        if (now.st_ino, now.st_size, now.st_mtime_ns) == (inode, size, modified):
            return CodeFile(path, path, modified)
    return CodeFile(path, None)
