"""An AArch64 instruction as Capstone writes it, and the parts of that text."""

import re
import struct
import threading
from functools import lru_cache
from typing import NamedTuple

from capstone import CS_ARCH_ARM64, CS_MODE_ARM, Cs

LENGTH = 4  # of every instruction
BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "q": 16}  # by the letter for an element

# Registers are numbered from 1, in this order. The zero register has no number.
X0, SP, V0, P0 = 1, 32, 33, 65
_FIRST = {"x": X0, "w": X0, "p": P0} | dict.fromkeys("bhsdqvz", V0)
_REGISTER = re.compile(r"\b([xwbhsdqvzp])(\d+)\b|\bw?sp\b")

_disassembler = Cs(CS_ARCH_ARM64, CS_MODE_ARM)
_lock = threading.Lock()  # the handle has state, and ctypes lets go of the GIL


class Text(NamedTuple):
    mnemonic: str  # empty for a word that Capstone does not know
    operands: str

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.operands}".strip()

    @property
    def number(self) -> int:
        """Its last operand, which is an integer."""
        return int(self.operands.rpartition("#")[2], 0)


def words_in(code: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(code) // LENGTH}I", code)


@lru_cache(maxsize=1 << 16)
def text_of(word: int, address: int = 0) -> Text:
    with _lock:
        found = list(_disassembler.disasm_lite(word.to_bytes(LENGTH, "little"), address))
    return Text(*found[0][2:]) if found else Text("", "")


def registers_in(operands: str) -> list[int]:
    return [
        _FIRST[letter] + int(number) if letter else SP
        for letter, number in _REGISTER.findall(operands)
    ]


CALL = re.compile(r"bl|blr(a[ab]z?)?")
JUMP = re.compile(r"b|bc?\..*|[ct]bn?z")  # to a fixed place
INDIRECT_JUMP = re.compile(r"br(a[ab]z?)?")
END = re.compile(rf"b|{INDIRECT_JUMP.pattern}|ret(a[ab])?|udf|brk")  # never goes on


def is_string(word: int) -> bool:
    """Whether it is one of those that copy or set a range of memory, such as `cpyp`."""
    return word & 0x3B200C00 == 0x19000400


def target_of(word: int, address: int) -> int | None:
    """Of a direct jump."""
    text = text_of(word)
    return (
        address + (text.number + 2**63) % 2**64 - 2**63 if JUMP.fullmatch(text.mnemonic) else None
    )
