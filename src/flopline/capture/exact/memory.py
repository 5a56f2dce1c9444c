"""Views of the memory that records lie in."""

import ctypes
import errno
import mmap
import os
import weakref
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def view_at(address: int) -> memoryview:
    """This process's memory from `address` on. Its reader knows where to stop."""
    return memoryview((ctypes.c_ubyte * (1 << 40)).from_address(address)).cast("B")


def view_of(path: Path) -> memoryview:
    """A file's bytes. `mmap.mmap` would hold a descriptor for each of thousands of processes."""
    with open(path, "rb") as file:
        # On a full tmpfs, even reading a mapped page that was never written raises SIGBUS.
        if not any(file.read(8)):
            raise OSError(errno.ENODATA, "its first page is empty")
        size = os.fstat(file.fileno()).st_size
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    mapped = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(mapped, _libc.munmap, address, size)
    return memoryview(mapped).cast("B")
