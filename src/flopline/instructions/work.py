"""The work of a run of x86-64 instructions, by the rules in docs/what-counts.md."""

import re
from typing import NamedTuple

from iced_x86 import Code, Decoder, Instruction, MemorySizeInfo

from flopline.instructions.forms import dot_product_flops, form_of, traffic_of
from flopline.profile.counts import Work


class _Step(NamedTuple):
    """One instruction's part of a Work."""

    label: str | None = None
    flops_key: str | None = None
    operations: int = 0
    loaded: int = 0
    stored: int = 0
    unknown: int = 0


_UNKNOWN = _Step(unknown=1)
_INVALID = Code.INVALID
_DOT_PRODUCTS = {
    Code.DPPS_XMM_XMMM128_IMM8,
    Code.DPPD_XMM_XMMM128_IMM8,
    Code.VEX_VDPPS_XMM_XMM_XMMM128_IMM8,
    Code.VEX_VDPPS_YMM_YMM_YMMM256_IMM8,
    Code.VEX_VDPPD_XMM_XMM_XMMM128_IMM8,
}

# Registers and addresses do not change the work, so far fewer shapes than blocks exist. An
# instruction's shape packs its opcode, its memory operand's size and a dot product's immediate.
_steps: dict[int, _Step] = {_INVALID: _UNKNOWN}
_works: dict[tuple[int, ...], Work] = {}


def work_of(code: bytes) -> Work:
    """One execution of `code`. The result is shared between calls: do not change it.

    A masked or tile instruction counts all its lanes, and a string instruction one element.
    """
    shapes = []
    decoder = Decoder(64, code)
    for instruction in decoder:
        shape = instruction.code
        if shape == _INVALID:
            decoder.position = _end_of_unknown(code, decoder.position - instruction.len)
        else:
            if shape in _DOT_PRODUCTS:
                shape |= instruction.immediate8 << 32
            if instruction.memory_base or instruction.memory_displ_size:
                shape |= (instruction.memory_size + 1) << 16
            if shape not in _steps:
                _steps[shape] = _step_of(instruction)
        shapes.append(shape)
    key = tuple(shapes)
    work = _works.get(key)
    if work is None:
        work = _works[key] = _total(key)
    return work


def work_beside_lanes(code: bytes) -> Work:
    """What masked or tile instructions do however few of their lanes are active."""
    whole = work_of(code)
    return Work(
        instructions=whole.instructions,
        bytes=_broadcast_bytes(code),
        unknown_instructions=whole.unknown_instructions,
    )


def work_of_lane(code: bytes, lanes: int) -> Work:
    """What each active lane adds to that, in one instruction that has at most `lanes`."""
    whole = work_of(code)
    return Work(
        flops={kind: flops // lanes for kind, flops in whole.flops.items()},
        bytes=((whole.bytes or 0) - _broadcast_bytes(code)) // lanes,
        stored_bytes=whole.stored_bytes // lanes,
        integer_operations=whole.integer_operations // lanes,
    )


def _broadcast_bytes(code: bytes) -> int:
    """A broadcast reads its one element whatever the mask says."""
    sizes = (MemorySizeInfo(each.memory_size) for each in Decoder(64, code) if each.is_broadcast)
    return sum(size.size for size in sizes)


def mask_lanes(code: bytes) -> int:
    """How many lanes the opmask of this one instruction governs; 0 if it has none."""
    instruction = Decoder(64, code).decode()
    form = form_of(instruction.code) if instruction.has_op_mask else None
    return form.lanes if form else 0


def _step_of(instruction: Instruction) -> _Step:
    form = form_of(instruction.code)
    loaded, stored = traffic_of(instruction, form)
    if form is None:
        return _Step(loaded=loaded, stored=stored)
    operations = form.operations
    if instruction.code in _DOT_PRODUCTS:
        operations = dot_product_flops(form, instruction.immediate8)
    return _Step(form.label, form.flops_key, operations or 0, loaded, stored, operations is None)


def _total(shapes: tuple[int, ...]) -> Work:
    flops: dict[str, int] = {}
    instructions: dict[str, int] = {}
    all_loaded = all_stored = integer_operations = all_unknown = 0
    for shape in shapes:
        label, flops_key, operations, loaded, stored, unknown = _steps[shape]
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


def _end_of_unknown(code: bytes, start: int) -> int:
    """Where an instruction that is newer than the decoder ends.

    Three-byte VEX and EVEX instructions all have one layout. After anything else nothing can be
    trusted, so the rest of the run is given up.
    """
    header = re.compile(rb"[\x26\x2e\x36\x3e\x64\x65\x67]*(?:\xc4(.).|\x62(.)..)(.)", re.DOTALL)
    found = header.match(code, start)
    if found is None:
        return len(code)
    opcode_map = found[1][0] & 0x1F if found[1] else found[2][0] & 0x07
    immediate = opcode_map == 3 or (
        opcode_map == 1 and found[3] in b"\x70\x71\x72\x73\xc2\xc4\xc5\xc6"
    )
    # `mov r32, r/m32` is one opcode byte and then the same ModRM, SIB and displacement.
    operand = Decoder(64, b"\x8b" + code[found.end() : found.end() + 6]).decode().len - 1
    return min(len(code), int(found.end() + operand + immediate))
