"""The machine's ceilings."""

from flopline import units
from flopline.analysis import Analysis
from flopline.profile.counts import PRECISIONS, WIDTHS
from flopline.profile.hardware import LEVELS, Ceilings
from flopline.report.document import Cell, Paragraph, Section, Table, cell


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
    integers = (
        ceilings.one_core.peak_integer_operations,
        ceilings.all_cores.peak_integer_operations,
    )
    rows: list[list[Cell]] = [
        ["int8", width, *(cell(peaks.get(width), units.integer_rate) for peaks in integers)]
        for width in WIDTHS
        if width in integers[0]
    ]
    return rows + [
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
