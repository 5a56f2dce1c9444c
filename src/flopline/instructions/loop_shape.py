"""Reads from a loop's instructions how wide it is, and what may have kept it narrow."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from flopline.instructions.control_flow import Loop
from flopline.instructions.dataflow import Address, Role
from flopline.instructions.listing import Listing
from flopline.profile.compiled import MachineLoop, Piece, Trait


def shape_of(listing: Listing, loop: Loop, piece: Piece) -> MachineLoop:
    """With nothing counted yet."""
    body, first, last = _Body(listing, loop), min(loop.own), max(loop.own)
    kind, lanes = body.width()
    calls = (listing.callee(each) or "a function" for each in loop.own if listing.is_call(each))
    return MachineLoop(
        piece,
        start=listing.addresses[first] - listing.addresses[0],
        end=listing.end_of(last) - listing.addresses[0],
        innermost=loop.innermost,
        instructions=len(loop.own),
        kind=kind,
        lanes=lanes,
        unrolling=body.unrolling(),
        gathers=sum(each.flow.gathers for each in body.roles),
        stride=body.stride(),
        calls=list(dict.fromkeys(calls)),
        traits=list(dict.fromkeys(body.traits())) if loop.innermost else [],
    )


class _Body:
    """An instruction's place is its index in `roles`."""

    def __init__(self, listing: Listing, loop: Loop) -> None:
        self._loop = loop
        self.roles = [listing.role(each) for each in loop.own]
        self._writers: dict[int, list[tuple[int, Role]]] = {}
        for place, each in enumerate(self.roles):
            for register in filter(None, (*each.flow.results, each.flow.advances)):
                self._writers.setdefault(register, []).append((place, each))
        self._accesses = [
            (place, each, each.address)
            for place, each in enumerate(self.roles)
            if each.flow.vector and each.flow.size and each.address
        ]

    def width(self) -> tuple[str | None, int]:
        """Of most of its arithmetic or, if it has none, of its vector instructions."""
        forms = [each.form for each in self.roles if each.form]
        for chosen in (
            [f for f in forms if f.flops_key],
            [f for f in forms if f.operations],
            forms,
        ):
            weights: Counter[tuple[str, int]] = Counter()
            for form in chosen:
                weights[form.label, form.lanes] += form.operations or 0
            if chosen and (chosen is not forms or self._accesses):
                return weights.most_common(1)[0][0]
        return None, 1

    def _advance(self, register: int, before: float = math.inf) -> int | None:
        """In one trip, or in its part before a place; None unless it is by a constant."""
        total = 0
        for place, each in self._writers.get(register, ()):
            if place >= before:
                break
            if register not in each.steps:
                return None
            total += each.steps[register]
        return total

    @cached_property
    def _streams(self) -> list[tuple[int, int, int]]:
        """For each array that it walks: the bytes of a trip, of an access, and of all accesses."""
        sizes: defaultdict[Address, dict[int, int]] = defaultdict(dict)
        for place, each, address in self._accesses:
            base, index, scale = address
            moved = (self._advance(base, place) or 0) + scale * (self._advance(index, place) or 0)
            size = each.flow.size // each.vectors_moved
            for part in range(each.vectors_moved):
                sizes[address][each.flow.displacement + moved + part * size] = size
        streams = []
        for (base, index, scale), seen in sizes.items():
            by_base, by_index = self._advance(base), self._advance(index)
            if (
                by_base is not None
                and by_index is not None
                and (step := by_base + scale * by_index)
            ):
                streams.append((abs(step), max(seen.values()), sum(seen.values())))
        return streams

    def unrolling(self) -> int | None:
        dense = [step // size for step, size, covered in self._streams if covered >= step >= size]
        if not dense:
            return None
        arithmetic = Counter(each.flow.link for each in self.roles if each.flow.flop_kind)
        return math.gcd(*dense, *arithmetic.values())

    def stride(self) -> int | None:
        """An unrolled loop may read one array through several registers, which is no stride."""
        if any(covered >= step for step, _, covered in self._streams) and self.width()[1] > 1:
            return None
        sparse = [step * size // covered for step, size, covered in self._streams if covered < step]
        return max(sparse, default=None)

    def traits(self) -> Iterator[Trait]:
        yield from self._carried()
        yield from self._ways_out()
        for _, each, _ in self._accesses:
            moving = [at for at in each.flow.address_sources if at in self._writers]
            if each.flow.stores and not moving and not each.in_frame:
                yield "sum-in-memory"
            for register in moving:
                alone = len(self._writers[register]) == 1
                for _, writer in self._writers[register]:
                    loaded = writer.flow.loads and register != writer.flow.advances
                    if writer.multiplies or (writer.adds_variable == register and alone):
                        yield "unknown-stride"
                    elif loaded and any(map(self._advance, writer.flow.address_sources)):
                        yield "indirect"
        if any(each.takes_sign for each in self.roles):
            yield "wraparound"

    def _ways_out(self) -> Iterator[Trait]:
        divides = any(each.flow.link in ("divide", "integer_divide") for each in self.roles)
        divisors = {each.divisor for each in self.roles if each.divisor}
        comparison, compared_at, tests = None, 0, defaultdict[int, set[str]](set)
        for number, each in zip(self._loop.own, self.roles, strict=True):
            if each.compares and not each.flow.branches:
                comparison, compared_at = each, number
            # A branch that tests a register leaves the flags for a later one.
            test, at = (each, number) if each.compares else (comparison, compared_at)
            if each.flow.branches and test:
                of_divisor = test.compares_floats or test.tested in divisors
                if number not in self._loop.exits:
                    tests[at].add("stays" if number != self._loop.latch else "leaves")
                elif divides and of_divisor and each.on_equality:
                    tests[at].add("zero")
                else:
                    tests[at].add("leaves")
        if any("zero" in kinds for kinds in tests.values()):
            yield "zero-check"
        if sum("leaves" in kinds and "zero" not in kinds for kinds in tests.values()) > 1:
            yield "exits"
        if {"stays"} in tests.values():
            yield "branches"

    def _carried(self) -> Iterator[Trait]:
        """Follows each floating-point register that one trip hands to the next."""
        if any(each.flow.calls for each in self.roles):
            return  # registers do not outlive a call
        vector_work = [each for each in self.roles if each.form or each.vector_results]
        for register in sorted({at for each in vector_work for at in each.vector_results}):
            holders, computed, only_summed, in_vectors = {register}, False, True, False
            for each in vector_work:
                flow = each.flow
                if read := holders.intersection(each.inputs):
                    computed |= bool(flow.flop_kind)
                    in_vectors |= bool(flow.flop_kind) and each.packed
                    moves = not flow.link and not flow.stores
                    kept = flow.stores and not any(
                        at in self._writers for at in flow.address_sources
                    )
                    only_summed &= moves or kept or read <= each.addends
                    holders.update(each.vector_results)
                else:
                    holders.difference_update(flow.results)
            if computed and not in_vectors and register in holders:
                yield "ordered-sum" if only_summed else "recurrence"
