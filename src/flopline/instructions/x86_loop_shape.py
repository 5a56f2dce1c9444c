"""Reads from a loop's x86-64 instructions how wide it is, and what may have kept it narrow."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from iced_x86 import Instruction, Mnemonic, OpKind, Register, RegisterExt

from flopline.instructions.control_flow import Loop
from flopline.instructions.x86_dataflow import Dataflow, dataflow_of
from flopline.instructions.x86_listing import Listing
from flopline.instructions.x86_work import form_of
from flopline.profile.compiled import MachineLoop, Piece, Trait

_SIGNS = {Mnemonic.ADD: 1, Mnemonic.SUB: -1, Mnemonic.INC: 1, Mnemonic.DEC: -1}
_ON_EQUALITY = {Mnemonic.JE, Mnemonic.JNE, Mnemonic.JP, Mnemonic.JNP}
_ADDEND = {"132": 1, "213": 2, "231": 0}  # which operand of a fused multiply-add it is
_FLAGS = -1
_VECTORS = frozenset(range(Register.ZMM0, Register.ZMM31 + 1))

_Step = tuple[Instruction, Dataflow]


def shape_of(listing: Listing, loop: Loop, piece: Piece) -> MachineLoop:
    """With nothing counted yet."""
    body, first, last = _Body(listing, loop), min(loop.own), max(loop.own)
    kind, lanes = body.width()
    calls = (listing.callee(each) or "a function" for each in loop.own if listing.is_call(each))
    return MachineLoop(
        piece,
        start=listing.addresses[first] - listing.addresses[0],
        end=listing.instructions[last].next_ip - listing.addresses[0],
        innermost=loop.innermost,
        instructions=len(loop.own),
        kind=kind,
        lanes=lanes,
        unrolling=body.unrolling(),
        gathers=sum(flow.gathers for _, flow in body.steps),
        stride=body.stride(),
        calls=list(dict.fromkeys(calls)),
        traits=list(dict.fromkeys(body.traits())) if loop.innermost else [],
    )


def _register(instruction: Instruction, operand: int) -> int | None:
    if operand >= instruction.op_count or instruction.op_kind(operand) != OpKind.REGISTER:
        return None
    return int(RegisterExt.full_register(instruction.op_register(operand)))


def _name(instruction: Instruction) -> str:
    form = form_of(instruction.code)
    return form.mnemonic if form else ""


class _Body:
    def __init__(self, listing: Listing, loop: Loop) -> None:
        self._loop = loop
        self.steps: list[_Step] = [
            (listing.instructions[each], dataflow_of(listing.bytes_of(each))) for each in loop.own
        ]
        self._places = {each.ip: at for at, (each, _) in enumerate(self.steps)}
        self._writers: defaultdict[int, list[_Step]] = defaultdict(list)
        for step in self.steps:
            for register in step[1].results:
                self._writers[register].append(step)
        self._accesses = [
            (each, flow)
            for each, flow in self.steps
            if flow.vector and flow.size and each.memory_base != Register.RSP
        ]

    def width(self) -> tuple[str | None, int]:
        """Of most of its arithmetic or, if it has none, of its vector instructions."""
        forms = [form for each, _ in self.steps if (form := form_of(each.code))]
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

    def _advance(self, register: int, before: Instruction | None = None) -> int | None:
        """In one trip, or in its part before an instruction; None unless it is by a constant."""
        total, end = 0, self._places[before.ip] if before else len(self.steps)
        for each, flow in self._writers.get(RegisterExt.full_register(register), ()):
            if self._places[each.ip] >= end:
                break
            if each.mnemonic in _SIGNS and not flow.loads and _register(each, 1) is None:
                amount = (each.immediate(1) + 2**31) % 2**32 - 2**31 if each.op_count > 1 else 1
                total += _SIGNS[each.mnemonic] * amount
            elif each.mnemonic == Mnemonic.LEA and flow.sources == flow.results:
                total += flow.displacement
            else:
                return None
        return total

    @cached_property
    def _streams(self) -> list[tuple[int, int, int]]:
        """For each array that it walks: the bytes of a trip, of an access, and of all accesses."""
        sizes: defaultdict[tuple[int, int, int], dict[int, int]] = defaultdict(dict)
        for each, flow in self._accesses:
            base, index, scale = key = each.memory_base, each.memory_index, each.memory_index_scale
            moved = (self._advance(base, each) or 0) + scale * (self._advance(index, each) or 0)
            sizes[key][flow.displacement + moved] = flow.size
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
        arithmetic = Counter(flow.link for _, flow in self.steps if flow.flop_kind)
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
        for each, flow in self._accesses:
            writers = [step for at in flow.address_sources for step in self._writers.get(at, ())]
            if flow.stores and not writers and each.memory_base != Register.RBP:
                yield "sum-in-memory"
            for writer, its in writers:
                by_variable = writer.mnemonic == Mnemonic.ADD and _register(writer, 1) is not None
                alone = len(self._writers[its.results[0]]) == 1
                if writer.mnemonic == Mnemonic.IMUL or (by_variable and alone):
                    yield "unknown-stride"
                elif its.loads and any(map(self._advance, its.address_sources)):
                    yield "indirect"
        for each, _ in self.steps:
            takes_sign = each.mnemonic == Mnemonic.SAR and each.immediate8 == 63
            if takes_sign or each.mnemonic in (Mnemonic.CMOVS, Mnemonic.CMOVNS):
                yield "wraparound"

    def _ways_out(self) -> Iterator[Trait]:
        divides = any(flow.link in ("divide", "integer_divide") for _, flow in self.steps)
        divisors = {_register(i, 0) for i, flow in self.steps if flow.link == "integer_divide"}
        comparison, tests = None, defaultdict[int, set[str]](set)
        for number, (each, flow) in zip(self._loop.own, self.steps, strict=True):
            if _FLAGS in flow.results:
                comparison = each
            if flow.branches and comparison:
                of_divisor = "comis" in _name(comparison) or (
                    comparison.mnemonic == Mnemonic.TEST and _register(comparison, 0) in divisors
                )
                if number not in self._loop.exits:
                    tests[comparison.ip].add("stays" if number != self._loop.latch else "leaves")
                elif divides and of_divisor and each.mnemonic in _ON_EQUALITY:
                    tests[comparison.ip].add("zero")
                else:
                    tests[comparison.ip].add("leaves")
        if any("zero" in kinds for kinds in tests.values()):
            yield "zero-check"
        if sum("leaves" in kinds and "zero" not in kinds for kinds in tests.values()) > 1:
            yield "exits"
        if {"stays"} in tests.values():
            yield "branches"

    def _carried(self) -> Iterator[Trait]:
        """Follows each floating-point register that one trip hands to the next."""
        if any(flow.calls for _, flow in self.steps):
            return  # registers do not outlive a call
        for register in _VECTORS.intersection(self._writers):
            holders, computed, only_summed, in_vectors = {register}, False, True, False
            for each, flow in self.steps:
                if read := holders.intersection(_inputs(each, flow)):
                    computed |= bool(flow.flop_kind)
                    in_vectors |= bool(flow.flop_kind) and _name(each).endswith(("ps", "pd"))
                    moves = not flow.link and not flow.stores
                    kept = flow.stores and not any(
                        at in self._writers for at in flow.address_sources
                    )
                    only_summed &= moves or kept or _adds_to(each, read)
                    holders.update(_VECTORS.intersection(flow.results))
                else:
                    holders.difference_update(flow.results)
            if computed and not in_vectors and register in holders:
                yield "ordered-sum" if only_summed else "recurrence"


def _inputs(instruction: Instruction, flow: Dataflow) -> tuple[int, ...]:
    """Without a register that a scalar instruction reads only to keep its upper part."""
    if re.fullmatch(r"cvt\w+2s[sd]|sqrts[sd]|movs[sd]", _name(instruction)):
        return tuple(filter(None, [_register(instruction, instruction.op_count - 1)])) + (
            flow.sources if flow.stores else ()
        )
    return flow.sources


def _adds_to(instruction: Instruction, read: set[int]) -> bool:
    name = _name(instruction)
    operands = [_register(instruction, each) for each in range(instruction.op_count)]
    if fused := re.fullmatch(r"fn?madd(\d+)[sp][sd]", name):
        return [each in read for each in operands] == [at == _ADDEND[fused[1]] for at in range(3)]
    return bool(re.fullmatch(r"(add|sub)[sp][sd]", name))
