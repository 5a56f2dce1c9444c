"""What one instruction reads, writes and waits for, and the part that it may play in a loop.

A register is a number above 0 that the architecture's decoder picks.
"""

from collections.abc import Mapping
from typing import NamedTuple

from flopline.instructions.work import Form
from flopline.profile.bursts import Link

FLAGS = -1  # stands among the registers


class Dataflow(NamedTuple):
    length: int
    text: str  # as an assembler would take it
    sources: tuple[int, ...]  # registers, apart from those of the address
    address_sources: tuple[int, ...]
    results: tuple[int, ...]
    link: Link | None  # what it adds to a chain; None for a plain move
    loads: bool
    stores: bool
    size: int  # of the memory operand; 0 if it is a constant, a gather's or a string's
    displacement: int
    vector: bool  # or floating-point
    flop_kind: str | None  # the key of its FlopKind
    converts: bool
    gathers: bool
    branches: bool  # on a condition
    jumps: bool  # to a fixed place, on a condition or not
    calls: bool
    advances: int = 0  # a register of the address that it moves on, without waiting for the data


class Address(NamedTuple):
    """Of a memory operand, without its displacement. An absent register is 0."""

    base_register: int
    index_register: int
    scale: int


class Role(NamedTuple):
    """What the shape of a loop is read from."""

    flow: Dataflow
    form: Form | None = None
    address: Address | None = None  # of a vector or a float that is not on the stack
    in_frame: bool = False  # the address is relative to the frame pointer
    vectors_moved: int = 1  # side by side in memory
    steps: Mapping[int, int] = {}  # the constant that it adds to a register
    adds_variable: int = 0  # to this register
    multiplies: bool = False  # integers, as an index needs
    takes_sign: bool = False
    divisor: int = 0  # of integers
    compares: bool = False  # it decides the next conditional branch, which it may be itself
    compares_floats: bool = False
    tested: int = 0  # the register that it compares with zero
    on_equality: bool = False  # of a branch
    inputs: tuple[int, ...] = ()  # without a register that it reads only to keep its upper part
    vector_results: frozenset[int] = frozenset()
    packed: bool = False  # its result has several numbers
    addends: frozenset[int] = frozenset()  # the registers that it only adds to the result
