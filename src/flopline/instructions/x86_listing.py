"""One function's x86-64 instructions: their text, their flow, and whom they call."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property

from iced_x86 import Code, Decoder, FlowControl, Formatter, FormatterSyntax, Instruction, OpKind

from flopline.instructions.control_flow import Flow

_FORMATTER = Formatter(FormatterSyntax.INTEL)
_FORMATTER.hex_prefix, _FORMATTER.hex_suffix, _FORMATTER.uppercase_hex = "0x", "", False
_FORMATTER.space_after_operand_separator = _FORMATTER.rip_relative_addresses = True
_ENDS = {FlowControl.RETURN, FlowControl.INDIRECT_BRANCH, FlowControl.EXCEPTION}
_JUMPS = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_CALLS = {FlowControl.CALL, FlowControl.INDIRECT_CALL}
_IMMEDIATE_AT = 2  # in a `mov` of 64 bits to a register


class Listing:
    """Instructions go by their number."""

    def __init__(self, code: bytes, start: int, name_at: Callable[[int], str | None]) -> None:
        """`name_at` tells which function an address is, or which a pointer there leads to."""
        self.instructions: list[Instruction] = list(Decoder(64, code, ip=start))
        self.addresses: list[int] = [each.ip for each in self.instructions]
        self._code, self._start, self._name_at = code, start, name_at

    def number_at(self, address: int) -> int:
        return bisect_right(self.addresses, address) - 1

    def bytes_of(self, number: int) -> bytes:
        at = self.addresses[number] - self._start
        return self._code[at : at + self.instructions[number].len]

    @cached_property
    def flow(self) -> Flow:
        size, numbers = len(self.addresses), {at: n for n, at in enumerate(self.addresses)}
        branches: dict[int, Sequence[int]] = {}
        for number, each in enumerate(self.instructions):
            if (kind := each.flow_control) in _JUMPS:
                goes_on = [number + 1] * (kind == FlowControl.CONDITIONAL_BRANCH)
                branches[number] = [*goes_on, numbers.get(each.near_branch_target, size)]
            elif kind in _ENDS:
                branches[number] = [size]
        return Flow(size, branches)

    def text(self, number: int) -> str:
        """A jump shows its target's offset in the function."""
        each = self.instructions[number]
        to = each.near_branch_target - self._start
        if each.flow_control in _JUMPS and 0 <= to < len(self._code):
            return f"{_FORMATTER.format_mnemonic(each)} +{to:#x}"
        callee = self.callee(number)
        return f"call {callee}" if callee else str(_FORMATTER.format(each))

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
                if earlier.code == Code.MOV_R64_IMM64:
                    return self._name_at(earlier.ip + _IMMEDIATE_AT)
                if earlier.flow_control not in _CALLS:
                    break
        return None

    def parts_of(self, first: int, code: bytes) -> list[tuple[int, bytes]]:
        """Finds the instructions in `code`, which are some of those from number `first` on.

        They are told by their form, since a linker may have changed their bytes. Any that is not
        found is given to `first`.
        """
        wanted: dict[tuple[int, bool], list[bytes]] = {}
        for each in Decoder(64, code):
            wanted.setdefault((each.code, each.has_op_mask), []).append(
                code[each.ip : each.next_ip]
            )
        parts = []
        for number in range(first, len(self.instructions)):
            each = self.instructions[number]
            if (form := (each.code, each.has_op_mask)) in wanted:
                parts.append((number, wanted[form].pop(0)))
                if not wanted[form]:
                    del wanted[form]
            if not wanted or each.flow_control != FlowControl.NEXT:
                break
        return parts + [(first, each) for rest in wanted.values() for each in rest]


def linkage_slot(stub: bytes, address: int) -> int | None:
    """Of the pointer that an entry of the linkage table jumps through."""
    for each in Decoder(64, stub, ip=address):
        if each.flow_control == FlowControl.INDIRECT_BRANCH and each.is_ip_rel_memory_operand:
            return int(each.ip_rel_memory_address)
        if each.code != Code.ENDBR64:
            break
    return None
