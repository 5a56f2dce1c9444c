"""All that a profile has on each line, function and operation, by its name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from flopline.analysis import Analysis
from flopline.analysis.attribution import FunctionRow, split
from flopline.analysis.call_tree import PythonFunctionRow, line_totals
from flopline.analysis.diagnosis.causes import Diagnosis
from flopline.profile.counts import Count
from flopline.profile.lines import Location
from flopline.profile.samples import Sample
from flopline.report.document import (
    Cell,
    Name,
    Number,
    Paragraph,
    Place,
    Section,
    Table,
)
from flopline.report.html.keys import Subject
from flopline.report.html.listings import rows_by_line
from flopline.report.sections.overview import finding_parts
from flopline.report.sections.why import subject_of


def subjects_in(row: Sequence[Cell]) -> list[Subject]:
    """What a row of a table is about: the names before its figures."""
    names = takewhile(lambda entry: not isinstance(entry, Number), row)
    return [entry for entry in names if isinstance(entry, Subject)]


def lines_of(row: Diagnosis) -> list[Location]:
    lines = range(row.line, (row.end_line or row.line) + 1) if row.line else ()
    return [(row.file, line) for line in lines]


class Index:
    def __init__(self, analysis: Analysis, sections: Sequence[Section]) -> None:
        self._analysis, self._sections = analysis, sections
        self.rows, self.totals = rows_by_line(analysis), line_totals(analysis)
        self.statements: dict[Subject, list[Diagnosis]] = {}
        self.starts: dict[Location, Place] = {}  # of the diagnosed statement that has the line
        diagnoses = analysis.diagnoses if analysis.profile.sampling else []
        for row in diagnoses:
            self.statements.setdefault(subject_of(analysis, row), []).append(row)
        for row in sorted(diagnoses, key=lambda row: -len(lines_of(row))):  # the innermost last
            self.starts |= dict.fromkeys(lines_of(row), self.place(row.file, row.line))

    def place(self, file: str | None, line: int | None) -> Place:
        return Place(file, line, self._analysis.file_names)

    def knows(self, file: str, line: int) -> bool:
        """Whether there is anything to say of a line."""
        known = self.rows, self.totals, self.starts, self.findings, self.defined
        return any((file, line) in each for each in known) or Place(file, line) in self.mentions

    @cached_property
    def mentions(self) -> dict[Subject, list[tuple[str, Table, list[Cell]]]]:
        found = defaultdict(list)
        for section in self._sections:
            for table in (part for part in section.parts if isinstance(part, Table)):
                for row in table.rows:
                    for subject in subjects_in(row):
                        found[subject].append((section.title, table, row))
        return dict(found)

    @cached_property
    def findings(self) -> dict[Location, list[Paragraph]]:
        found: defaultdict[Location, list[Paragraph]] = defaultdict(list)
        for each in self._analysis.findings:
            message, *_, remedy = finding_parts(self._analysis, each)
            found[each.file, each.line] += [replace(message, place=None), remedy]
        return {at: parts for at, parts in found.items() if at[0]}

    @cached_property
    def python_functions(self) -> dict[Name, list[PythonFunctionRow]]:
        found = defaultdict(list)
        for row in self._analysis.python_functions:
            found[Name(row.name, row.file)].append(row)
        return dict(found)

    @cached_property
    def defined(self) -> dict[Location, list[PythonFunctionRow]]:
        found: defaultdict[Location, list[PythonFunctionRow]] = defaultdict(list)
        for row in self._analysis.python_functions:
            if row.user:
                found[row.file, row.line].append(row)
        return dict(found)

    @cached_property
    def native_functions(self) -> dict[Name, FunctionRow]:
        return {Name(row.name, row.library): row for row in self._analysis.functions if row.name}

    @cached_property
    def at_work(self) -> set[Name]:
        """The native functions that have causes of their own."""
        works = (work for rows in self.statements.values() for row in rows for work in row.work)
        return {Name(w.function.name, w.function.library) for w in works if w.function and w.causes}

    @cached_property
    def records(self) -> dict[Name | None, tuple[list[Count], list[Sample]]]:
        profile = self._analysis.profile
        names: dict[int | None, Name] = {
            index: Name(each.name, each.library) for index, each in enumerate(profile.functions)
        }
        return split(profile.counts or [], self._analysis.samples, lambda r: names.get(r.function))

    @cached_property
    def lines_in(self) -> dict[Name, dict[Place, None]]:
        found: defaultdict[Name, dict[Place, None]] = defaultdict(dict)
        for frame in self._analysis.profile.frames:
            if frame.user:
                found[Name(frame.function, frame.file)][self.place(frame.file, frame.line)] = None
        for row in self._analysis.compiled_lines:
            name = Name(row.function.name, row.function.library)
            found[name][self.place(row.file, row.line)] = None
        return dict(found)
