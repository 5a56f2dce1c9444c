"""The work of one decoded x86-64 instruction."""

import re
from functools import cache
from typing import NamedTuple

from iced_x86 import (
    CpuidFeature,
    EncodingKind,
    Instruction,
    InstructionInfoFactory,
    MemorySizeInfo,
    OpAccess,
    OpCodeInfo,
    OpKind,
)

from flopline.instructions.arithmetic import arithmetic_of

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


class Form(NamedTuple):
    """What the opcode of a vector or floating-point instruction decides, whatever its operands."""

    mnemonic: str
    label: str  # "set/width"
    lanes: int
    flops_key: str | None  # "precision/width"; None when the operations are on integers
    operations: int | None  # None when unknown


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
