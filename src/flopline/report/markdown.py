"""Draws sections as GitHub's Markdown, for a pull request or a coding assistant."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from flopline.report.document import (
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

_MOST_ITEMS = 10
_MORE = "`--all` shows them"
# Quoted code, and words that a forge would turn into a link or a mention despite any backslash.
_VERBATIM = re.compile(r"`` (.+?) ``|`([^`]+)`|([^\s`]*(?:@\w|#\d|://|www\.|:\w+:)[^\s`]*)")
_ACTIVE = re.compile(r"[\\`*\[\]&|~$#]|<(?!\d)|(?<![^\W_])_|_(?![^\W_])|^[-+=>](?=.)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")


def render(sections: Iterable[Section], *, everything: bool = False) -> str:
    blocks = []
    for section in (pointing_to(each, SHOWN_BELOW if everything else _MORE) for each in sections):
        if section.parts and (everything or not section.detail):
            blocks.append(f"## {_prose(section.title)}")
            items = section.items if everything else section.items[:_MOST_ITEMS]
            for item in items:
                blocks += _blocks(item.parts, everything)
            blocks += _more(len(section.items) - len(items))
            blocks += _blocks(section.parts, everything)
    return "\n\n".join(blocks) + "\n"


def _blocks(parts: Iterable[Paragraph | Table], everything: bool) -> Iterator[str]:
    for is_code, alike in groupby(parts, lambda part: getattr(part, "tone", None) == "code"):
        if is_code:
            code = "\n".join(printable(each.text) for each in alike if isinstance(each, Paragraph))
            fence = _backticks(code, 3)
            yield f"{fence}\n{code}\n{fence}"
            continue
        for part in alike:
            yield from _table(part, everything) if isinstance(part, Table) else [_paragraph(part)]


def _paragraph(part: Paragraph) -> str:
    text = (f"{_code(str(part.place))}: " if part.place else "") + _prose(part.text)
    prefix = {"heading": "### ", "remedy": "**Remedy:** ", "warning": "> "}
    return prefix.get(part.tone, "") + text


def _table(table: Table, everything: bool) -> list[str]:
    if not table.rows:
        return []
    rows = table.rows if everything else table.rows[: table.brief]
    numeric = (any(isinstance(row[at], Number) for row in rows) for at in range(len(table.columns)))
    lines = [
        [_prose(name) for name in table.columns],
        ["--:" if each else "---" for each in numeric],
        *([_cell(entry) for entry in row] for row in rows),
    ]
    # A table is split at its bars before any backslash or code span is read.
    drawn = ("| " + " | ".join(each.replace("|", r"\|") for each in line) + " |" for line in lines)
    return ["\n".join(drawn), *_more(len(table.rows) - len(rows))]


def _cell(entry: Cell) -> str:
    if isinstance(entry, Number):
        return _prose(entry.text)
    text = str(entry)
    is_words = not isinstance(entry, Place) and re.fullmatch(r"[\w%,.;: -]*", text)
    return _prose(text) if is_words else _code(text)


def _more(hidden: int) -> list[str]:
    return [f"… and {hidden:,} more ({_MORE})"] if hidden else []


def _prose(text: str) -> str:
    """Apart from `quoted code`, every character stands for itself."""
    plain, *rest = _VERBATIM.split(printable(text).strip())
    drawn = _LIST_NUMBER.sub(r"\1\\\2", _escaped(plain))
    for *spans, after in zip(*(rest[start::4] for start in range(4)), strict=True):
        # Spans that touch would read as one.
        drawn += " " * drawn.endswith("`") + _code(next(filter(None, spans))) + _escaped(after)
    return drawn


def _escaped(text: str) -> str:
    return _ACTIVE.sub(lambda found: "&#124;" if found[0] == "|" else f"\\{found[0]}", text)


def _code(text: str) -> str:
    text = printable(text)
    ticks = _backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _backticks(text: str, least: int) -> str:
    """More in a row than the text has."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
