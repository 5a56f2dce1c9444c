"""One unit's line table: its source files, and the line of each address."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from flopline.instructions.debug.encoding import Cursor, Value

_PATH, _FOLDER, _MD5 = 1, 2, 5  # what a file's entry holds
_EXTENDED, _COPY, _ADVANCE, _ADVANCE_LINE, _SET_FILE, _CONSTANT_STEP, _FIXED_STEP = *range(5), 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_LAST_LINE = 1 << 24
_CHECKSUM_AS_FOLDER = re.compile(r"/md5/([0-9a-f]{32})")  # in the tables that Numba is given

_Row = tuple[int, int, int]  # address, file, line


class SourceFile(NamedTuple):
    path: str
    md5: str | None = None  # of the text that was compiled


class LineTable:
    def __init__(self, cursor: Cursor, folder: str, text: Callable[[Cursor, Value], str]) -> None:
        """`folder` is where the compiler ran, and `text` gives the string that a value means."""
        end, version = cursor.unit_end(), cursor.number(2)
        if not 2 <= version <= 5:
            raise ValueError(f"its line table has version {version}")
        cursor.at += 2 * (version == 5)
        program = cursor.offset() + cursor.at
        self._step = cursor.number(1)
        cursor.at += 1 + (version >= 4)
        self._line_base = (cursor.number(1) + 128) % 256 - 128
        self._line_range, self._first_special = cursor.number(1), cursor.number(1)
        self._operands = [0, *(cursor.number(1) for _ in range(self._first_special - 1))]
        self.files = _files(cursor, folder, text) if version == 5 else _old_files(cursor, folder)
        if cursor.at > program or not self._line_range:
            raise ValueError("its line table's header is wrong")
        cursor.at = program
        self._sequences = sorted(self._run(cursor, end))

    def at(self, address: int) -> tuple[SourceFile, int] | None:
        index = bisect_right(self._sequences, address, key=lambda rows: rows[0][0]) - 1
        if index < 0 or address >= (rows := self._sequences[index])[-1][0]:
            return None
        _, file, line = rows[bisect_right(rows, address, key=lambda row: row[0]) - 1]
        if not 0 <= line < _LAST_LINE:
            raise ValueError("a line number is beyond belief")
        return self.files[file], line

    def _run(self, cursor: Cursor, end: int) -> list[list[_Row]]:
        data, step, first_special = cursor.data, self._step, self._first_special
        line_base, line_range = self._line_base, self._line_range
        sequences: list[list[_Row]] = []
        rows: list[_Row] = []
        address, file, line = 0, 1, 1
        while cursor.at < end:
            code = data[cursor.at]
            cursor.at += 1
            if code >= first_special:
                steps, lines = divmod(code - first_special, line_range)
                address += steps * step
                line += line_base + lines
                rows.append((address, file, line))
            elif code == _COPY:
                rows.append((address, file, line))
            elif code == _ADVANCE:
                address += cursor.unsigned() * step
            elif code == _ADVANCE_LINE:
                line += cursor.signed()
            elif code == _SET_FILE:
                file = cursor.unsigned()
            elif code == _CONSTANT_STEP:
                address += (255 - first_special) // line_range * step
            elif code == _FIXED_STEP:
                address += cursor.number(2)
            elif code == _EXTENDED:
                after = cursor.unsigned() + cursor.at
                extended = cursor.number(1)
                if extended == _SET_ADDRESS:
                    address = cursor.number(8)
                elif extended == _END_SEQUENCE:
                    if rows and rows[0][0]:  # code that the linker dropped lies at 0
                        sequences.append([*rows, (address, file, line)])
                    rows, address, file, line = [], 0, 1, 1
                cursor.at = after
            else:
                for _ in range(self._operands[code]):
                    cursor.unsigned()
        if rows or cursor.at != end:
            raise ValueError("its line table does not end where it should")
        return sequences


def _joined(*parts: str) -> str:
    return os.path.normpath(os.path.join(*parts))


def _old_files(cursor: Cursor, folder: str) -> list[SourceFile]:
    folders, files = [folder, *iter(cursor.text, "")], [SourceFile("")]
    for name in iter(cursor.text, ""):
        within, _, _ = cursor.unsigned(), cursor.unsigned(), cursor.unsigned()
        md5 = _CHECKSUM_AS_FOLDER.fullmatch(folders[within])
        path = name if md5 else _joined(folder, folders[within] if within else "", name)
        files.append(SourceFile(path, md5[1] if md5 else None))
    return files


def _files(cursor: Cursor, folder: str, text: Callable[[Cursor, Value], str]) -> list[SourceFile]:
    def entries() -> list[dict[int, Value]]:
        layout = [(cursor.unsigned(), cursor.unsigned()) for _ in range(cursor.number(1))]
        number = cursor.unsigned()
        if number > len(cursor.data) or (number and _PATH not in dict(layout)):
            raise ValueError("its list of files is wrong")
        return [{what: cursor.value(form) for what, form in layout} for _ in range(number)]

    folders = [text(cursor, entry[_PATH]) for entry in entries()]
    files = []
    for entry in entries():
        within = entry[_FOLDER].number if _FOLDER in entry else 0
        path = _joined(folder, folders[within] if within else "", text(cursor, entry[_PATH]))
        md5 = entry[_MD5].number.to_bytes(16, "little").hex() if _MD5 in entry else None
        files.append(SourceFile(path, md5))
    return files
