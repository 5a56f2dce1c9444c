"""An x86-64 instruction as Capstone writes it, and the parts of that text.

Capstone's own details of operands are wrong for many vector instructions, so they are not used.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

_GENERAL = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]
_WHOLE = [
    *(f"r{name}" for name in _GENERAL),
    *(f"r{number}" for number in range(8, 16)),
    *(f"zmm{number}" for number in range(32)),
    "rip",
]
Register = IntEnum("Register", [name.upper() for name in _WHOLE])  # type: ignore[misc]

# Each register's name, with the number of the whole register that it is part of.
_NUMBERS = {name: number for number, name in enumerate(_WHOLE, 1)}
for _name in _GENERAL:
    _parts = [_name, f"e{_name}", _name.rstrip("x") + "l", _name.replace("x", "h")]
    _NUMBERS |= dict.fromkeys(_parts, _NUMBERS[f"r{_name}"])
_NUMBERS |= {f"r{n}{part}": _NUMBERS[f"r{n}"] for n in range(8, 16) for part in "dwb"}
_NUMBERS |= {f"{part}mm{n}": _NUMBERS[f"zmm{n}"] for n in range(32) for part in "xy"}
_NUMBERS |= {"eip": _NUMBERS["rip"], "riz": 0, "eiz": 0, "": 0}

_BYTES = {
    "byte": 1, "word": 2, "dword": 4, "qword": 8, "xword": 10, "tbyte": 10,
    "xmmword": 16, "ymmword": 32, "zmmword": 64,
}  # fmt: skip
_MEMORY = re.compile(r"(?:(\w+) )?(?:ptr )?(?:(\w+):)?\[(.*)\](?:\{1to(\d+)\})?")
_DECORATION = re.compile(r" ?\{(k\d|z)\}|, \{[a-z-]*sae\}")
_SPELLINGS = ((r"movabs", "mov"), (r"(v?cmp)\w+([ps][sd])", r"\1\2"))


def number_of(register: str) -> int:
    return _NUMBERS.setdefault(register, len(_NUMBERS))


class Memory(NamedTuple):
    size: int = 0  # of one element, if that is broadcast
    copies: int = 0  # that a broadcast makes
    segment: str = ""
    base: str = ""
    scaled: str = ""  # the index
    scale: int = 1
    displacement: int = 0


Operand = str | int | Memory  # a string names a register


class Text(NamedTuple):
    prefixes: list[str]
    mnemonic: str
    operands: list[Operand]
    mask: str  # its register, if any
    zeroes: bool  # the lanes that the mask turns off


@lru_cache(maxsize=1 << 16)
def parse(words: str, operands: str) -> Text:
    *prefixes, mnemonic = words.split()
    for written, usual in _SPELLINGS:
        if found := re.fullmatch(written, mnemonic):
            mnemonic = found.expand(usual)
    mask = next(iter(re.findall(r"\{(k\d)\}", operands)), "")
    parts = filter(None, _DECORATION.sub("", operands).split(", "))
    return Text(prefixes, mnemonic, list(map(_operand, parts)), mask, "{z}" in operands)


def _operand(text: str) -> Operand:
    if not (found := _MEMORY.fullmatch(text)):
        return int(text, 0) if text[0] in "-0123456789" else text
    memory = Memory(_BYTES.get(found[1], 0), int(found[4] or 0), found[2] or "")
    for term in found[3].replace(" - ", " + -").split(" + "):
        name, _, scale = term.partition("*")
        if not name[0].isalpha():
            memory = memory._replace(displacement=int(name, 0))
        elif scale or memory.base or "mm" in name:
            memory = memory._replace(scaled=name, scale=int(scale or 1))
        else:
            memory = memory._replace(base=name)
    return memory
