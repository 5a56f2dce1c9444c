"""What each library selected, which switch held it down, and what `isa --try` showed."""

from dataclasses import dataclass
from statistics import median

from flopline.analysis.library_use import Use, hot_uses
from flopline.analysis.once import once
from flopline.instructions.mix import Mix
from flopline.instructions.sets import rank
from flopline.libraries.adapter import Switch
from flopline.libraries.registry import KNOWN
from flopline.profile.counts import InstructionKind
from flopline.profile.libraries import Libraries, LoadedLibrary, Trial
from flopline.profile.model import Profile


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


@once
def restrictions(profile: Profile) -> list[Restriction]:
    libraries = profile.libraries
    if libraries is None or libraries.widest is None:
        return []
    suspects = [each for use in hot_uses(profile) for each in use.suspects()]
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
        if trial.asked and mix.newest and not trial.exit_status:
            took_effect = mix.newest in _SIGNS.get(trial.asked, {trial.asked})
        seconds = _seconds(trial)
        speedup = baseline / seconds if baseline and seconds else None
        found.append(Outcome(trial, mix, took_effect, seconds, speedup))
    return found


def _seconds(trial: Trial) -> float | None:
    return median(trial.seconds) if trial.seconds and not trial.exit_status else None


def switchable(profile: Profile) -> list[LoadedLibrary]:
    """The known libraries that did enough of the run's vector work for their switches to matter."""
    total = sum(use.part.mix.total for use in hot_uses(profile))
    return [
        suspect.library
        for use in hot_uses(profile)
        if use.part.mix.total > 0.05 * total or use.part.flops_share > 0.05
        for suspect in use.suspects()
    ]


@once
def executed_by_library(profile: Profile) -> dict[str, dict[InstructionKind, float]]:
    mixes: dict[str, Mix] = {}
    for use in hot_uses(profile):
        for suspect in use.suspects() or [use]:
            mixes.setdefault(suspect.library.name, Mix()).add(use.dispatched.amounts)
    return {name: mix.amounts for name, mix in mixes.items() if mix.total}
