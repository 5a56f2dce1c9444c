"""Charges counts and samples to regions and to PyTorch's modules, with all that is inside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.attribution import LEAST_SAMPLES, Key, Measures, split
from flopline.analysis.roofs import Roofs
from flopline.analysis.thread_time import usable_cpus
from flopline.profile.counts import Count
from flopline.profile.model import Profile
from flopline.profile.samples import Sample
from flopline.profile.scopes import Scope

if TYPE_CHECKING:
    from flopline.analysis import Analysis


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

    def keys(scope: Scope) -> Iterable[tuple[str, bool]]:
        return ((name, scope.backward) for name in _with_holders(profile, scope.modules))

    measure = _measurer(analysis, keys)
    children = defaultdict(list)
    for name, module in profile.modules.items():
        children[module.parent if module.parent in profile.modules else None].append(name)
    rows, pending = [], [(name, 0) for name in reversed(children[None])]
    while pending:
        name, depth = pending.pop()
        module, passes = profile.modules[name], (measure((name, each)) for each in (False, True))
        rows.append(ModuleRow(name, module.type, module.parent, depth, module.calls, *passes))
        pending += [(child, depth + 1) for child in reversed(children[name])]
    return rows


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
        for key in () if index is None else set(keys_of(profile.scopes[index])):
            counts[key] += its_counts
            samples[key] += its_samples

    def measure(key: Key) -> Measures:
        measures = Measures()
        measures.add_counts(profile, counts[key])
        measures.add_samples(analysis, samples[key], wall=True)
        return measures

    return measure


def peak_share(analysis: Analysis, measures: Measures) -> float | None:
    """How much of its time the arithmetic would take at this CPU's peak, on the same threads."""
    profile, seconds = analysis.profile, measures.working_seconds
    if not profile.ceilings or not seconds or measures.working_samples < LEAST_SAMPLES:
        return None
    seconds -= measures.engine_seconds or 0.0
    threads = max(min(measures.threads, int(usable_cpus(profile))), 1)
    least = Roofs(profile.ceilings, threads).arithmetic_seconds(measures)
    return min(least / seconds, 1.0) if least and seconds > 0 else None
