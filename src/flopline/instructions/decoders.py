"""The seam between architectures: all that the rest of flopline asks about machine code.

An architecture's library, iced-x86 or Capstone, is imported only when its decoder is asked for.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from flopline.hardware.host import sve_bits
from flopline.profile.counts import Work

if TYPE_CHECKING:
    from flopline.instructions.dataflow import Dataflow
    from flopline.instructions.listing import Listing, NameAt

ARCHITECTURES = ("x86_64", "aarch64")


class Decoded(NamedTuple):
    """What finding loops needs to know of an instruction."""

    offset: int
    label: str | None  # "set/width"; None for a general-purpose instruction
    target: int | None  # of a direct jump
    falls_through: bool
    valid: bool = True


# Of a base and an index, their places among a sample's registers; a scale; a displacement.
Operand = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Decoder:
    # One execution of some instructions, with all their lanes and one element of a string.
    # The result is shared between calls: do not change it.
    work_of: Callable[[bytes], Work]
    # The same where no lanes were counted: unknown for an instruction that needs them.
    unweighed_work: Callable[[bytes], Work]
    broadcast_bytes: Callable[[bytes], int]  # those that are read whatever a mask says
    mask_lanes: Callable[[bytes], int]  # that the mask of one instruction governs; 0 without one
    dataflow_of: Callable[[bytes], Dataflow]  # of one instruction
    listing: Callable[[bytes, int, NameAt], Listing]  # of a function that starts at that address

    decode: Callable[[bytes, int], Iterator[Decoded]]  # from an offset
    label_at: Callable[[bytes, int], str | None]  # of the instruction that holds an offset
    labels_in: Callable[[bytes], set[str]]  # of the instructions before the first invalid one
    repeats: Callable[[bytes], bool]  # the first one does, so that a sample can interrupt it
    ends_with_call: Callable[[bytes], bool]
    # Of the pointer that an entry of the linkage table, at that address, jumps through.
    linkage_slot: Callable[[bytes, int], int | None]
    first_operand: Callable[[bytes], Operand | None]  # in memory, of a vector or a float

    def work_beside_lanes(self, code: bytes) -> Work:
        """What masked or tile instructions do however few of their lanes are active."""
        whole = self.work_of(code)
        return Work(
            instructions=whole.instructions,
            bytes=self.broadcast_bytes(code),
            unknown_instructions=whole.unknown_instructions,
        )

    def work_of_lane(self, code: bytes, lanes: int) -> Work:
        """What each active lane adds to that, in instructions that each have at most `lanes`."""
        whole = self.work_of(code)
        return Work(
            flops={kind: flops // lanes for kind, flops in whole.flops.items()},
            bytes=((whole.bytes or 0) - self.broadcast_bytes(code)) // lanes,
            stored_bytes=whole.stored_bytes // lanes,
            integer_operations=whole.integer_operations // lanes,
        )

    def next_address(self, code: bytes, registers: Sequence[int]) -> int | None:
        """Of the first vector or floating-point operand in memory, give or take a loop's step."""
        if not (operand := self.first_operand(code)):
            return None
        base, index, scale, offset = operand
        return (registers[base] + scale * registers[index] + offset) % 2**64


@cache
def decoder_for(architecture: str | None = None, vector_bits: int | None = None) -> Decoder:
    """By default, this machine's. SVE code does not hold its length, so that must be given too."""
    if (architecture or os.uname().machine) == "x86_64":
        return _x86()
    return _arm(vector_bits or sve_bits() or 128)


def _on_first_use(module: str, name: str) -> Callable[..., Any]:
    """For what only the diagnosis needs, which a short run should not pay to import."""
    load = cache(lambda: getattr(import_module(f"{__package__}.{module}"), name))
    return lambda *arguments: load()(*arguments)


@cache
def _x86() -> Decoder:
    from flopline.instructions import x86_flow, x86_work

    return Decoder(
        work_of=x86_work.work_of,
        unweighed_work=x86_work.work_of,
        broadcast_bytes=x86_work.broadcast_bytes,
        mask_lanes=x86_work.mask_lanes,
        dataflow_of=_on_first_use("x86_dataflow", "dataflow_of"),
        listing=_on_first_use("x86_listing", "X86Listing"),
        decode=x86_flow.decode,
        label_at=x86_flow.label_at,
        labels_in=x86_flow.labels_in,
        repeats=x86_flow.repeats,
        ends_with_call=x86_flow.ends_with_call,
        linkage_slot=_on_first_use("x86_listing", "linkage_slot"),
        first_operand=x86_flow.first_operand,
    )


@cache
def _arm(bits: int) -> Decoder:
    from flopline.instructions import arm_dataflow, arm_flow, arm_work

    return Decoder(
        work_of=partial(arm_work.work_of, bits),
        unweighed_work=partial(arm_work.unweighed_work, bits),
        broadcast_bytes=partial(arm_work.broadcast_bytes, bits),
        mask_lanes=partial(arm_work.mask_lanes, bits),
        dataflow_of=partial(arm_dataflow.dataflow_of, bits),
        listing=partial(_on_first_use("arm_listing", "ArmListing"), bits),
        decode=partial(arm_flow.decode, bits),
        label_at=partial(arm_flow.label_at, bits),
        labels_in=partial(arm_flow.labels_in, bits),
        repeats=arm_flow.repeats,
        ends_with_call=arm_flow.ends_with_call,
        linkage_slot=_on_first_use("arm_listing", "linkage_slot"),
        first_operand=partial(arm_flow.first_operand, bits),
    )
