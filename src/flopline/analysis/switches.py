"""Which instruction sets each library chose, what limits them, and the verdict on that."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.library_use import Use, uses_in
from flopline.analysis.selection import Selection
from flopline.instructions.sets import TRACE, Mix, describe, rank, title
from flopline.libraries.adapter import Switch
from flopline.libraries.registry import KNOWN
from flopline.profile.counts import InstructionKind
from flopline.profile.hardware import Host
from flopline.profile.libraries import Libraries, LoadedLibrary, Trial
from flopline.profile.model import Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis


@dataclass(frozen=True)
class Restriction:
    use: Use
    selected: str
    offered: str
    switch: Switch | None  # None when the library's own detection chose
    remedy: str


def limiting_switch(use: Use, libraries: Libraries) -> tuple[Switch, str] | None:
    """The switch that holds this library down, and the set that it allows.

    Libraries ignore what they do not understand, so execution must bear the switch out.
    """
    for switch in use.adapter.switches if use.adapter else ():
        if switch.name in libraries.settings:
            limit = switch.limit(libraries.settings[switch.name], use.library)
            if limit and _stayed_within(use, limit):
                return switch, limit
    return None


def _stayed_within(use: Use, limit: str) -> bool:
    """A little newer code may run all the same: parts of a library can dispatch by themselves."""
    shares, selected = use.dispatched.sets, use.library.selected
    beyond = sum(share for name, share in shares.items() if rank(name) > rank(limit))
    return bool(shares or selected) and beyond < 0.1 and rank(selected or "") <= rank(limit)


def selected_set(use: Use, libraries: Libraries) -> str | None:
    limited = limiting_switch(use, libraries)
    return use.library.selected or (limited[1] if limited else None)


def restrictions(analysis: Analysis) -> list[Restriction]:
    libraries = analysis.profile.libraries
    if libraries is None or libraries.widest is None:
        return []
    suspects = [each for use in analysis.hot_library_uses for each in use.suspects()]
    return [found for use in suspects if (found := _restriction(use, libraries))]


def _restriction(use: Use, libraries: Libraries) -> Restriction | None:
    library, adapter = use.library, KNOWN[use.library.name]
    offered = libraries.widest or ""
    if library.compiled and adapter.dispatches and not adapter.jit:
        offered = min(offered, library.compiled[-1], key=rank)
    selected = selected_set(use, libraries)
    if selected is None or rank(selected) >= rank(offered) or not use.part.mix.total:
        return None
    if limited := limiting_switch(use, libraries):
        switch = limited[0]
        undo = f"Remove the option {switch.name}" if switch.carriers else f"Unset {switch.name}"
        remedy = f"{undo}, so that {library.name} chooses for this CPU."
        return Restriction(use, selected, offered, switch, remedy)
    # Nobody asked for this, and the remedy is more trouble, so it has to cost real time.
    costly = use.part.profile.sampling is None or use.part.time_share >= 0.1
    if costly and _stayed_within(use, selected):
        upgrade = adapter.upgrade(library, libraries)
        return Restriction(use, selected, offered, None, upgrade) if upgrade else None
    return None


# An AVX2 build's additions are plain AVX.
_SIGNS = {"avx2": {"avx", "avx2"}}


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    mix: Mix  # of the switched library
    took_effect: bool | None  # None when no sample found that library at work
    seconds: float | None  # the median; None if the target failed
    speedup: float | None  # over the run with no switch

    @property
    def executed(self) -> InstructionKind | None:
        return self.mix.leading


def outcomes(trials: list[Trial]) -> list[Outcome]:
    baseline = next((_seconds(trial) for trial in trials if trial.library is None), None)
    found = []
    for trial in trials:
        mix = Mix()
        for library, amounts in trial.sampled.items():
            if trial.library in (None, library):
                mix.add(Mix.from_keys(amounts).amounts)
        took_effect = None
        if trial.loaded and not trial.exit_status:
            took_effect = trial.loaded == trial.asked
        elif trial.asked and mix.newest and not trial.exit_status:
            took_effect = mix.newest in _SIGNS.get(trial.asked, {trial.asked})
        seconds = _seconds(trial)
        speedup = baseline / seconds if baseline and seconds else None
        found.append(Outcome(trial, mix, took_effect, seconds, speedup))
    return found


def _seconds(trial: Trial) -> float | None:
    return median(trial.seconds) if trial.seconds and not trial.exit_status else None


def switchable(analysis: Analysis) -> list[LoadedLibrary]:
    """The known libraries that did enough of the run's vector work for their switches to matter."""
    total = sum(use.part.mix.total for use in analysis.hot_library_uses)
    return [
        suspect.library
        for use in analysis.hot_library_uses
        if use.part.mix.total > 0.05 * total or use.part.flops_share > 0.05
        for suspect in use.suspects()
    ]


def executed_by_library(analysis: Analysis) -> dict[str, dict[InstructionKind, float]]:
    mixes: dict[str, Mix] = {}
    for use in analysis.hot_library_uses:
        for suspect in use.suspects() or [use]:
            mixes.setdefault(suspect.library.name, Mix()).add(use.dispatched.amounts)
    return {name: mix.amounts for name, mix in mixes.items() if mix.total}


_LITTLE_SET_UP = 0.9  # the share of the work that is left without it
_FULL_WIDTHS = {"avx": "256", "avx2": "256", "avx512": "512", "neon": "128"}
_WORTH_WIDENING = 1.5  # times the peak


def has_instruction_sets(profile: Profile) -> bool:
    measured = profile.engine == "exact" or profile.sampling is not None
    return measured and profile.host is not None and profile.kind in ("run", "isa", "attach")


def is_of_probes(profile: Profile) -> bool:
    return profile.kind == "isa" and not profile.command


def newest_vectors(sets: Iterable[str]) -> str | None:
    """The newest vector set stands for the older ones. Tiles are a unit of their own."""
    return max((name for name in sets if name != "amx"), key=rank, default=None)


def _newest(host: Host | None) -> str:
    return newest_vectors(host.supported if host else ()) or "sse"


def _full_width(host: Host | None, instruction_set: str) -> str | None:
    if instruction_set == "sve" and host and host.sve_bits:
        return str(host.sve_bits)
    return _FULL_WIDTHS.get(instruction_set)


def vectors_on_offer(profile: Profile) -> InstructionKind | None:
    """The widest that a loop can gain from. Many CPUs do no more with SVE than with NEON."""
    newest = _newest(profile.host)
    width = _full_width(profile.host, newest)
    if newest == "sve":
        peaks = profile.ceilings.one_core.peak_flops["f64"] if profile.ceilings else {}
        if peaks.get(width or "", 0) < _WORTH_WIDENING * peaks.get("128", 1):
            return InstructionKind("neon", "128")
    return InstructionKind(newest, width) if width else None


def verdict(analysis: Analysis) -> str:
    profile = analysis.profile
    mix = analysis.whole.mix
    if mix.leading is None:
        seen = "ran" if profile.engine == "exact" else "was sampled"
        return f"No vector or floating-point code {seen}."
    newest = _newest(profile.host)
    if is_of_probes(profile):
        return (
            f"In small probes, {_by_library(analysis)}; this CPU's newest set is {title(newest)}."
        )
    part, opening = analysis.whole, ""
    # Importing PyTorch can take more vector instructions than the program that follows.
    if analysis.steady.weight and 0 < analysis.steady.mix.total < _LITTLE_SET_UP * mix.total:
        part, opening = analysis.steady, "Apart from imports and compiling, "
    return f"{opening}{_leaders(part)}; {against_the_cpu(part.mix, profile.host)}."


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


def against_the_cpu(mix: Mix, host: Host | None) -> str:
    (leader, width), newest = leading_labels(mix)[-1], _newest(host)
    full, ends_at_avx = _full_width(host, newest), newest in ("avx", "avx2")
    as_wide = leader == "neon" and width == full
    if rank(leader) < rank(newest) and not ends_at_avx and not as_wide:
        used = f"does {units.share(mix.sets[newest])}" if newest in mix.sets else "is not used"
        return f"this CPU supports {title(newest)}, which {used}"
    if full is None or width == "tile":
        return "this CPU has no newer vector set"
    # An AVX2 build's additions are plain AVX, and lose nothing by it. So the width decides.
    if width == full:
        return "that is the full width of this CPU" + ", which has no AVX-512" * ends_at_avx
    used = f"do {units.share(mix.widths[full])}" if full in mix.widths else "are not used"
    return f"this CPU's {title(newest)} has {full}-bit vectors, which {used}"


def _by_library(analysis: Analysis) -> str:
    families: dict[InstructionKind, dict[str, list[InstructionKind]]] = {}
    for use in analysis.library_uses:
        if use.adapter and use.name != "glibc" and (labels := leading_labels(use.part.mix)):
            families.setdefault(_family(labels[0]), {})[use.name] = labels
    clauses = [
        f"{_and(list(ran))} ran {_in_words(chain(*ran.values()), 'or')}"
        for ran in families.values()
    ]
    return ", and ".join(clauses) or "no known library was seen at work"


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
