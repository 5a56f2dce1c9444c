"""What a target's native libraries hold and what their dispatchers chose."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Role = Literal["blas", "openmp"]


class LoadedLibrary(Struct, omit_defaults=True):
    """A library that flopline knows by name, or else one file. None is unknown."""

    name: str
    # As in Function.library. MKL linked into PyTorch shares PyTorch's file.
    files: Annotated[list[str], Meta(min_length=1)]
    role: Role | None = None
    version: str | None = None
    compiled: list[str] | None = None  # instruction sets in its files
    kernel: str | None = None  # its dispatcher's choice in its own words, such as "Haswell"
    selected: str | None = None  # the instruction set that this choice stands for
    configured_threads: int | None = None


class Trial(Struct, omit_defaults=True):
    """Runs of the target with one library switched to one instruction set, or with no switch."""

    library: str | None
    asked: str | None
    environment: dict[str, str]  # the variables that were changed
    seconds: list[float]  # wall time of each run
    sampled: dict[str, dict[str, float]]  # CPU seconds in all runs, by library and "set/width"
    exit_status: int = 0
    loaded: str | None = None  # the set of its build, if the library has one for each


class Libraries(Struct, omit_defaults=True):
    loaded: list[LoadedLibrary] = []
    settings: dict[str, str] = {}  # the instruction-set switches that the target was given
    widest: str | None = None  # the newest vector set that is safe to ask a library for here
    intel: bool = False  # MKL dispatches by the CPU's vendor
    trials: list[Trial] = []
