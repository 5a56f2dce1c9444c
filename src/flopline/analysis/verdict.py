"""The one sentence that says which instruction set did a run's work."""

from collections.abc import Iterable
from itertools import chain

from flopline import units
from flopline.analysis.library_use import uses, uses_in
from flopline.analysis.selection import Selection, steady, whole
from flopline.instructions.mix import TRACE, Mix
from flopline.instructions.sets import describe, rank, title
from flopline.profile.counts import InstructionKind
from flopline.profile.model import Profile

_LITTLE_SET_UP = 0.9  # the share of the work that is left without it
FULL_WIDTHS = {"avx": "256", "avx2": "256", "avx512": "512"}


def has_instruction_sets(profile: Profile) -> bool:
    measured = profile.engine == "exact" or profile.sampling is not None
    return measured and profile.host is not None and profile.kind in ("run", "isa", "attach")


def is_of_probes(profile: Profile) -> bool:
    return profile.kind == "isa" and not profile.command


def newest_vectors(sets: Iterable[str]) -> str | None:
    """The newest vector set stands for the older ones. Tiles are a unit of their own."""
    return max((name for name in sets if name != "amx"), key=rank, default=None)


def verdict(profile: Profile) -> str:
    mix = whole(profile).mix
    if mix.leading is None:
        seen = "ran" if profile.engine == "exact" else "was sampled"
        return f"No vector or floating-point code {seen}."
    newest = newest_vectors(profile.host.supported if profile.host else ()) or "sse"
    if is_of_probes(profile):
        return f"In small probes, {_by_library(profile)}; this CPU's newest set is {title(newest)}."
    part, opening = whole(profile), ""
    # Importing PyTorch can take more vector instructions than the program that follows.
    if steady(profile).weight and 0 < steady(profile).mix.total < _LITTLE_SET_UP * mix.total:
        part, opening = steady(profile), "Apart from imports and compiling, "
    return f"{opening}{_leaders(part)}; {against_the_cpu(part.mix, newest)}."


def leading_labels(mix: Mix) -> list[InstructionKind]:
    """The commonest kind. One build's loop mixes AVX and AVX2, so these count as one."""
    together = Mix()
    for label, amount in mix.amounts.items():
        together.add({_family(label): amount})
    family = max(together.amounts, key=together.amounts.__getitem__, default=None)
    labels = [label for label in mix.amounts if _family(label) == family]
    most = max((mix.amounts[label] for label in labels), default=0)
    return sorted(label for label in labels if mix.amounts[label] > TRACE * most)


def _family(kind: InstructionKind) -> InstructionKind:
    return kind._replace(instruction_set="avx2") if kind.instruction_set == "avx" else kind


def _in_words(labels: Iterable[InstructionKind], conjunction: str) -> str:
    """Of labels of one width, as in "AVX and AVX2 at 256 bits"."""
    *older, newest = sorted(set(labels))
    name = title(newest.instruction_set)
    names = f" {conjunction} ".join([*(title(each.instruction_set) for each in older), name])
    return describe(newest).replace(name, names)


def _leaders(part: Selection) -> str:
    labels = leading_labels(part.mix)

    def amount(mix: Mix) -> float:
        return sum(mix.amounts.get(label, 0) for label in labels)

    home = max(uses_in(part), key=lambda use: amount(use.part.mix), default=None)
    where = f", chiefly in {home.name}" if home else ""
    share = units.share(amount(part.mix) / part.mix.total)
    return f"{share} of the vector and floating-point work is {_in_words(labels, 'and')}{where}"


def against_the_cpu(mix: Mix, newest: str) -> str:
    leader, width = leading_labels(mix)[-1]
    full = FULL_WIDTHS.get(newest)
    if rank(leader) < rank(newest) and full != "256":
        used = f"does {units.share(mix.sets[newest])}" if newest in mix.sets else "is not used"
        return f"this CPU supports {title(newest)}, which {used}"
    if full is None or width == "tile":
        return "this CPU has no newer vector set"
    # An AVX2 build's additions are plain AVX, and lose nothing by it. So the width decides.
    if width == full:
        return "that is the full width of this CPU" + ", which has no AVX-512" * (full == "256")
    used = f"do {units.share(mix.widths[full])}" if full in mix.widths else "are not used"
    return f"this CPU's {title(newest)} has {full}-bit vectors, which {used}"


def _by_library(profile: Profile) -> str:
    families: dict[InstructionKind, dict[str, list[InstructionKind]]] = {}
    for use in uses(profile):
        if use.adapter and use.name != "glibc" and (labels := leading_labels(use.part.mix)):
            families.setdefault(_family(labels[0]), {})[use.name] = labels
    clauses = [
        f"{_and(list(ran))} ran {_in_words(chain(*ran.values()), 'or')}"
        for ran in families.values()
    ]
    return ", and ".join(clauses) or "no known library was seen at work"


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
