"""What the exact and counters engines record."""

from functools import cache
from typing import NamedTuple

from msgspec import Struct

PRECISIONS = ("f16", "bf16", "f32", "f64", "f80")
# An SVE vector may have any multiple of 128 bits.
WIDTHS = ("scalar", "64", *map(str, range(128, 2049, 128)), "tile")
INSTRUCTION_SETS = ("x87", "sse", "avx", "avx2", "avx512", "amx", "neon", "sve")


class FlopKind(NamedTuple):
    """Hardware events that do not tell a precision or a width give "unknown"."""

    precision: str
    width: str

    def __str__(self) -> str:
        """Its key in a profile, since JSON's keys are strings."""
        return f"{self.precision}/{self.width}"

    @staticmethod
    @cache
    def from_key(key: str) -> "FlopKind":
        return FlopKind(*key.partition("/")[::2])


class InstructionKind(NamedTuple):
    """Of a vector or floating-point instruction."""

    instruction_set: str
    width: str

    def __str__(self) -> str:
        """Its key in a profile, and its short name in reports."""
        return f"{self.instruction_set}/{self.width}"

    @staticmethod
    @cache
    def from_key(key: str) -> "InstructionKind":
        return InstructionKind(*key.partition("/")[::2])


class Work(Struct, omit_defaults=True):
    """What some executed instructions did. Maps leave out their zero entries."""

    flops: dict[str, int] = {}  # by the key of a FlopKind
    instructions: dict[str, int] = {}  # by the key of an InstructionKind
    # Loaded and stored by vector, floating-point and string instructions. None from counters.
    bytes: int | None = 0
    stored_bytes: int = 0  # the part of `bytes` that was written
    integer_operations: int = 0  # lanes of integer vector arithmetic
    unknown_instructions: int = 0  # executed, but the decoder does not know what they do


class Count(Struct, array_like=True):
    """The work of one native function under one Python stack, summed over processes.

    Work with no FLOPs may stand under the stack's outline: see `Builder.outline`.
    """

    stack: int | None  # index into Profile.stacks; None without Python frames
    function: int | None  # index into Profile.functions; None from counters
    work: Work
    threads: int = 1  # the most threads of one process that took part
    site: int | None = None  # index into Profile.sites, where the code has source lines
    scope: int | None = None  # index into Profile.scopes; None outside all regions and modules

    def add(self, other: "Count") -> None:
        work, more = self.work, other.work
        for sums, numbers in ((work.flops, more.flops), (work.instructions, more.instructions)):
            for kind, number in numbers.items():
                sums[kind] = sums.get(kind, 0) + number
        work.bytes = None if work.bytes is None or more.bytes is None else work.bytes + more.bytes
        work.stored_bytes += more.stored_bytes
        work.integer_operations += more.integer_operations
        work.unknown_instructions += more.unknown_instructions
        self.threads = max(self.threads, other.threads)


class DenormalProbe(Struct, array_like=True):
    """How many probed runs of native loops under a stack raised the CPU's denormal flag."""

    stack: int | None
    probes: int
    hits: int
