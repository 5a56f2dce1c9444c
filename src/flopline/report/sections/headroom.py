"""Ranks lines by the time that reaching their ceiling would save, and says what would move them."""

from collections import defaultdict

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.bounds import Point, main_points, program_point
from flopline.analysis.roofs import TOLERANCE
from flopline.profile.model import Profile
from flopline.report.document import Cell, Paragraph, Place, Section, Table, cell, table_of
from flopline.report.sections.machine import noise_warning

_SHOWN = 4
_LEAST_SHARE = 0.01  # of the time of all lines


def sections(profile: Profile) -> list[Section]:
    """The ranking follows the findings. Its sentences follow the lines, so that both tables fit
    on the first screen."""
    if profile.kind != "run" or not profile.ceilings:
        return []
    least = _LEAST_SHARE * sum(point.seconds for point in main_points(profile))
    points = [each for each in main_points(profile) if each.advice and each.seconds >= least]
    points.sort(key=lambda point: -(point.saving or 0))
    found = []
    remarks: list[Paragraph | Table] = []
    if points:
        rows = [_row(profile, point) for point in points]
        table = table_of(rows, _SHOWN, ("working", "of roof"))
        found.append(Section("Headroom", 10, [table, *_unranked(profile, points[0])]))
        remarks += _sentences(points[:_SHOWN]) + _caveats(profile, points)
    if profile.ceilings.noise:
        remarks.append(Paragraph(noise_warning(profile.ceilings), "warning"))
    return [*found, Section("Advice", 12, remarks)] if remarks else found


def _row(profile: Profile, point: Point) -> dict[str, Cell]:
    where: dict[str, Cell] = (
        {"line": Place(point.file, point.line)} if point.file else {"function": point.label}
    )
    return where | {
        "working": cell(point.seconds, units.seconds),
        "to gain": cell(point.saving, units.seconds),
        "of roof": cell(point.fraction, units.share),
        "bound": point.bound_name,
        "advice": point.advice.action if point.advice else "",
        "source": source_at(profile, point.file, point.line)[:300],
    }


def _unranked(profile: Profile, first: Point) -> list[Paragraph]:
    """Lines with no roof, if they might have more to gain than the first of the ranking."""
    longer = [
        f"{each.label} ({units.seconds(each.seconds)})"
        for each in main_points(profile)
        if not (each.advice or each.set_up) and each.seconds > (first.saving or 0)
    ]
    text = "No roof for random numbers, integer work or strided copies: " + ", ".join(longer[:2])
    return [Paragraph(text + ".", "note")] if longer else []


def _sentences(points: list[Point]) -> list[Paragraph]:
    """Each piece of advice once, at the line that has most to gain from it."""
    advised: dict[str, list[Point]] = defaultdict(list)
    for point in points:
        if point.advice:
            advised[point.advice.sentence].append(point)
    paragraphs = []
    for sentence, (first, *others) in advised.items():
        text = f"At {units.share(first.fraction)} of its roof"
        if first.bound == "memory":
            text += f", moving {units.size(first.bytes)} for {units.flops(first.flops)}"
        text += f". {sentence}"
        if others:
            names = ", ".join(f"{each.label} ({units.share(each.fraction)})" for each in others)
            text += f" Likewise {names}."
        paragraphs.append(
            Paragraph(text, place=Place(first.file, first.line))
            if first.file
            else Paragraph(f"{first.label}: {text}")
        )
    return paragraphs


def _caveats(profile: Profile, points: list[Point]) -> list[Paragraph]:
    notes = []
    if (program := program_point(profile)) and program.ceiling:
        notes.append(
            f"The whole program reaches {units.share(program.fraction)} of its roof of "
            f"{units.rate(program.ceiling)}; its main bound is {program.bound_name}."
        )
    if profile.time_basis == "counting":
        notes.append("Counting slows the interpreter and short calls, and overstates their gains.")
    if any((point.fraction or 0) > TOLERANCE for point in points):
        notes.append(
            "A line lies above its roof, so its time or the ceilings are off; "
            "`flopline machine --refresh` measures them again."
        )
    return [Paragraph(" ".join(notes), "note")] if notes else []
