"""The part of iced-x86 that flopline uses, made from Capstone, which any Python can load.

Capstone knows the instruction sets up to Ice Lake's. Later ones, such as AMX and those for BF16
and FP16, decode as invalid, and so make a count incomplete.
"""

import re
import threading
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from capstone import CS_ARCH_X86, CS_MODE_64, Cs

from flopline.instructions.x86_syntax import Memory, Operand, Register, Text, number_of, parse

__all__ = ["Register"]


class _Names:
    """An enumeration whose values are its names in lower case."""

    def __getattr__(self, name: str) -> str:
        return name.lower()


CpuidFeature = EncodingKind = FlowControl = FormatterSyntax = Mnemonic = OpAccess = _Names()
OpKind = IntEnum("OpKind", "REGISTER IMMEDIATE32 IMMEDIATE64 MEMORY_SEG_SI MEMORY")


class RegisterExt:
    full_register = int  # parts of a register have its number


class MemorySizeInfo:
    PER_ELEMENT = 1 << 7

    def __init__(self, memory_size: int) -> None:
        self.element_count, self.size = divmod(memory_size, self.PER_ELEMENT)


_ENCODINGS = {0xC4: "vex", 0xC5: "vex", 0x62: "evex"}
_PREFIXES = b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3" + bytes(range(0x40, 0x50))
_VECTORS = {16: "xmm", 32: "ymm", 64: "zmm"}
_AFTER_AVX = re.compile(
    r"vf\w+(132|213|231)|vp?gather|vp(broadcast|s[lr][la]v|maskmov|blendd)|vgf2p8|v\w+i128"
    r"|vbroadcasts. \w+, xmm$|v(p(?!test|ermil|erm2f|cmov)|mpsadbw|movntdqa|aes)\w* .*ymm"
)
_ELEMENT_BITS = {
    "b": 8, "w": 16, "ph": 16, "d": 32, "dq": 32, "pi": 32, "ps": 32, "q": 64, "qq": 64, "pd": 64,
}  # fmt: skip


class _Opcode(NamedTuple):
    """All that does not depend on which registers and addresses an instruction names."""

    code: int
    instruction_string: str
    encoding: str
    feature: str
    memory_size: int


_opcodes = [_Opcode(0, "", "", "", 0)]
OpCodeInfo = _opcodes.__getitem__
_lock = threading.Lock()  # for that list, and for Capstone's handles, which have state


@cache
def _code_of(mnemonic: str, kinds: str, encoding: str) -> int:
    text = f"{mnemonic} {kinds}"
    feature = "avx2" if _AFTER_AVX.match(text) else "avx"
    if mnemonic[0] == "f" and not re.match(r"fx(save|rstor)|femms", mnemonic):
        feature = "fpu"
    size = _elements(mnemonic, kinds) * MemorySizeInfo.PER_ELEMENT
    with _lock:
        _opcodes.append(_Opcode(len(_opcodes), text, encoding, feature, size))
        return len(_opcodes) - 1


def _elements(mnemonic: str, kinds: str) -> int:
    """How many an instruction converts or extracts."""
    if part := re.fullmatch(r"vextract.\d+x(\d)", mnemonic):
        return int(part[1])
    pair = re.fullmatch(r"v?cvtt?u?(\w+)2u?(\w+)|v?pmov(?:[sz]x|u?s)?([bwdq])([bwdq])", mnemonic)
    sizes = [_ELEMENT_BITS.get(each, 128) for each in pair.groups() if each] if pair else [128]
    bits = max((8 * size for size, name in _VECTORS.items() if name in kinds), default=128)
    return bits // max(sizes)


def _kind(operand: Operand, mnemonic: str) -> str:
    if not isinstance(operand, Memory):
        return "imm" if isinstance(operand, int) else re.sub(r"(?<=mm)\d+|^[^kxyzm].*", "", operand)
    if "mm" in operand.scaled:
        return f"vm32{operand.scaled[0]}"
    size = operand.size * (operand.copies or 1)
    register = "xmm" if re.match(r"v?cvtt?[sp][sd]2[usp]+i", mnemonic) else ""
    return f"{_VECTORS.get(size, register)}/m{8 * size}"


_FLOWS = (
    (r"(call|sys(call|enter))", "call"),
    (r"jmp", "unconditional_branch"),
    (r"j\w+|loop\w*", "conditional_branch"),
    (r"i?ret\w*|sys(ret|exit)\w*", "return"),
    (r"ud\d|", "exception"),
    (r"int\w*", "interrupt"),
    (r"x(begin|abort|end)", "transaction"),
)
_INDIRECT = {"call": "indirect_call", "unconditional_branch": "indirect_branch"}


@cache
def _flow_of(mnemonic: str, indirect: bool) -> str:
    flow = next((flow for names, flow in _FLOWS if re.fullmatch(names, mnemonic)), "next")
    return _INDIRECT.get(flow, flow) if indirect else flow


_STRING = re.compile(r"(movs|cmps|lods|stos|scas|ins|outs)[bwdq]")
_INVALID = Text([], "", [], "", False)


class Instruction:
    def __init__(self, data: bytes = b"\0", ip: int = 0, words: str = "", rest: str = "") -> None:
        self.data, self.ip, self.len, self.next_ip = data, ip, len(data), ip + len(data)
        self.written = words, rest
        self.text = text = parse(words, rest) if words else _INVALID
        self.mnemonic, self.operands, self.is_invalid = text.mnemonic, text.operands, not words
        self.is_string_instruction = bool(_STRING.fullmatch(text.mnemonic)) and "mm" not in rest
        self.has_rep_prefix = any(each.startswith("rep") for each in text.prefixes)
        self.has_repne_prefix = "repne" in text.prefixes
        self.has_op_mask = bool(text.mask)
        if re.fullmatch(r"v?maskmov(dqu|q)", text.mnemonic):
            self.operands = [Memory(16 if "xmm" in rest else 8, base="rdi"), *text.operands]
        self.op_count = len(self.operands)
        self.op0_kind = self.op_kind(0) if self.operands else OpKind.REGISTER
        self.op0_register = self.op_register(0) if self.operands else 0
        self.immediate8 = self.immediate(-1) & 255 if self.operands else 0
        self.near_branch_target = self.immediate(0) if self.operands else 0
        indirect = bool(self.operands) and not isinstance(self.operands[0], int)
        self.flow_control = _flow_of(text.mnemonic, indirect)
        self._read_memory(next((x for x in self.operands if isinstance(x, Memory)), Memory()))

        first, *others = data.lstrip(_PREFIXES) or b"\0"
        is_xop = first == 0x8F and others and others[0] & 0x38
        self.encoding = "xop" if is_xop else _ENCODINGS.get(first, "legacy")
        kinds = ", ".join(_kind(each, text.mnemonic) for each in self.operands)
        self.code = _code_of(text.mnemonic, kinds, self.encoding) if words else 0

    def _read_memory(self, memory: Memory) -> None:
        self.memory_size, self.is_broadcast = memory.size, bool(memory.copies)
        self.is_vsib = "mm" in memory.scaled
        if self.is_vsib:  # Capstone gives the size of all the elements
            self.memory_size = 4 if self.mnemonic.endswith(("dd", "qd", "ps")) else 8
        elif self.mnemonic.endswith("comisd") or (memory.copies and "affine" in self.mnemonic):
            self.memory_size = 8  # and is wrong about these
        if self.is_string_instruction:
            memory = Memory()
        self.memory_base, self.memory_index = number_of(memory.base), number_of(memory.scaled)
        self.memory_index_scale, self.memory_displ_size = memory.scale, memory.size
        self.has_segment_prefix = bool(memory.segment)
        self.is_ip_rel_memory_operand = memory.base in ("rip", "eip")
        start = self.next_ip if self.is_ip_rel_memory_operand else 0
        self.memory_displacement = (start + memory.displacement) % 2**64
        self.ip_rel_memory_address = self.memory_displacement

    def __str__(self) -> str:
        return " ".join([*self.text.prefixes, self.mnemonic, self.written[1]]).strip()

    def op_kind(self, place: int) -> OpKind:
        operand = self.operands[place]
        if isinstance(operand, Memory):
            return OpKind.MEMORY_SEG_SI if self.is_string_instruction else OpKind.MEMORY
        if isinstance(operand, int):
            return OpKind.IMMEDIATE64 if self.written[0] == "movabs" else OpKind.IMMEDIATE32
        return OpKind.REGISTER

    def op_register(self, place: int) -> int:
        return number_of(operand) if isinstance(operand := self.operands[place], str) else 0

    def immediate(self, place: int) -> int:
        return operand if isinstance(operand := self.operands[place], int) else 0

    def cpuid_features(self) -> list[str]:
        return [_opcodes[self.code].feature]

    @property
    def rflags_read(self) -> bool:
        return bool(_READS_FLAGS.fullmatch(self.mnemonic))

    @property
    def rflags_modified(self) -> bool:
        return "rflags" in _unnamed(self.data)[1] or bool(_SETS_FLAGS.fullmatch(self.mnemonic))


_plain, _detailed = Cs(CS_ARCH_X86, CS_MODE_64), Cs(CS_ARCH_X86, CS_MODE_64)
_detailed.detail = True
_AHEAD = 256  # bytes that are decoded in one call


class Decoder:
    def __init__(self, bitness: int, code: bytes, ip: int = 0) -> None:
        self._code, self._ip, self.position = bytes(code), ip, 0
        self._ahead: dict[int, list[Any]] = {}

    def decode(self) -> Instruction:
        start, ip = self.position, self._ip + self.position
        if ip not in self._ahead:
            with _lock:
                found = _plain.disasm_lite(self._code[start : start + _AHEAD], ip)
                self._ahead = {address: rest for address, *rest in found}
        size, *written = self._ahead.get(ip, [1])
        self.position += size
        return Instruction(self._code[start : start + size], ip, *written)

    def __iter__(self) -> Iterator[Instruction]:
        while self.position < len(self._code):
            yield self.decode()


class Formatter:
    def __init__(self, syntax: str) -> None:
        self.format = str

    def format_mnemonic(self, instruction: Instruction) -> str:
        return instruction.mnemonic


_READS_FLAGS = re.compile(r"j(?!mp|.cxz).*|loop.+|set.*|f?cmov.*|adc|sbb|ad[co]x|rc[lr]|cmc|lahf")
_SETS_FLAGS = re.compile(r"v?u?comis.|v?ptest|vtestp.|k(or)?test.|fu?com(i|pi)|test|xadd|cmpxchg.*")
_NO_ACCESS = re.compile(r"lea|nop|prefetch.*|v(gather|scatter)pf.*")
# What an instruction does to its first operand. The others are only read.
_READS_FIRST = re.compile(
    r"cmp|cmps[bwq]|scas.|test|bt|push|call|jmp|i?div|mul|v?u?comis.|v?ptest|vtestp.|k(or)?test."
    r"|v?ldmxcsr|f(?!i?st|n?st|bstp|n?save|xsave).*"
)
_LEGACY_WRITES_FIRST = re.compile(
    r"mov.*|set.*|lea|pop|(pop|[lt]z)cnt|bs[fr]|(stos|lods|ins).|stmxcsr|f.*|maskmov.*|lddqu"
    r"|p?extr(act)?(ps|[bwdq])|pmov.*|pshuf([dw]|[hl]w)|pabs.|(sqrt|rcp|rsqrt|round)p."
    r"|cvt(?!pi2ps|\w+2s[sd]).*|phminposuw|aes(imc|keygenassist)"
)
_ACCUMULATES = re.compile(
    r"vf\w+(132|213|231)..|v4f.*|vp4?dp.*|vpternlog.|vperm[it]2.*|vfixupimm..|vpsh[lr]dv.|vpmadd52.*"
    r"|vp?gather.*"
)
_CLEARS = re.compile(r"xor|sub|v?(p?xor|psub)(p[sd]|u?s?[bwdq])?|kxor.")


def _unnamed(data: bytes) -> tuple[list[str], list[str]]:
    """The registers that an instruction reads, and writes, without naming them."""
    with _lock:
        for found in _detailed.disasm(data, 0, 1):
            reads, writes = found.regs_read, found.regs_write
            return list(map(found.reg_name, reads)), list(map(found.reg_name, writes))
    return [], []


class _Used(NamedTuple):
    register: int
    access: str


class _Info:
    def __init__(self, instruction: Instruction) -> None:
        self._instruction = instruction
        self._accesses = ["read"] * instruction.op_count
        if not instruction.operands:
            return
        name, operands = instruction.mnemonic, instruction.operands
        self._accesses[0] = _access_to_first(instruction)
        if name in ("xchg", "xadd", "mulx"):
            self._accesses[1] = self._accesses[0]
        if "gather" in name and not instruction.has_op_mask:  # it clears its third operand
            self._accesses[-1] = "read_write"
        if _CLEARS.fullmatch(name) and operands[-1] == operands[-2]:
            first = self._accesses[0] if instruction.has_op_mask else "write"
            self._accesses = [first, *["none"] * (len(operands) - 1)]

    def op_access(self, place: int) -> str:
        each = self._instruction
        ignored = isinstance(each.operands[place], Memory) and _NO_ACCESS.fullmatch(each.mnemonic)
        return "no_mem_access" if ignored else self._accesses[place]

    def used_registers(self) -> list[_Used]:
        each, (reads, writes) = self._instruction, _unnamed(self._instruction.data)
        if each.mnemonic == "nop":
            return []
        used = [(each.text.mask, "read")]
        used += [(name, "read") for name in reads] + [(name, "write") for name in writes]
        for operand, access in zip(each.operands, self._accesses, strict=True):
            if isinstance(operand, Memory):
                used += [(operand.base, "read"), (operand.scaled, "read")]
            elif isinstance(operand, str):
                used.append((operand, access))
        ignored = ("", "rip", "riz", "rflags", "fpsw")
        return [_Used(number_of(name), access) for name, access in used if name not in ignored]


def _access_to_first(each: Instruction) -> str:
    name, first, last = each.mnemonic, each.operands[0], each.operands[-1]
    in_register = isinstance(first, str)
    if _READS_FIRST.fullmatch(name) or (each.is_string_instruction and name == "cmpsd"):
        return "read"
    if name == "imul":
        return ("read", "read_write", "write")[each.op_count - 1]
    if each.encoding != "legacy":
        masks = each.has_op_mask and not each.text.zeroes and not re.match(r"vp?blendm", name)
        keeps = _ACCUMULATES.fullmatch(name) or (masks and "mm" in str(first))
        return "read_write" if keeps and in_register else "write"
    merges = re.fullmatch(r"mov[hl]+p.", name) or (
        name in ("movss", "movsd") and "xmm" in str(last)
    )
    writes = _LEGACY_WRITES_FIRST.fullmatch(name) and not (merges and in_register)
    return "write" if writes else "read_write"


class InstructionInfoFactory:
    info = _Info
