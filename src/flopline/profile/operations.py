"""Array operations, their replays on the CPU, and the ceilings of the devices that they ran on."""

from typing import Literal

from msgspec import Struct

HOST = "cpu"  # the device of work that runs on the calling thread
TRANSFERS = ("to_host", "to_device")
NEVER_REPLAYED = (*TRANSFERS, "map", "wait")  # a CPU version would not need them
HOST_LIBRARIES = ("numpy", "scipy", "onnxruntime")  # nothing of theirs is replayed
VARIOUS = "various"  # stands for the shapes of a line that has too many to list

# How an operation was timed: on the calling thread, by the device's clock, or by waiting for it.
Clock = Literal["host", "events", "waited"]

# "tf32" is float32 that a GPU's matrix units round to 10 bits of mantissa.
Precision = Literal["f64", "f32", "tf32", "f16", "bf16"]
PRECISIONS: dict[str, Precision] = {  # by dtype
    "float64": "f64",
    "complex128": "f64",
    "float32": "f32",
    "complex64": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
}


class Replay(Struct, omit_defaults=True):
    """The same calls on the CPU, or why there is no such time."""

    through: str | None = None  # a library, such as "numpy", or a CPU OpenCL device's name
    seconds: float | None = None  # one call's median, times the calls that the device timed
    flops: int | None = None  # one counted call, times the calls
    reason: str | None = None  # why `seconds` is None


class Operation(Struct, omit_defaults=True):
    """All the calls of one operation from one line with the same shapes and dtypes."""

    name: str  # NumPy's name for it, or a user's kernel's own
    library: str  # the module, such as "torch"; "cuda" for a launch that no hook saw
    device: str  # HOST, or a label such as "cuda:0"
    stack: int | None  # index into Profile.stacks: the user's innermost line
    shapes: list[str]  # of the array operands, as in "float64[512,512]"; or [VARIOUS]
    calls: int
    bytes: int | None  # the sizes of operands and results, summed over calls; a transfer's size
    seconds: float | None  # device time on a device; never compiling or waiting for earlier work
    host_seconds: float  # what the calls took on the calling thread, less compiling
    clock: Clock = "host"
    untimed_calls: int = 0  # left out of `seconds`: the device gave no time for them
    waits: bool = False  # it blocks until earlier work is done, so its host time is not its own
    replay: Replay | None = None
    formula_flops: int | None = None  # from the shapes, in all calls; never a count
    precision: Precision | None = None  # of those FLOPs
    quickest_launch: float | None = None  # the least host seconds of a call that a device timed
    flops: int | None = None  # in all calls, counted in another run


class Compilation(Struct, omit_defaults=True):
    """What one line spent on compiling one function or program."""

    name: str
    library: str
    stack: int | None
    count: int
    seconds: float


class Span(Struct, array_like=True):
    """One call, as the calling thread saw it."""

    operation: int  # index into Operations.rows
    start: float  # seconds since the capture began
    seconds: float
    pid: int
    thread: int


class UncoveredLine(Struct, array_like=True):
    """The time that the sampler found on a line, less the time in that line's operations."""

    stack: int | None
    seconds: float


class Uncovered(Struct, omit_defaults=True):
    """The time that no operation or compilation accounts for, summed over threads."""

    seconds: float
    total_seconds: float  # with the time in operations and compiling
    lines: list[UncoveredLine] | None = None  # None if the run was not sampled


class Operations(Struct, omit_defaults=True):
    rows: list[Operation] = []
    compilations: list[Compilation] = []
    spans: list[Span] = []  # only each process's first calls
    replayed: bool = False  # a replay was asked for
    uncovered: Uncovered | None = None


class Device(Struct, omit_defaults=True):
    """A limit that could not be measured is None, or is left out of its map."""

    label: str  # as in Operation.device
    name: str  # the model
    library: str  # what it was measured through
    peak_flops: dict[str, float] = {}  # FLOP/s by precision
    bandwidth: float | None = None  # bytes/s read and written in its own memory
    to_device: float | None = None  # bytes/s from pageable host memory
    to_host: float | None = None
    launch_seconds: float | None = None  # per launch, in a run of trivial kernels


class Devices(Struct, omit_defaults=True):
    measured: list[Device] = []
    notes: list[str] = []  # devices that were found but not measured, and why
