"""A report before it has a form. Text and HTML draw the same sections, and escape all strings."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from flopline.profile.cxx_names import brief, brief_names
from flopline.profile.lines import FileNames, label_of

_Entry = TypeVar("_Entry")
MORE, SHOWN_BELOW = "--all shows them", "further down"  # where to find what a section leaves out


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal[
        "plain", "headline", "heading", "note", "warning", "code", "evidence", "remedy"
    ] = "plain"
    place: "Place | Name | None" = None  # what it is about, shown before the text


@dataclass(frozen=True)
class Place:
    """A cell that names a source line. HTML links it to the source."""

    file: str | None
    line: int | None
    names: FileNames = field(default_factory=dict, compare=False, repr=False)  # see `told_apart`

    def __str__(self) -> str:
        return label_of(self.file, self.line, self.names)


@dataclass(frozen=True)
class Name:
    """A cell that names a function or an array operation. HTML links it to the flame graph."""

    name: str
    home: str | None = None  # a function's file or library
    shown: str | None = field(default=None, compare=False, repr=False)  # see `told_apart`

    def __str__(self) -> str:
        return self.shown or brief(self.name)


@dataclass(frozen=True)
class Number:
    """A cell shown as `text` and sorted by `value`."""

    text: str
    value: float | None


Cell = str | Place | Name | Number


def cell(value: float | None, unit: Callable[[float | None], str]) -> Number:
    """As in `cell(row.flops, units.flops)`."""
    return Number(unit(value), value)


@dataclass(frozen=True)
class Table:
    """All the rows, most important first. A first screen shows only the first `brief`."""

    columns: list[str]
    rows: list[list[Cell]]
    brief: int = 8
    optional: tuple[str, ...] = ()  # the columns that a narrow terminal goes without
    in_order: bool = False  # its rows are read from top to bottom, and must not be sorted
    matrix: bool = False  # a name and then shares. HTML shades them, and text splits it to fit


@dataclass(frozen=True)
class Share:
    """One piece of a stacked bar."""

    name: str
    fraction: float
    text: str  # its name and amount


@dataclass(frozen=True)
class Item:
    """Paragraphs that are shown together or not at all. HTML draws the shares beside them."""

    parts: list[Paragraph]
    shares: list[Share]


@dataclass(frozen=True)
class Section:
    title: str
    order: int  # sections stand in rising order
    parts: Sequence[Paragraph | Table] = ()
    detail: bool = False  # left out of the text report unless all of it is asked for
    # Most important first, and before the parts. Text shows as many as keep it all on one screen.
    items: list[Item] = field(default_factory=list)


def pointing_to(section: Section, more: str) -> Section:
    """For a form in which `--all` is not the way to the rest."""
    parts = [
        replace(part, text=part.text.replace(f"({MORE})", f"({more})"))
        if isinstance(part, Paragraph) and part.tone == "note"
        else part
        for part in section.parts
    ]
    return replace(section, parts=parts)


def told_apart(sections: Iterable[Section], names: FileNames) -> list[Section]:
    """The sections, with enough of each path and C++ name to tell it from the others."""

    def named(entry: _Entry) -> _Entry:
        return replace(entry, names=names) if names and isinstance(entry, Place) else entry

    def paragraph(part: Paragraph) -> Paragraph:
        return replace(part, place=named(part.place))

    def any_part(part: Paragraph | Table) -> Paragraph | Table:
        if isinstance(part, Paragraph):
            return paragraph(part)
        cells = [each for row in part.rows for each in row]
        shown = brief_names(each.name for each in cells if isinstance(each, Name))

        def cell(entry: Cell) -> Cell:
            return (
                replace(entry, shown=shown[entry.name]) if isinstance(entry, Name) else named(entry)
            )

        return replace(part, rows=[[*map(cell, row)] for row in part.rows])

    def section(each: Section) -> Section:
        items = [replace(item, parts=[*map(paragraph, item.parts)]) for item in each.items]
        return replace(each, parts=[*map(any_part, each.parts)], items=items)

    return [*map(section, sections)]


def table_of(rows: list[dict[str, Cell]], brief: int = 8, optional: tuple[str, ...] = ()) -> Table:
    """A table of rows given by column name, less the columns in which nothing is known."""
    columns = [name for name in (rows[0] if rows else ()) if any(_known(row[name]) for row in rows)]
    return Table(columns, [[row[name] for name in columns] for row in rows], brief, optional)


def _known(entry: Cell) -> bool:
    return entry.value is not None if isinstance(entry, Number) else bool(entry)


# Controls, line separators, direction overrides, and the surrogates of undecodable paths.
_ACTIVE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
)


def printable(text: str) -> str:
    """`text` on one line, with each character that a terminal would obey spelled out."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.expandtabs(4))


def spreadsheet_text(text: str) -> str:
    """`text` as a cell that no spreadsheet takes for a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def plot_text(text: str) -> str:
    """`text` as a label that Matplotlib does not take for mathematics."""
    return printable(text).replace("$", r"\$")
