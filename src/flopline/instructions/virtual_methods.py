"""Finds a C++ class hierarchy's methods in a stripped library, through run-time type information.

In the Itanium ABI, a class's type_info points to its name and to those of its bases. Its virtual
table has the offset to the top of the object, a pointer to the type_info, and then the methods.
Each of these pointers has a relocation, which is all that is read here.
"""

from collections import defaultdict

from flopline.instructions.elf import Elf
from flopline.instructions.symbols import demangle

_WORD = 8
# From a type_info: its only base, or the first of several. Each further one is two words on.
_NAME, _ONLY_BASE, _FIRST_BASE, _MOST_BASES = 8, 16, 24, 4


def overriders(elf: Elf, base: bytes, slot: int) -> dict[int, list[str]]:
    """The functions in that slot of the classes below `base`, a mangled name, and those classes.

    A function goes by its link-time address.
    """
    pointers = elf.own_pointers()
    holders: defaultdict[int, list[int]] = defaultdict(list)
    for place, target in pointers.items():
        holders[target].append(place)
    name_at = elf.address_of(elf.data.find(base + b"\0"))
    classes = [place - _NAME for place in holders[name_at]] if name_at else []
    found: defaultdict[int, list[str]] = defaultdict(list)
    for info in classes:
        for place in holders[info]:
            starts = (place - _ONLY_BASE, *range(place - _FIRST_BASE, 0, -2 * _WORD)[:_MOST_BASES])
            if _is_primary_table(elf, pointers, place):
                if function := pointers.get(place + _WORD * (1 + slot)):
                    found[function].append(_class_name(elf, pointers, info))
            elif derived := next((at for at in starts if _class_name(elf, pointers, at)), None):
                classes += [derived] * (derived not in classes)
    return found


def _is_primary_table(elf: Elf, pointers: dict[int, int], place: int) -> bool:
    top = elf.offset_of(place - _WORD)
    return top is not None and place - _WORD not in pointers and not any(elf.view(top, _WORD))


def _class_name(elf: Elf, pointers: dict[int, int], info: int) -> str:
    """Empty if no type_info lies there."""
    at = elf.offset_of(pointers.get(info + _NAME, -1))
    mangled = "_Z" + elf.text_at(at).decode(errors="replace").removeprefix("*") if at else ""
    return "" if (name := demangle(mangled)) == mangled else name
