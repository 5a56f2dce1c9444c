"""The long loops, and the gauges of each."""

from collections.abc import Callable

from flopline import units
from flopline.analysis import Analysis
from flopline.profile.lines import label_of
from flopline.profile.loops import Loop, Metric
from flopline.report.document import Cell, Paragraph, Place, Section, Table, cell

_GAUGES: dict[Metric, tuple[str, Callable[[float | None], str]]] = {
    "resident": ("resident memory", units.size),
    "heap": ("live memory from malloc", units.size),
    "arrays": ("large array buffers", units.size),
    "python_blocks": ("Python objects", units.count),
    "device": ("device memory", units.size),
    "pending": ("pending launches", units.count),
    "events": ("completed events held", units.count),
    "transfers": ("transfers so far", units.count),
    "transfer_bytes": ("bytes transferred so far", units.size),
    "threads": ("threads", units.count),
    "files": ("open files", units.count),
}
_NONE_FOUND = (
    "No long loop was found: none in your own code ran 16 iterations for 20 ms, or 100 at all. "
    "For a loop in an installed package, add --include PACKAGE."
)


def loop_sections(analysis: Analysis) -> list[Section]:
    profile = analysis.profile
    if profile.loops is None:
        return []
    from flopline.analysis.loops.watched_loop import watched_loops

    if not profile.loops.watched:
        return [Section("Loops", 5, [Paragraph(_NONE_FOUND, "note")])]
    rows: list[list[Cell]] = [
        [
            Place(row.file, row.line),
            cell(row.iterations, units.count),
            cell(row.seconds, units.seconds),
            cell(row.seconds_per_iteration, units.seconds),
            cell(row.slowdown, units.ratio),
            cell(row.bytes_per_iteration, _growth),
        ]
        for row in analysis.loop_rows
    ]
    columns = ["loop", "iterations", "time", "each", "late/early", "growth each"]
    parts: list[Paragraph | Table] = [Table(columns, rows)]
    if not any("loop_line" in finding.evidence for finding in analysis.findings):
        healthy = "No leak, slowdown, growing queue, repeated transfer or needless copy was found."
        parts.append(Paragraph(healthy))
    details = []
    for watched in watched_loops(profile):
        title = f"Gauges of the loop at {label_of(*watched.header, analysis.file_names)}"
        details.append(Section(title, 80, [_gauges(watched.loop)], detail=True))
    return [Section("Loops", 5, parts), *details]


def _growth(value: float | None) -> str:
    return units.size(None if value is None else round(value))


def _gauges(loop: Loop) -> Table:
    rows: list[list[Cell]] = [
        [label, *(cell(value, unit) for value in (values[0], values[-1], max(values)))]
        for name, (label, unit) in _GAUGES.items()
        if (values := loop.gauges.get(name))
    ]
    first, last = (f"iteration {each:,}" for each in (loop.iteration[0], loop.iteration[-1]))
    return Table(["gauge", first, last, "peak"], rows, brief=len(rows))
