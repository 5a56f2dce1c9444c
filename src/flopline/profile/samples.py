"""What the sampler records."""

from typing import Literal

from msgspec import Struct

from flopline.profile.operations import Compilation

# "running" is either of the first two, where the system does not let addresses be sampled.
State = Literal["interpreter", "native", "waiting", "running"]
# What a thread was at, other than the program's own instructions.
Doing = Literal[
    "faults",  # in the kernel, getting memory or giving it back
    "system",  # in the kernel, for any other reason
    "counting",  # in instructions that the exact engine added
    "gil",
    "lock",  # any other futex, which is how threads wait for each other
    "child",
    "sleep",
    "io",  # any other call that blocks
    "cpu",  # only in analysis: queued behind the program's own threads
]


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
    doing: Doing | None = None  # also None where the system, or an old profile, does not say
    threads: dict[int, float] = {}  # `seconds` by thread id
    faults: int = 0  # page faults; `function` is the one that took them
    fresh_bytes: int | None = None  # an estimate of what they mapped
    growth_bytes: int = 0  # the part of those that made its process larger than ever before
    holder: int | None = None  # index into Profile.stacks: where the GIL's holder was
    waiters: int = 1  # threads that were blocked at once: on its line, or anywhere for the GIL
    beside: int = 0  # other threads that were at work while it was blocked
    aside: bool = False  # it was blocked while its process's main thread ran on
    site: int | None = None  # index into Profile.sites, where it has a line or known callers
    scope: int | None = None  # index into Profile.scopes

    @property
    def key(self) -> tuple[object, ...]:
        """Samples with the same key add up."""
        place = self.stack, self.function, self.state, self.worker, self.instructions, self.site
        wait = self.holder, self.waiters, self.beside, self.aside
        return *place, self.scope, self.queued, self.doing, *wait

    def add(self, other: "Sample") -> None:
        self.seconds += other.seconds
        self.samples += other.samples
        self.footprint = larger(self.footprint, other.footprint)
        self.faults += other.faults
        self.growth_bytes += other.growth_bytes
        if other.fresh_bytes is not None:
            self.fresh_bytes = (self.fresh_bytes or 0) + other.fresh_bytes
        for thread, seconds in other.threads.items():
            self.threads[thread] = self.threads.get(thread, 0.0) + seconds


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
    knows_engine_share: bool = False  # samples in added instructions are `doing` "counting"
    missed_stacks: bool = False  # some Python's frames could not be read at all
