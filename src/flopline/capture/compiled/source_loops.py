"""Tells which loop of the source a loop of machine code is a version of."""

import re
from collections import Counter

from flopline.capture.compiled.sources import Line, indentation, text_of
from flopline.profile.compiled import Piece

_OPENS_LOOP = re.compile(
    r"\s*(\S+:\s*|\d+\s+)?(for|while|do|loop|forall)\b|.*[;{)]\s*(for|while)\s*\(", re.IGNORECASE
)
_CLOSES = re.compile(r"\s*(}|end\s*(do|forall)\b|\d+\s+continue)", re.IGNORECASE)
_ASIDE = ("#", "//", "!", "{")  # these may stand at any depth

Chain = tuple[Line, ...]  # outermost first


def written_loop(own: list[Chain], working: list[Chain], latch: Chain) -> Piece | None:
    """`own` has the lines of its instructions, and `working` those of its arithmetic.

    A compiler also moves in a few instructions from outside, so it is the innermost loop of the
    source that has its branch or its counter here, and holds most of its work.
    """
    heads = dict.fromkeys(line for chain in (latch, *own) for line in reversed(chain))
    pieces = [_loop_at(line) for line in heads if _OPENS_LOOP.match(_text(line))]
    # A loop that lies wholly in a function which was inlined into one is that function's.
    pieces = [each for each in pieces if any(_holds(each, chain[-1:]) for chain in own)]
    holding = [each for each in pieces if 2 * sum(_holds(each, c) for c in working) >= len(working)]
    at_latch = [each for each in holding if latch[-1][1:] == (each.file, each.line)]
    by_length = sorted(holding, key=lambda each: (each.end_line or 0) - (each.line or 0))
    return next(iter(at_latch + by_length), None)


def implied_loop(own: list[Chain], working: list[Chain], latch: Chain) -> Piece:
    """As of an array statement. What was inlined into it counts as the line that called it."""
    depth = max(len(_shared(own)), 1)
    lines = Counter(chain[min(depth, len(chain)) - 1] for chain in working or own)
    ((main, _),) = lines.most_common(1)
    return piece_over(main, [*lines, *latch[depth - 1 : depth] * (not text_of(main.file))], True)


def piece_over(main: Line, lines: list[Line], is_loop: bool) -> Piece:
    numbers = [each.number for each in (main, *lines) if each[:2] == main[:2]]
    return Piece(main.function, main.file, min(numbers), max(numbers), None, is_loop)


def _shared(chains: list[Chain]) -> list[object]:
    """The functions that all of them are inside."""
    levels = ({line[:2] for line in level} for level in zip(*chains, strict=False))
    return [level for level in levels if len(level) == 1]


def _text(line: Line) -> str:
    return "".join(text_of(line.file)[line.number - 1 : line.number])


def _holds(piece: Piece, chain: Chain) -> bool:
    first, last = piece.line or 0, piece.end_line or 0
    return any(line.file == piece.file and first <= line.number <= last for line in chain)


def _loop_at(head: Line) -> Piece:
    """Its end is told by the indentation, in any language."""
    depth, last = indentation(_text(head)), head.number
    for number, text in enumerate(text_of(head.file)[head.number :], head.number + 1):
        if not text.strip() or text.lstrip().startswith(_ASIDE):
            continue
        if indentation(text) <= depth:
            last = number if indentation(text) == depth and _CLOSES.match(text) else last
            break
        last = number
    return Piece(head.function, head.file, head.number, last, None, True)
