"""Time against size, with the crossovers; or one bar for each candidate."""

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.speedups import TimingRow, crossovers, rows_by_candidate
from flopline.report.document import plot_text
from flopline.report.pictures import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "os^Dv<>"


def applies(analysis: Analysis) -> bool:
    return bool(analysis.timing_rows)


def draw(analysis: Analysis) -> "Figure":
    from matplotlib.figure import Figure

    candidates = rows_by_candidate(analysis)
    over_sizes = len(candidates[0]) > 1
    figure = Figure((7, 4.2 if over_sizes else 1.2 + 0.4 * len(candidates)), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    if over_sizes:
        _curves(axes, analysis)
    else:
        _bars(axes, analysis.timing_rows)
    time_axis = axes.yaxis if over_sizes else axes.xaxis
    time_axis.set_major_formatter(lambda value, _: units.seconds(value))
    time_axis.set_label_text("median time per call, with its 99% interval")
    return figure


def _label(row: TimingRow) -> str:
    return plot_text(units.shortened(" ".join(row.name.split()), 40))


def _errors(rows: list[TimingRow]) -> list[list[float]]:
    return [
        [row.seconds - (row.low or row.seconds) for row in rows],
        [(row.high or row.seconds) - row.seconds for row in rows],
    ]


def _curves(axes: "Axes", analysis: Analysis) -> None:
    candidates = rows_by_candidate(analysis)
    curves = [
        axes.errorbar(
            [row.size or 0 for row in rows],
            [row.seconds for row in rows],
            _errors(rows),
            marker=_MARKERS[index % len(_MARKERS)],
        )
        for index, rows in enumerate(candidates)
    ]
    for crossover in crossovers(analysis):
        axes.axvline(crossover.size, color="grey", linestyle=":")
        axes.annotate(
            f"crossover ≈ {crossover.size:,}",
            (crossover.size, 0.02),
            xycoords=("data", "axes fraction"),
            xytext=(4, 0),
            textcoords="offset points",
        )
    axes.set(xscale="log", yscale="log", xlabel="size")
    axes.yaxis.set_minor_formatter("")
    axes.grid(alpha=0.25)
    axes.legend(curves, [_label(rows[0]) for rows in candidates], frameon=False)


def _bars(axes: "Axes", rows: list[TimingRow]) -> None:
    bars = axes.barh(range(len(rows)), [row.seconds for row in rows], xerr=_errors(rows))
    axes.bar_label(bars, [units.seconds(row.seconds) for row in rows], padding=4)
    axes.set_yticks(range(len(rows)), [_label(row) for row in rows])
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.locator_params("x", nbins=6)


TIME_BY_SIZE = Plot("Time per call", applies, draw)
