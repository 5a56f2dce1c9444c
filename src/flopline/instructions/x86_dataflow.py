"""What one x86-64 instruction reads, writes and waits for."""

import re
from functools import lru_cache

from flopline.instructions.dataflow import FLAGS, Dataflow
from flopline.instructions.work import Form
from flopline.instructions.x86_library import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeInfo,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)
from flopline.instructions.x86_work import form_of
from flopline.profile.bursts import Link

_READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WAITS = _READS | {OpAccess.COND_WRITE}  # a register that may keep its value must be ready
_STATUS_FLAGS = 0x3F  # those that branches test; the x87 has its own
_FACTORY = InstructionInfoFactory()


@lru_cache(maxsize=1 << 15)
def dataflow_of(code: bytes) -> Dataflow:
    instruction = Decoder(64, code).decode()
    info, form = _FACTORY.info(instruction), form_of(instruction.code)
    text, flow = str(instruction), instruction.flow_control
    accesses = [
        info.op_access(operand)
        for operand in range(instruction.op_count)
        if instruction.op_kind(operand) == OpKind.MEMORY
    ]
    loads, stores = (any(each in kinds for each in accesses) for kinds in (_READS, _WRITES))
    address = {
        RegisterExt.full_register(each)
        for each in (instruction.memory_base, instruction.memory_index)
        if each and (loads or stores)
    }
    # The CPU follows the stack pointer without waiting.
    used = [
        (RegisterExt.full_register(each.register), each.access)
        for each in info.used_registers()
        if each.register != Register.RSP
    ]
    sources = {register for register, access in used if access in _WAITS} - address
    results = {register for register, access in used if access in _WRITES}
    plain = not (
        instruction.is_ip_rel_memory_operand
        or instruction.is_vsib
        or instruction.has_segment_prefix
    )
    return Dataflow(
        length=len(code),
        text=text,
        sources=(*sources, *[FLAGS] * bool(instruction.rflags_read & _STATUS_FLAGS)),
        address_sources=tuple(address),
        results=(*results, *[FLAGS] * bool(instruction.rflags_modified & _STATUS_FLAGS)),
        link=_link(text, form),
        loads=loads,
        stores=stores,
        size=MemorySizeInfo(instruction.memory_size).size if plain and (loads or stores) else 0,
        displacement=_signed(instruction) if accesses else 0,
        vector=form is not None,
        flop_kind=form.flops_key if form and form.operations else None,
        converts=bool(re.match(r"v?cvt|bswap|movbe", text)),
        gathers=instruction.is_vsib,
        branches=flow == FlowControl.CONDITIONAL_BRANCH,
        jumps=flow in (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH),
        calls=flow in (FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH),
    )


def _signed(instruction: Instruction) -> int:
    return int((instruction.memory_displacement + 2**63) % 2**64 - 2**63)


def _link(text: str, form: Form | None) -> Link | None:
    name = form.mnemonic if form else text.partition(" ")[0]
    if not form:
        if name in ("mov", "movzx", "nop", "push", "pop"):
            return None
        if name in ("div", "idiv"):
            return "integer_divide"
        return "integer_multiply" if name in ("mul", "imul", "mulx") else "integer"
    if re.match(r"f?sqrt", name):
        return "root"
    if re.match(r"f?i?div", name):
        return "divide"
    if form.flops_key and form.operations:
        return "multiply" if re.search(r"mul|fn?m|dp", name) else "add"
    if re.fullmatch(r"mov(s[sd]|[au]p[sd]|dq[au].*)", name):
        return None
    return (
        "shuffle" if re.match(r"cvt|perm|extract|insert|pmul|pmadd|mov[dq]$", name) else "integer"
    )
