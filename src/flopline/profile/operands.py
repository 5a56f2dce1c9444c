"""The NumPy arrays that a hot statement names. Their contents are never stored."""

import math

from msgspec import Struct


class Operand(Struct, frozen=True, omit_defaults=True):
    name: str  # as the source has it, such as "a" or "self.weights"
    dtype: str  # such as "float32"
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    contiguous: bool = True  # in C or Fortran order
    swapped: bool = False  # its byte order is not the machine's

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type_name(self) -> str:
        return "byte-swapped " * self.swapped + self.dtype


class Operands(Struct, omit_defaults=True):
    """What was seen of one statement, in several of its executions."""

    stack: int | None  # ends in the statement
    arrays: list[Operand]  # as last seen
    executions: int = 1  # that were seen, and known to differ
    unchanged: list[str] = []  # the names whose contents were the same in all of them
