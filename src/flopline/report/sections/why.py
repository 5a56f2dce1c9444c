"""The answer on the first screen: the statements with most to gain, and why each takes its time."""

import re
import shlex
import textwrap

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import source_at
from flopline.analysis.bounds import AT_THE_LIMIT
from flopline.analysis.diagnosis.causes import Cause, CauseId, Diagnosis
from flopline.analysis.diagnosis.ledger import LEAST_SHARE
from flopline.analysis.finding import Finding
from flopline.analysis.places import label
from flopline.profile.lines import label_of
from flopline.report.document import Item, Name, Paragraph, Place, Section, Share
from flopline.report.sections.roofline_tables import noise_warning

_FEW_LINES = 4  # a longer statement is run together, to leave room for its diagnosis
_MOST_LINES, _MOST_CHARACTERS = 8, 560  # beyond these it would fill the screen alone
_LONGEST_LABEL = 40
_NOTABLE_GAP = 0.05  # between a statement's time in the tables and in its diagnosis
_LEAST_GAIN = 0.05  # of the run; a statement with less to gain is ranked by its time


def why_sections(analysis: Analysis) -> list[Section]:
    if not has_answer(analysis):
        return []
    rows = ranked(analysis)
    first_advised: dict[str, str] = {}
    items = [_item(analysis, row, first_advised) for row in rows]
    pointer = _pointer(analysis, (rows or analysis.diagnoses)[0])
    return [
        Section("Where the time goes, and why", 5, [*_start_up(analysis), pointer], items=items)
    ]


def has_answer(analysis: Analysis) -> bool:
    profile = analysis.profile
    if profile.kind not in ("run", "attach") or not (profile.sampling and analysis.diagnoses):
        return False
    return not profile.exit_status or bool(ranked(analysis))  # a failed start needs no diagnosis


def ranked(analysis: Analysis) -> list[Diagnosis]:
    """By gain and then by time. Those that do little but import or compile are left out."""
    whole = sum(row.seconds for row in analysis.diagnoses)
    running = sum(map(_seconds, analysis.diagnoses))

    def rank(row: Diagnosis) -> tuple[float, float]:
        gain = _gain(analysis, row)
        return gain if gain >= _LEAST_GAIN * running else 0.0, _seconds(row)

    rows = [
        row
        for row in analysis.diagnoses
        if _causes(row) == row.causes or _seconds(row) >= LEAST_SHARE * whole
    ]
    return sorted(rows, key=rank, reverse=True)


def roof_remarks(analysis: Analysis) -> list[Paragraph]:
    profile, remarks = analysis.profile, []
    if profile.kind != "run" or not profile.ceilings:
        return []
    if (program := analysis.program_point) and program.ceiling:
        text = f"Without start-up, the program reaches {units.share(program.fraction)} of its roof"
        integers = analysis.totals.real_integer_operations
        text += ", integer work included." if integers else f" of {units.rate(program.ceiling)}."
        remarks.append(Paragraph(text, "note"))
    if lower := analysis.lower_precision:
        peaks = " and ".join(f"{units.ratio(x)} in {name}" for name, x in lower.peak_ratios.items())
        text = (
            f"Lower precision could be faster: f32 products take {units.seconds(lower.seconds)} "
            f"near their peak, and this CPU's peak is {peaks}. Results would differ"
        )
        text += ", and int8 is for inference." if "int8" in lower.peak_ratios else "."
        remarks.append(Paragraph(text, "note"))
    if profile.ceilings.noise:
        remarks.append(Paragraph(noise_warning(profile.ceilings), "warning"))
    return remarks


def subject_of(analysis: Analysis, row: Diagnosis) -> Place | Name:
    if not row.function:
        return Place(row.file, row.line, analysis.file_names)
    functions = [*(work.function for work in row.work), *analysis.profile.functions]
    library = next((each.library for each in functions if each and each.name == row.function), None)
    return Name(row.function, library)


def source_of(analysis: Analysis, row: Diagnosis) -> list[str]:
    """All its lines, without their common indentation; none if the file was not kept."""
    if not row.file or not row.line:
        return []
    lines = analysis.source_lines.get(row.file, [])[row.line - 1 : row.end_line or row.line]
    return [line for line in textwrap.dedent("\n".join(lines)).split("\n") if line.strip()]


def findings_at(analysis: Analysis, row: Diagnosis) -> list[Finding]:
    lines = range(row.line, (row.end_line or row.line) + 1) if row.line else range(0)
    return [each for each in analysis.findings if each.file == row.file and each.line in lines]


def seconds_with_waits(analysis: Analysis, row: Diagnosis) -> float | None:
    """Its time in the table of lines, if that is more than its diagnosis has."""
    if row.piece or not row.line:
        return None
    place = row.file, row.line, row.end_line or row.line
    lines = [
        each
        for each in analysis.lines
        if each.file == row.file and row.line <= (each.line or 0) <= place[2]
    ]
    sampled = sum(each.estimated_seconds or each.seconds or 0 for each in lines)
    called = sum(each.seconds for each in analysis.diagnoses if each.called_from == place)
    return sampled if sampled - called - row.seconds > _NOTABLE_GAP * sampled else None


def shares_of(row: Diagnosis, causes: list[Cause]) -> list[Share]:
    whole = sum(cause.seconds for cause in causes)
    return [
        Share(cause.id, cause.seconds / whole, f"{cause.id} {share_of(row, cause, whole)}")
        for cause in causes
    ]


def running_shares(row: Diagnosis) -> list[Share]:
    """Without start-up, unless that is all."""
    return shares_of(row, _causes(row) or row.causes)


def share_of(row: Diagnosis, cause: Cause, whole: float) -> str:
    """As in "85% ±6%"."""
    error = min(max(row.error_of(cause) / whole, 0.01), 1)
    return f"{units.share(cause.seconds / whole)} ±{error:.0%}"


def _causes(row: Diagnosis) -> list[Cause]:
    return [cause for cause in row.causes if cause.id is not CauseId.START_UP]


def _seconds(row: Diagnosis) -> float:
    return sum(cause.seconds for cause in _causes(row))


def _is_at_the_limit(analysis: Analysis, row: Diagnosis) -> bool:
    """As its `advice` says, which sets aside a small gain from a lesser cause."""
    causes = _causes(row)
    advice = next((point.advice for each, point in analysis.statement_points if each is row), None)
    nothing_to_gain = not any(cause.gain_seconds for cause in causes)
    return causes[0].at_limit and (advice == AT_THE_LIMIT or nothing_to_gain)


def _cure(analysis: Analysis, row: Diagnosis) -> Cause | None:
    """The cause whose remedy should save most, unless it is a lesser one within sampling error."""
    main, *others = _causes(row)
    # A finding's remedy is for the whole statement, whichever cause carries it.
    certain = [c for c in others if c.seconds > row.error_of(c) or "finding" in c.evidence]
    curable = [cause for cause in (main, *certain) if cause.remedy]
    if not curable or _is_at_the_limit(analysis, row):
        return None
    return max(curable, key=lambda cause: cause.gain_seconds or 0)


def _gain(analysis: Analysis, row: Diagnosis) -> float:
    cure = _cure(analysis, row)
    return (cure and cure.gain_seconds) or 0.0


def _item(analysis: Analysis, row: Diagnosis, first_advised: dict[str, str]) -> Item:
    """`first_advised` has the statement at which each remedy was spelled out."""
    causes, seconds, cure = _causes(row), _seconds(row), _cure(analysis, row)
    heading = units.seconds(seconds) + f" summed over {row.threads} threads" * (row.threads > 1)
    if row.called_from:
        heading += f" under {label_of(*row.called_from[:2], analysis.file_names)}"
    if gain := _gain(analysis, row):
        heading += f", estimated gain {units.seconds(gain)}"
    if sampled := seconds_with_waits(analysis, row):
        heading += f"; {units.seconds(sampled)} with all its waits"
    if found := dict.fromkeys(f"[{finding.id}]" for finding in findings_at(analysis, row)):
        heading += f"; see {', '.join(found)} below"
    parts = [
        Paragraph(heading, "heading", subject_of(analysis, row)),
        *(Paragraph(line, "code") for line in _opening_lines(analysis, row)),
    ]

    def explain(cause: Cause) -> Paragraph:
        text = f"{cause.id} {share_of(row, cause, seconds)}: {cause.explanation}"
        return Paragraph(text, "evidence")

    parts.append(explain(causes[0]))
    if _is_at_the_limit(analysis, row):
        parts.append(Paragraph(AT_THE_LIMIT, "evidence"))
    elif cure and cure.remedy:
        if cure is not causes[0]:
            parts.append(explain(cure))
        earlier = first_advised.get(cure.remedy)
        parts.append(Paragraph(f"As for {earlier}." if earlier else cure.remedy, "remedy"))
        first_advised.setdefault(cure.remedy, units.shortened(label(analysis, row), _LONGEST_LABEL))
    return Item(parts, shares_of(row, causes))


def _opening_lines(analysis: Analysis, row: Diagnosis) -> list[str]:
    """Of a long compiled loop, its first line and its hottest."""
    lines = source_of(analysis, row)
    if not row.piece or len(lines) <= _FEW_LINES:
        return _compact(lines)
    inside = [each for each in analysis.compiled_lines if each.piece == row.piece]
    hottest = max(inside, key=lambda each: each.seconds or 0, default=None)
    shown = [lines[0].strip(), "    …"]
    if hottest and (hottest.file, hottest.line) != (row.file, row.line):
        shown[1] += f" {source_at(analysis, hottest.file, hottest.line)}"
    return [units.shortened(line, _MOST_CHARACTERS // _FEW_LINES) for line in shown]


def _compact(lines: list[str]) -> list[str]:
    """A comment would seem to swallow the code that follows it, so lines with one stay apart."""
    if len(lines) > _FEW_LINES and not any("#" in line for line in lines[:-1]):
        joined = " ".join(line.strip() for line in lines)
        lines = [re.sub(r"(?<=[(\[{]) | (?=[)\]}])", "", joined)]
    shown = [units.shortened(line, _MOST_CHARACTERS) for line in lines[:_MOST_LINES]]
    return shown + ["…"] * (len(lines) > _MOST_LINES)


def _start_up(analysis: Analysis) -> list[Paragraph]:
    spent = [
        (sum(sample.seconds for sample in each.starting_up if not sample.worker), each)
        for each in analysis.statements
    ]
    if not (seconds := sum(part for part, _ in spent)):
        return []
    text = f"Start-up (imports, compiling): {units.seconds(seconds)}"
    most, statement = max(spent, key=lambda pair: pair[0])
    if statement.file:
        place = label_of(statement.file, statement.line, analysis.file_names)
        where = f", {units.share(most / seconds)} at {place}"
        text += where * (len(text + where) <= 78)  # one row
    return [Paragraph(text)]


def _pointer(analysis: Analysis, first: Diagnosis) -> Paragraph:
    name = shlex.quote(label(analysis, first))
    if len(name) > _LONGEST_LABEL:
        name = "FUNCTION" if first.function else "FILE:LINE"
    text = f"`flopline show {name}` gives the detail."
    if number := len(analysis.findings):
        text += " A finding follows." if number == 1 else f" {number:,} findings follow."
    return Paragraph(text, "note")
