"""Call frame information: where, at one instruction, the caller's frame lies."""

from functools import lru_cache
from typing import Literal, NamedTuple

from flopline.instructions.debug.encoding import Cursor
from flopline.instructions.elf import Elf

Register = Literal["frame", "stack", "return"]  # two pointers, and the return address
# As DWARF numbers them.
_REGISTERS: dict[str | None, dict[int | None, Register]] = {
    "x86_64": {6: "frame", 7: "stack", 16: "return"},
    "aarch64": {29: "frame", 31: "stack", 30: "return"},
}
_NAMED_IN_OPERATIONS = 32  # registers
_TOGGLE_SIGNING = 0x2D  # of Arm's return address
_FIRST_REGISTER_OPERATION, _DEREFERENCE = 0x70, 0x06
_POINTER_SIZES = {0: 8, 2: 2, 3: 4, 4: 8}  # by the low three bits of an encoding


class Rule(NamedTuple):
    """The caller's stack pointer is a register plus an offset, or the word that lies there."""

    register: Register | None = None  # None if it takes more than that
    offset: int = 0
    indirect: bool = False
    # Where the caller's frame pointer is kept: from that stack pointer, or from this frame pointer.
    saved_at: int | None = None
    saved_by_frame: bool = False
    # Where the return address is kept, from that stack pointer. Otherwise it is in a register.
    return_at: int | None = None
    outermost: bool = False


def rule_at(elf: Elf, address: int) -> Rule | None:
    """None if the code has no record. Damage raises one of `elf.DAMAGE`."""
    if elf.segments:
        found = elf.unwind_record(address)
        if not found or address not in found[0]:
            return None
        start, record, common = found[0].start, found[1], None
    else:
        records = _records_of_object(elf)
        if (start := max((each for each in records if each <= address), default=-1)) < 0:
            return None
        record, common = records[start]
    cursor = Cursor(memoryview(elf.data), record)
    end, back = cursor.unit_end(), cursor.number(4)
    common = record + 4 - back if common is None else common
    program = _Program(Cursor(cursor.data, common), _REGISTERS.get(elf.architecture, {}))
    cursor.at += program.pointer_size
    if address - start >= cursor.number(program.pointer_size):
        return None
    if program.augmented:
        cursor.at = cursor.unsigned() + cursor.at
    return program.run(cursor, end, address - start)


@lru_cache(maxsize=64)
def _records_of_object(elf: Elf) -> dict[int, tuple[int, int | None]]:
    """By where its function starts: a record, and its common part unless it points there itself."""
    records = {}
    for name in (".debug_frame", ".eh_frame"):
        if section := elf.named_sections.get(name):
            values = {each.place: each.value for each in elf.relocations(section)}
            cursor = Cursor(elf.view(section.offset, section.size))
            while (at := cursor.at) < section.size:
                cursor.at = cursor.unit_end()
                if at + 8 in values:
                    common = section.offset + values[at + 4] if at + 4 in values else None
                    records[values[at + 8]] = section.offset + at, common
    return records


class _Program:
    """Starts from the part that many records have in common."""

    def __init__(self, cursor: Cursor, names: dict[int | None, Register]) -> None:
        self._names = names
        end, _, version, letters = (
            cursor.unit_end(),
            cursor.number(4),
            cursor.number(1),
            cursor.text(),
        )
        cursor.at += 2 * (version >= 4)
        self._code_step, self._data_step, _ = cursor.unsigned(), cursor.signed(), cursor.unsigned()
        self.augmented, self.pointer_size = letters.startswith("z"), 8
        if self.augmented:
            after = cursor.unsigned() + cursor.at
            for letter in (each for each in letters if each in "LPR"):  # the rest have no data
                size = _POINTER_SIZES.get(cursor.number(1) & 7, 8)
                cursor.at += size * (letter == "P")
                self.pointer_size = size if letter == "R" else self.pointer_size
            cursor.at = after
        self._initial = Rule()
        self._initial = self.run(cursor, end, 0)

    def run(self, cursor: Cursor, end: int, offset: int) -> Rule:
        rule, remembered = self._initial, []
        while cursor.at < end and offset >= 0:
            kind, low = divmod(code := cursor.number(1), 0x40)
            if kind == 1 or code in (2, 3, 4):
                offset -= self._code_step * (low if kind else cursor.number(1 << code - 2))
            elif code == 0x0A:
                remembered.append(rule)
            elif code == 0x0B:
                rule = remembered.pop()
            elif code in (0x0C, 0x0D, 0x0E, 0x0F, 0x12, 0x13):
                rule = self._define_frame(rule, code, cursor)
            elif code == 0x2E:
                cursor.unsigned()
            elif code not in (0, _TOGGLE_SIGNING):
                rule = self._place_register(rule, code, low if kind else cursor.unsigned(), cursor)
        return rule

    def _define_frame(self, rule: Rule, code: int, cursor: Cursor) -> Rule:
        if code == 0x0F:
            register, offset, indirect = _expression(cursor)
            return rule._replace(
                register=self._names.get(register), offset=offset, indirect=indirect
            )
        if code in (0x0C, 0x0D, 0x12):
            rule = rule._replace(register=self._names.get(cursor.unsigned()), indirect=False)
        if code == 0x0D:
            return rule
        scaled = code in (0x12, 0x13)
        return rule._replace(
            offset=cursor.signed() * self._data_step if scaled else cursor.unsigned()
        )

    def _place_register(self, rule: Rule, code: int, register: int, cursor: Cursor) -> Rule:
        saved_at, by_frame = None, False
        if code >> 6 == 2 or code in (0x05, 0x11):
            saved_at = self._data_step * (cursor.signed() if code == 0x11 else cursor.unsigned())
        elif code in (0x10, 0x16):
            base, offset, _ = _expression(cursor)
            saved_at, by_frame = offset if self._names.get(base) == "frame" else None, True
        elif code in (0x09, 0x14, 0x15, 0x2F):
            cursor.unsigned()
        elif code >> 6 != 3 and code not in (0x06, 0x07, 0x08):
            raise ValueError(f"unwinding step {code:#x} is unknown")
        if (name := self._names.get(register)) == "frame":
            return rule._replace(saved_at=saved_at, saved_by_frame=by_frame)
        if name != "return":
            return rule
        return_at = self._initial.return_at if saved_at is None or by_frame else saved_at
        return rule._replace(return_at=return_at, outermost=code == 0x07)


def _expression(cursor: Cursor) -> tuple[int | None, int, bool]:
    """Only a register and an offset, perhaps followed to a word: the way to realign a stack."""
    end = cursor.unsigned() + cursor.at
    register, offset = cursor.number(1) - _FIRST_REGISTER_OPERATION, 0
    if 0 <= register < _NAMED_IN_OPERATIONS:
        offset = cursor.signed()
    rest, cursor.at = bytes(cursor.data[cursor.at : end]), end
    understood = 0 <= register < _NAMED_IN_OPERATIONS and rest in (b"", bytes([_DEREFERENCE]))
    return register if understood else None, offset, bool(rest)
