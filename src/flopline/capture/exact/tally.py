"""Multiplies each block's count by its work, and sums that by Python stack and native function."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache

from flopline.capture.compiled.counts import LineCounts
from flopline.capture.exact import gaps
from flopline.capture.exact.blocks import (
    DENORMAL_HIT,
    DENORMAL_PROBE,
    FIRST_BLOCK,
    BlockCode,
    Blocks,
    NegativeWorkError,
    unpack,
)
from flopline.capture.exact.contexts import MUTED, Contexts
from flopline.capture.exact.records import BLOCK_BITS, Record, Stream, Total
from flopline.profile.builder import Builder
from flopline.profile.code import SCOPE_FILE, Frame
from flopline.profile.counts import Count, DenormalProbe, Work
from flopline.profile.lines import file_names, label_of, user_lines

_BLOCK_MASK = (1 << BLOCK_BITS) - 1
_Place = tuple[int | None, int]  # stack, function
_NOTHING = Work()
_BATCH = 1000


def total_work(totals: Iterable[Total], blocks: Blocks) -> Work:
    """The sum alone, which needs no symbols and no frames."""
    return unpack(
        sum(
            count * blocks.vector(key & _BLOCK_MASK)
            for key, count, _ in totals
            if key & _BLOCK_MASK >= FIRST_BLOCK and key >> BLOCK_BITS != MUTED
        )
    )


def flops_by_label(totals: Iterable[Total], blocks: Blocks, contexts: Contexts) -> dict[int, int]:
    """By the innermost label that each stack stands on."""
    labels = Stacks(
        lambda outer, frame: frame.line if frame.file == SCOPE_FILE else outer, contexts
    )
    parts = defaultdict(list)
    for total in totals:
        parts[labels[total[0] >> BLOCK_BITS]].append(total)
    works = {label: total_work(part, blocks) for label, part in parts.items() if label}
    return {label: sum(work.flops.values()) for label, work in works.items()}


@lru_cache(maxsize=4096)
def _has_flops(vector: int) -> bool:
    return bool(unpack(vector).flops)


class Stacks(dict[int, int | None]):
    """Each context's index among the profile's stacks."""

    def __init__(
        self, extend: Callable[[int | None, Frame], int | None], contexts: Contexts
    ) -> None:
        self._extend = extend
        self._contexts = contexts
        contexts.refresh()

    def __missing__(self, context: int) -> int | None:
        unknown: list[tuple[int, Frame]] = []
        while context not in self:
            if found := self._contexts.innermost(context):
                unknown.append((context, found[0]))
                context = found[1]
            else:
                self[context] = None
        stack = self[context]
        for context, frame in reversed(unknown):
            stack = self[context] = self._extend(stack, frame)
        return stack


class Tally:
    def __init__(
        self,
        builder: Builder,
        advance: Callable[[int], None] | None = None,
        lines: LineCounts | None = None,
        keeps: Callable[[int | None], bool] | None = None,
    ) -> None:
        """`advance` hears how many more totals have been added. `keeps` picks the stacks."""
        self._keeps = cache(keeps or (lambda _: True))
        self._builder = builder
        self._advance = advance
        self._lines = lines
        self._vectors: dict[_Place, int] = defaultdict(int)
        self._threads: dict[_Place, int] = {}
        self._probes: dict[tuple[int | None, int], int] = defaultdict(int)
        self._launches: dict[int | None, int] = defaultdict(int)  # of GPU kernels, by stack

    def add(self, records: Iterable[tuple[Iterable[Total], Blocks, Contexts]]) -> int:
        """Adds all of one process's records or, if one cannot be read, none. Gives its FLOPs."""
        rows = [row for record in records for row in self._sums(*record).items()]
        for place, (vector, threads) in rows:
            self._vectors[place] += vector
            self._threads[place] = max(self._threads.get(place, 1), threads.bit_count())
        return sum(unpack(sum(vector for _, (vector, _) in rows)).flops.values())

    def _sums(
        self, totals: Iterable[Total], blocks: Blocks, contexts: Contexts
    ) -> dict[_Place, list[int]]:
        """The vector and the threads of each place."""
        whole = Stacks(self._builder.stack, contexts)
        outlines = Stacks(self._builder.outline, contexts)
        known: dict[int, tuple[int, int, Stacks]] = {}
        sums: dict[_Place, list[int]] = {}
        launchers: set[int] = set()
        compiled: dict[int, BlockCode] = {}
        corrected: set[_Place] = set()  # a signal interrupted a block there, which was taken back
        for done, (key, count, threads) in enumerate(totals, 1):
            if self._advance and not done % _BATCH:
                self._advance(_BATCH)
            context, block = key >> BLOCK_BITS, key & _BLOCK_MASK
            if block not in known:
                if block < FIRST_BLOCK:
                    self._probes[outlines[context], block] += count
                    continue
                vector, named = blocks.describe(block)
                function = self._builder.function(named) if named else 0
                if not vector and blocks.device_driver(block):
                    launchers.add(block)
                if self._lines and (code := self._lines.code_of(blocks, block, named)):
                    compiled[block] = code
                known[block] = vector, function, whole if _has_flops(vector) else outlines
            vector, function, stacks = known[block]
            if not self._keeps(stacks[context]):
                continue
            if block in launchers and count and context != MUTED:
                self._launches[outlines[context]] += count
            if vector and count and context != MUTED:
                place = stacks[context], function
                if row := sums.get(place):
                    row[0] += vector * count
                    row[1] |= threads
                else:
                    sums[place] = [vector * count, threads]
                if block in compiled and self._lines:
                    self._lines.add(place, compiled[block], count)
                if count < 0:
                    corrected.add(place)
        for place in corrected:
            try:
                unpack(sums[place][0])
            except NegativeWorkError as amount:
                profile = self._builder.profile
                profile.gaps.append(
                    gaps.negative_sum(str(amount), profile.functions[place[1]].name)
                )
                del sums[place]
        return sums

    def add_bursts(self, record: Record, blocks: Blocks, contexts: Contexts, skip: int = 0) -> None:
        if not (bursts := list(record.own_entries(Stream.BURSTS, skip))):
            return
        from flopline.capture.exact.burst_reader import Traces

        @cache
        def describe(pc: int) -> tuple[bytes, int, int | None]:
            code, function = blocks.step(pc)
            site = self._lines.site_of_step(blocks, pc, function) if self._lines else None
            return code, self._builder.function(function), site

        traces, outlines = Traces(blocks.decoder), Stacks(self._builder.outline, contexts)
        for context, first, steps, met_denormal in bursts:
            if not self._keeps(outlines[context]):
                continue
            with suppress(KeyError):  # the records filled up during the burst
                traces.add_burst(
                    outlines[context], *record.steps(first, steps), met_denormal, describe
                )
        self._builder.profile.traces += traces.values()

    def finish(self) -> None:
        profile = self._builder.profile
        works: dict[int, Work] = {}  # most rows are one of a few small moves
        profile.counts = []
        for place, vector in self._vectors.items():
            work = works.get(vector) or works.setdefault(vector, unpack(vector))
            if work != _NOTHING:
                profile.counts.append(Count(*place, work, self._threads[place]))
        if self._lines:
            profile.counts = self._lines.divide(profile.counts)
        profile.denormals = [
            DenormalProbe(stack, probes, self._probes.get((stack, DENORMAL_HIT), 0))
            for (stack, event), probes in self._probes.items()
            if event == DENORMAL_PROBE
        ]
        self._report_unknown_instructions(profile.counts)
        if self._launches:
            line_of, by_line = user_lines(profile), Counter[str]()
            for stack, launches in self._launches.items():
                by_line[label_of(*line_of[stack], file_names(profile))] += launches
            profile.gaps.append(gaps.device_work([line for line, _ in by_line.most_common()]))

    def _report_unknown_instructions(self, counts: list[Count]) -> None:
        profile = self._builder.profile
        unknown = [count for count in counts if count.work.unknown_instructions]
        if not unknown:
            return
        total = sum(count.work.unknown_instructions for count in unknown)
        worst = max(unknown, key=lambda count: count.work.unknown_instructions)
        name = profile.functions[worst.function or 0].name
        profile.gaps.append(gaps.unknown_instructions(total, name))
