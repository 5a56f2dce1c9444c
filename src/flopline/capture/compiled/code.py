"""One native function, decoded: the line and loop of each instruction, and what was seen there."""

import hashlib
from collections import Counter
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from flopline.capture.compiled.jit_objects import Extent, Spot
from flopline.capture.compiled.source_loops import Chain, implied_loop, piece_over, written_loop
from flopline.capture.compiled.sources import text_of
from flopline.instructions.control_flow import Loop
from flopline.instructions.decoders import decoder_for
from flopline.instructions.elf import DAMAGE, Elf
from flopline.instructions.listing import Listing
from flopline.instructions.loop_shape import shape_of
from flopline.instructions.symbols import demangle, function_in
from flopline.profile.builder import Builder
from flopline.profile.compiled import Instruction, MachineLoop, Piece, Remark, Routine, Site

_WHOLE = 1500  # instructions; of a longer function only the hottest blocks are kept
_STUB = 16  # bytes


class Origin(NamedTuple):
    """What is known of a function's source."""

    user: bool
    producer: str = ""
    chains: list[Chain] = []  # for each instruction, if there are lines  # noqa: RUF012
    no_lines: str | None = None


def listing_of(extent: Extent) -> Listing:
    listing = decoder_for(extent.elf.architecture).listing
    return listing(extent.code, extent.addresses.start, lambda address: _name_at(extent, address))


def filled_in(chains: list[Chain], listing: Listing) -> list[Chain]:
    """An instruction with no line gets the one before it, or if it opens a block, the next there.

    What stands before a block may never run with it.
    """
    filled, last = [], next(filter(None, chains))
    for number, chain in enumerate(chains):
        block = () if chain else listing.flow.blocks.get(number, ())
        filled.append(last := chain or next((chains[at] for at in block if chains[at]), last))
    return filled


def _name_at(extent: Extent, address: int) -> str | None:
    elf, file = extent.elf, extent.file
    try:
        offset = elf.offset_of(address)
        linkage_slot = decoder_for(elf.architecture).linkage_slot
        slot = offset and linkage_slot(bytes(elf.view(offset, _STUB)), address)
        if name := _pointers(elf).get(slot or address):
            return demangle(name)
        in_code = any(0 <= address - each.address < each.size for each in elf.code_sections)
        return function_in(file, offset).name if file and offset and in_code else None
    except DAMAGE:
        return None


@lru_cache(maxsize=16)
def _pointers(elf: Elf) -> dict[int, str]:
    """The symbol that the linker writes to each address."""
    if elf.segments:
        return {each.place: each.name for each in elf.relocations()}
    return {
        s.offset + each.place: each.name for s in elf.code_sections for each in elf.relocations(s)
    }


class Code:
    """Instructions go by their number."""

    def __init__(self, extent: Extent, listing: Listing, origin: Origin, builder: Builder) -> None:
        self.extent, self.listing, self.origin, self._builder = extent, listing, origin, builder
        self.has_lines = bool(origin.chains)
        self.samples: Counter[int] = Counter()
        self.executions: Counter[int] = Counter()
        self.flops: Counter[int] = Counter()
        self.site = cache(self._site)

    @cached_property
    def _loops(self) -> list[tuple[Loop, Piece]]:
        pieces = ((loop, self._piece_of(loop)) for loop in self.listing.flow.loops())
        return [(loop, piece) for loop, piece in pieces if piece]

    def _piece_of(self, loop: Loop) -> Piece | None:
        """None for a compiler's own housekeeping, such as a loop that frees objects."""
        listing, chains = self.listing, self.origin.chains
        if not chains:
            offset = listing.addresses[min(loop.own)] - listing.addresses[0]
            return Piece(self.extent.function.name, None, None, None, offset, True)
        forms = ((each, listing.form(each)) for each in loop.own)
        working = [chains[each] for each, form in forms if form and form.operations]
        own, latch = [chains[each] for each in loop.own], chains[loop.latch]
        if found := written_loop(own, working or own, latch):
            return found
        only_calls = not working and any(map(listing.is_call, loop.own))
        return None if only_calls and text_of(latch[0].file) else implied_loop(own, working, latch)

    @cached_property
    def pieces(self) -> list[Piece]:
        """What prepares or finishes a loop, on that loop's own lines, is a part of it.

        Outside loops, a line that makes a call stands alone.
        """
        chains = self.origin.chains
        outermost = [chain[0] for chain in chains]
        rest = piece_over(Counter(outermost).most_common(1)[0][0], outermost, False)
        on_line: dict[tuple[str | None, int], Piece] = {}
        for _, piece in sorted(self._loops, key=lambda each: each[1].line or 0):
            numbers = range(piece.line or 0, (piece.end_line or -1) + 1)
            on_line |= {(piece.file, number): piece for number in numbers}
        pieces = [rest] * len(self.listing.addresses)
        for number, chain in enumerate(chains):
            around = (on_line.get((line.file, line.number)) for line in reversed(chain))
            alone = piece_over(chain[-1], [], False) if self.listing.is_call(number) else rest
            pieces[number] = next(filter(None, around), alone)
        for loop, piece in self._loops:
            for number in loop.own if loop.innermost else ():
                pieces[number] = piece
        return pieces

    def _site(self, number: int, parent: int | None = None) -> int:
        """For code with lines. Each call that is inlined there has a site too."""
        native = self.extent.function
        *outer, innermost = self.origin.chains[number]
        for line in outer:
            parent = self._builder.site(
                Site(parent, native, line.function or native.name, *line[1:])
            )
        site = Site(
            parent, native, innermost.function or native.name, *innermost[1:], self.pieces[number]
        )
        return self._builder.site(site)

    def number_of(self, spot: Spot) -> int:
        """The spot may be in another copy of this code."""
        return self.listing.number_at(spot[1] - spot[0].addresses.start + self.listing.addresses[0])

    def sampled_at(self, spot: Spot) -> int:
        """A sample names the instruction after the one that took the time.

        That does not hold after a jump, or for an instruction that repeats.
        """
        number, repeats = self.number_of(spot), decoder_for(self.extent.elf.architecture).repeats
        stays = number in self.listing.flow.targets or repeats(self.listing.bytes_of(number))
        return number if stays or not number else number - 1

    def take_routine(self, remarks: list[Remark], *, counted: bool) -> Routine:
        """With what was seen since the last call."""
        executions: dict[int, int | None] = {}
        for block in self.listing.flow.blocks.values():
            times = max(self.executions.get(number, 0) for number in block)
            known = times or (counted and any(map(self._lanes, block)))
            executions |= dict.fromkeys(block, times if known else None)
        pieces = {piece for _, piece in self._loops}
        first_line = ascii(self.origin.chains[:1]).encode()
        routine = Routine(
            self._builder.function(self.extent.function),
            hashlib.sha256(self.extent.code + first_line).hexdigest()[:16],
            self.extent.addresses.start if self.extent.file else 0,
            self.origin.user,
            self.origin.producer,
            [self._instruction(number, executions[number]) for number in self._worth_keeping()],
            [self._loop(at, executions) for at in range(len(self._loops) * self.origin.user)],
            [
                remark
                for remark in remarks
                for each in pieces
                if each.file == remark.file
                and (each.line or 0) <= remark.line <= (each.end_line or 0)
            ],
            self.origin.no_lines,
        )
        for seen in (self.samples, self.executions, self.flops):
            seen.clear()
        return routine

    def _lanes(self, number: int) -> int:
        form = self.listing.form(number)
        return form.lanes if form else 0

    def _worth_keeping(self) -> list[int]:
        if len(self.listing.addresses) <= _WHOLE:
            return list(range(len(self.listing.addresses)))
        seen, kept = self.samples or self.executions, list[int]()
        weighed = [(sum(seen.get(n, 0) for n in b), b) for b in self.listing.flow.blocks.values()]
        for weight, block in sorted(weighed, key=lambda each: -each[0]):
            if weight and len(kept) < _WHOLE:
                kept += block
        return sorted(kept)

    def _instruction(self, number: int, executions: int | None) -> Instruction:
        listing = self.listing
        file, line = self.origin.chains[number][-1][1:] if self.has_lines else (None, None)
        offset, starts = (
            listing.addresses[number] - listing.addresses[0],
            number in listing.flow.blocks,
        )
        return Instruction(
            offset, listing.text(number), file, line, starts, executions, self.samples[number]
        )

    @cached_property
    def _shapes(self) -> list[MachineLoop]:
        return [shape_of(self.listing, loop, piece) for loop, piece in self._loops]

    def _loop(self, index: int, executions: dict[int, int | None]) -> MachineLoop:
        own = self._loops[index][0].own
        known = [times for each in own if (times := executions[each]) is not None]
        return replace(
            self._shapes[index],
            trips=max(known, default=None),
            flops=sum(self.flops.get(each, 0) for each in own),
            vector_work=sum(self.executions.get(each, 0) * self._lanes(each) for each in own),
            samples=sum(self.samples.get(each, 0) for each in own),
        )
