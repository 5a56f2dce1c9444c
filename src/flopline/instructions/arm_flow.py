"""Decodes AArch64 code as far as finding loops needs."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

from capstone import CS_ARCH_ARM64, CS_MODE_ARM, Cs

from flopline.instructions.classify import Decoded

_JUMP = re.compile(r"b|bc?\..*|[ct]bn?z")
_END = re.compile(r"b|br.*|ret.*|udf")
_SVE = re.compile(r"\b[zp]\d+\b")
_NEON = re.compile(r"\bq\d+\b|\bv\d+\.\d")
_SCALAR = re.compile(r"\b[bhsdv]\d+\b")
_DATA = ".byte"  # what Capstone calls a word that it cannot decode
_disassembler = Cs(CS_ARCH_ARM64, CS_MODE_ARM)
_disassembler.skipdata = True


@cache
def _sve_width() -> str:
    """SVE code does not hold its width: it runs at the length that the kernel sets."""
    try:
        return str(8 * int(Path("/proc/sys/abi/sve_default_vector_length").read_text()))
    except OSError:
        return "128"  # the least that the architecture allows


def _label(operands: str) -> str | None:
    if _SVE.search(operands):
        return f"sve/{_sve_width()}"
    if _NEON.search(operands):
        return "neon/128"
    return "neon/scalar" if _SCALAR.search(operands) else None


def decode(code: bytes, offset: int) -> Iterator[Decoded]:
    for at, _, mnemonic, operands in _disassembler.disasm_lite(code[offset:], offset):
        target = int(operands.rpartition("#")[2], 0) if _JUMP.fullmatch(mnemonic) else None
        yield Decoded(at, _label(operands), target, not _END.fullmatch(mnemonic), mnemonic != _DATA)


def label_at(code: bytes, offset: int) -> str | None:
    return next((instruction.label for instruction in decode(code, offset)), None)


def labels_in(code: bytes) -> set[str]:
    """Of the instructions before the first invalid one."""
    sound = takewhile(lambda instruction: instruction.valid, decode(code, 0))
    return {instruction.label for instruction in sound if instruction.label}
