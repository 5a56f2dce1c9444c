"""Divides the counts of the user's compiled functions among their lines and loops."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from flopline.capture.compiled.reader import MOST_FUNCTIONS, CodeReader
from flopline.capture.exact.blocks import BlockCode, Blocks, NegativeWorkError, unpack
from flopline.profile.code import JIT, Function
from flopline.profile.counts import Count

_LEAST_SHARE = 0.001  # of the bytes, for a function with no FLOPs

_Place = tuple[int | None, int]  # stack, function


class LineCounts:
    def __init__(self, reader: CodeReader) -> None:
        self._reader = reader
        self._totals: defaultdict[_Place, Counter[BlockCode]] = defaultdict(Counter)

    def _is_wanted(self, function: Function) -> bool:
        reader, library = self._reader, function.library
        return library == JIT or reader.is_own_library(library) or function in reader.functions

    def code_of(self, blocks: Blocks, block: int, function: Function | None) -> BlockCode | None:
        """None unless its counts are of interest."""
        return blocks.code_of(block) if function and self._is_wanted(function) else None

    def add(self, place: _Place, block: BlockCode, count: int) -> None:
        self._totals[place][block] += count

    def site_of_step(self, blocks: Blocks, pc: int, function: Function) -> int | None:
        """One site for all the instructions of a loop, where the code has lines."""
        spot = blocks.spot_of_step(pc) if function in self._reader.functions else None
        if not spot or not (code := self._reader.code_of(spot[0])) or not code.has_lines:
            return None
        return code.site(code.pieces.index(code.pieces[code.number_of(spot)]))

    def divide(self, counts: list[Count]) -> list[Count]:
        """Each count is either kept, or replaced by parts that sum to it."""
        chosen = self._chosen(counts)
        divided = [
            part
            for count in counts
            for part in (self._parts(count) if count.function in chosen else [count])
        ]
        self._reader.store(counted=True)
        return divided

    def _chosen(self, counts: list[Count]) -> set[int | None]:
        """Those that the sampler found, and the user's with most work."""
        functions = self._reader.builder.profile.functions
        own = {
            function
            for (_, function), blocks in self._totals.items()
            if self._reader.is_own(next(iter(blocks)).spot[0])
        }
        flops: Counter[int | None] = Counter()
        moved: Counter[int | None] = Counter()
        for count in counts if own else ():
            if count.function in own:
                flops[count.function] += sum(count.work.flops.values())
            moved[count.function] += count.work.bytes or 0
        least = _LEAST_SHARE * moved.total()
        working = [each for each in own if flops[each] or moved[each] > least]
        working.sort(key=lambda each: (flops[each], moved[each]), reverse=True)
        read = (each for _, each in self._totals if functions[each] in self._reader.functions)
        return {*working[:MOST_FUNCTIONS], *read}

    def _parts(self, count: Count) -> list[Count]:
        assert count.function is not None
        vectors: defaultdict[int | None, int] = defaultdict(int)
        for block, times in self._totals.get((count.stack, count.function), Counter()).items():
            for site, vector in self._by_site(block, times):
                vectors[site] += vector * times
        try:
            if unpack(sum(vectors.values())) != count.work:  # a record could not be read to its end
                return [count]
            return [
                Count(count.stack, count.function, unpack(vector), count.threads, site)
                for site, vector in vectors.items()
                if vector
            ]
        except NegativeWorkError:
            return [count]

    def _by_site(self, block: BlockCode, times: int) -> Iterator[tuple[int | None, int]]:
        if not (code := self._reader.code_of(block.spot[0])):
            yield None, block.vector_of(None)
            return
        for number, part in code.listing.parts_of(code.number_of(block.spot), block.code):
            vector = block.vector_of(part)
            code.executions[number] += times * block.counts_executions
            code.flops[number] += times * _flops_in(vector)
            yield code.site(number) if code.has_lines else None, vector


@cache
def _flops_in(vector: int) -> int:
    return sum(unpack(vector).flops.values())
