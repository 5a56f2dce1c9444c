"""Reads CSV and xlsx files into rows under a header, and their figures as people write them.

A figure that could mean two things is refused.
"""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

from flopline.errors import FloplineError

_LARGEST = 200 * 2**20
_MOST_COLUMNS = 1000


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]


@dataclass
class Sheet:
    source: str  # names the file, and the sheet of a workbook that has several
    name: str
    delimiter: str | None  # None for a workbook
    header: list[str]
    rows: list[Row]  # each as wide as the header
    skipped: list[Row] = field(default_factory=list)  # remarks among or under them
    titles: list[str] = field(default_factory=list)  # the cells above the header

    def column(self, name: str) -> int | None:
        """Letter case matters only where it tells two columns apart."""
        for header, wanted in ((self.header, name), (map(folded, self.header), folded(name))):
            found = [index for index, each in enumerate(header) if each == wanted]
            if len(found) > 1:
                raise FloplineError(f"{self.source} has several columns {name!r}; rename one")
            if found:
                return found[0]
        return None

    def needed(self, name: str, remedy: str) -> int:
        if (index := self.column(name)) is None:
            columns = ", ".join(filter(None, self.header))
            raise FloplineError(f"{self.source} has no column {name!r}, only {columns}; {remedy}")
        return index

    def error(self, row: Row, column: int, problem: str) -> FloplineError:
        name = f" ({self.header[column]})" if self.header[column] else ""
        return FloplineError(
            f"{self.source}, row {row.number}, column {column + 1}{name}: {problem}"
        )


def folded(name: str) -> str:
    """What is left of a name without its letter case, its spacing and its Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_sheets(path: str) -> list[Sheet]:
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST + 1)
    except OSError as error:
        raise FloplineError(f"cannot read {path}: {error.strerror}") from None
    _check_size(path, len(content))
    if Path(path).suffix.lower() in (".xlsx", ".xlsm"):
        pages, delimiter = _workbook(path, content), None
    else:
        delimiter, rows = _delimited(path, content)
        pages = {"": rows}
    pages = {title: rows for title, rows in pages.items() if any(_filled(r) > 1 for r in rows)}
    if not pages:
        raise FloplineError(
            f"{path} holds no table; it needs a header and rows, with commas, semicolons or tabs"
        )
    if len(pages) == 1:
        return [_sheet(path, Path(path).stem, delimiter, *pages.values())]
    return [_sheet(f"{path}, sheet {title}", title, None, rows) for title, rows in pages.items()]


def _check_size(path: str, size: int) -> None:
    if size > _LARGEST:
        raise FloplineError(
            f"{path} holds more than {_LARGEST >> 20} MiB; use flopline.p3 from Python for it"
        )


def _delimited(path: str, content: bytes) -> tuple[str, list[Row]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FloplineError(
            f"{path}, line {line}, is not UTF-8 text; save it as CSV UTF-8 or as .xlsx"
        ) from None

    def records(delimiter: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)

    def evenly_split(delimiter: str) -> int:
        """How many of the first rows it splits into the same number of cells."""
        widths = Counter(len(cells) for cells in islice(records(delimiter), 50) if len(cells) > 1)
        return max(widths.values(), default=0)

    csv.field_size_limit(_LARGEST)  # a cell may hold a whole coverage
    try:
        delimiter = max("\t;|,", key=evenly_split)  # commas lose a tie: they may be decimal
        return delimiter, _rows(path, records(delimiter))
    except csv.Error as error:
        raise FloplineError(f"{path} is not a CSV file: {error}") from None


def _workbook(path: str, content: bytes) -> dict[str, list[Row]]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise FloplineError(f"{path} needs openpyxl; run `pip install 'flopline[p3]'`") from None

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()))
        results, formulas = (
            load_workbook(io.BytesIO(content), read_only=True, data_only=each).worksheets
            for each in (True, False)
        )
        return {
            page.title: _rows(path, _cells(page, source))
            for page, source in zip(results, formulas, strict=True)
            if page.sheet_state == "visible"
        }
    except FloplineError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the library
        raise FloplineError(f"{path} is not an xlsx workbook ({error}); save it again") from None


def _cells(results: Any, formulas: Any) -> Iterable[list[str]]:
    """A formula that was never calculated stays as it is, so that it cannot pass for a blank."""
    for page in (results, formulas):
        page.reset_dimensions()  # some programs write wrong ones
    for cells, sources in zip(results.rows, formulas.values, strict=True):
        yield [
            _spelled(source if cell.value is None and cell.data_type == "n" else cell.value)
            for cell, source in zip(cells, sources, strict=True)
        ]


def _spelled(value: object) -> str:
    if isinstance(value, float) and len(repr(value).partition(".")[2]) == 3:
        return f"{value}0"  # which cannot be taken for thousands
    return "" if value is None else str(value)


def _rows(path: str, records: Iterable[list[str]]) -> list[Row]:
    rows = []
    for number, cells in enumerate(records, 1):
        cells = [cell.strip() for cell in cells]
        if any(cells[_MOST_COLUMNS:]):
            raise FloplineError(f"{path}, row {number}, has more than {_MOST_COLUMNS} columns")
        if any(cells):
            rows.append(Row(number, cells[:_MOST_COLUMNS]))
    return rows


def _filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _reach(row: Row) -> int:
    """The number of its last column that is not empty."""
    return max(number for number, cell in enumerate(row.cells, 1) if cell)


def _header_index(rows: list[Row]) -> int:
    """The first row that reaches as far as most do, which a title does not."""
    full = [row for row in rows if _filled(row) > 1][:1000]
    reach = median_high(map(_reach, full))
    least = min(map(_filled, full[1:] or full)) - 1  # its corner may be empty
    return next(n for n, row in enumerate(rows) if _reach(row) >= reach and _filled(row) >= least)


def _sheet(source: str, name: str, delimiter: str | None, rows: list[Row]) -> Sheet:
    start = _header_index(rows)
    top, *body = rows[start:]
    header = top.cells[: _reach(top)]
    sheet = Sheet(source, name, delimiter, header, [])
    sheet.titles = [cell for row in rows[:start] for cell in row.cells if cell]
    last_full = max(row.number for row in rows if _filled(row) > 1)
    previous, in_footer = top.number, False
    for row in body:
        in_footer |= row.number > max(last_full, previous + 1)
        previous = row.number
        if any(row.cells[len(header) :]):
            raise FloplineError(
                f"{source}, row {row.number}, column {_reach(row)}: "
                f"{row.cells[_reach(row) - 1]!r:.40} has no heading in row {top.number}; "
                "name the column, or quote the cell if it holds the delimiter"
            )
        cells = (row.cells + [""] * len(header))[: len(header)]
        if in_footer or (delimiter and len(row.cells) == 1):
            sheet.skipped.append(row)
        elif cells != header:  # files that were joined repeat it
            sheet.rows.append(Row(row.number, cells))
    if not sheet.rows:
        raise FloplineError(f"{source} has a header and no rows under it")
    return sheet


_NO_RESULT = {"", "x", "×", "-", "–", "—", "--", "n/a", "#n/a", "na", "nan", "none", "null"}
_SPACES = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))|\s(?=%)")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?%?", re.I
    )
    for mark, other in (".,", ",.")
}
_NAMES = {".": "point", ",": "comma"}


def is_no_result(cell: str) -> bool:
    return cell.casefold() in _NO_RESULT


def is_figure(cell: str) -> bool:
    return is_no_result(cell) or bool(_marks(_plain(cell)))


def figures(sheet: Sheet, places: list[tuple[Row, int]], hint: str = "") -> list[float]:
    """The numbers in those rows and columns; NaN for no result."""
    texts = [
        None if is_no_result(row.cells[column]) else _plain(row.cells[column])
        for row, column in places
    ]
    mark = None
    either = None  # a cell such as 1,234
    for (row, column), text in zip(places, texts, strict=True):
        if text is None:
            continue
        marks, cell = _marks(text), row.cells[column]
        if not marks:
            advice = f"write a number without a unit, or X for no result{hint}"
            raise sheet.error(row, column, f"{cell!r:.40} is not a number; {advice}")
        if mark and mark not in marks:
            problem = f"{cell!r} does not fit the decimal {_NAMES[mark]} of the cells before it"
            raise sheet.error(row, column, f"{problem}; write them all one way")
        if len(marks) == 1:
            mark = marks[0]
        elif re.search("[.,]", text):
            either = either or (row, column)
    if either and not mark:
        mark = _settle(sheet, *either, [text for text in texts if text])

    values = [math.nan if text is None else _value(text, mark or ".") for text in texts]
    for (row, column), value in zip(places, values, strict=True):
        if value < 0 or value == math.inf:
            problem = f"{row.cells[column]!r:.40} is not a time or a rate; write X for no result"
            raise sheet.error(row, column, problem)
    return values


def _settle(sheet: Sheet, row: Row, column: int, texts: list[str]) -> str:
    """The decimal mark, where each mark in the table stands before exactly three digits."""
    usual = "," if sheet.delimiter == ";" else "."
    mark = "," if "," in row.cells[column] else "."
    if mark == usual and all(mark in text or text.isdecimal() for text in texts):
        return mark
    if all(mark in text for text in texts):
        return mark  # either reading gives the same ratios
    raise sheet.error(
        row,
        column,
        f"the {_NAMES[mark]} in {row.cells[column]!r} may mark decimals or thousands; "
        "write the figures without separators of thousands, and with four decimals if any",
    )


def _plain(cell: str) -> str:
    return _SPACES.sub("", cell.replace("−", "-"))


def _marks(text: str) -> list[str]:
    """The decimal marks with which it is a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(text)]


def _value(text: str, mark: str) -> float:
    digits = text.replace("," if mark == "." else ".", "").replace(",", ".")
    return float(digits[:-1]) / 100 if digits.endswith("%") else float(digits)
