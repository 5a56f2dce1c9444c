"""The old and the new source of a diff, side by side."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from flopline import units
from flopline.analysis.changes import Diff, growth
from flopline.analysis.line_pairs import Line, LinePair, tokens
from flopline.report.diff_sections import cells_of, headings_of, measures_of, ranked_pairs
from flopline.report.document import Number, Place
from flopline.report.html.keys import Subject, key_of

_LONGEST_LINE = 400


class Side(NamedTuple):
    place: Place
    pieces: list[tuple[str, bool]]  # of its text, and whether each differs from the other side


@dataclass(frozen=True)
class Row:
    key: str
    old: Side | None
    new: Side | None
    figures: list[list[Number]]  # of each measure: the amounts, their change, and any range
    time_share: float  # its change in time, over the largest; a gain is negative
    is_noise: bool  # the line is the same, and so may its time be


class Comparison:
    """Largest change first."""

    def __init__(self, changes: Diff, most_rows: int) -> None:
        self._old_names, self._new_names = (each.file_names for each in changes.analyses)
        pairs = ranked_pairs(changes)
        self.left_out, pairs = max(len(pairs) - most_rows, 0), pairs[:most_rows]
        self._measures = measures_of([pair.change for pair in pairs]) if pairs else []
        self.headings = [headings_of(measure)[0] for measure in self._measures]
        self._largest = max((abs(growth(pair.change, "seconds")) for pair in pairs), default=0)
        self.rows = [*map(self._row, pairs)]
        self._keys = {row.new.place: row.key for row in self.rows if row.new}

    def key(self, subject: Subject) -> str | None:
        return self._keys.get(subject) if isinstance(subject, Place) else None

    def _row(self, pair: LinePair) -> Row:
        was, now = _pieces(pair.old, pair.new)
        old = pair.old and Side(Place(*pair.old[:2], self._old_names), was)
        new = pair.new and Side(Place(*pair.new[:2], self._new_names), now)
        key = key_of(new.place) if new else f"old:{old and key_of(old.place)}"
        figures = [cells_of(pair.change, measure) for measure in self._measures]
        share = growth(pair.change, "seconds") / (self._largest or 1)
        is_noise = not pair.is_edited and pair.change.verdict not in ("faster", "slower")
        return Row(key, old, new, figures, share, is_noise)


def _pieces(*lines: Line | None) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
    old, new = (tokens(units.shortened(line.text, _LONGEST_LINE)) if line else [] for line in lines)
    blocks = SequenceMatcher(str.isspace, old, new).get_opcodes()
    return (
        [("".join(old[start:end]), kind != "equal") for kind, start, end, _, _ in blocks],
        [("".join(new[start:end]), kind != "equal") for kind, _, _, start, end in blocks],
    )
