"""Bars for the lines that did most: the main plot of a profile that has no roofline."""

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import FunctionRow, LineRow, functions, has_attribution, lines
from flopline.profile.lines import label_of
from flopline.profile.model import Profile
from flopline.report.contents import title_of
from flopline.report.escaping import plot_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "Hot spots"
ORDER = 90
_BARS = 12


def applies(profile: Profile) -> bool:
    return has_attribution(profile)


def draw(profile: Profile) -> "Figure":
    from matplotlib.figure import Figure

    rows = (lines(profile) if profile.frames else functions(profile))[:_BARS]
    counted = any(row.flops for row in rows)
    values = [float((row.flops if counted else row.seconds) or 0) for row in rows]
    unit = units.flops if counted else units.seconds
    figure = Figure(figsize=(8, 1.5 + 0.3 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xticks=[], xlabel="FLOPs" if counted else "time")
    bars = axes.barh(range(len(rows)), values, color="#0072B2")
    axes.bar_label(bars, [unit(value) for value in values], padding=3)
    axes.set_yticks(range(len(rows)), [plot_text(_label(row)[-40:]) for row in rows])
    axes.margins(x=0.2)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(plot_text(title_of(profile)))
    return figure


def _label(row: LineRow | FunctionRow) -> str:
    return label_of(row.file, row.line) if isinstance(row, LineRow) else row.name or "(unknown)"
