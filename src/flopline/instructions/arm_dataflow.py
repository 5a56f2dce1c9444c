"""What one AArch64 instruction reads, writes and waits for. `bits` is the length of a vector."""

import re
from functools import lru_cache
from typing import NamedTuple

from flopline.instructions.arm_syntax import (
    CALL,
    INDIRECT_JUMP,
    JUMP,
    LENGTH,
    P0,
    SP,
    V0,
    Text,
    registers_in,
    text_of,
    words_in,
)
from flopline.instructions.arm_work import effect_of
from flopline.instructions.dataflow import FLAGS, Address, Dataflow
from flopline.instructions.work import Form
from flopline.profile.bursts import Link

_MEMORY = re.compile(r"(?:^|, )\[([^\]]+)\](!?)(?:, (.+))?$")
_ATOMIC = r"(ld|st)(add|clr|eor|set|[su]max|[su]min).*|swp.*|cas.*"
_NO_RESULT = re.compile(
    r"cm[pn]|tst|ccm[pn]|fc?cmpe?|ptest|cterm..|prf.*|msr|dc|ic|sys|wrffr|rmif|setf\d+"
    rf"|{JUMP.pattern}|{CALL.pattern}|{INDIRECT_JUMP.pattern}|ret.*"
)
_SETS_FLAGS = re.compile(
    r"(add|sub|adc|sbc|n?and|bic|neg|ngc|eor|orr|orn|no[rt]|mov|ptrue|rdffr|brk.*)s"
    r"|cmp.*|cmn|tst|ccm[pn]|fc?cmpe?|while..|ptest|cterm..|pfirst|pnext|n?match"
)
_READS_FLAGS = re.compile(
    r"bc?\..*|f?csel|cs(inc|inv|neg|etm?)|cin[cv]|cneg|f?ccm.*|(adc|sbc|ngc)s?"
)
# These change their first operand, which the text does not name a second time.
_UPDATES = re.compile(
    r".*(ml[as]|dot|sra|aba|adalp|clamp).*|movk|bf(m|i|c|xil)|bsl|bi[tf]|tbx|s[lr]i|insr"
    r"|(?!trn|cnt|hint|histcnt|frint).*n[2t]|suqadd|usqadd|([su]q)?(inc|dec)[bhwdp]|aes[de]|sha[0-9].*|sm[34].*|(ad|sb)cl[bt]"
    r"|eor(bt|tb)|(pac|aut|xpac).*"
)


class Access(NamedTuple):
    """A memory operand."""

    data: str  # the operands before it
    address: Address  # with no base if the address is a literal's
    size: int
    displacement: int
    step: int | None = 0  # that it adds to the base; None if that is in the register `by`
    by: int = 0


def access_of(bits: int, word: int) -> Access | None:
    mnemonic, operands = text_of(word)
    if not re.match(r"ld|st|swp|cas", mnemonic):
        return None
    if not (memory := _MEMORY.search(operands)):
        return Access(operands, Address(0, 0, 0), 0, 0)
    data, (inside, ahead, after) = operands[: memory.start()], memory.groups()
    base, index, *_ = *registers_in(inside), 0
    step = effect_of(bits, word).step
    size = step.loaded + step.stored or _general_size(mnemonic, data)
    offset = re.search(r"(?<=, )#([-\w]+)", inside)
    displacement = int(offset[1], 0) if offset else 0
    if inside.endswith("mul vl"):
        displacement *= size // max(data.count("."), 1)
    shift = re.search(r"[a-z] #(\d)", inside)
    address = Address(base, index, 1 << int(shift[1]) if shift else 1)
    if after and not after.startswith("#"):
        return Access(data, address, size, displacement, None, registers_in(after)[0])
    moved = int(after[1:], 0) if after else displacement * bool(ahead)
    return Access(data, address, size, displacement, moved)


def _general_size(mnemonic: str, data: str) -> int:
    each = 8 if mnemonic == "ldrab" else {"b": 1, "h": 2, "w": 4}.get(mnemonic[-1])
    each = each or (4 if data.rpartition(" ")[2].startswith("w") else 8)
    return 2 * each if re.fullmatch(r"(ld|st)(n|[al]?x)?p(sw)?|casp.*", mnemonic) else each


@lru_cache(maxsize=1 << 15)
def dataflow_of(bits: int, code: bytes) -> Dataflow:
    (word,) = words_in(code)
    text, form, access = text_of(word), effect_of(bits, word).form, access_of(bits, word)
    name = text.mnemonic
    sources, results = _moved(name, access.data) if access else _computed(text)
    atomic = bool(re.fullmatch(_ATOMIC, name))
    address = [*access.address[:2], access.by] if access else []
    gathers = any(each >= V0 for each in address)
    jumps = bool(JUMP.fullmatch(name))
    return Dataflow(
        length=LENGTH,
        text=str(text),
        sources=_awaited(sources + [FLAGS] * bool(_READS_FLAGS.fullmatch(name))),
        address_sources=_awaited(address),
        results=_awaited(results + [FLAGS] * bool(_SETS_FLAGS.fullmatch(name))),
        link=None if access else _link(text, form),
        loads=bool(access) and (atomic or name.startswith("ld")),
        stores=bool(access) and (atomic or name.startswith("st")),
        size=access.size if access and not gathers else 0,
        displacement=access.displacement if access else 0,
        vector=form is not None,
        flop_kind=form.flops_key if form else None,
        converts=bool(re.fullmatch(r".*cvt.*|rev(16|32|64|[bh])?", name)) and _swaps_bytes(text),
        gathers=gathers,
        branches=jumps and name != "b",
        jumps=jumps,
        calls=bool(CALL.fullmatch(name) or INDIRECT_JUMP.fullmatch(name)),
        advances=address[0] if access and access.step != 0 and address[0] != SP else 0,
    )


def _awaited(registers: list[int]) -> tuple[int, ...]:
    """Calls and returns only move the stack pointer to and fro, so it is on no chain that lasts."""
    return tuple(each for each in dict.fromkeys(registers) if each not in (0, SP))


def _swaps_bytes(text: Text) -> bool:
    """Reversing larger elements, or a whole SVE vector, is a shuffle."""
    if not text.mnemonic.startswith("rev") or text.mnemonic == "revb":
        return True
    return bool(re.match(r"[xw]|v\d+\.\d+b", text.operands))


def _moved(name: str, data: str) -> tuple[list[int], list[int]]:
    """The sources and the results of a load or a store."""
    first, _, rest = data.partition(", ")
    registers = registers_in(data)
    if re.match(r"stl?x[rp]", name):  # it says whether it succeeded
        return registers_in(rest), registers_in(first)
    if name.startswith("st"):
        return registers, []
    if name.startswith("cas"):
        return registers, registers[: 1 + name.startswith("casp")]
    if re.fullmatch(_ATOMIC, name):
        return registers_in(first), registers_in(rest)
    if data.endswith("/z"):
        return registers[-1:], registers[:-1]
    return registers * data.endswith("]"), registers  # a load of one lane keeps the others


def _computed(text: Text) -> tuple[list[int], list[int]]:
    name, operands = text
    if _NO_RESULT.fullmatch(name):
        return registers_in(operands), []
    first, _, rest = operands.partition(", ")
    results = registers_in(first)
    with_immediate = name in ("orr", "bic") and rest.startswith("#")
    keeps = _UPDATES.fullmatch(name) or "/m" in rest or first.endswith("]") or with_immediate
    return registers_in(rest) + results * bool(keeps), results


def _link(text: Text, form: Form | None) -> Link | None:
    name = text.mnemonic
    if not form:
        if re.fullmatch(r"mov|nop|prf.*|bti|hint", name):
            return None
        if name in ("sdiv", "udiv"):
            return "integer_divide"
        return "integer_multiply" if re.match(r"[su]?m(ul|add|sub|neg)", name) else "integer"
    if name == "fsqrt":
        return "root"
    if "div" in name:
        return "divide" if form.flops_key else "integer_divide"
    if form.flops_key:
        return "add" if re.match(r"f(c?add|sub|abd|max|min)", name) else "multiply"
    registers = registers_in(text.operands)
    copies = re.fullmatch(r"f?mov|movprfx", name) and "[" not in text.operands
    if copies and all(V0 <= each < P0 for each in registers):
        return None
    # A step in the vector unit takes two cycles or more.
    return "integer" if form.label == "sve/scalar" else "shuffle"
