"""Charges counts and samples to regions and to PyTorch's modules, with all that is inside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.attribution import LEAST_SAMPLES, Key, Measures, split
from flopline.analysis.roofs import Roofs
from flopline.analysis.thread_time import usable_cpus
from flopline.profile.counts import Count, Work
from flopline.profile.model import Profile
from flopline.profile.samples import Sample
from flopline.profile.scopes import Scope

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_MOST_OF_PEAK = 1.25  # a peak that was measured on a busy host can be a little low


@dataclass
class RegionRow:
    name: str
    calls: int
    measures: Measures


@dataclass
class ModuleRow:
    name: str
    type: str
    parent: str | None
    depth: int
    calls: int
    forward: Measures
    backward: Measures


def regions(analysis: Analysis) -> list[RegionRow]:
    """Largest first."""
    measure = _measurer(analysis, lambda scope: scope.regions)
    rows = [RegionRow(*each, measure(each[0])) for each in analysis.profile.regions.items()]
    return sorted(rows, key=lambda row: (-(row.measures.flops or 0), -(row.measures.seconds or 0)))


def modules(analysis: Analysis) -> list[ModuleRow]:
    """Each stands before its children, and those in the order of their first calls."""
    profile = analysis.profile

    def keys(scope: Scope) -> list[tuple[str | None, bool]]:
        """None stands for all modules together."""
        names = _with_holders(profile, scope.modules)
        return [(name, scope.backward) for name in (*names, None) if names]

    measure = _measurer(analysis, keys)
    clocked: defaultdict[str | None, float] = defaultdict(float)
    for each in profile.forward_times:
        for key, _ in keys(Scope() if each.scope is None else profile.scopes[each.scope]):
            clocked[key] += each.seconds
    whole = measure((None, False))
    children = defaultdict(list)
    for name, module in profile.modules.items():
        children[module.parent if module.parent in profile.modules else None].append(name)
    rows, pending = [], [(name, 0) for name in reversed(children[None])]
    while pending:
        name, depth = pending.pop()
        module, passes = profile.modules[name], [measure((name, each)) for each in (False, True)]
        if clocked[name]:
            _divide_time(passes[0], whole, clocked[name], clocked[None])
        rows.append(ModuleRow(name, module.type, module.parent, depth, module.calls, *passes))
        pending += [(child, depth + 1) for child in reversed(children[name])]
    return rows


def _divide_time(part: Measures, whole: Measures, clocked: float, all_clocked: float) -> None:
    """Samples are too few for each of a hundred modules, and clocks include waits for a CPU and
    the engine's time. So samples give the time of all forward passes, and the clocks divide it."""
    part.samples, part.working_samples = whole.samples, whole.working_samples
    if whole.samples < LEAST_SAMPLES:
        part.seconds, part.working_seconds, part.engine_seconds = clocked, clocked, None
        return
    part.seconds, part.working_seconds, part.engine_seconds = (
        each and each * clocked / all_clocked
        for each in (whole.seconds, whole.working_seconds, whole.engine_seconds)
    )


def _with_holders(profile: Profile, names: Iterable[str]) -> set[str]:
    """A container is never called, and nor is a model whose own method calls its parts."""
    found: set[str] = set()
    for name in names:
        at: str | None = name
        while at in profile.modules and at not in found:
            found.add(at)
            at = profile.modules[at].parent
    return found


def _measurer(
    analysis: Analysis, keys_of: Callable[[Scope], Iterable[Key]]
) -> Callable[[Key], Measures]:
    profile = analysis.profile
    counts: defaultdict[Key, list[Count]] = defaultdict(list)
    samples: defaultdict[Key, list[Sample]] = defaultdict(list)
    groups = split(profile.counts or [], analysis.samples, lambda each: each.scope)
    for index, (its_counts, its_samples) in groups.items() if profile.scopes else ():
        if index is None or not (keys := set(keys_of(profile.scopes[index]))):
            continue
        total = Count(None, None, Work())
        for count in its_counts:
            total.add(count)
        for key in keys:
            counts[key].append(total)
            samples[key] += its_samples

    def measure(key: Key) -> Measures:
        measures = Measures()
        measures.add_counts(profile, counts[key])
        measures.add_samples(analysis, samples[key], wall=True)
        return measures

    return measure


def peak_share(analysis: Analysis, measures: Measures) -> float | None:
    """How much of its time the arithmetic would take at this CPU's peak, on the same threads.

    None if it needs more than all of it, which shows that the time is too coarse.
    """
    profile, seconds = analysis.profile, measures.working_seconds
    if not profile.ceilings or not seconds or measures.samples < LEAST_SAMPLES:
        return None
    seconds -= measures.engine_seconds or 0.0
    threads = max(min(measures.threads, int(usable_cpus(profile))), 1)
    least = Roofs(profile.ceilings, threads).arithmetic_seconds(measures)
    return min(least / seconds, 1.0) if least and least < _MOST_OF_PEAK * seconds else None
