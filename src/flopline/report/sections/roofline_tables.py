"""The machine's ceilings, and how far below them each line is."""

from collections import defaultdict

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import source_at
from flopline.analysis.bounds import Point
from flopline.analysis.roofs import TOLERANCE
from flopline.profile.counts import PRECISIONS, WIDTHS
from flopline.profile.hardware import LEVELS, Ceilings
from flopline.report.document import Cell, Paragraph, Place, Section, Table, cell, table_of


def machine_sections(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    if not (ceilings := profile.ceilings):
        return []
    cores = ceilings.all_cores.threads
    team = [f"{cores} cores"] if cores > 1 else []
    parts: list[Paragraph | Table] = []
    if profile.host:
        sets = ", ".join(profile.host.supported)
        parts.append(Paragraph(f"{profile.host.cpu} ({sets})", "headline"))
    if ceilings.noise:
        parts.append(Paragraph(noise_warning(ceilings), "warning"))
    for columns, rows in (
        (["precision", "width", "one core", *team], _peaks(ceilings)),
        (["level", "size", "one core", *team], _bandwidths(ceilings)),
    ):
        parts.append(Table(columns, [row[: len(columns)] for row in rows], brief=len(rows)))
    parts.append(Paragraph("Bandwidth is what a triad's instructions load and store.", "note"))
    asked_for = profile.kind == "machine"
    return [Section("Machine", 0 if asked_for else 100, parts, detail=not asked_for)]


def noise_warning(ceilings: Ceilings) -> str:
    tries = ceilings.measurements
    basis = f"the best of {tries} measurements" if tries > 1 else "from one measurement"
    return (
        f"The ceilings are {basis} and may be too low, since the machine was too noisy: "
        f"{ceilings.noise}. Run `flopline machine` when it is quiet."
    )


def _peaks(ceilings: Ceilings) -> list[list[Cell]]:
    teams = (ceilings.one_core.peak_flops, ceilings.all_cores.peak_flops)
    return [
        [precision, width]
        + [cell(peaks.get(precision, {}).get(width), units.rate) for peaks in teams]
        for precision in PRECISIONS
        for width in WIDTHS
        if width in teams[0].get(precision, {})
    ]


def _bandwidths(ceilings: Ceilings) -> list[list[Cell]]:
    return [
        [
            level,
            cell(ceilings.cache_bytes.get(level), _binary_size),
            cell(ceilings.one_core.bandwidth.get(level), units.bandwidth),
            cell(ceilings.all_cores.bandwidth.get(level), units.bandwidth),
        ]
        for level in LEVELS
    ]


def _binary_size(size: float | None) -> str:
    if size is None:
        return units.UNKNOWN
    return f"{size / 2**20:g} MiB" if size >= 2**20 else f"{size / 2**10:g} KiB"


_SHOWN = 4
_LEAST_SHARE = 0.01  # of the time of all lines


def headroom_sections(analysis: Analysis) -> list[Section]:
    """The ranking follows the findings. Its sentences follow the lines, so that both tables fit
    on the first screen."""
    profile = analysis.profile
    if profile.kind != "run" or not profile.ceilings:
        return []
    least = _LEAST_SHARE * sum(point.seconds for point in analysis.main_points)
    points = [each for each in analysis.main_points if each.advice and each.seconds >= least]
    points.sort(key=lambda point: -(point.saving or 0))
    found = []
    remarks: list[Paragraph | Table] = []
    if points:
        rows = [_row(analysis, point) for point in points]
        table = table_of(rows, _SHOWN, ("working", "of roof"))
        found.append(Section("Headroom", 10, [table, *_unranked(analysis, points[0])]))
        remarks += _sentences(points[:_SHOWN]) + _caveats(analysis, points)
    if profile.ceilings.noise:
        remarks.append(Paragraph(noise_warning(profile.ceilings), "warning"))
    return [*found, Section("Advice", 12, remarks)] if remarks else found


def _row(analysis: Analysis, point: Point) -> dict[str, Cell]:
    where: dict[str, Cell] = (
        {"line": Place(point.file, point.line)} if point.file else {"function": point.label}
    )
    return where | {
        "working": cell(point.seconds, units.seconds),
        "to gain": cell(point.saving, units.seconds),
        "of roof": cell(point.fraction, units.share),
        "bound": point.bound_name,
        "advice": point.advice.action if point.advice else "",
        "source": source_at(analysis, point.file, point.line)[:300],
    }


def _unranked(analysis: Analysis, first: Point) -> list[Paragraph]:
    """Lines with no roof, if they might have more to gain than the first of the ranking."""
    longer = [
        f"{each.label} ({units.seconds(each.seconds)})"
        for each in analysis.main_points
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


def _caveats(analysis: Analysis, points: list[Point]) -> list[Paragraph]:
    notes = []
    if (program := analysis.program_point) and program.ceiling:
        notes.append(
            f"The whole program reaches {units.share(program.fraction)} of its roof of "
            f"{units.rate(program.ceiling)}; its main bound is {program.bound_name}."
        )
    if analysis.profile.time_basis == "counting":
        notes.append("Counting slows the interpreter and short calls, and overstates their gains.")
    if any((point.fraction or 0) > TOLERANCE for point in points):
        notes.append(
            "A line lies above its roof, so its time or the ceilings are off; "
            "`flopline machine --refresh` measures them again."
        )
    return [Paragraph(" ".join(notes), "note")] if notes else []
