"""What the page's roofline shows. scripts/roofline.js draws it, at the width of the screen."""

from collections.abc import Callable
from dataclasses import dataclass

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.bounds import Point
from flopline.analysis.diagnosis.ledger import LEAST_SHARE
from flopline.analysis.roofline import level_intensities, level_points, position
from flopline.report.document import Paragraph, printable
from flopline.report.html.keys import Subject
from flopline.report.roofline_layout import layout_of, rate_doubt, why_no_mark
from flopline.report.sections.why import subject_of

_LONGEST_LABEL = 22
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Chart:
    threads: int
    doubt: str | None  # see `rate_doubt`
    bounds: list[str]
    has_levels: bool
    has_program: bool
    unmarked: list[Paragraph]  # each diagnosed statement that has no mark, and why
    drawing: dict[str, object]
    least_share: float = LEAST_SHARE


def roofline_chart(analysis: Analysis, key: Callable[[Subject], str]) -> Chart | None:
    model = analysis.roofline
    if not model or not model.points:
        return None
    doubt = rate_doubt(analysis)
    rows = {id(point): row for row, point in analysis.statement_points}
    in_one_file = len({point.file for point in model.points}) == 1

    def mark(point: Point) -> dict[str, object]:
        row = rows[id(point)]
        label = f"line {point.line}" if in_one_file and point.line else _cut(point.label)
        return {
            "key": key(subject_of(analysis, row)),
            "label": printable(label),
            "bound": point.bound or "unknown",
            "place": position(point),
            "ceiling": point.ceiling,
            "seconds": row.running_seconds,
            "levels": [[each.intensity, ", ".join(each.levels)] for each in level_points(point)],
            "description": _describe(point, row.running_seconds, doubt),
        }

    marks = [*map(mark, model.points)]
    if program := model.program:
        marks.append(
            {
                "label": program.label,
                "bound": "program",
                "place": position(program),
                "levels": [],
                "description": _describe(program, None, doubt),
            }
        )
    unmarked = [
        Paragraph(f"{reason}.", place=subject_of(analysis, row))
        for row in analysis.diagnoses
        if (reason := why_no_mark(analysis, row))
    ]
    return Chart(
        threads=model.threads,
        doubt=doubt,
        bounds=[*dict.fromkeys(point.bound or "unknown" for point in model.points)],
        has_levels=any(map(level_points, model.points)),
        has_program=program is not None,
        unmarked=unmarked,
        drawing={"roofs": [each._asdict() for each in layout_of(model).segments], "marks": marks},
    )


def _cut(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def _describe(point: Point, seconds: float | None, doubt: str | None) -> str:
    """`seconds` are those of the whole statement, as the tables give them."""
    time = f"{units.seconds(seconds)}. " if seconds else ""
    about = f"{doubt} " if doubt else ""
    intensity = f" at {units.plain(point.intensity)} FLOP per byte" if point.intensity else ""
    levels = ", ".join(
        f"{level} {units.plain(value)}"
        for level, value in level_intensities(point).items()
        if level != "L1"
    )
    levels = levels and f" Estimated FLOPs per byte from each level or beyond: {levels}."
    return printable(
        f"{units.shortened(point.label, _LONGEST_NAME)}: {time}While it computes, {about}"
        f"{units.rate(point.flops_per_second)}{intensity}, {units.share(point.fraction)} of its "
        f"roof; bound: {point.bound_name}.{levels}"
    )
