"""Reads figures as people write them, and refuses those that could mean two things."""

import math
import re

from flopline.p3._files.sheets import Row, Sheet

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
