"""Bar charts of where the time went: by line or function, and by array operation."""

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.attribution import FunctionRow, LineRow, has_attribution
from flopline.analysis.operation_costs import grouped, rows_of
from flopline.profile.lines import label_of
from flopline.report.document import plot_text
from flopline.report.pictures import Plot
from flopline.report.sections.overview import title_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_BARS = 12


def _has_hot_spots(analysis: Analysis) -> bool:
    return has_attribution(analysis.profile)


def _draw_hot_spots(analysis: Analysis) -> "Figure":
    from matplotlib.figure import Figure

    rows = (analysis.lines if analysis.profile.frames else analysis.functions)[:_BARS]
    counted = any(row.flops for row in rows)
    values = [float((row.flops if counted else row.seconds) or 0) for row in rows]
    unit = units.flops if counted else units.seconds
    figure = Figure(figsize=(8, 1.5 + 0.3 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xticks=[], xlabel="FLOPs" if counted else "time")
    bars = axes.barh(range(len(rows)), values, color="#0072B2")
    axes.bar_label(bars, [unit(value) for value in values], padding=3)
    axes.set_yticks(range(len(rows)), [plot_text(_label(analysis, row)[-40:]) for row in rows])
    axes.margins(x=0.2)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(plot_text(title_of(analysis.profile)))
    return figure


def _label(analysis: Analysis, row: LineRow | FunctionRow) -> str:
    return (
        label_of(row.file, row.line, analysis.file_names)
        if isinstance(row, LineRow)
        else row.name or "(unknown)"
    )


HOT_SPOTS = Plot("Hot spots", _has_hot_spots, _draw_hot_spots)


_MOST_BARS = 15


def _has_operations(analysis: Analysis) -> bool:
    return any(row.seconds for row in rows_of(analysis.profile))


def _draw_operations(analysis: Analysis) -> "Figure":
    from matplotlib.figure import Figure

    everything = grouped(rows_of(analysis.profile), lambda row: (row.name, row.library))
    shown = [(key, group) for key, group in everything.items() if group.seconds][:_MOST_BARS]
    series = {"as it ran": [group.seconds for _, group in shown]}
    if any(group.cpu_seconds for _, group in shown):
        series["with launches"] = [group.cost for _, group in shown]
        series["replayed on the CPU"] = [group.cpu_seconds for _, group in shown]

    figure = Figure((7, 1.4 + len(shown) * (0.16 + 0.14 * len(series))), layout="constrained")
    axes = figure.add_subplot()
    height = 0.8 / len(series)
    for number, (label, times) in enumerate(series.items()):
        places = [row + (number + 0.5) * height - 0.4 for row in range(len(shown))]
        bars = axes.barh(places, [time or 0.0 for time in times], height, label=label)
        axes.bar_label(
            bars, [units.seconds(time) if time else "" for time in times], padding=3, size=8
        )
    labels = [f"{name[:30]} ({library}) × {group.calls:,}" for (name, library), group in shown]
    axes.set_yticks(range(len(shown)), list(map(plot_text, labels)))
    axes.invert_yaxis()
    axes.margins(x=0.14, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_formatter(lambda value, _: units.seconds(value))
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_label_text("time in all calls")
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return figure


OPERATIONS = Plot("Time by operation", _has_operations, _draw_operations)
