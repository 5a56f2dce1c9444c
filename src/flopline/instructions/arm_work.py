"""The work of a run of AArch64 instructions, by the rules in docs/what-counts.md.

`bits` is the length of an SVE vector.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from flopline.instructions.arm_mnemonics import arithmetic_of
from flopline.instructions.arm_syntax import BYTES, is_string, text_of, words_in
from flopline.instructions.work import UNKNOWN, Form, Step, step_of, total
from flopline.profile.counts import Work


class Effect(NamedTuple):
    """Of one instruction, with all its lanes active."""

    form: Form | None = None
    step: Step = Step()
    governed: bool = False  # a predicate decides its operations or its bytes
    broadcasts: bool = False


_NONE = Effect()
_PRECISIONS = {2: "f16", 4: "f32", 8: "f64"}
# Register numbers and immediates do not change the work, so far fewer shapes than words exist.
_NUMBERS = re.compile(r"(?<=\b[a-z])\d+|#[^,\]]+|(?<=\[)\d+")
_SCALAR = re.compile(r"(?<![\w.])([bhsdq])\b")
_ARRANGED = re.compile(r"\bv\.(\d+)([bhsdq])(?!\[)")
_ELEMENT = re.compile(r"\b[vz]\.\d*([bhsdq])")


def work_of(bits: int, code: bytes) -> Work:
    return total(effect_of(bits, word).step for word in words_in(code))


@cache
def unweighed_work(bits: int, code: bytes) -> Work:
    effects = (effect_of(bits, word) for word in words_in(code))
    return total(
        Step(each.step.label, unknown=1) if each.governed else each.step for each in effects
    )


def broadcast_bytes(bits: int, code: bytes) -> int:
    effects = (effect_of(bits, word) for word in words_in(code))
    return sum(each.step.loaded for each in effects if each.broadcasts)


def mask_lanes(bits: int, code: bytes) -> int:
    effect = effect_of(bits, words_in(code)[0])
    return effect.form.lanes if effect.form and effect.governed else 0


@lru_cache(maxsize=1 << 16)
def effect_of(bits: int, word: int) -> Effect:
    """The architecture's top-level groups tell which unknown words could have done any work."""
    if word & 0x9E000000 == 0x80000000:  # SME, at which the engine stops
        return Effect(step=UNKNOWN)
    is_sve, is_neon = word & 0x1E000000 == 0x04000000, word & 0x0C000000 == 0x0C000000
    if not (is_sve or is_neon) or is_string(word):
        return _NONE
    mnemonic, operands = text_of(word)
    if not mnemonic:
        return Effect(step=UNKNOWN)
    shape = _NUMBERS.sub("", operands)
    return _sve(bits, mnemonic, shape) if is_sve else _neon(mnemonic, shape)


@cache
def _neon(mnemonic: str, shape: str) -> Effect:
    """With scalar floating point."""
    arranged = [(int(count), BYTES[letter]) for count, letter in _ARRANGED.findall(shape)]
    scalars = [BYTES[letter] for letter in _SCALAR.findall(shape)]
    sizes = scalars + [BYTES[letter] for letter in _ELEMENT.findall(shape)]
    widest = max([count * size for count, size in arranged] + [16] * (16 in scalars), default=0)
    width = str(8 * max(widest, 8)) if widest else "scalar"
    lanes = min((count for count, _ in arranged), default=widest // 4 or 1)
    # A reduction makes one scalar of a vector.
    computed = lanes - 1 if arranged and _SCALAR.match(shape) else lanes
    form = _form(mnemonic, f"neon/{width}", lanes, computed, sizes)
    if arranged and not mnemonic.endswith("r"):
        return _effect(form, sum(count * size for count, size in arranged))
    return _effect(form, sum(sizes))  # scalars, single lanes, or one element for each vector


@cache
def _sve(bits: int, mnemonic: str, shape: str) -> Effect:
    if mnemonic.startswith("prf") or not re.search(r"\b[zp]\b", shape):
        return _NONE  # arithmetic on the vector length is general-purpose work
    whole = mnemonic in ("ldr", "str")
    if not re.search(r"(?<![/\w])z\b", shape):  # predicates alone
        return _effect(Form(mnemonic, "sve/scalar", 1, None, 0), bits // 64)
    sizes = [BYTES[letter] for letter in _ELEMENT.findall(shape)] or [4]
    lanes = bits // 8 // max(sizes)
    # A matrix of doubles fills 256 bits, and what is left of the vector is unused.
    computed = lanes - lanes % 4 if mnemonic == "fmmla" else lanes
    form = _form(mnemonic, f"sve/{bits}", lanes, computed, sizes)
    if whole or not mnemonic.startswith(("ld", "st")):
        governed = bool(form.operations and re.search(r"\bp(/[mz])?,", shape))
        return _effect(form, bits // 8)._replace(governed=governed)
    element = BYTES.get(mnemonic[-1], 0)
    if repeated := re.match(r"ld1r([qo]?)", mnemonic):
        moved = {"q": 16, "o": 32}.get(repeated[1], element)
        return _effect(form, moved)._replace(broadcasts=True)
    vectors = shape.partition("}")[0].count("z")
    return _effect(form, vectors * lanes * element)._replace(governed=True)


def _form(mnemonic: str, label: str, lanes: int, computed: int, sizes: list[int]) -> Form:
    """`sizes` are those of its operands' elements."""
    arithmetic = arithmetic_of(mnemonic)
    if arithmetic is None or not sizes:
        return Form(mnemonic, label, lanes, None, None)
    operations = computed * arithmetic.per_lane
    if arithmetic.per_element:
        operations *= max(sizes) // min(sizes)
    if not (arithmetic.floating and operations):
        return Form(mnemonic, label, lanes, None, operations)
    precision = "bf16" if mnemonic.startswith("bf") else _PRECISIONS[min(sizes)]
    return Form(mnemonic, label, lanes, f"{precision}/{label.partition('/')[2]}", operations)


def _effect(form: Form, moved: int) -> Effect:
    """`moved` is its bytes, should it be a load or a store."""
    loads, stores = form.mnemonic.startswith("ld"), form.mnemonic.startswith("st")
    return Effect(form, step_of(form, moved * loads, moved * stores))
