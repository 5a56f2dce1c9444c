"""Gives each sample its site: its line in compiled code, under the native calls that led there."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from flopline.capture.compiled.jit_objects import Extent, Spot
from flopline.capture.compiled.native_stacks import Unwinder
from flopline.capture.compiled.reader import MOST_FUNCTIONS, CodeReader
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.stack_rings import StackCopy
from flopline.capture.sampling.threads import ThreadState
from flopline.profile.code import Function
from flopline.profile.compiled import Site
from flopline.profile.lines import set_up_stacks

if TYPE_CHECKING:
    from flopline.capture.sampling.results import Symbolizer

# A library's function gets a listing if it has this share of the samples, and is not huge.
_LIBRARY_SHARE, _LEAST_SAMPLES, _LARGEST_OF_LIBRARY = 0.1, 10, 1 << 15

_Callee = tuple[int | None, bool, Function | None]  # a Python stack, whether a worker, a function


class SampleSites:
    def __init__(
        self, reader: CodeReader, names: dict[WatchedProcess, Symbolizer], copies: list[StackCopy]
    ) -> None:
        self._reader, self._names = reader, names
        for routine in reader.builder.profile.routines:  # those of an earlier pass
            for each in routine.instructions:
                each.samples = 0
            for loop in routine.loops:
                loop.samples = 0
        self._chosen = self._choose()
        self._callers: defaultdict[_Callee, Counter[int | None]] = defaultdict(Counter)
        self._dealt: defaultdict[_Callee, Counter[int | None]] = defaultdict(Counter)
        self._sites: dict[tuple[Spot, int | None], int] = {}
        self._room = MOST_FUNCTIONS
        unwinders = {process: Unwinder(name.spot) for process, name in names.items()}
        starting = set_up_stacks(reader.builder.profile)  # costly to unwind, and not the user's
        for copy in copies:
            if copy.stack not in starting:
                self._add_copy(copy, unwinders[copy.process])

    def _choose(self) -> set[Extent]:
        seen: Counter[Extent | None] = Counter()
        for process, name in self._names.items():
            for thread in (*process.past_threads, *process.threads.values()):
                for state, samples in thread.samples.items():
                    spot = name.spot(state.place) if name.is_native(state.place) else None
                    seen[spot[0] if spot else None] += samples * (state.place[0] > 0)
        least = max(_LIBRARY_SHARE * seen.total(), _LEAST_SAMPLES)
        wanted = [
            extent
            for extent, samples in seen.most_common()
            if extent
            if self._reader.is_own(extent)
            or (samples >= least and len(extent.addresses) <= _LARGEST_OF_LIBRARY)
        ]
        generated = [each for each in wanted if not each.file]  # each process has its own copy
        return {*wanted[:MOST_FUNCTIONS], *generated}

    def _add_copy(self, copy: StackCopy, unwinder: Unwinder) -> None:
        name = self._names[copy.process]
        place = copy.address, copy.space.find(copy.address)
        leaf = name(place)
        # The engine's own instructions may have moved the stack pointer.
        if leaf.added or not (name.is_native(place) or self._may_serve_own_code(copy, leaf.state)):
            return
        in_file = leaf.function and leaf.function.library.startswith("/")
        callers = unwinder.callers(copy, leaf.function if in_file else None)
        while callers and callers[-1][0].function.library in copy.process.interpreters:
            callers.pop()
        site = None
        for spot in reversed(callers):
            if (spot, site) not in self._sites:
                self._sites[spot, site] = self._call_site(spot, site)
            site = self._sites[spot, site]
        self._callers[copy.stack, copy.worker, leaf.function][site] += 1

    def _may_serve_own_code(self, copy: StackCopy, state: str) -> bool:
        """Cython calls into the interpreter for whatever is not typed."""
        libraries = copy.process.libraries
        return state == "interpreter" and any(map(self._reader.is_own_library, libraries))

    def _call_site(self, spot: Spot, parent: int | None) -> int:
        extent = spot[0]
        if extent not in self._chosen and self._room and self._reader.is_own(extent):
            self._chosen.add(extent)
            self._room -= 1
        code = self._reader.code_of(extent) if extent in self._chosen else None
        if code and code.has_lines:
            return code.site(code.number_of(spot), parent)
        return self._reader.builder.site(Site(parent, extent.function, extent.function.name))

    def shares(
        self, process: WatchedProcess, seen: ThreadState, samples: int
    ) -> Counter[int | None]:
        """How many of those samples each site has."""
        name = self._names[process]
        function = name(seen.place).function
        callers = self._deal((None if seen.worker else seen.stack, seen.worker, function), samples)
        spot = name.spot(seen.place) if name.is_native(seen.place) else None
        code = self._reader.code_of(spot[0]) if spot and spot[0] in self._chosen else None
        if spot and code:
            # The address of a fault is exact.
            number = code.number_of(spot) if seen.doing else code.sampled_at(spot)
            code.samples[number] += samples * (not seen.doing)
            if code.has_lines:
                return Counter({code.site(number, each): n for each, n in callers.items()})
        if not function:
            return callers
        site = self._reader.builder.site
        return Counter(
            {
                None if each is None else site(Site(each, function, function.name)): n
                for each, n in callers.items()
            }
        )

    def _deal(self, callee: _Callee, samples: int) -> Counter[int | None]:
        """Shares them among the callers in the proportion in which the copies had those."""
        seen, samples = self._callers.get(callee), max(samples, 1)
        if not seen or len(seen) == 1:
            return Counter({next(iter(seen or [None])): samples})
        dealt, before = self._dealt[callee], self._dealt[callee].copy()
        for _ in range(samples):
            dealt[min(seen, key=lambda site: (dealt[site] + 0.5) / seen[site])] += 1
        return dealt - before
