"""The work of a run of x86-64 instructions, by the rules in docs/what-counts.md."""

import re
from collections.abc import Iterator
from functools import cache

from flopline.instructions.work import UNKNOWN, Form, Step, step_of, total
from flopline.instructions.x86_library import (
    CpuidFeature,
    Decoder,
    EncodingKind,
    Instruction,
    InstructionInfoFactory,
    MemorySizeInfo,
    Mnemonic,
    OpAccess,
    OpCodeInfo,
    OpKind,
)
from flopline.instructions.x86_mnemonics import arithmetic_of
from flopline.profile.counts import Work

_INVALID = 0  # as an instruction's `code`
_DOT_PRODUCTS = {Mnemonic.DPPS, Mnemonic.DPPD, Mnemonic.VDPPS, Mnemonic.VDPPD}

# Registers and addresses do not change the work, so far fewer shapes than blocks exist. An
# instruction's shape packs its opcode, its memory operand's size and a dot product's immediate.
_steps: dict[int, Step] = {_INVALID: UNKNOWN}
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
            start = decoder.position - instruction.len
            decoder.position = _end_of_unknown(code, start) or len(code)  # nothing can be trusted
        else:
            if instruction.mnemonic in _DOT_PRODUCTS:
                shape |= instruction.immediate8 << 32
            if instruction.memory_base or instruction.memory_displ_size:
                shape |= (instruction.memory_size + 1) << 16
            if shape not in _steps:
                _steps[shape] = _step_of(instruction)
        shapes.append(shape)
    key = tuple(shapes)
    work = _works.get(key)
    if work is None:
        work = _works[key] = total(map(_steps.__getitem__, key))
    return work


def instructions_in(code: bytes, address: int = 0) -> Iterator[tuple[Instruction, int]]:
    """Each with the offset of its end. One that is newer than the decoder is one invalid one."""
    decoder = Decoder(64, code, ip=address)
    for instruction in decoder:
        if instruction.code == _INVALID:
            decoder.position = _end_of_unknown(code, instruction.ip - address) or decoder.position
        yield instruction, decoder.position


def broadcast_bytes(code: bytes) -> int:
    """A broadcast reads its one element whatever the mask says."""
    sizes = (MemorySizeInfo(each.memory_size) for each in Decoder(64, code) if each.is_broadcast)
    return sum(size.size for size in sizes)


def mask_lanes(code: bytes) -> int:
    """How many lanes the opmask of this one instruction governs; 0 if it has none."""
    instruction = Decoder(64, code).decode()
    form = form_of(instruction.code) if instruction.has_op_mask else None
    return form.lanes if form else 0


def _step_of(instruction: Instruction) -> Step:
    form = form_of(instruction.code)
    if form and instruction.mnemonic in _DOT_PRODUCTS:
        form = form._replace(operations=dot_product_flops(form, instruction.immediate8))
    return step_of(form, *traffic_of(instruction, form))


def _end_of_unknown(code: bytes, start: int) -> int | None:
    """Where an instruction that is newer than the decoder ends.

    Three-byte VEX and EVEX instructions all have one layout. Of others it cannot be told.
    """
    header = re.compile(rb"[\x26\x2e\x36\x3e\x64\x65\x67]*(?:\xc4(.).|\x62(.)..)(.)", re.DOTALL)
    found = header.match(code, start)
    if found is None:
        return None
    opcode_map = found[1][0] & 0x1F if found[1] else found[2][0] & 0x07
    immediate = opcode_map == 3 or (
        opcode_map == 1 and found[3] in b"\x70\x71\x72\x73\xc2\xc4\xc5\xc6"
    )
    # `mov r32, r/m32` is one opcode byte and then the same ModRM, SIB and displacement.
    operand = Decoder(64, b"\x8b" + code[found.end() : found.end() + 6]).decode().len - 1
    return min(len(code), int(found.end() + operand + immediate))


# A tile at its largest. The engine counts how many of its lanes are in use.
_TILE_BYTES = 16 * 64

# What processors with AVX but no AVX2 could run.
_AVX_ERA = {
    CpuidFeature.AVX,
    CpuidFeature.F16C,
    CpuidFeature.FMA4,
    CpuidFeature.XOP,
    CpuidFeature.AES,
    CpuidFeature.PCLMULQDQ,
}
_X87 = {CpuidFeature.FPU, CpuidFeature.FPU287, CpuidFeature.FPU387}
_X87_CONTROL = (
    r"fn?(stcw|stsw|stenv|save|clex|init|disi|eni|setpm)|fld(cw|env)|frstor|fnop|ffreep?|f...stp"
)
_SCALAR = r"(?!p|tdp|broadcast).*s[hsd]|cvtt?s[hsd]2u?si|mov[wdq]"
_READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}


@cache
def form_of(code: int) -> Form | None:
    """By iced's `Code`. None for general-purpose, control and string instructions."""
    opcode = OpCodeInfo(code)
    name, _, operands = opcode.instruction_string.lower().partition(" ")
    mnemonic = name.removeprefix("v")
    instruction_set = _set_of(opcode, mnemonic, operands)
    if instruction_set is None:
        return None
    bits = _register_bits(operands)
    scalar = instruction_set == "x87" or re.fullmatch(_SCALAR, mnemonic) is not None
    width = "tile" if instruction_set == "amx" else "scalar" if scalar or bits < 128 else str(bits)
    label = f"{instruction_set}/{width}"
    arithmetic = arithmetic_of(mnemonic)
    if arithmetic is None:
        return Form(mnemonic, label, 1, None, None)
    lanes = 1 if scalar else _lanes(opcode, mnemonic, bits, arithmetic.lane_bits)
    flops_key = arithmetic.precision and f"{arithmetic.precision}/{width}"
    return Form(mnemonic, label, lanes, flops_key, lanes * arithmetic.per_lane)


def _set_of(opcode: OpCodeInfo, mnemonic: str, operands: str) -> str | None:
    example = Instruction()
    example.code = opcode.code
    features = set(example.cpuid_features())
    if features & _X87:
        return None if re.fullmatch(_X87_CONTROL, mnemonic) else "x87"
    if "tmm" in operands:
        return "amx"
    if opcode.encoding == EncodingKind.EVEX or re.search(r"\bk\d", operands):
        return "avx512"
    if not re.search(r"\b[xy]?mm", operands):
        return None
    if opcode.encoding in (EncodingKind.VEX, EncodingKind.XOP):
        return "avx" if features <= _AVX_ERA else "avx2"
    return "sse"


def _register_bits(operands: str) -> int:
    """The widest vector operand, index registers included."""
    if "tmm" in operands:
        return _TILE_BYTES * 8
    for letter, bits in (("z", 512), ("y", 256), ("x", 128)):
        if re.search(rf"{letter}mm|vm\d\d{letter}", operands):
            return bits
    return 64


def _lanes(opcode: OpCodeInfo, mnemonic: str, bits: int, lane_bits: int) -> int:
    if indexed := re.fullmatch(r"p?(gather|scatter)(pf.)?([dq]).+", mnemonic):
        return bits // max(lane_bits, 64 if indexed[3] == "q" else 32)
    if mnemonic.startswith(("cvt", "pmov", "extract")):
        # Source and destination differ in size; the operand that can be memory has the count.
        elements: int = MemorySizeInfo(opcode.memory_size).element_count
        return 2 * elements if mnemonic.startswith("cvtne2") else elements
    return bits // lane_bits


def dot_product_flops(form: Form, immediate: int) -> int:
    """dpps and dppd multiply the lanes that the immediate selects, then add all the lanes."""
    group = 4 if form.mnemonic == "dpps" else 2
    multiplies = ((immediate >> 4) & ((1 << group) - 1)).bit_count()
    return (multiplies + group - 1) * (form.lanes // group)


def traffic_of(instruction: Instruction, form: Form | None) -> tuple[int, int]:
    """Bytes loaded and bytes stored. A string instruction counts one element."""
    if form is None and not instruction.is_string_instruction:
        return 0, 0
    size = MemorySizeInfo(instruction.memory_size).size
    if form and form.label == "amx/tile":
        size = _TILE_BYTES
    elif form and instruction.is_vsib:
        size *= form.lanes
    info = InstructionInfoFactory().info(instruction)
    accesses = [
        info.op_access(operand)
        for operand in range(instruction.op_count)
        if instruction.op_kind(operand) >= OpKind.MEMORY_SEG_SI
    ]
    return size * sum(a in _READS for a in accesses), size * sum(a in _WRITES for a in accesses)
