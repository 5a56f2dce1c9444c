"""Which causes changed between two profiles, for the whole program and for each statement."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from flopline.analysis import Analysis, time_ranges
from flopline.analysis.attribution import target_samples
from flopline.analysis.diagnosis.causes import CauseId, Diagnosis
from flopline.analysis.diagnosis.ledger import LEAST_SHARE
from flopline.timing.statistics import Verdict


@dataclass(frozen=True)
class CauseChange:
    id: CauseId
    old: float | None  # seconds; None where no diagnosis has it
    new: float | None
    verdict: Verdict


@dataclass(frozen=True)
class StatementChange:
    old: Diagnosis | None  # None where it is absent, or took too little time to be diagnosed
    new: Diagnosis | None
    causes: list[CauseChange]

    @property
    def latest(self) -> Diagnosis:
        row = self.new or self.old
        assert row
        return row


class _Side(NamedTuple):
    """Some diagnoses of one profile, and the most seconds that may belong with them unseen."""

    analysis: Analysis
    rows: list[Diagnosis]
    unseen: float


def program_changes(old: Analysis, new: Analysis) -> list[CauseChange]:
    """Over all statements, so it holds even where the code was rewritten."""
    before, after = (
        _sampled_seconds(each) - sum(row.seconds for row in each.diagnoses) for each in (old, new)
    )
    # A cause may only have moved into statements that are too short to be diagnosed.
    return _changes(
        _Side(old, old.diagnoses, max(before - after, 0)),
        _Side(new, new.diagnoses, max(after - before, 0)),
    )


def statement_changes(
    old: Analysis, new: Analysis, files: dict[str, str], lasting: Callable[[str], str]
) -> list[StatementChange]:
    """`files` has each old file's new path. `lasting` names a native function across builds."""
    least = {each: LEAST_SHARE * _sampled_seconds(each) for each in (old, new)}

    def side(analysis: Analysis, row: Diagnosis | None) -> _Side:
        return _Side(analysis, [row], 0) if row else _Side(analysis, [], least[analysis])

    changes = [
        StatementChange(was, now, _changes(side(old, was), side(new, now)))
        for was, now in _pairs(old, new, files, lasting)
    ]
    return sorted(changes, key=lambda each: _weight(each.causes[0]), reverse=True)


def _sampled_seconds(analysis: Analysis) -> float:
    return sum(sample.seconds for sample in target_samples(analysis) if not sample.worker)


def _changes(old: _Side, new: _Side) -> list[CauseChange]:
    changes = []
    for name in dict.fromkeys(cause.id for row in old.rows + new.rows for cause in row.causes):
        old_low, old_high = _range(old, new, name)
        new_low, new_high = _range(new, old, name)
        verdict: Verdict = (
            "slower" if new_low > old_high else "faster" if new_high < old_low else "no difference"
        )
        was, now = (_amount(side, [name])[0] or None for side in (old, new))
        changes.append(CauseChange(name, was, now, verdict))
    return sorted(changes, key=_weight, reverse=True)


def _weight(change: CauseChange) -> tuple[bool, float]:
    return change.verdict != "no difference", abs((change.new or 0) - (change.old or 0))


def _amount(side: _Side, names: Collection[CauseId]) -> tuple[float, float]:
    """The seconds of those causes, and the samples behind them."""
    found = [(row, cause) for row in side.rows for cause in row.causes if cause.id in names]
    samples = sum(row.samples * cause.seconds / row.seconds for row, cause in found)
    return sum(cause.seconds for _, cause in found), samples


def _range(side: _Side, other: _Side, name: CauseId) -> tuple[float, float]:
    """Time that only one side explains is no change: the diagnosis changed, not the program."""
    seconds, samples = _amount(side, [name])
    low, high = time_ranges.of_samples(side.analysis, seconds, samples)
    if name is CauseId.UNEXPLAINED:
        _, high = time_ranges.of_samples(side.analysis, *_amount(side, list(CauseId)))
    else:
        here, there = (_amount(each, [CauseId.UNEXPLAINED])[0] for each in (side, other))
        high += max(here - there, 0)
    return low, high + side.unseen


def _pairs(
    old: Analysis, new: Analysis, files: dict[str, str], lasting: Callable[[str], str]
) -> list[tuple[Diagnosis | None, Diagnosis | None]]:
    """By place in a diff of the source, then by text, and last as an edit of the same lines."""
    before, after = list(old.diagnoses), list(new.diagnoses)
    edits = {
        file: Edits(old, file, new, files.get(file, file))
        for file in {row.file for row in before if row.file}
    }

    def text(analysis: Analysis, row: Diagnosis) -> str:
        lines = analysis.source_lines.get(row.file or "", [])
        return "".join("".join(lines[(row.line or 1) - 1 : row.end_line]).split())

    def in_place(was: Diagnosis, now: Diagnosis, *, edited: bool) -> bool:
        if not (was.file and now.file):
            names = (row.function and lasting(row.function) for row in (was, now))
            return was.file == now.file and len(set(names)) == 1
        lines = edits[was.file].new_lines(was.line or 0, edited=edited)
        return files.get(was.file, was.file) == now.file and now.line in lines

    pairs: list[tuple[Diagnosis | None, Diagnosis | None]] = []
    ways: list[Callable[[Diagnosis, Diagnosis], bool]] = [
        lambda was, now: in_place(was, now, edited=False),
        lambda was, now: text(old, was) == text(new, now) != "",
        lambda was, now: in_place(was, now, edited=True),
    ]
    for matches in ways:
        for was in list(before):
            if now := next((row for row in after if matches(was, row)), None):
                pairs.append((was, now))
                before.remove(was)
                after.remove(now)
    return pairs + [(was, None) for was in before] + [(None, now) for now in after]


def _stripped(analysis: Analysis, file: str) -> list[str]:
    return [line.strip() for line in analysis.source_lines.get(file, [])]


class Edits:
    """From a file of one profile to a file of another."""

    def __init__(self, old: Analysis, old_file: str, new: Analysis, new_file: str) -> None:
        lines = _stripped(old, old_file), _stripped(new, new_file)
        self._blocks = SequenceMatcher(None, *lines).get_opcodes()

    def new_lines(self, line: int, *, edited: bool) -> range:
        """Where an old line is now; if it was `edited`, the lines that took its place."""
        for kind, old_start, old_end, start, end in self._blocks:
            if old_start < line <= old_end:
                if kind == "equal":
                    return range(moved := line - old_start + start, moved + 1)
                return range(start + 1, end + 1) if edited else range(0)
        # Without the source, only its number tells.
        return range(line, line + 1) if not self._blocks else range(0)
