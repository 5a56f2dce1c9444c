"""Follows AArch64 code: its branches, and the data that it is about to load or store.

`bits` is the length of an SVE vector.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile

from flopline.instructions.arm_dataflow import access_of, dataflow_of
from flopline.instructions.arm_syntax import (
    CALL,
    END,
    LENGTH,
    SP,
    X0,
    is_string,
    target_of,
    text_of,
    words_in,
)
from flopline.instructions.arm_work import effect_of
from flopline.instructions.decoders import Decoded, Operand


def decode(bits: int, code: bytes, offset: int) -> Iterator[Decoded]:
    for number, word in enumerate(words_in(code[offset:])):
        at, name = offset + LENGTH * number, text_of(word).mnemonic
        label = effect_of(bits, word).step.label if name else None
        yield Decoded(at, label, target_of(word, at), not END.fullmatch(name), bool(name))


def label_at(bits: int, code: bytes, offset: int) -> str | None:
    return next((instruction.label for instruction in decode(bits, code, offset)), None)


def labels_in(bits: int, code: bytes) -> set[str]:
    sound = takewhile(lambda instruction: instruction.valid, decode(bits, code, 0))
    return {instruction.label for instruction in sound if instruction.label}


def repeats(code: bytes) -> bool:
    return any(map(is_string, words_in(code[:LENGTH])))


def ends_with_call(code: bytes) -> bool:
    return any(CALL.fullmatch(text_of(word).mnemonic) for word in words_in(code[-LENGTH:]))


@lru_cache(maxsize=4096)
def first_operand(bits: int, code: bytes) -> Operand | None:
    """A sample has x0 to x30. What the stack pointer reaches is always cached."""
    known = set(range(X0, SP))
    for word in words_in(code):
        name = text_of(word).mnemonic
        if END.fullmatch(name) or CALL.fullmatch(name):
            break
        flow, access = dataflow_of(bits, word.to_bytes(LENGTH, "little")), access_of(bits, word)
        if flow.vector and access:
            base, index, scale = access.address
            if base in known and (not index or index in known):
                return base - X0, (index or base) - X0, scale * bool(index), access.displacement
        elif flow.loads or not set(flow.results) & set(flow.sources):  # more than a loop's step
            known -= set(flow.results)
    return None
