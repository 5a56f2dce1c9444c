"""Instruction sets: their order, their spelling, and mixes of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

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


# Less than this of a set is incidental: a copy routine, say, that dispatches by itself.
TRACE = 0.02


@dataclass
class Mix:
    amounts: dict[InstructionKind, float] = field(default_factory=dict)

    @staticmethod
    def from_keys(amounts: Mapping[str, float]) -> "Mix":
        """From amounts as a profile holds them."""
        return Mix({InstructionKind.from_key(key): amount for key, amount in amounts.items()})

    def add(self, amounts: Mapping[InstructionKind, float]) -> None:
        for kind, amount in amounts.items():
            self.amounts[kind] = self.amounts.get(kind, 0) + amount

    @property
    def total(self) -> float:
        return sum(self.amounts.values())

    @property
    def sets(self) -> dict[str, float]:
        """Shares, largest first."""
        return self._shares(lambda kind: kind.instruction_set)

    @property
    def widths(self) -> dict[str, float]:
        return self._shares(lambda kind: kind.width)

    @property
    def leading(self) -> InstructionKind | None:
        """The commonest set at its commonest width."""
        leader = next(iter(self.sets), None)
        kinds = [kind for kind in self.amounts if kind.instruction_set == leader]
        return max(kinds, key=self.amounts.__getitem__, default=None)

    @property
    def newest(self) -> str | None:
        """The newest set that did more than a trace of the work."""
        used = [name for name, share in self.sets.items() if share >= TRACE]
        return max(used, key=rank, default=None)

    def _shares(self, key_of: Callable[[InstructionKind], str]) -> dict[str, float]:
        sums: dict[str, float] = {}
        for kind, amount in self.amounts.items():
            if amount > 0:
                key = key_of(kind)
                sums[key] = sums.get(key, 0) + amount
        total = sum(sums.values())
        order = sorted(sums, key=lambda key: (sums[key], rank(key)), reverse=True)
        return {key: sums[key] / total for key in order}
