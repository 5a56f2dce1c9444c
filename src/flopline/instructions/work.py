"""The work of instructions, in terms that every architecture shares. See docs/what-counts.md."""

from collections.abc import Iterable
from typing import NamedTuple

from flopline.profile.counts import Work


class Form(NamedTuple):
    """What a vector or floating-point instruction computes, whichever registers it names."""

    mnemonic: str
    label: str  # "set/width"
    lanes: int
    flops_key: str | None  # "precision/width"; None when the operations are on integers
    operations: int | None  # None when unknown


class Step(NamedTuple):
    """One instruction's part of a Work."""

    label: str | None = None
    flops_key: str | None = None
    operations: int = 0
    loaded: int = 0
    stored: int = 0
    unknown: int = 0


UNKNOWN = Step(unknown=1)


def step_of(form: Form | None, loaded: int, stored: int) -> Step:
    if form is None:
        return Step(loaded=loaded, stored=stored)
    unknown = form.operations is None
    return Step(form.label, form.flops_key, form.operations or 0, loaded, stored, unknown)


def total(steps: Iterable[Step]) -> Work:
    flops: dict[str, int] = {}
    instructions: dict[str, int] = {}
    all_loaded = all_stored = integer_operations = all_unknown = 0
    for label, flops_key, operations, loaded, stored, unknown in steps:
        if label:
            instructions[label] = instructions.get(label, 0) + 1
        if flops_key:
            flops[flops_key] = flops.get(flops_key, 0) + operations
        else:
            integer_operations += operations
        all_loaded += loaded
        all_stored += stored
        all_unknown += unknown
    moved = all_loaded + all_stored
    return Work(flops, instructions, moved, all_stored, integer_operations, all_unknown)
