"""Where work happened: Python stacks and native functions."""

import re

from msgspec import Struct

# What stands in `Function.library` for code that has no file.
JIT = "[jit]"
KERNEL = "[kernel]"
FLOPLINE = "[flopline]"  # the exact engine at work, which is no part of the target

GPU_DRIVERS = ("libcuda.so", "libnvidia-opencl", "libamdhip64", "libamdocl", "libze_", "libigdrcl")
_OPENMP = re.compile(r"/lib[gi]?omp5?[-.][^/]*$")
# A path with one of these in it is an installed package's, whichever Python runs the target.
LIBRARY_PATHS = ("/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen ")
SYSTEM_FOLDERS = ("/usr/lib", "/lib/x86_64", "/lib/aarch64", "/lib64/")
OFFSET = re.compile(r"\+0x[0-9a-f]+$")  # ends the name of a function that has no symbol
_IMPORTER = "<frozen importlib"
# The files through which an import or a compilation begins.
SET_UP_PATHS = (_IMPORTER, "/numba/core/", "/jax/_src/compiler.py")
_COORDINATING = re.compile(
    r"/(threading|queue|subprocess)\.py$|/(multiprocessing|concurrent/futures|joblib)/"
)


def is_installed(path: str) -> bool:
    """Whether a Python file or native library came with Python, a package or the system."""
    return path.startswith(SYSTEM_FOLDERS) or any(part in path for part in LIBRARY_PATHS)


def is_importer(file: str) -> bool:
    """Whether a frame in that file is part of Python's import machinery."""
    return file.startswith(_IMPORTER)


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
        return not self.user and any(part in self.file for part in SET_UP_PATHS)


# Stands for callers or library frames that were left out, because there were too many call paths.
FOLDED = Frame("<folded>", 0, "(folded calls)", 0, user=False)
# The file of a frame whose line is a label. Only a capture in progress has them: capture/scopes/.
SCOPE_FILE = "<scope>"


def awaits_work(called: list[Frame]) -> bool:
    """Whether a thread blocked under these frames waits for a task, a result or a thread's end.

    One at a barrier or a lock is held up in the middle of its own work instead.
    """
    coordinating = [frame.function for frame in called if _COORDINATING.search(frame.file)]
    return bool(coordinating) and not coordinating[-1].startswith(("Barrier.", "Sem"))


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
