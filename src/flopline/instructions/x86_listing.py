"""One function's x86-64 instructions, and the part that each may play in a loop."""

import re
from collections.abc import Hashable, Iterator
from functools import cache, lru_cache

from flopline.instructions.dataflow import FLAGS, Address, Dataflow, Role
from flopline.instructions.listing import Listing, NameAt
from flopline.instructions.work import Form
from flopline.instructions.x86_dataflow import dataflow_of
from flopline.instructions.x86_library import (
    Decoder,
    FlowControl,
    Formatter,
    FormatterSyntax,
    Instruction,
    Mnemonic,
    OpKind,
    Register,
    RegisterExt,
)
from flopline.instructions.x86_work import form_of, instructions_in

_ENDS = {FlowControl.RETURN, FlowControl.INDIRECT_BRANCH, FlowControl.EXCEPTION}
_JUMPS = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_CALLS = {FlowControl.CALL, FlowControl.INDIRECT_CALL}
_IMMEDIATE_AT = 2  # in a `mov` of 64 bits to a register
_SIGNS = {Mnemonic.ADD: 1, Mnemonic.SUB: -1, Mnemonic.INC: 1, Mnemonic.DEC: -1}
_ON_EQUALITY = {Mnemonic.JE, Mnemonic.JNE, Mnemonic.JP, Mnemonic.JNP}
_ADDEND = {"132": 1, "213": 2, "231": 0}  # which operand of a fused multiply-add it is
_KEEPS_UPPER_PART = re.compile(r"cvt\w+2s[sd]|sqrts[sd]|movs[sd]")
_VECTORS = frozenset(range(Register.ZMM0, Register.ZMM31 + 1))


@cache
def _formatter() -> Formatter:
    formatter = Formatter(FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.space_after_operand_separator = formatter.rip_relative_addresses = True
    return formatter


class X86Listing(Listing):
    def __init__(self, code: bytes, start: int, name_at: NameAt) -> None:
        self.instructions = [each for each, _ in instructions_in(code, start)]
        super().__init__(code, start, name_at, [each.ip for each in self.instructions])

    def form(self, number: int) -> Form | None:
        return form_of(self.instructions[number].code)

    def is_call(self, number: int) -> bool:
        return self.instructions[number].flow_control in _CALLS

    def callee(self, number: int) -> str | None:
        each = self.instructions[number]
        if each.flow_control == FlowControl.CALL:
            return self._name_at(each.near_branch_target)
        if each.flow_control != FlowControl.INDIRECT_CALL:
            return None
        if each.is_ip_rel_memory_operand:
            return self._name_at(each.ip_rel_memory_address)
        # Generated code loads the address into a register first.
        for earlier in reversed(self.instructions[:number] if each.op0_register else ()):
            if earlier.op0_kind == OpKind.REGISTER and earlier.op0_register == each.op0_register:
                if earlier.op_count == 2 and earlier.op_kind(1) == OpKind.IMMEDIATE64:
                    return self._name_at(earlier.ip + _IMMEDIATE_AT)
                if earlier.flow_control not in _CALLS:
                    break
        return None

    def _branches(self) -> Iterator[tuple[int, int, bool]]:
        for number, each in enumerate(self.instructions):
            if (kind := each.flow_control) in _JUMPS:
                yield number, each.near_branch_target, kind == FlowControl.CONDITIONAL_BRANCH
            elif kind in _ENDS and not each.is_invalid:
                yield number, -1, False

    def _text(self, number: int) -> str:
        each = self.instructions[number]
        return "(unknown instruction)" if each.is_invalid else str(_formatter().format(each))

    def _transfer(self, number: int) -> tuple[str, int]:
        if (each := self.instructions[number]).flow_control in _JUMPS:
            return _formatter().format_mnemonic(each), each.near_branch_target
        return "call", -1

    def _forms_in(self, code: bytes) -> Iterator[tuple[Hashable, bytes]]:
        for each, end in instructions_in(code):
            yield (each.code, each.has_op_mask), code[each.ip : end]

    def _forms_from(self, first: int) -> Iterator[Hashable]:
        for number in range(first, len(self.instructions)):
            each = self.instructions[number]
            yield each.code, each.has_op_mask
            if each.flow_control != FlowControl.NEXT and not each.is_invalid:
                break

    def role(self, number: int) -> Role:
        return _role_of(self.bytes_of(number))


@lru_cache(maxsize=1 << 15)
def _role_of(code: bytes) -> Role:
    each, flow = Decoder(64, code).decode(), dataflow_of(code)
    if flow.vector:
        return _of_vectors(each, flow)
    mnemonic, first = each.mnemonic, _register(each, 0)
    shifts_out = mnemonic == Mnemonic.SAR and each.immediate8 == 63
    return Role(
        flow,
        steps=_steps(each, flow),
        adds_variable=first if mnemonic == Mnemonic.ADD and _register(each, 1) else 0,
        multiplies=mnemonic == Mnemonic.IMUL,
        takes_sign=shifts_out or mnemonic in (Mnemonic.CMOVS, Mnemonic.CMOVNS),
        divisor=first if flow.link == "integer_divide" else 0,
        compares=FLAGS in flow.results,
        tested=first if mnemonic == Mnemonic.TEST else 0,
        on_equality=mnemonic in _ON_EQUALITY,
        inputs=flow.sources,
        vector_results=_VECTORS.intersection(flow.results),
    )


def _of_vectors(each: Instruction, flow: Dataflow) -> Role:
    form, base = form_of(each.code), each.memory_base
    name, walks = form.mnemonic if form else "", flow.size and base != Register.RSP
    return Role(
        flow,
        form,
        address=Address(base, each.memory_index, each.memory_index_scale) if walks else None,
        in_frame=base == Register.RBP,
        compares=FLAGS in flow.results,
        compares_floats="comis" in name,
        inputs=_inputs(each, name, flow),
        vector_results=_VECTORS.intersection(flow.results),
        packed=name.endswith(("ps", "pd")) and name != "pcmpd",
        addends=_addends(each, name, flow) if flow.flop_kind else frozenset(),
    )


def _register(instruction: Instruction, operand: int) -> int:
    if operand >= instruction.op_count or instruction.op_kind(operand) != OpKind.REGISTER:
        return 0
    return int(RegisterExt.full_register(instruction.op_register(operand)))


def _steps(each: Instruction, flow: Dataflow) -> dict[int, int]:
    if each.mnemonic in _SIGNS and not flow.loads and not _register(each, 1):
        amount = (each.immediate(1) + 2**31) % 2**32 - 2**31 if each.op_count > 1 else 1
        return {_register(each, 0): _SIGNS[each.mnemonic] * amount}
    if each.mnemonic == Mnemonic.LEA and flow.sources == flow.results:
        return {_register(each, 0): flow.displacement}
    return {}


def _inputs(instruction: Instruction, name: str, flow: Dataflow) -> tuple[int, ...]:
    if _KEEPS_UPPER_PART.fullmatch(name):
        last = _register(instruction, instruction.op_count - 1)
        return last, *(flow.sources if flow.stores else ())
    return flow.sources


def _addends(instruction: Instruction, name: str, flow: Dataflow) -> frozenset[int]:
    if fused := re.fullmatch(r"fn?madd(\d+)[sp][sd]", name):
        factors = [_register(instruction, each) for each in range(3)]
        return frozenset([factors.pop(_ADDEND[fused[1]])]).difference(factors)
    return frozenset(flow.sources if re.fullmatch(r"(add|sub)[sp][sd]", name) else ())


def linkage_slot(stub: bytes, address: int) -> int | None:
    """Of the pointer that an entry of the linkage table jumps through."""
    for each in Decoder(64, stub, ip=address):
        if each.flow_control == FlowControl.INDIRECT_BRANCH and each.is_ip_rel_memory_operand:
            return int(each.ip_rel_memory_address)
        if each.mnemonic != Mnemonic.ENDBR64:
            break
    return None
