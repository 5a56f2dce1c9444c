"""The order of instruction sets, and how people spell them."""

from flopline.profile.counts import INSTRUCTION_SETS, InstructionKind

_TITLES = {"x87": "x87", "avx512": "AVX-512"}


def rank(instruction_set: str) -> int:
    """Newer sets of one architecture rank higher."""
    return INSTRUCTION_SETS.index(instruction_set) if instruction_set in INSTRUCTION_SETS else -1


def title(instruction_set: str) -> str:
    return _TITLES.get(instruction_set, instruction_set.upper())


def describe(kind: InstructionKind) -> str:
    """In words, as in "AVX2 at 256 bits"."""
    instruction_set, width = kind
    if width == "scalar":
        return f"scalar {title(instruction_set)}"
    return f"{title(instruction_set)} " + ("tiles" if width == "tile" else f"at {width} bits")
