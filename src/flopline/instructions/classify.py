"""Tells which instruction set, at which width, the code around a sampled address runs.

One sampled instruction says little: samples skid, and gather on loads and branches. The loop that
holds it says what the processor was working on.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

from flopline.instructions.decoders import ARCHITECTURES, Decoded, decoder_for
from flopline.instructions.elf import open_elf
from flopline.instructions.sets import Mix

REACH = 2048  # bytes on each side of an address that are worth reading
_LONGEST = 15  # bytes of an instruction
_STRAIGHT_RUN = 32  # instructions to judge by when no loop is found
_LEAST_SHARE = 0.2  # a few vector moves do not make general-purpose code vector code


Decode = Callable[[bytes, int], Iterator[Decoded]]


def classify(code: bytes, offset: int, architecture: str | None = None) -> str | None:
    """The "set/width" around the instruction at `code[offset]`; None for general-purpose code."""
    architecture = architecture or os.uname().machine
    if architecture not in ARCHITECTURES or not 0 <= offset < len(code):
        return None
    around = _loop_around(decoder_for(architecture).decode, code, offset)
    labels = Counter(instruction.label for instruction in around if instruction.label)
    if not labels or labels.total() < _LEAST_SHARE * len(around):
        return None
    return str(Mix.from_keys(labels).leading)


@lru_cache(maxsize=1 << 16)
def classify_in_file(path: str, file_offset: int) -> str | None:
    elf = open_elf(path)
    if elf is None or elf.architecture is None:
        return None
    start = max(0, file_offset - REACH)
    return classify(elf.data[start : file_offset + REACH], file_offset - start, elf.architecture)


def repeats_in_file(path: str, file_offset: int) -> bool:
    """Whether the instruction there is one like `rep movsb`, which a sample can interrupt."""
    elf = open_elf(path)
    if elf is None or elf.architecture is None:
        return False
    return decoder_for(elf.architecture).repeats(elf.data[file_offset : file_offset + _LONGEST])


def _loop_around(decode: Decode, code: bytes, offset: int) -> list[Decoded]:
    """The innermost loop that holds `offset`, or else the straight run that starts there."""
    ahead: list[Decoded] = []
    for instruction in decode(code, offset):
        ahead.append(instruction)
        if instruction.target is not None and 0 <= instruction.target <= offset:
            behind = []
            for earlier in decode(code, instruction.target):
                if earlier.offset >= offset:
                    break
                behind.append(earlier)
            return behind + ahead
        if not instruction.falls_through:
            break
    return ahead[:_STRAIGHT_RUN]
