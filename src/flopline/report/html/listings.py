"""The user's source, with each line's measures in its margin."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import LineRow
from flopline.profile.lines import Location
from flopline.report import assembly
from flopline.report.document import Name, Share
from flopline.report.sections.why import running_shares

_WHOLE_FILE = 400  # a longer file is shown only around the lines that matter
_CONTEXT = 3
_MOST_LINES = 8000  # in all the files
_LONGEST_LINE = 240
_MOST_ROUTINES = 12


@dataclass(frozen=True)
class SourceLine:
    number: int
    text: str
    skipped: int  # lines left out just before it
    row: LineRow | None
    causes: list[Share]  # of the statement that starts here
    flops_share: float
    time_share: float
    findings: list[str]
    has_assembly: bool


@dataclass(frozen=True)
class Listing:
    file: str
    lines: list[SourceLine]
    skipped: int  # lines left out at its end

    @property
    def busiest(self) -> SourceLine:
        return max(self.lines, key=lambda line: max(line.flops_share, line.time_share))


@dataclass(frozen=True)
class Assembly:
    name: Name
    samples: int  # at least 1
    rows: list[assembly.Row]


class Listings:
    """The files, busiest first, and the assembly of the hottest functions."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, profile = analysis, analysis.profile
        self._rows = rows_by_line(analysis)
        self._seconds = sum(row.seconds or 0 for row in analysis.lines or self._rows.values())
        self._findings: dict[Location, list[str]] = defaultdict(list)
        for finding in analysis.findings:
            self._findings[finding.file, finding.line].append(finding.id)
        self.counted, self.timed = profile.counts is not None, self._seconds > 0
        diagnoses = analysis.diagnoses if profile.sampling else []
        self._causes = {(row.file, row.line): running_shares(row) for row in diagnoses}
        self.diagnosed = bool(self._causes)
        self.hottest: dict[Location, assembly.Row] = {}  # where each line's assembly ran most
        self.routines, self.legend = self._routines(), assembly.LEGEND
        shown, self.abridged = self._choose()
        self.files = [self._listing(*each) for each in shown.items()]

    def _routines(self) -> list[Assembly]:
        profile, found = self._analysis.profile, list[Assembly]()
        weighed = [(sum(each.samples for each in r.instructions), r) for r in profile.routines]
        weights: dict[Location, tuple[int, int]] = {}
        for samples, routine in sorted(weighed, key=lambda pair: -pair[0])[:_MOST_ROUTINES]:
            rows = assembly.rows_of(self._analysis, routine)
            for row, following in pairwise(rows):
                if row.source and (first := following.instruction):
                    weight = first.executions or 0, first.samples
                    if weight > weights.get(row.source, (-1, 0)):
                        weights[row.source], self.hottest[row.source] = weight, row
            function = profile.functions[routine.function]
            found.append(Assembly(Name(function.name, function.library), samples or 1, rows))
        return found

    def _shares(self, row: LineRow | None) -> tuple[float, float]:
        if row is None:
            return 0.0, 0.0
        flops = self._analysis.totals.flops
        return (row.flops or 0) / (flops or 1), (row.seconds or 0) / (self._seconds or 1)

    def _choose(self) -> tuple[dict[str, set[int]], bool]:
        """The line numbers to show by file, and whether the limit left some out."""
        profile, text = self._analysis.profile, self._analysis.source_lines
        busiest = sorted(self._rows, key=lambda at: -max(self._shares(self._rows[at])))
        named = [(frame.file, frame.line) for frame in profile.frames if frame.user]
        defined = [(frame.file, frame.first_line) for frame in profile.frames if frame.user]
        shown: dict[str, set[int]] = {}
        room = _MOST_LINES
        for file, line in dict.fromkeys(
            [*self._findings, *self._causes, *busiest, *named, *defined]
        ):
            if file is None or line is None or not 0 < line <= len(text.get(file, ())):
                continue
            if room <= 0:
                return shown, True
            size = len(text[file])
            reach = size if size <= _WHOLE_FILE and file not in shown else _CONTEXT
            numbers = shown.setdefault(file, set())
            new = set(range(max(line - reach, 1), min(line + reach, size) + 1)) - numbers
            numbers |= new
            room -= len(new)
        return shown, False

    def _listing(self, file: str, numbers: set[int]) -> Listing:
        text = self._analysis.source_lines[file]
        shown, previous = [], 0
        for number in sorted(numbers):
            row, line = self._rows.get((file, number)), text[number - 1]
            shown.append(
                SourceLine(
                    number,
                    units.shortened(line, _LONGEST_LINE),
                    number - previous - 1,
                    row,
                    self._causes.get((file, number), []),
                    *self._shares(row),
                    self._findings.get((file, number), []),
                    (file, number) in self.hottest,
                )
            )
            previous = number
        return Listing(file, shown, len(text) - previous)


def rows_by_line(analysis: Analysis) -> dict[Location, LineRow]:
    rows = {(row.file, row.line): row for row in analysis.lines}
    for compiled in analysis.compiled_lines:  # a line may have been inlined into several functions
        row = rows.setdefault((compiled.file, compiled.line), LineRow(compiled.file, compiled.line))
        rows[row.file, row.line] = replace(
            row,
            flops=(row.flops or 0) + (compiled.flops or 0),
            kinds=dict(Counter(row.kinds) + Counter(compiled.kinds)),
            seconds=(row.seconds or 0) + (compiled.seconds or 0),
            engine_seconds=(row.engine_seconds or 0) + (compiled.engine_seconds or 0),
        )
    if analysis.profile.operations and not rows:
        for operation in analysis.profile.operations.rows:
            location = analysis.stack_lines[operation.stack]
            row = rows.setdefault(location, LineRow(*location))
            row.seconds = (row.seconds or 0) + (operation.seconds or 0)
    return rows
