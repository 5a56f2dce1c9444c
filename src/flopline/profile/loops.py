"""Gauges of long loops against their iteration number."""

from collections.abc import Sized
from typing import Literal

from msgspec import Struct, field

# The gauges. Each is of the whole process, unless it says otherwise.
Metric = Literal[
    # Running totals. A stored loop keeps the first two in fields of their own.
    "iteration",
    "seconds",
    "entries",  # into the loop
    "inspected",  # iterations that a window or a trace slowed
    "thread_cpu",  # seconds, of the loop's thread
    "process_cpu",
    "runnable",  # seconds that the loop's thread waited for a CPU
    "preempted",  # involuntary context switches
    "transfers",
    "transfer_bytes",
    # Bytes.
    "resident",
    "virtual",
    "heap",  # live, from malloc
    "heap_free",  # that malloc keeps for reuse
    "arrays",
    "device",
    # Counts.
    "python_blocks",
    "threads",
    "files",
    "pending",  # launches on a device
    "events",  # that are complete, and still held
    # The seconds that a fixed piece of work took.
    "pace",
]
# What can pile up. All but `events` and `pending`, which are counts, are in bytes.
Resource = Literal["python", "array", "native", "device", "events", "pending"]
HolderKind = Literal["container", "view", "graph", "bounded", "garbage", "uncollected"]
OPEN_FIGURES = "matplotlib._pylab_helpers.Gcf.figs"  # the name of pyplot's own holder


class LiveAmount(Struct):
    """How much of a resource that one call stack took was still live, at each reading.

    Host memory is here only in large blocks. Small ones are seen in a `Window`.
    """

    stack: int | None
    resource: Resource
    values: list[int]


class Samples(Struct):
    """How many wall-clock samples had found the program in one call stack, at each reading."""

    stack: int
    values: list[int]
    cpu: list[int] = []  # those of them that found the thread on a CPU


class Reuse(Struct):
    """How fast the arrays that one line makes are growing, of those that the loop keeps reading."""

    stack: int
    bytes_per_iteration: float


class Survivors(Struct):
    stack: int | None
    resource: Resource
    bytes: int


class Window(Struct):
    """What a few iterations allocated and was still live later."""

    iterations: int
    survivors: list[Survivors]
    object_bytes: float | None = None  # the mean size of those from Python's own allocator


class Holder(Struct, omit_defaults=True):
    """What kept alive the memory that one call stack allocated.

    An autograd graph is spread over many stacks, so its holder has none. Garbage is in reference
    cycles that the collector will free; uncollected garbage is the same with the collector off.
    """

    stack: int | None
    kind: HolderKind
    name: str = ""  # an expression such as `self.history`
    type: str = ""
    length: int | None = None  # items in the container when it was looked at
    capacity: int | None = None  # the most items that a bounded one takes
    view_bytes: int | None = None  # of a view that is kept, and of the base that it keeps
    base_bytes: int | None = None

    @property
    def rank(self) -> tuple[int, bool, bool]:
        """Of several that hold one line's memory, the highest has most likely been growing."""
        return self.length or 0, self.kind == "view", self.kind not in ("bounded", "garbage")


class Movement(Struct, omit_defaults=True):
    """Data that one line moved or waited for, in the iterations whose operations were traced."""

    stack: int
    kind: Literal["to_host", "to_device", "copy"]
    device: str
    iterations: int  # how many were traced
    iterations_with: int  # in how many of them the line did this
    calls: int
    bytes: int | None
    unchanged: bool = False  # a transfer of the same data as the time before
    swappable: bool = False  # a whole-buffer copy whose source is next overwritten
    kernel: str | None = None  # the kernel that did nothing but this copy


class Loop(Struct, omit_defaults=True):
    """Iterations are numbered through all the times that the loop was entered."""

    stack: int  # the loop's first line
    last_line: int
    iterations: int
    busy_seconds: float  # spent inside the loop
    iteration: list[int]  # how many iterations were done at each reading
    seconds: list[float]  # since the capture began, less the time that watching took
    gauges: dict[Metric, list[float]]
    running: bool = False
    expected: int | None = None  # iterations in all, where the iterable has a length
    live_amounts: list[LiveAmount] = field(default_factory=list, name="stocks")
    samples: list[Samples] = []
    window: Window | None = None  # small blocks of host memory
    device_window: Window | None = None  # the results of array operations on a device
    holders: list[Holder] = []
    movements: list[Movement] = []
    reuse: list[Reuse] = []

    def __post_init__(self) -> None:
        columns: list[Sized] = [
            self.seconds,
            *self.gauges.values(),
            *(amount.values for amount in self.live_amounts),
            *(samples.values for samples in self.samples),
            *(samples.cpu for samples in self.samples if samples.cpu),
        ]
        if any(len(column) != len(self.iteration) for column in columns):
            raise ValueError("a loop's gauges differ in length")
        if not self.iteration or self.iteration != sorted(set(self.iteration)):
            raise ValueError("a loop's readings are missing or out of order")
        counted = [self, self.window, self.device_window, *self.movements]
        if any(each and each.iterations < 1 for each in counted):
            raise ValueError("a loop has a count of iterations below 1")


class Loops(Struct, omit_defaults=True):
    watched: list[Loop] = []
    # What the process could grow to, as its resident size plus what was still available.
    memory_limit: int | None = None
    device_memory_limit: int | None = None
    file_limit: int | None = None
