"""The machine that a profile was taken on, and its measured compute and bandwidth limits."""

from typing import Annotated

from msgspec import Meta, Struct

SMALLEST_PAGE = 4096


class Host(Struct, omit_defaults=True):
    cpu: str  # model name
    architecture: str  # as `uname -m` prints it
    supported: list[str]  # instruction sets that both the CPU and the OS allow, oldest first
    allowed_cpus: int  # by affinity
    cpu_quota: float | None = None  # CPUs' worth of time that the cgroup allows
    sve_bits: int | None = None  # the length of an SVE vector
    page_bytes: int = SMALLEST_PAGE


LEVELS = ("L1", "L2", "L3", "DRAM")

Rate = Annotated[float, Meta(ge=1, le=1e30)]
Rates = Annotated[dict[str, Rate], Meta(min_length=1)]


class Limits(Struct, omit_defaults=True):
    """The best rates that a number of threads reached together.

    Bandwidths go by level, and count the bytes that instructions load and store.
    """

    threads: Annotated[int, Meta(ge=1)]
    peak_flops: dict[str, Rates]  # FLOP/s by precision, then by width
    bandwidth: Rates  # of a triad, a = b + s*c
    reading: Rates  # of loads alone
    updating: Rates  # of a += s, whose stores go to lines just loaded
    peak_integer_operations: dict[str, Rate] = {}  # each second, of int8 dot products, by width

    def __post_init__(self) -> None:
        if not self.bandwidth.keys() == self.reading.keys() == self.updating.keys() <= {*LEVELS}:
            raise ValueError("the bandwidths are not of the same levels")
        if "scalar" not in self.peak_flops.get("f64", {}):
            raise ValueError("there is no scalar f64 peak")


Seconds = Annotated[float, Meta(gt=0, le=1)]


class Prices(Struct):
    """The seconds that one step of each kind takes on one core."""

    cycle: Seconds  # an integer addition that waits for the one before
    add_latency: Seconds
    multiply_latency: Seconds
    divide_latency: Seconds
    root_latency: Seconds
    integer_divide: Seconds
    misprediction: Seconds
    divide: dict[str, Seconds]  # among independent ones, by the key of a FlopKind
    root: dict[str, Seconds]
    # For a cache line, by the level that holds it.
    scattered: dict[str, Seconds]
    chased: dict[str, Seconds]  # scattered, and its address comes from the line before
    strided: dict[str, Seconds]


class Ceilings(Struct, omit_defaults=True):
    one_core: Limits
    all_cores: Limits
    cache_bytes: dict[str, int] = {}  # the size of one cache of each level
    noise: str | None = None  # why these may be too low, if the machine was busy
    measurements: int = 1  # each rate is the best of so many
    measuring_seconds: float | None = None  # for one round of the kernels, the last time
    prices: Prices | None = None
    one_core_only: bool = False  # no run has needed more, and `all_cores` repeats `one_core`
