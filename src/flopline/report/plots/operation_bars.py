"""One bar for each of the longest operations, beside its time on the CPU if it was replayed."""

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.operation_costs import grouped, rows_of
from flopline.profile.model import Profile
from flopline.report.escaping import plot_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "Time by operation"
_MOST_BARS = 15


def applies(profile: Profile) -> bool:
    return any(row.seconds for row in rows_of(profile))


def draw(profile: Profile) -> "Figure":
    from matplotlib.figure import Figure

    everything = grouped(rows_of(profile), lambda row: (row.name, row.library))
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
    axes.xaxis.set_label_text("time in all calls")
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return figure
