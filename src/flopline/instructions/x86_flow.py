"""Follows x86-64 code: its branches, and the data that it is about to load or store."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from operator import attrgetter

from flopline.instructions.decoders import Decoded, Operand
from flopline.instructions.x86_library import (
    Decoder,
    FlowControl,
    Mnemonic,
    OpKind,
    Register,
    RegisterExt,
)
from flopline.instructions.x86_work import form_of, instructions_in

_JUMPS = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_ENDS = {
    FlowControl.UNCONDITIONAL_BRANCH,
    FlowControl.INDIRECT_BRANCH,
    FlowControl.RETURN,
    FlowControl.EXCEPTION,
    FlowControl.INTERRUPT,
}


def decode(code: bytes, offset: int) -> Iterator[Decoded]:
    for instruction in Decoder(64, code[offset:], ip=offset):
        form, flow = form_of(instruction.code), instruction.flow_control
        target = instruction.near_branch_target if flow in _JUMPS else None
        label = form.label if form else None
        yield Decoded(instruction.ip, label, target, flow not in _ENDS, not instruction.is_invalid)


def repeats(code: bytes) -> bool:
    """Whether it starts with a string instruction that has a prefix to repeat it."""
    first = Decoder(64, code).decode()
    return bool(first.is_string_instruction and (first.has_rep_prefix or first.has_repne_prefix))


_CALL, _INDIRECT, _INDIRECT_SIZES = 0xE8, 0xFF, (2, 3, 4, 6, 7)


def ends_with_call(code: bytes) -> bool:
    """It needs seven bytes."""
    return code[-5] == _CALL or any(
        code[-size] == _INDIRECT and code[1 - size] >> 3 & 7 == 2 for size in _INDIRECT_SIZES
    )


def label_at(code: bytes, offset: int) -> str | None:
    """Of the instruction that holds `code[offset]`, if one starts at `code[0]`."""
    for instruction, end in instructions_in(code):
        if end > offset:
            form = form_of(instruction.code)
            return form.label if form else None
    return None


def labels_in(code: bytes) -> set[str]:
    """Of the instructions before the first invalid one, whose `code` is 0."""
    codes = set(takewhile(bool, map(attrgetter("code"), Decoder(64, code))))
    return {form.label for form in map(form_of, codes) if form}


# In the kernel's order. The stack pointer is left out: what it reaches is always cached.
REGISTERS = (
    *(Register.RAX, Register.RBX, Register.RCX, Register.RDX, Register.RSI, Register.RDI),
    *(Register.RBP, *range(Register.R8, Register.R15 + 1)),
)
_STEPS = {Mnemonic.ADD, Mnemonic.SUB, Mnemonic.INC, Mnemonic.DEC, Mnemonic.CMP, Mnemonic.TEST}
_GOES_ON = {FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH}


@lru_cache(maxsize=4096)
def first_operand(code: bytes) -> Operand | None:
    known = set(REGISTERS)
    for instruction in Decoder(64, code):
        if instruction.flow_control not in _GOES_ON:
            break
        base, index = instruction.memory_base, instruction.memory_index
        if form_of(instruction.code):
            if base in known and (not index or index in known):
                scale = instruction.memory_index_scale if index else 0
                places = REGISTERS.index(base), REGISTERS.index(index or base)
                return *places, scale, instruction.memory_displacement
        elif instruction.op0_kind == OpKind.REGISTER and instruction.mnemonic not in _STEPS:
            known.discard(RegisterExt.full_register(instruction.op0_register))
    return None
