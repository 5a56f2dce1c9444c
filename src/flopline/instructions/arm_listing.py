"""One function's AArch64 instructions, and the part that each may play in a loop."""

import re
from collections.abc import Hashable, Iterator

from flopline.instructions.arm_dataflow import access_of, dataflow_of
from flopline.instructions.arm_syntax import (
    BYTES,
    CALL,
    END,
    JUMP,
    LENGTH,
    P0,
    SP,
    V0,
    X0,
    Text,
    registers_in,
    target_of,
    text_of,
    words_in,
)
from flopline.instructions.arm_work import effect_of
from flopline.instructions.dataflow import FLAGS, Role
from flopline.instructions.listing import Listing, NameAt
from flopline.instructions.work import Form

_FRAME_POINTER = X0 + 29
_SIGNS = {"add": 1, "sub": -1, "inc": 1, "dec": -1}
# Which of its registers, not counting a predicate, a fused multiply-add only adds.
_ADDEND = ((r"fn?m(add|sub)", 3), (r"fn?ml[as]", 0), (r"fn?m(ad|sb)", 2))


class ArmListing(Listing):
    def __init__(self, bits: int, code: bytes, start: int, name_at: NameAt) -> None:
        """`bits` is the length of an SVE vector."""
        self._bits, self._words = bits, words_in(code)
        addresses = range(start, start + LENGTH * len(self._words), LENGTH)
        super().__init__(code, start, name_at, list(addresses))

    def _at(self, number: int) -> Text:
        return text_of(self._words[number], self.addresses[number])

    def form(self, number: int) -> Form | None:
        return effect_of(self._bits, self._words[number]).form

    def is_call(self, number: int) -> bool:
        return bool(CALL.fullmatch(text_of(self._words[number]).mnemonic))

    def callee(self, number: int) -> str | None:
        """In an object file, a relocation at the instruction itself has the name."""
        if not self.is_call(number):
            return None
        if (call := self._at(number)).mnemonic == "bl":
            return self._name_at(call.number)
        if (writer := self._last_writer(call.operands, number)) is None:
            return None
        if self._at(writer).mnemonic == "movk":  # generated code builds the address in a register
            return self._name_at(self.addresses[writer])
        page = self._last_writer(self._at(writer).operands.partition("[")[2], writer)
        slot = None if page is None else _slot(self._at(page), self._at(writer))
        return self._name_at(slot) if slot else None

    def _last_writer(self, operands: str, before: int) -> int | None:
        """Of the first register among the operands."""
        wanted = set(registers_in(operands)[:1])
        for number in reversed(range(before)):
            flow = dataflow_of(self._bits, self.bytes_of(number))
            if wanted.intersection((*flow.results, flow.advances)):
                return number
        return None

    def _branches(self) -> Iterator[tuple[int, int, bool]]:
        for number, (word, address) in enumerate(zip(self._words, self.addresses, strict=True)):
            target, ends = target_of(word, address), END.fullmatch(text_of(word).mnemonic)
            if target is not None or ends:
                yield number, -1 if target is None else target, not ends

    def _text(self, number: int) -> str:
        return str(self._at(number)) or f".inst {self._words[number]:#010x}"

    def _transfer(self, number: int) -> tuple[str, int]:
        text = text_of(self._words[number])
        if (target := target_of(self._words[number], self.addresses[number])) is None:
            return text.mnemonic, -1
        return str(text).rpartition(" ")[0], target

    def _forms_in(self, code: bytes) -> Iterator[tuple[Hashable, bytes]]:
        for word in words_in(code):
            yield self._linked_form(word), word.to_bytes(LENGTH, "little")

    def _forms_from(self, first: int) -> Iterator[Hashable]:
        for number in range(first, len(self._words)):
            yield self._linked_form(self._words[number])
            name = text_of(self._words[number]).mnemonic
            if JUMP.fullmatch(name) or END.fullmatch(name) or CALL.fullmatch(name):
                break

    def _linked_form(self, word: int) -> Hashable:
        """A linker leaves SVE alone, where one form may stand under several predicates."""
        effect = effect_of(self._bits, word)
        return word if effect.governed else (text_of(word).mnemonic, effect)

    def role(self, number: int) -> Role:
        word, flow = self._words[number], dataflow_of(self._bits, self.bytes_of(number))
        (name, operands), access = text_of(word), access_of(self._bits, word)
        registers, general = registers_in(operands), not flow.vector
        updated, step = (flow.advances, access.step) if access else self._step(number)
        side_by_side = access and re.fullmatch(r"(ld|st)(n?p|1)", name)
        tests = name in ("cbz", "cbnz") or (name == "cmp" and operands.endswith(", #0"))
        signed = r"asr (.*, )?#(63|0x3f)$|^csel .*(mi|pl|zr, lt)$"
        return Role(
            form=self.form(number),
            flow=flow,
            address=access.address if access and access.address.base_register != SP else None,
            in_frame=bool(access and access.address.base_register == _FRAME_POINTER),
            vectors_moved=access.data.count(",") + 1 if access and side_by_side else 1,
            steps={updated: step} if updated and step is not None else {},
            adds_variable=updated if step is None else 0,
            multiplies=general and flow.link == "integer_multiply",
            takes_sign=general and bool(re.search(signed, flow.text)),
            divisor=registers[-1] if registers and name in ("sdiv", "udiv") else 0,
            compares=FLAGS in flow.results or (flow.branches and FLAGS not in flow.sources),
            compares_floats=name in ("fcmp", "fcmpe"),
            tested=registers[0] if registers and tests else 0,
            on_equality=bool(re.fullmatch(r"cbn?z|bc?\.(eq|ne|v[sc])", name)),
            inputs=flow.sources,
            vector_results=frozenset(each for each in flow.results if V0 <= each < P0),
            packed=operands.startswith(("v", "z")),
            addends=_addends(name, [each for each in registers if each < P0]),
        )

    def _step(self, number: int) -> tuple[int, int | None]:
        """The register that it adds to, if any, and the amount if that is constant."""
        text = text_of(self._words[number])
        first, *rest = text.operands.split(", ")
        if not re.fullmatch(r"[xw]\d+", first):
            return 0, 0
        (register,), sign = registers_in(first), _SIGNS.get(text.mnemonic[:3], 0)
        if sign and (lanes := self._lanes_in(text)):
            return register, sign * lanes
        if not re.fullmatch(r"(add|sub)s?|addvl", text.mnemonic) or first not in rest:
            return 0, 0
        other, *shift = rest[1:] if rest[0] == first else rest[:1]
        if other.startswith("#"):
            unit = self._bits // 8 if text.mnemonic == "addvl" else 4096 if shift else 1
            return register, sign * unit * int(other[1:], 0)
        # A compiler asks for the vector length once, before the loop.
        writer = None if shift else self._last_writer(other, number)
        counted = text_of(self._words[writer]) if writer is not None else None
        lanes = self._lanes_in(counted) if counted and counted.mnemonic[:3] == "cnt" else None
        return register, lanes and sign * lanes

    def _lanes_in(self, text: Text) -> int | None:
        """The number that an instruction such as `cntd` or `incw` derives from the length."""
        found = re.fullmatch(r"(?:cnt|inc|dec)([bhwd]) x\d+(?:, all, mul #(\w+))?", str(text))
        return self._bits // 8 // BYTES[found[1]] * int(found[2] or "1", 0) if found else None


def _addends(name: str, registers: list[int]) -> frozenset[int]:
    if name in ("fadd", "fsub", "fadda"):
        return frozenset(registers[1:])
    for pattern, place in _ADDEND:
        if re.fullmatch(pattern, name):
            factors = registers[1:] if not place else registers[place - 2 : place]
            return frozenset([registers[place]]).difference(factors)
    return frozenset()


def _slot(page: Text, load: Text) -> int | None:
    """The address that an `adrp` and then an `ldr` read."""
    offset = re.fullmatch(r"x\d+, \[x\d+(?:, #(\w+))?\]", load.operands)
    if (page.mnemonic, load.mnemonic) != ("adrp", "ldr") or not offset:
        return None
    return page.number + int(offset[1] or "0", 0)


def linkage_slot(stub: bytes, address: int) -> int | None:
    """An entry loads its target into x17, after a `bti` if it has one."""
    texts = [text_of(word, address + LENGTH * at) for at, word in enumerate(words_in(stub))]
    texts = [text for text in texts if text.mnemonic != "bti"]
    is_entry = len(texts) > 1 and texts[1].operands.startswith("x17, [x16")
    return _slot(*texts[:2]) if is_entry else None
