"""The roofline: labelled ceilings, and a point for each line, sized by its time."""

import math
from typing import TYPE_CHECKING, Any

from flopline import units
from flopline.analysis import Analysis
from flopline.analysis.bounds import Point
from flopline.analysis.roofline import MOST_INTENSITY, Roofline, level_points, position
from flopline.report.document import plot_text
from flopline.report.pictures import Plot
from flopline.report.roofline_layout import Layout, layout_of, rate_doubt, whole_seconds

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_COLOURS = {
    "compute": "#0072B2",
    "memory": "#D55E00",
    "interpreter": "#CC79A7",
    "latency": "#009E73",
}
_STALK: dict[str, Any] = {"ls": ":", "lw": 1, "marker": "_", "ms": 9, "mew": 1.5, "zorder": 3.5}
_LEVEL_MARKS = {"L2": ("o", 3), "L3": ("s", 6), "DRAM": ("D", 8)}  # each fits inside the next
_NAMED = 10  # points that get a number and a row in the legend


def applies(analysis: Analysis) -> bool:
    if analysis.profile.kind not in ("run", "machine") or not (model := analysis.roofline):
        return False
    return analysis.profile.kind == "machine" or bool(model.points)


def draw(analysis: Analysis) -> "Figure":
    profile = analysis.profile
    from matplotlib.figure import Figure

    model = analysis.roofline
    assert model
    figure = Figure(figsize=(10 if model.points else 7.5, 5.5), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    _draw_roofs(axes, layout_of(model))
    if model.points:
        _draw_points(axes, analysis, model)
    axes.set_xlabel("FLOPs per byte (large points: loaded or stored)")
    basis = {"about": " (estimated)", "at least": " (timed while counting)", None: ""}
    axes.set_ylabel("FLOP/s" + basis[rate_doubt(analysis)])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter(lambda value, _: units.scaled(value))
    axes.grid(alpha=0.2)
    machine = plot_text(profile.host.cpu) + ", " if profile.host else ""
    axes.set_title(machine + ("one core" if model.threads == 1 else f"{model.threads} cores"))
    return figure


def _draw_roofs(axes: "Axes", layout: Layout) -> None:
    x, y, segments = layout
    axes.set(xlim=x.limits, ylim=y.limits)
    slope = (x.high - x.low) / (y.high - y.low)  # of a bandwidth, in fractions of the axes
    for roof in segments:
        dashes = "-" if roof.slopes or roof.is_peak else "--"
        axes.plot(*zip(roof.start, roof.end, strict=True), dashes, color="0.3", linewidth=1)
        if not roof.slopes:
            right, height = roof.end
            axes.text(right / 1.1, height * 1.05, roof.label, ha="right", va="bottom", size=8)
            continue
        along = 0.02 + 0.13 * roof.crowding
        axes.text(
            along,
            y.fraction(roof.start[1]) + along * slope + (-0.006 if roof.crowding else 0.003),
            roof.label,
            size=8,
            va="top" if roof.crowding else "bottom",
            transform=axes.transAxes,
            rotation=math.degrees(math.atan(slope)),
            rotation_mode="anchor",
            transform_rotates_text=True,
        )


def _draw_points(axes: "Axes", analysis: Analysis, model: Roofline) -> None:
    from matplotlib.lines import Line2D

    longest = max(whole_seconds(analysis, point) for point in model.points)
    handles = []
    for rank, point in enumerate(model.points, 1):
        colour = _COLOURS.get(point.bound or "", "0.5")
        x, y = position(point)
        marker = ">" if x == MOST_INTENSITY else "o"
        area = 20 + 480 * whole_seconds(analysis, point) / longest
        axes.scatter(x, y, area, colour, marker=marker, alpha=0.7, edgecolors="white", zorder=3)
        if rank <= _NAMED:
            axes.text(x, y, str(rank), size=7, ha="center", va="center_baseline", zorder=4)
            axes.plot([x, x], [y, point.ceiling or y], color=colour, markevery=[1], **_STALK)
            _draw_levels(axes, point, colour)
            label = f"{rank}  {_describe(analysis, point)}"
            handles.append(Line2D([], [], color=colour, marker=marker, ls="", label=label))
    if program := model.program:
        handles += axes.plot(
            *position(program), "k*", markersize=10, label=_describe(analysis, program)
        )
    label = "each point's own roof,\n    for its threads and its kind of work"
    handles.append(Line2D([], [], color="0.3", label=label, **_STALK))
    found = [each for point in model.points[:_NAMED] for each in level_points(point)]
    for level in _LEVEL_MARKS:
        if any(level in each.levels for each in found):
            label = f"over the bytes from {level}{' or beyond' * (level != 'DRAM')} (an estimate)"
            handles.append(Line2D([], [], color="0.3", label=label, **_level_style(level)))
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)


def _draw_levels(axes: "Axes", point: Point, colour: str) -> None:
    x, y = position(point)
    for levels, intensity in level_points(point):
        axes.plot([x, intensity], [y, y], color=colour, lw=0.6, zorder=2.5)
        for level in levels:
            axes.plot(intensity, y, color=colour, **_level_style(level))


def _level_style(level: str) -> dict[str, Any]:
    marker, size = _LEVEL_MARKS[level]
    return {"marker": marker, "ms": size, "mfc": "none", "ls": "", "zorder": 3.2}


def _describe(analysis: Analysis, point: Point) -> str:
    label = point.label if len(point.label) <= 34 else f"{point.label[:18]}…{point.label[-15:]}"
    time = units.seconds(whole_seconds(analysis, point)) + " computing" * (
        point is analysis.program_point
    )
    threads = f" on {point.threads} threads" * (point.threads > 1)
    return (
        f"{plot_text(label)}, {time}\n"
        f"    {point.bound_name}, {units.share(point.fraction)} of its roof{threads}"
    )


ROOFLINE = Plot("Roofline", applies, draw)
