"""What the page says of the chosen line, function or operation, and what it picks out with it."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import FunctionRow, LineRow, source_at, split
from flopline.analysis.call_tree import PythonFunctionRow
from flopline.analysis.diagnosis.causes import CauseId
from flopline.analysis.diagnosis.ledger import LEAST_SHARE
from flopline.profile.counts import FlopKind
from flopline.report import close_up
from flopline.report.document import (
    Name,
    Paragraph,
    Place,
    Section,
    Share,
    Table,
    cell,
    table_of,
    told_apart,
)
from flopline.report.html.index import Index, lines_of, subjects_in
from flopline.report.html.keys import Subject, key_of
from flopline.report.sections.why import running_shares, subject_of

Parts = list[Paragraph | Table]
MOST_ROWS = 30  # of a table in an explanation
_MOST_CALLERS = 6
_LONGEST_LINE = 400
_HOT_SHARE = 0.05  # of a statement's CPU time, for a native function to be picked out with it


class Fold(NamedTuple):
    title: str
    parts: Parts
    is_open: bool = False
    cause: str | None = None  # whose colour it has


@dataclass
class Explanation:
    """Its parts stand in the order of these fields."""

    subject: Subject
    source: Parts = field(default_factory=list)
    opening: Parts = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    causes: list[Fold] = field(default_factory=list)
    closing: Parts = field(default_factory=list)
    details: list[Fold] = field(default_factory=list)
    statement: Place | None = None  # that the line is in, whose explanation follows
    own: list[Subject] = field(default_factory=list)  # its lines
    related: list[Subject] = field(default_factory=list)  # what it calls, or what calls it


class Explanations:
    """Has one for each subject whose key was asked for, so pack them last."""

    def __init__(self, analysis: Analysis, index: Index) -> None:
        self._analysis, self._index = analysis, index
        self._asked: list[Subject] = []
        self._keys: dict[Subject, str] = {}

    def key(self, subject: Subject) -> str:
        if subject not in self._keys:
            self._asked.append(subject := self._named(subject))
            self._keys[subject] = key_of(subject)
        return self._keys[subject]

    def packed(self, draw: Callable[[Explanation], str]) -> str:
        """JSON by key, in gzip and base 64. Thousands of them repeat the same few phrases."""
        entries = {
            self.key(each.subject): {
                "html": str(draw(each)),
                "own": [*map(key_of, each.own)],
                "related": [*map(key_of, each.related)],
                "statement": each.statement and self.key(each.statement),
            }
            for each in self._all()
        }
        return base64.b64encode(gzip.compress(json.dumps(entries).encode(), 6, mtime=0)).decode()

    def _all(self) -> Iterator[Explanation]:
        for subject in self._asked:  # which grows, since explanations name other subjects
            found = self._line(subject) if isinstance(subject, Place) else self._function(subject)
            if self._analysis.profile.kind not in ("run", "attach") or not found.opening:
                found.details += self._from_tables(subject)
            yield found

    def _named(self, subject: Subject) -> Subject:
        return (
            self._index.place(subject.file, subject.line) if isinstance(subject, Place) else subject
        )

    def _line(self, place: Place) -> Explanation:
        analysis, at = self._analysis, (place.file, place.line)
        found = self._diagnosed(place) or self._minor_line(place)
        if place not in self._index.statements and (start := self._index.starts.get(at)):
            found.statement = start
        for row in self._index.statements.get(found.statement or place, []):
            found.own += [self._index.place(*each) for each in lines_of(row)]
        for row in analysis.diagnoses if self._index.statements else []:
            if row.called_from and row.called_from[:2] == at:
                found.related.append(loop := subject_of(analysis, row))
                text = f"{units.seconds(row.running_seconds)} in compiled code that this line calls"
                found.closing.append(Paragraph(text, place=loop))
        return found

    def _diagnosed(self, subject: Subject) -> Explanation | None:
        """A compiled loop has a diagnosis for each line that calls it; the others follow."""
        if not (rows := self._index.statements.get(subject)):
            return None
        first, *others = rows
        found = self._from_close_up(subject, close_up.statement_sections(self._analysis, first))
        found.shares = running_shares(first)
        kinds = sum((Counter(work.measures.kinds) for work in first.work), Counter[FlopKind]())
        if flops := kinds.total():
            text = f"{units.flops(flops)}, mostly {units.main_kind(kinds)}"
            found.closing.insert(0, Paragraph(text))
        least = _HOT_SHARE * sum(work.cpu_seconds for work in first.work)
        hot = [work.function for work in first.work if work.cpu_seconds > least]
        found.related = [Name(each.name, each.library) for each in hot if each]
        for row in others:
            opening, causes, *_ = close_up.statement_sections(self._analysis, row)
            caller = self._index.place(*row.called_from[:2]) if row.called_from else subject
            parts = [part for part in opening.parts if not _is_code(part)]
            found.details.append(Fold(f"Under {caller}", [*parts, *causes.parts]))
        return found

    def _from_close_up(self, subject: Subject, sections: list[Section]) -> Explanation:
        """What `flopline show` gives, with the causes as early as they can stand."""
        opening, *rest = told_apart(sections, self._analysis.file_names)
        first, *others = (part for part in opening.parts if not _is_code(part))
        found = Explanation(subject, [*filter(_is_code, opening.parts)], [first], closing=others)
        for section in rest:
            if section.title == "Causes":
                found.causes = _by_cause(section.parts)
            elif section.parts and section.title != "Assembly":  # which the page has in full
                is_open = section.title == "Findings"
                found.details.append(Fold(section.title, [*section.parts], is_open))
        return found

    def _minor_line(self, place: Place) -> Explanation:
        analysis, at = self._analysis, (place.file, place.line)
        found, row = Explanation(place), self._index.rows.get(at)
        source = units.shortened(source_at(analysis, *at), _LONGEST_LINE)
        found.source += [Paragraph(source, "code")] * bool(source)
        if row and (row.seconds or row.flops or row.bytes):
            found.opening += self._measures(row, "on this line")
        flops, seconds = self._index.totals.get(at, (0, 0.0))
        if flops > ((row and row.flops) or 0) or seconds > ((row and row.seconds) or 0) + 1e-9:
            found.opening.append(Paragraph(f"With all that it calls: {_amounts(flops, seconds)}"))
        for function in self._index.defined.get(at, []):
            name = Name(function.name, function.file)
            found.opening.append(Paragraph(_own_and_total(function), place=name))
        if row and place.file and at not in self._index.starts and self._index.statements:
            text = f"Its own time is under {LEAST_SHARE:.0%} of the run, so it has no diagnosis"
            text += " and no mark on the roofline." if analysis.roofline else "."
            found.closing.append(Paragraph(text, "note"))
        if at not in self._index.starts and (parts := self._index.findings.get(at)):
            found.details.append(Fold("Findings", [*parts], True))
        return found

    def _measures(self, row: LineRow | FunctionRow, basis: str) -> Parts:
        if self._analysis.profile.operations:
            return []  # its tables say it
        return close_up.measure_parts(row, basis, sampled=bool(self._analysis.profile.sampling))

    def _function(self, name: Name) -> Explanation:
        if rows := self._index.python_functions.get(name):
            return self._python_function(name, rows)
        found = self._diagnosed(name) or Explanation(name)
        if native := self._index.native_functions.get(name):
            if name in self._index.at_work and name not in self._index.statements:
                sections = close_up.function_sections(self._analysis, native)
                found = self._from_close_up(name, sections)
                found.opening, found.closing = [*found.closing, *found.opening], []
                found.details = [each for each in found.details if each.title != close_up.USES]
            elif not found.opening:
                found.opening = self._measures(native, "of CPU time")
                found.opening.append(Paragraph(f"In {name.home}", "note"))
            if callers := self._callers(name):
                found.details.insert(0, Fold("Called from", [self._lines_table(callers)], True))
                found.related = [self._index.place(row.file, row.line) for row in callers]
        elif name.home:
            found.closing.append(Paragraph(f"In {name.home}. Only its callees did work.", "note"))
        found.own = [*self._index.lines_in.get(name, [])]
        for _, _, row in self._index.mentions.get(name, []):
            found.related += [each for each in subjects_in(row) if each != name]
        return found

    def _python_function(self, name: Name, rows: list[PythonFunctionRow]) -> Explanation:
        """Lambdas and comprehensions of one file share a name."""
        found = Explanation(name, own=[*self._index.lines_in.get(name, [])])
        for row in rows[:MOST_ROWS]:
            if row.user:
                found.own.append(place := self._index.place(row.file, row.line))
                found.opening.append(Paragraph(_own_and_total(row), place=place))
            else:
                total = _amounts(row.flops, row.seconds and row.seconds - row.engine_seconds)
                found.opening.append(Paragraph(f"With all that it calls: {total}"))
                found.closing.append(Paragraph(f"In {row.file}:{row.line}", "note"))
        lines = (
            self._index.rows.get((each.file, each.line))
            for each in self._index.lines_in.get(name, [])
        )
        if busiest := _busiest(filter(None, lines), MOST_ROWS):
            found.details.append(Fold("Its lines", [self._lines_table(busiest)], True))
        return found

    def _callers(self, name: Name) -> list[LineRow]:
        analysis, rows = self._analysis, []
        records = self._index.records.get(name, ([], []))
        for at, (counts, samples) in split(
            *records, lambda r: analysis.stack_lines[r.stack]
        ).items():
            if at[0]:
                rows.append(row := LineRow(*at))
                row.add_counts(analysis.profile, counts)
                row.add_samples(analysis, samples, wall=False)
        return _busiest(rows, _MOST_CALLERS)

    def _lines_table(self, rows: list[LineRow]) -> Table:
        return table_of(
            [
                {
                    "line": self._index.place(row.file, row.line),
                    "time": cell(row.estimated_seconds or row.seconds, units.seconds),
                    "FLOPs": cell(row.flops, units.scaled),
                }
                for row in rows
            ]
        )

    def _from_tables(self, subject: Subject) -> Iterator[Fold]:
        """The rows of the report that are about it, without the column that names it."""
        grouped: dict[int, tuple[str, Table]] = {}
        for title, table, row in self._index.mentions.get(subject, []):
            at = row.index(subject)
            columns = table.columns[:at] + table.columns[at + 1 :]
            _, excerpt = grouped.setdefault(
                id(table), (title, replace(table, columns=columns, rows=[]))
            )
            excerpt.rows.append(row[:at] + row[at + 1 :])
        for title, table in grouped.values():
            if len(table.rows) > 1 or subjects_in(table.rows[0]):
                yield Fold(title, [table], True)
            else:
                facts = zip(table.columns, table.rows[0], strict=True)
                text = "; ".join(f"{name} {getattr(each, 'text', each)}" for name, each in facts)
                yield Fold(title, [Paragraph(text)], True)


def _is_code(part: Paragraph | Table) -> bool:
    return isinstance(part, Paragraph) and part.tone == "code"


def _by_cause(parts: Iterable[Paragraph | Table]) -> list[Fold]:
    """The first is open. A function's causes stand under the heading of each of its callers."""
    folds: list[Fold] = []
    caller = ""
    for part in (each for each in parts if isinstance(each, Paragraph) and not _is_code(each)):
        if part.tone != "heading":
            is_evidence = part.text.startswith(close_up.EVIDENCE)
            folds[-1].parts.append(replace(part, tone="note") if is_evidence else part)
        elif (cause := part.text.partition(":")[0]) in set(CauseId):
            folds.append(Fold(caller + part.text, [], not folds, cause))
        else:
            caller = f"{part.text}, "
    for fold in folds:  # the remedy before the measurements
        fold.parts.sort(key=lambda part: isinstance(part, Paragraph) and part.tone == "note")
    return folds


def _busiest(rows: Iterable[LineRow], most: int) -> list[LineRow]:
    rows = [row for row in rows if row.seconds or row.flops]
    return sorted(rows, key=lambda row: (-(row.seconds or 0), -(row.flops or 0)))[:most]


def _amounts(flops: int | None, seconds: float | None) -> str:
    amounts = [units.seconds(seconds)] * bool(seconds) + [units.flops(flops)] * bool(flops)
    return " and ".join(amounts) or "nothing measured"


def _own_and_total(row: PythonFunctionRow) -> str:
    own = _amounts(row.own_flops, row.own_seconds and row.own_seconds - row.own_engine_seconds)
    total = _amounts(row.flops, row.seconds and row.seconds - row.engine_seconds)
    return f"{own} on its own lines" + f"; {total} with your functions that it calls" * (
        own != total
    )
