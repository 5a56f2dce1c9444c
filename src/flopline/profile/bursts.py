"""What bursts show: short traces of every instruction and address of hot native code."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct

_FEWEST_GAPS = 5
_BETWEEN_REGIONS = 2**36  # as from the heap to the mappings
_QUANTILE, _LOW_QUANTILE = 0.6, 0.3

Number = Annotated[float, Meta(ge=0, le=1e30)]

# What a dependency chain is made of. A `miss` is a load from a scattered cache line.
Link = Literal[
    "integer", "integer_multiply", "integer_divide", "load", "miss", "forwarding",
    "shuffle", "add", "multiply", "divide", "root",
]  # fmt: skip


class Trace(Struct, omit_defaults=True):
    """The part of some bursts that ran in one native function under one Python stack."""

    stack: int | None
    function: int | None
    site: int | None = None  # one in the same loop, where the code has source lines
    bursts: int = 0
    bursts_with_denormals: int = 0

    instructions: Number = 0
    vector_instructions: Number = 0  # those that a Count's `instructions` has too
    looping: Number = 0  # the instructions that ran several times in a burst
    calls: Number = 0  # times that the function was entered
    iterations: Number = 0  # of its busiest loop
    entries: Number = 0  # into that loop
    loops: list[int] = []  # where that loop starts, for each of the first bursts

    loads: Number = 0
    stores: Number = 0
    accessed_bytes: Number = 0
    arithmetic: dict[str, Number] = {}  # instructions with FLOPs, by the key of a FlopKind
    divisions: dict[str, Number] = {}  # the same
    roots: dict[str, Number] = {}
    integer_divisions: Number = 0
    conversions: Number = 0  # between types of number, or byte orders
    gathers: Number = 0

    chain: dict[Link, Number] = {}  # the links of the longest chain of dependent instructions
    branches: Number = 0  # conditional ones
    mispredictions: Number = 0  # by a model of a history predictor

    # The cache lines that were new to their burst, by how they were reached.
    read_lines: Number = 0  # in order
    written_lines: Number = 0  # in order
    trailing_lines: Number = 0  # of those two, the ones that another access had just fetched
    strided_lines: Number = 0
    scattered_lines: Number = 0
    stride: int | None = None  # in bytes, of most of the strided lines
    stride_run: int | None = None  # how many lines such a walk takes before it comes back
    stride_size: int | None = None  # the bytes that it uses at each step
    scattered_over: int | None = None  # an estimate of the bytes among which those lines lie
    addresses: list[int] = []  # some of those that were walked in order or by a stride


def footprint(addresses: Iterable[int], quantile: float = _QUANTILE) -> int | None:
    """n random points in F bytes have gaps that are exponential, with a mean of F / n.

    A quantile of the gaps is unmoved by the few huge ones that lie between arrays.
    """
    gaps = sorted(b - a for a, b in pairwise(sorted(addresses)) if b - a < _BETWEEN_REGIONS)
    if len(gaps) < _FEWEST_GAPS:
        return None
    return round((len(gaps) + 1) * gaps[int(quantile * len(gaps))] / -math.log(1 - quantile))


def spread(addresses: Iterable[int]) -> int | None:
    """As `footprint`, which sees only the small array where half the points lie in one."""
    points = sorted(set(addresses))
    small = footprint(points, _LOW_QUANTILE) or 0
    gaps = [math.inf, *(b - a for a, b in pairwise(points)), math.inf]
    lonely = [at for at, around in zip(points, pairwise(gaps), strict=False) if min(around) > small]
    if small and len(lonely) > len(points) / 5 and (large := footprint(lonely)):
        return small + large
    return footprint(points)
