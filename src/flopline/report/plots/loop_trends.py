"""Time and memory against the iteration number, for the longest loops."""

from itertools import pairwise
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis import Analysis
from flopline.profile.lines import label_of
from flopline.profile.loops import Loop, Metric
from flopline.report.document import plot_text
from flopline.report.pictures import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LOOPS = 3
_COUNTS: dict[Metric, str] = {"pending": "pending launches", "events": "completed events held"}
_COUNTS |= {"files": "open files", "threads": "threads"}


def applies(analysis: Analysis) -> bool:
    return bool(analysis.profile.loops and analysis.profile.loops.watched)


def draw(analysis: Analysis) -> "Figure":
    from matplotlib.figure import Figure

    from flopline.analysis.loops.watched_loop import watched_loops

    loops = watched_loops(analysis.profile)[:_MOST_LOOPS]
    panels = [_time, _memory] + [_counts] * any(_changing_counts(each.loop) for each in loops)
    figure = Figure((3 + 4 * len(loops), 0.6 + 2 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), len(loops), sharex="col", squeeze=False)
    for watched, column in zip(loops, grid.T, strict=True):
        column[0].set_title(plot_text(f"loop at {label_of(*watched.header, analysis.file_names)}"))
        column[-1].set_xlabel("iteration")
        column[-1].xaxis.set_major_formatter(lambda value, _: units.count(value))
        for panel, axes in zip(panels, column, strict=True):
            axes.spines[["top", "right"]].set_visible(False)
            panel(axes, watched.loop)
            if axes.lines:
                axes.legend(frameon=False, fontsize="small")
    return figure


def _time(axes: "Axes", loop: Loop) -> None:
    from flopline.analysis.loops.slowdown import per_iteration, stages_of

    middles = [(early + late) / 2 for early, late in pairwise(loop.iteration)]
    wall = per_iteration(loop, loop.seconds)
    axes.plot(middles, wall, ".", alpha=0.5, label="wall time")
    if (stages := stages_of(loop)) and max(stages.seconds) > 0:
        axes.plot(stages.iterations, stages.seconds, label="median, less waits for a CPU")
        # One compilation would otherwise flatten the rest.
        axes.set_ylim(0, min(axes.get_ylim()[1] * 1.3, 3 * max(stages.medians(wall))))
    axes.set_ylabel("time per iteration")
    axes.yaxis.set_major_formatter(lambda value, _: units.seconds(value))


def _memory(axes: "Axes", loop: Loop) -> None:
    from flopline.analysis.loops.memory_growth import live_bytes

    curves = {
        "resident": loop.gauges.get("resident"),
        "live on the host": live_bytes(loop) if "heap" in loop.gauges else None,
        "on the device": loop.gauges.get("device"),
    }
    for (label, values), style in zip(curves.items(), (":", "-", "--"), strict=True):
        if values:
            axes.plot(loop.iteration, [each - values[0] for each in values], style, label=label)
    axes.set_ylabel("growth in memory")
    axes.yaxis.set_major_formatter(lambda value, _: units.size(round(value)))


def _changing_counts(loop: Loop) -> list[Metric]:
    return [name for name in _COUNTS if len(set(loop.gauges.get(name, []))) > 2]


def _counts(axes: "Axes", loop: Loop) -> None:
    for name in _changing_counts(loop):
        axes.plot(loop.iteration, loop.gauges[name], label=_COUNTS[name])
    axes.set_ylabel("count")
    axes.yaxis.set_major_formatter(lambda value, _: units.count(value))


LOOP_TRENDS = Plot("Time and memory against iteration", applies, draw)
