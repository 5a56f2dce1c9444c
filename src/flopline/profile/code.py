"""Where work happened: Python stacks and native functions."""

import re

from msgspec import Struct

# What stands in `Function.library` for code that has no file.
JIT = "[jit]"
KERNEL = "[kernel]"
FLOPLINE = "[flopline]"  # the exact engine at work, which is no part of the target

_OPENMP = re.compile(r"/lib[gi]?omp5?[-.][^/]*$")
_SET_UP_FILES = ("<frozen importlib._bootstrap", "/numba/core/", "/jax/_src/compiler.py")


class Frame(Struct, frozen=True, array_like=True):
    """One line of one Python function."""

    file: str  # absolute, or Python's own label such as "<string>"
    line: int
    function: str  # qualified name
    first_line: int
    user: bool  # the user's own code, not the standard library or an installed package

    @property
    def sets_up(self) -> bool:
        """It imports or compiles, which is done once however large the problem is."""
        return not self.user and any(mark in self.file for mark in _SET_UP_FILES)


class Stack(Struct, frozen=True, array_like=True):
    """A node of the call tree. A parent always stands before its children."""

    parent: int | None  # index into Profile.stacks
    frame: int  # index into Profile.frames


class Function(Struct, frozen=True, array_like=True):
    """A native function. Unnamed code is called "library+0xoffset"."""

    name: str
    library: str  # the file's path, or one of the labels above


def is_spin_loop(function: Function) -> bool:
    """Whether it is where the threads of OpenBLAS or of OpenMP wait for work without sleeping."""
    return function.name == "blas_thread_server" or bool(_OPENMP.search(function.library))
