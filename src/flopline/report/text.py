"""Draws sections as text."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from typing import TextIO

from rich.cells import cell_len, chop_cells, set_cell_size

from flopline import units
from flopline.profile.code import OFFSET
from flopline.report.document import (
    MORE,
    SHOWN_BELOW,
    Cell,
    Number,
    Paragraph,
    Place,
    Section,
    Table,
    pointing_to,
    printable,
)

WIDTH = 80
_SCREEN = 23  # lines; a 24th parts the report from what came before it
_ROOMY = 120
_WIDEST = 160
_LONGEST_PLACE = 120
_STYLES = {
    "headline": "1",
    "heading": "1",
    "note": "2",
    "warning": "33",
    "title": "1;36",
    "header": "2",
}
_INDENTS = {"title": "", "code": "    | ", "evidence": "    ", "remedy": "    -> "}

_Line = tuple[str, str]  # its text and its style


def render(
    sections: Iterable[Section],
    *,
    everything: bool = False,
    width: int = WIDTH,
    colour: bool = False,
    more: str = MORE,
) -> str:
    """The first screen or, with `everything`, all sections and rows. `more` leads to the rest."""
    drawn, room = [], _SCREEN
    for section in (pointing_to(each, SHOWN_BELOW if everything else more) for each in sections):
        if section.parts and (everything or not section.detail):
            lines = [
                f"\x1b[{_STYLES[style]}m{line}\x1b[0m" if colour and style in _STYLES else line
                for line, style in _styled_lines(section, everything, width, more, room)
            ]
            room -= len(lines) + 1
            drawn.append("\n".join(lines) + "\n")
    return "\n".join(drawn)


def is_terminal(stream: TextIO | None) -> bool:
    """One that obeys escape sequences."""
    return bool(stream and stream.isatty()) and os.environ.get("TERM") != "dumb"


def show(sections: Iterable[Section], stream: TextIO, *, everything: bool = False) -> None:
    """Writes to `stream`; in colour and at its full width if that is a terminal."""
    colour = is_terminal(stream) and not os.environ.get("NO_COLOR")
    columns = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else WIDTH
    width = min(max(columns, WIDTH), _WIDEST)
    report = render(sections, everything=everything, width=width, colour=colour)
    encoding = stream.encoding or "utf-8"
    stream.write(report.encode(encoding, "replace").decode(encoding))
    stream.flush()


def _styled_lines(
    section: Section, everything: bool, width: int, more: str, room: int
) -> list[_Line]:
    """`room` is what is left of the first screen. The first item is shown even if it overflows."""
    lines = [(line, "title") for line in _wrap(section.title, width, "title")]
    last = list(_part_lines(section.parts, everything, width, more))
    for shown, item in enumerate(section.items):
        drawn = list(_part_lines(item.parts, everything, width, more))
        hidden = len(section.items) - shown
        if shown and not everything and len(lines + drawn + last) + (hidden > 1) > room:
            lines.append((f"  … and {hidden:,} more ({more})", "note"))
            break
        lines += drawn
    return lines + last


def _part_lines(
    parts: Iterable[Paragraph | Table], everything: bool, width: int, more: str
) -> Iterator[_Line]:
    for part in parts:
        if isinstance(part, Paragraph):
            place = units.shortened(str(part.place), _LONGEST_PLACE)
            text = f"{place}: {part.text}" if part.place else part.text
            yield from ((line, part.tone) for line in _wrap(text, width, part.tone))
        elif part.rows:
            rows = part.rows if everything else part.rows[: part.brief]
            left_out = part.optional if width < _ROOMY else ()
            kept = [index for index, name in enumerate(part.columns) if name not in left_out]
            for band in _bands(part, width) if part.matrix else [kept]:
                header, *body = table_lines(
                    [part.columns[index] for index in band],
                    [[row[index] for index in band] for row in rows],
                    width,
                    cut=not everything,
                )
                if header.strip():
                    yield header, "header"
                yield from ((line, "plain") for line in body)
            if hidden := len(part.rows) - len(rows):
                yield f"  … and {hidden:,} more ({more})", "note"


def _bands(matrix: Table, width: int) -> list[list[int]]:
    """Its columns in groups that fit, each after the first column, which names the rows."""
    first, *others = (
        len(_GAP) + max(cell_len(_text(entry)) for entry in column)
        for column in zip(matrix.columns, *matrix.rows, strict=True)
    )
    bands: list[list[int]] = []
    room = 0
    for index, needed in enumerate(others, 1):
        if needed > room:
            bands.append([0])
            room = width - min(first, width // 3)
        bands[-1].append(index)
        room -= needed
    return bands


def _text(entry: Cell) -> str:
    return printable(entry.text if isinstance(entry, Number) else str(entry))


def _wrap(text: str, width: int, style: str) -> list[str]:
    indent = _INDENTS.get(style, "  ")
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
        break_long_words=style in ("code", "title", "heading"),  # a path stays whole, to be copied
    )


_GAP = "  "
_NARROWEST = 6


def table_lines(columns: list[str], rows: list[list[Cell]], width: int, *, cut: bool) -> list[str]:
    """The header and the rows. Text that is too long is cut, or else runs on to more lines."""
    header: list[Cell] = [*columns]
    texts = [[*map(_text, row)] for row in [header, *rows]]
    indices = range(len(columns))
    numeric = [any(isinstance(row[index], Number) for row in rows) for index in indices]
    places = [any(isinstance(row[index], Place) for row in rows) for index in indices]
    widths = [max(cell_len(row[index]) for row in texts) for index in indices]
    _shrink(widths, numeric, width - len(_GAP) * len(columns))

    lines = []
    for number, row in enumerate(texts):
        pieces = [
            [_cut(text, room, keep_end=place)]
            if cut or number == 0 or cell_len(text) <= room
            else chop_cells(text, room)
            for text, room, place in zip(row, widths, places, strict=True)
        ]
        for depth in range(max(map(len, pieces))):
            cells = [
                _pad(piece[depth] if depth < len(piece) else "", room, right)
                for piece, room, right in zip(pieces, widths, numeric, strict=True)
            ]
            lines.append((_GAP + _GAP.join(cells)).rstrip())
    return lines


def _shrink(widths: list[int], numeric: list[bool], room: int) -> None:
    """Takes from the widest column of text until all fit. Numbers are never cut."""
    flexible = [index for index, fixed in enumerate(numeric) if not fixed]
    for index in flexible:
        widths[index] = min(widths[index], room)
    while flexible and sum(widths) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1


def _cut(text: str, room: int, *, keep_end: bool) -> str:
    if cell_len(text) <= room:
        return text
    if keep_end:
        return "…" + set_cell_size(text[::-1], room - 1)[::-1]
    # Only their offsets tell a library's unnamed functions apart.
    offset = found[0] if (found := OFFSET.search(text)) and len(found[0]) < room else ""
    return set_cell_size(text, room - 1 - len(offset)) + "…" + offset


def _pad(text: str, room: int, right: bool) -> str:
    padding = " " * (room - cell_len(text))
    return padding + text if right else text + padding
