"""What the sampler records."""

from typing import Literal

from msgspec import Struct

from flopline.profile.operations import Compilation

# "running" is either of the first two, where the system does not let addresses be sampled.
State = Literal["interpreter", "native", "waiting", "running"]


class Sample(Struct, array_like=True):
    """All the samples that found threads in one place and state."""

    stack: int | None  # index into Profile.stacks; for a worker, the stack that it served
    function: int | None  # index into Profile.functions; None while waiting or when unknown
    state: State
    worker: bool  # a thread with no Python frames: CPU time, but no line's wall time
    instructions: str | None  # the key of the InstructionKind of the code there, if it has one
    seconds: float
    samples: int
    queued: bool = False  # waiting for a CPU. The scheduler measures this, so `samples` is 0
    footprint: int | None = None  # an estimate of the bytes over which its line's data is spread


def larger(first: int | None, second: int | None) -> int | None:
    """Of two footprints, either of which may be unknown."""
    return max((each for each in (first, second) if each is not None), default=None)


class Sampling(Struct, omit_defaults=True):
    """One pass of the sampler over a target."""

    interval: float  # mean seconds between samples of one thread
    samples: list[Sample]
    libraries: list[str] = []  # every executable file that a process mapped
    # By library, the most threads of one process that did a real share of its work.
    threads: dict[str, int] = {}
    # How often ticks saw a JIT compiler start, with a row for each process and stack.
    compilations: list[Compilation] = []
