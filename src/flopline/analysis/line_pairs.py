"""Sets each line of a diff beside what it was: the same text, or the text before an edit."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from itertools import product
from typing import NamedTuple

from flopline.analysis import Analysis
from flopline.analysis.attribution import source_at
from flopline.analysis.cause_changes import Edits
from flopline.analysis.changes import Change, Diff, new_files

_ALIKE = 0.6  # of their tokens; difflib's own measure of a close match
_MOST_EDITS = 100  # on each side of one function, since each is compared with all of the other
_TOKEN = re.compile(r"\w+|\s+|.")
_TARGET = re.compile(r"(.+?)\s*[-+*/%@&|^]*=(?!=)")


class Line(NamedTuple):
    file: str
    line: int
    text: str  # empty if the source was not kept


@dataclass(frozen=True)
class LinePair:
    old: Line | None
    new: Line | None
    change: Change

    @property
    def is_edited(self) -> bool:
        """Added and removed lines are too."""
        return not (self.old and self.new) or self.old.text != self.new.text


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def line_pairs(changes: Diff) -> list[LinePair]:
    before, after = changes.analyses
    files = new_files(before.profile, after.profile)
    pairs: list[LinePair] = []
    # By their function and the file that holds it now.
    gone: defaultdict[tuple[str, str], list[LinePair]] = defaultdict(list)
    added: defaultdict[tuple[str, str], list[LinePair]] = defaultdict(list)
    for row in changes.tables.get("lines", []):
        old = _line(before, *row.old_place)
        new = None if row.gone else _line(after, row.file, row.line)
        pair, function = LinePair(old, new, row), row.function or ""
        if old and new:
            pairs.append(pair)
        elif old:
            gone[files.get((old.file, function), old.file), function].append(pair)
        elif new:
            added[new.file, function].append(pair)
    for key in gone | added:
        pairs += _join_edits(gone[key], added[key])
    return _with_unmeasured(pairs, before, after, files)


def _line(analysis: Analysis, file: str | None, line: int | None) -> Line | None:
    return Line(file, line, source_at(analysis, file, line)) if file and line else None


def _likeness(old: Line | None, new: Line | None) -> float:
    """0 for lines that are not versions of each other. Assignments to one name are."""
    if not (old and new and old.text and new.text):
        return 0
    was, now = ([each for each in tokens(line.text) if each.strip()] for line in (old, new))
    ratio = SequenceMatcher(None, was, now).ratio()
    first, second = _TARGET.match(old.text), _TARGET.match(new.text)
    if first and second and first[1] == second[1]:
        return 1 + ratio
    return ratio if ratio >= _ALIKE else 0


def _join_edits(gone: list[LinePair], added: list[LinePair]) -> list[LinePair]:
    olds, news = dict(enumerate(gone)), dict(enumerate(added))
    scored = [
        (_likeness(gone[was].old, added[now].new), was, now)
        for was, now in product([*olds][:_MOST_EDITS], [*news][:_MOST_EDITS])
    ]
    joined = []
    for likeness, was, now in sorted(scored, key=lambda each: -each[0]):
        if likeness and was in olds and now in news:
            old, new = olds.pop(was), news.pop(now)
            change = replace(new.change, old=old.change.old, old_time=old.change.old_time)
            joined.append(LinePair(old.old, new.new, change))
    return [*joined, *olds.values(), *news.values()]


def _with_unmeasured(
    pairs: list[LinePair], before: Analysis, after: Analysis, files: dict[tuple[str, str], str]
) -> list[LinePair]:
    """A line that was cured may be too quick for any sample, but its text is there."""
    old_files = {(file, function): old for (old, function), file in files.items()}
    in_new = _finder(before, after, files, {pair.new for pair in pairs})
    in_old = _finder(after, before, old_files, {pair.old for pair in pairs})
    return [
        LinePair(
            pair.old or in_old(pair.new, pair.change.function or ""),
            pair.new or in_new(pair.old, pair.change.function or ""),
            pair.change,
        )
        for pair in pairs
    ]


def _finder(
    here: Analysis, there: Analysis, files: dict[tuple[str, str], str], taken: set[Line | None]
) -> Callable[[Line | None, str], Line | None]:
    """What stands `there` in the place of a function's line from `here`."""
    edits = cache(lambda file, other: Edits(here, file, there, other))

    def find(line: Line | None, function: str) -> Line | None:
        if not line:
            return None
        other = files.get((line.file, function), line.file)
        numbers = edits(line.file, other).new_lines(line.line, edited=True)[:_MOST_EDITS]
        free = [each for number in numbers if (each := _line(there, other, number)) not in taken]
        best = max(free, key=lambda each: _likeness(line, each), default=None)
        if not _likeness(line, best):
            return None
        taken.add(best)
        return best

    return find
