"""What each native library executed: by instruction set, function and line."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.selection import Selection
from flopline.instructions.sets import Mix
from flopline.libraries.adapter import Adapter
from flopline.libraries.registry import KNOWN, jit_makers
from flopline.profile.code import FLOPLINE, JIT, KERNEL, Function
from flopline.profile.libraries import Libraries, LoadedLibrary
from flopline.profile.model import Profile

if TYPE_CHECKING:
    from flopline.analysis import Analysis


_UNNAMED = re.compile(re.escape(JIT))
_EXTENSION = re.compile(r"-packages/(\w+)/(?:\w+/)*(\w+)\.(?:cpython-[^/]*|abi3)\.so$")


def libraries_of(profile: Profile) -> Libraries:
    return profile.libraries or Libraries()


@dataclass
class Use:
    library: LoadedLibrary
    part: Selection

    @property
    def adapter(self) -> Adapter | None:
        return KNOWN.get(self.library.name)

    @property
    def name(self) -> str:
        """An installed extension module goes by its package, not by its long file name."""
        module = _EXTENSION.search(self.library.files[0]) if not self.adapter else None
        return f"{module[1]} ({module[2]})" if module else self.library.name

    @property
    def is_interpreter(self) -> bool:
        return self.library.name.startswith(("python", "libpython"))

    @property
    def is_unclaimed_jit(self) -> bool:
        return self.library.files == [JIT]

    @property
    def is_generated(self) -> bool:
        return self.is_unclaimed_jit or (self.adapter is not None and self.adapter.jit)

    @property
    def dispatched(self) -> Mix:
        """The work that its switches govern: of a compiler, only what it generated."""
        if self.is_generated:
            mix = Mix()
            for function, part in self.part.by_function().items():
                if not function.library.startswith("/"):
                    mix.add(part.mix.amounts)
            if mix.total:
                return mix
        return self.part.mix

    def suspects(self) -> list[Use]:
        """This work, once for each known library that may have done it."""
        if self.is_unclaimed_jit:
            makers = jit_makers(libraries_of(self.part.profile).loaded)
            return [Use(maker, self.part) for maker in makers]
        return [self] if self.adapter else []

    @property
    def threads(self) -> int | None:
        """The most threads of one process that did its work."""
        profile = self.part.profile
        counted = max(
            self.part.counts, key=lambda c: sum(c.work.instructions.values()), default=None
        )
        if counted:
            return counted.threads
        files = {function.library for function in self.part.by_function()}
        sampled = profile.sampling.threads if profile.sampling else {}
        return max((sampled[file] for file in files if file in sampled), default=None)


def uses(analysis: Analysis) -> list[Use]:
    """Each library that is known or that did vector work; the one that did most first."""
    found = uses_in(analysis.whole)
    shown = [use for use in found if use.adapter or use.library.compiled or use.part.mix.total]
    return sorted(shown, key=lambda use: -use.part.mix.total)


def hot_uses(analysis: Analysis) -> list[Use]:
    """The libraries that matter to the run, without what they did for imports and compilers."""
    found = [use for use in uses_in(analysis.steady) if use.part.weight >= 0.05]
    return sorted(found, key=lambda use: -use.part.weight)


def uses_in(part: Selection) -> list[Use]:
    libraries, owners = part.analysis.function_owners
    parts = part.split(lambda record: None if record.function is None else owners[record.function])
    return [
        Use(each, parts.get(index, Selection(part.analysis)))
        for index, each in enumerate(libraries)
    ]


def function_owners(profile: Profile) -> tuple[list[LoadedLibrary], list[int | None]]:
    """The libraries, and for each function the index of the one that it belongs to."""
    libraries = list(libraries_of(profile).loaded)
    claims: dict[str, list[tuple[re.Pattern[str] | None, int]]] = defaultdict(list)
    for index, library in enumerate(libraries):
        adapter = KNOWN.get(library.name)
        for file in library.files:
            if adapter and adapter.functions and re.search(adapter.hosts or "$^", file):
                claims[file].insert(0, (re.compile(adapter.functions), index))
            else:
                claims[file].append((None, index))
    makers = jit_makers(libraries)
    for maker in makers:
        if names := KNOWN[maker.name].functions:
            claims[JIT].append((re.compile(names), libraries.index(maker)))
    # Other generated code does not say who made it. If two could have, it gets its own row.
    generated = [each.name for each in profile.functions if each.library == JIT]
    silent = [each for each in makers if not _named_its_code(KNOWN[each.name], generated)]
    if len(silent) == 1:
        claims[JIT].append((_UNNAMED, libraries.index(silent[0])))
    if len(makers) == 1:
        claims[JIT].append((None, libraries.index(makers[0])))

    def owner(function: Function) -> int | None:
        if function.library in (FLOPLINE, KERNEL):
            return None
        for pattern, index in claims[function.library]:
            if pattern is None or pattern.match(function.name):
                return index
        libraries.append(LoadedLibrary(os.path.basename(function.library), [function.library]))
        claims[function.library].append((None, len(libraries) - 1))
        return len(libraries) - 1

    return libraries, [owner(function) for function in profile.functions]


def _named_its_code(adapter: Adapter, names: list[str]) -> bool:
    return adapter.names_all_code and any(re.match(adapter.functions or "", n) for n in names)


def fallback_products(analysis: Analysis) -> dict[Function, Selection]:
    return {
        function: part
        for use in analysis.hot_library_uses
        if use.adapter and (pattern := use.adapter.fallback_products)
        for function, part in use.part.by_function().items()
        if re.search(pattern, function.name) or _is_inlined_fallback(function, part)
    }


def _is_inlined_fallback(function: Function, part: Selection) -> bool:
    """NumPy's `DOUBLE_matmul` calls BLAS or the plain loop, which some builds inline into it.

    It does arithmetic of its own only then. Without counts, most of the run must be in it.
    """
    if not re.fullmatch(r"C?(FLOAT|DOUBLE)_matmul", function.name):
        return False
    return bool(part.measures.flops) if part.profile.engine == "exact" else part.time_share > 0.5
