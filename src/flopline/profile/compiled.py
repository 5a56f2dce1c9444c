"""Where work happened inside compiled code: source lines, loops and instructions."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from flopline.profile.code import Function

Amount = Annotated[int, Meta(ge=0)]

# What a loop's instructions show that may keep a compiler from vectorising it.
Trait = Literal[
    "ordered-sum",  # one register gathers a floating-point sum
    "sum-in-memory",  # each trip stores a number to the same address
    "recurrence",  # each trip computes from the result of the last
    "zero-check",  # it leaves if a divisor is zero
    "exits",  # it has more ways out than its count of trips
    "wraparound",  # it corrects negative indices
    "unknown-stride",  # an address advances by a variable
    "indirect",  # an address is loaded from memory
    "branches",
]


class Piece(Struct, frozen=True, array_like=True):
    """A loop of the source with all its versions, a call outside loops, or a function's rest."""

    name: str  # of its function
    file: str | None  # None without debug lines
    line: int | None
    end_line: int | None
    offset: int | None  # without debug lines, where the loop starts in its function
    is_loop: bool


class Site(Struct, frozen=True, array_like=True):
    """A node of the tree of native calls. A parent always stands before its children."""

    parent: int | None  # index into Profile.sites: its caller, or the call that it was inlined at
    native: Function
    name: str  # of the function in the source, which may have been inlined
    file: str | None = None  # only in the user's own source
    line: int | None = None
    piece: Piece | None = None  # absent from a call that was inlined


class Instruction(Struct, array_like=True):
    offset: Amount  # in its function
    text: str
    file: str | None
    line: int | None
    starts_block: bool
    executions: Amount | None = None  # None in a block with no vector or floating-point work
    samples: Amount = 0


class MachineLoop(Struct, omit_defaults=True):
    """Its figures leave out the loops inside it."""

    piece: Piece
    start: Amount  # offsets in its function
    end: Amount
    innermost: bool
    instructions: Amount
    kind: str | None  # the key of the InstructionKind that does most of its work
    lanes: Amount = 1
    unrolling: Amount | None = None
    gathers: Amount = 0  # and scatters
    stride: int | None = None  # a constant step in bytes that skips some elements
    calls: list[str] = []
    traits: list[Trait] = []
    trips: Amount | None = None
    flops: Amount = 0
    vector_work: Amount = 0  # lanes of vector and floating-point instructions, over the whole run
    samples: Amount = 0


class Remark(Struct, frozen=True, array_like=True):
    """The compiler's own word on why it did not vectorise a loop."""

    file: str
    line: int
    text: str


class Routine(Struct, omit_defaults=True):
    """The machine code of one native function. Of a long one, only the blocks that were hot."""

    function: int  # index into Profile.functions
    digest: str  # of its bytes and first line; one name may have several versions
    address: Amount  # in its library; 0 for generated code
    user: bool
    producer: str  # the compiler and, where it recorded them, its flags; empty if unknown
    instructions: list[Instruction]
    loops: list[MachineLoop]
    remarks: list[Remark] = []
    no_lines: str | None = None  # why, for the user's own code

    @property
    def key(self) -> tuple[int, str]:
        return self.function, self.digest

    def add(self, other: "Routine") -> None:
        known = {each.offset: each for each in self.instructions}
        for each in other.instructions:
            if (own := known.setdefault(each.offset, each)) is not each:
                own.executions = _sum(own.executions, each.executions)
                own.samples += each.samples
        self.instructions = [known[offset] for offset in sorted(known)]
        for loop, more in zip(self.loops, other.loops, strict=False):
            loop.trips = _sum(loop.trips, more.trips)
            loop.flops += more.flops
            loop.vector_work += more.vector_work
            loop.samples += more.samples
        self.remarks = list(dict.fromkeys([*self.remarks, *other.remarks]))


def _sum(first: int | None, second: int | None) -> int | None:
    return first if second is None else (first or 0) + second


def own_sites(sites: list[Site]) -> dict[int | None, Site | None]:
    """For each site, and for None, the innermost one that is on a line of the user's."""
    found: dict[int | None, Site | None] = {None: None}
    for index, site in enumerate(sites):
        found[index] = site if site.piece else found[site.parent]
    return found
