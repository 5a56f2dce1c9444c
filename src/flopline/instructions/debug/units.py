"""Compilation units: which holds an address, who compiled it, and the calls inlined there."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from flopline.instructions.debug import encoding as forms
from flopline.instructions.debug.encoding import Cursor, Value
from flopline.instructions.debug.files import Sections
from flopline.instructions.debug.line_table import LineTable, SourceFile
from flopline.instructions.elf import Elf

_SIBLING, _NAME, _LINES, _LOW, _HIGH, _FOLDER, _PRODUCER = 0x01, 0x03, 0x10, 0x11, 0x12, 0x1B, 0x25
_ORIGIN, _SPECIFICATION, _RANGES, _CALL_FILE, _CALL_LINE = 0x31, 0x47, 0x55, 0x58, 0x59
_STRINGS_BASE, _ADDRESSES_BASE, _RANGES_BASE = 0x72, 0x73, 0x74
_INLINED, _SUBPROGRAM = 0x1D, 0x2E
_CLASSES = (0x02, 0x13, 0x17)  # class, structure and union
_SKELETON, _TYPE_UNITS = 4, (2, 6)
_MOST_HOPS = 8  # from an inlined call to the declaration that has its name

Entry = dict[int, Value]


class SourceFrame(NamedTuple):
    function: str  # empty if it is not recorded
    file: SourceFile
    line: int  # 0 for code that the compiler made up


class _Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    attributes: list[tuple[int, int, int]]  # name, form, and the value if the form has none
    size: int | None  # if all its entries have the same
    has_code: bool
    has_sibling: bool


class _Scope(NamedTuple):
    """A function, or one inlined call."""

    entry: Entry
    ranges: list[range]
    inlined: "list[_Scope]"


class Unit:
    def __init__(self, info: "DebugInfo", start: int) -> None:
        self._info, self._sections, self.start = info, info.sections, start
        cursor = Cursor(self._sections["debug_info"], start)
        self.end, self._version = cursor.unit_end(), cursor.number(2)
        if not 2 <= self._version <= 5:
            raise ValueError(f"a unit has version {self._version}")
        if self._version == 5:
            kind, _, table = cursor.number(1), cursor.number(1), cursor.offset()
            cursor.at += 8 * (kind == _SKELETON) + (8 + cursor.offset_size) * (kind in _TYPE_UNITS)
        else:
            table, _ = cursor.offset(), cursor.number(1)
        self._offset_size, self._first = cursor.offset_size, cursor.at
        self._table = Cursor(self._sections["debug_abbrev"], table)
        self._abbreviations: dict[int, _Abbreviation] = {}
        self._functions: dict[bool, list[_Scope]] = {}
        self._root = self._entry_at(self._first)

    @property
    def producer(self) -> str:
        return self._attribute_text(self._root, _PRODUCER)

    @property
    def ranges(self) -> list[range]:
        return self._ranges_of(self._root)

    def frames(self, addresses: list[int]) -> list[tuple[SourceFrame, ...]]:
        """For each address in one function: that function, and then the calls inlined there."""
        function = self._function_at(addresses[0], thorough=False)
        function = function or self._function_at(addresses[0], thorough=True)
        chains = [[function] if function else [] for _ in addresses]
        pending = list(function.inlined) if function else []
        for scope in pending:
            covered = [
                chain
                for part in scope.ranges
                for chain in chains[
                    bisect_right(addresses, part.start - 1) : bisect_right(addresses, part.stop - 1)
                ]
            ]
            for chain in covered:
                chain.append(scope)
            pending += scope.inlined if covered else []
        names = {id(each): self._name_of(each.entry) for each in [function, *pending] if each}
        found: list[tuple[SourceFrame, ...]] = []
        for address, chain in zip(addresses, chains, strict=True):
            if not (innermost := self._lines.at(address)):
                found.append(())
                continue
            places = [*(self._call_of(scope.entry) for scope in chain[1:]), innermost]
            called = [names[id(scope)] for scope in chain] or [""]
            found.append(tuple(SourceFrame(n, *at) for n, at in zip(called, places, strict=True)))
        return found

    @cached_property
    def _lines(self) -> LineTable:
        if _LINES not in self._root:
            raise ValueError("a unit has no line table")
        cursor = Cursor(self._sections["debug_line"], self._root[_LINES].number)
        return LineTable(cursor, self._attribute_text(self._root, _FOLDER), self._text)

    def _call_of(self, entry: Entry) -> tuple[SourceFile, int]:
        if _CALL_FILE not in entry or _CALL_LINE not in entry:
            return SourceFile(""), 0
        return self._lines.files[entry[_CALL_FILE].number], entry[_CALL_LINE].number

    def _function_at(self, address: int, *, thorough: bool) -> _Scope | None:
        if thorough not in self._functions:
            self._functions[thorough] = self._scan(thorough=thorough)
        functions = self._functions[thorough]
        return next((each for each in functions if any(address in r for r in each.ranges)), None)

    def _scan(self, *, thorough: bool) -> list[_Scope]:
        """Classes make up most of a C++ unit and seldom hold code, so they are first left out."""
        cursor, known = self._cursor(self._first), self._abbreviations
        functions: list[_Scope] = []
        open_scopes: list[_Scope | None] = [None]
        while cursor.at < self.end and open_scopes:
            if not (code := cursor.unsigned()):
                open_scopes.pop()
                continue
            kind, scope = known.get(code) or self._abbreviation(code), open_scopes[-1]
            if kind.has_code and kind.tag in (_SUBPROGRAM, _INLINED):
                entry = self._read(cursor, kind)
                outer, scope = scope, _Scope(entry, self._ranges_of(entry), [])
                (outer.inlined if outer and kind.tag == _INLINED else functions).append(scope)
            elif kind.has_sibling and kind.tag in _CLASSES and not thorough:
                sibling = self.start + self._read(cursor, kind)[_SIBLING].number
                cursor.at = max(cursor.at, sibling)
                continue
            elif kind.size is None:
                self._read(cursor, kind)
            else:
                cursor.at += kind.size
            if kind.has_children:
                open_scopes.append(scope)
        return functions

    def _cursor(self, at: int, section: str = "debug_info") -> Cursor:
        return Cursor(self._sections[section], at, self._offset_size)

    def _abbreviation(self, wanted: int) -> _Abbreviation:
        table, sizes = self._table, forms.FORM_SIZES[self._offset_size]
        while wanted not in self._abbreviations:
            if not (code := table.unsigned()):
                raise ValueError("an entry is of no known kind")
            tag, has_children, attributes = table.unsigned(), bool(table.number(1)), []
            while any(pair := (table.unsigned(), table.unsigned())):
                attributes.append((*pair, table.signed() if pair[1] == forms.IMPLICIT else 0))
            names, used = {each[0] for each in attributes}, [each[1] for each in attributes]
            size = sum(sizes[form] for form in used) if sizes.keys() >= set(used) else None
            has_code = _LOW in names or _RANGES in names
            kind = _Abbreviation(tag, has_children, attributes, size, has_code, _SIBLING in names)
            self._abbreviations[code] = kind
        return self._abbreviations[wanted]

    def _entry_at(self, at: int) -> Entry:
        cursor = self._cursor(at)
        return self._read(cursor, self._abbreviation(cursor.unsigned()))

    @staticmethod
    def _read(cursor: Cursor, kind: _Abbreviation) -> Entry:
        return {
            name: Value(form, constant) if form == forms.IMPLICIT else cursor.value(form)
            for name, form, constant in kind.attributes
        }

    def _name_of(self, entry: Entry) -> str:
        unit = self
        for _ in range(_MOST_HOPS):
            link = entry.get(_ORIGIN) or entry.get(_SPECIFICATION)
            if _NAME in entry or not link:
                break
            if link.form == forms.REFERENCE_ANYWHERE:
                unit = self._info.unit_holding(link.number)
                entry = unit._entry_at(link.number)
            elif link.form in forms.REFERENCES:
                entry = unit._entry_at(unit.start + link.number)
        return unit._attribute_text(entry, _NAME)

    def _attribute_text(self, entry: Entry, name: int) -> str:
        return self._text(self._cursor(0), entry[name]) if name in entry else ""

    def _text(self, within: Cursor, value: Value) -> str:
        """Empty for a string that lies in another file."""
        form, at = value
        if form in forms.STRING_INDICES:
            slot = self._base(_STRINGS_BASE) + at * self._offset_size
            form, at = forms.STRING_OFFSET, self._cursor(slot, "debug_str_offsets").offset()
        if form == forms.STRING:
            return Cursor(within.data, at).text()
        section = {forms.STRING_OFFSET: "debug_str", forms.LINE_STRING: "debug_line_str"}.get(form)
        return self._cursor(at, section).text() if section else ""

    def _base(self, name: int) -> int:
        return self._root[name].number if name in self._root else 0

    def _address(self, value: Value) -> int:
        return self._indexed(value.number) if value.form in forms.ADDRESS_INDICES else value.number

    def _indexed(self, index: int) -> int:
        return self._cursor(self._base(_ADDRESSES_BASE) + 8 * index, "debug_addr").number(8)

    def _ranges_of(self, entry: Entry) -> list[range]:
        found = []
        if listed := entry.get(_RANGES):
            base = self._address(self._root[_LOW]) if _LOW in self._root else 0
            found = list((self._listed if self._version == 5 else self._pairs)(listed, base))
        elif (low := entry.get(_LOW)) and (high := entry.get(_HIGH)):
            start = self._address(low)
            is_address = high.form in (forms.ADDRESS, *forms.ADDRESS_INDICES)
            found = [range(start, self._address(high) if is_address else start + high.number)]
        return [each for each in found if each.start > 1]  # or else the linker dropped it

    def _pairs(self, value: Value, base: int) -> Iterator[range]:
        cursor = self._cursor(value.number, "debug_ranges")
        while any(pair := (cursor.number(8), cursor.number(8))):
            if pair[0] == 2**64 - 1:
                base = pair[1]
            else:
                yield range(base + pair[0], base + pair[1])

    def _listed(self, value: Value, base: int) -> Iterator[range]:
        at = value.number
        if value.form == forms.RANGES_INDEX:
            table = self._base(_RANGES_BASE)
            at = table + self._cursor(table + at * self._offset_size, "debug_rnglists").offset()
        cursor = self._cursor(at, "debug_rnglists")
        while kind := cursor.number(1):
            if kind > 7:
                raise ValueError("a list of ranges is wrong")
            if kind == 4:
                yield range(base + cursor.unsigned(), base + cursor.unsigned())
                continue
            start = self._indexed(cursor.unsigned()) if kind < 4 else cursor.number(8)
            if kind in (1, 5):
                base = start
            elif kind in (3, 7):
                yield range(start, start + cursor.unsigned())
            else:
                end = self._indexed(cursor.unsigned()) if kind == 2 else cursor.number(8)
                yield range(start, end)


class DebugInfo:
    """Damage raises one of `elf.DAMAGE`."""

    def __init__(self, elf: Elf) -> None:
        self.sections = Sections(elf)
        self._units: dict[int, Unit] = {}

    def unit_at(self, address: int) -> Unit | None:
        """Compilers need not index their units, so the rest are searched."""
        index = self._index
        at = bisect_right(index, address, key=lambda row: row[0]) - 1
        if at >= 0 and address < index[at][1]:
            return self._unit(index[at][2])
        indexed = {start for _, _, start in index}
        units = (self._unit(start) for start in self._starts if start not in indexed)
        return next((unit for unit in units if any(address in r for r in unit.ranges)), None)

    def unit_holding(self, offset: int) -> Unit:
        return self._unit(self._starts[bisect_right(self._starts, offset) - 1])

    def _unit(self, start: int) -> Unit:
        if start not in self._units:
            self._units[start] = Unit(self, start)
        return self._units[start]

    @cached_property
    def _starts(self) -> list[int]:
        cursor, starts = Cursor(self.sections["debug_info"]), []
        while cursor.at < len(cursor.data):
            starts.append(cursor.at)
            cursor.at = cursor.unit_end()
            if cursor.at - starts[-1] <= 4:
                raise ValueError("a unit is empty")
        return starts

    @cached_property
    def _index(self) -> list[tuple[int, int, int]]:
        """The start, end and unit of each stretch of code."""
        cursor, rows = Cursor(self.sections["debug_aranges"]), []
        while (start := cursor.at) < len(cursor.data):
            end, _, unit = cursor.unit_end(), cursor.number(2), cursor.offset()
            first = start + 4 * cursor.offset_size  # the pairs are aligned
            words = memoryview(cursor.data)[first:end].cast("Q")
            rows += [
                (at, at + n, unit) for at, n in zip(words[::2], words[1::2], strict=True) if at
            ]
            cursor.at = end
        return sorted(rows)
