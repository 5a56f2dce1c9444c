"""Draws cascades, box plots and navigation charts, for reports and for `flopline.p3`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice, product
from string import ascii_uppercase
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, to_hex, to_rgb
from matplotlib.figure import Figure, FigureBase
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import offset_copy

from flopline.analysis.portability import ranked
from flopline.profile.portability import Problem, Standing
from flopline.report.document import plot_text

MOST_PLATFORMS = 26**2
MARKERS = tuple(Line2D.filled_markers)


@dataclass(frozen=True)
class Style:
    """A colour and a marker for each application, and a colour for each platform."""

    colours: list[str]
    markers: Sequence[Any]
    platform_colours: list[str] = field(default_factory=list)
    # Options for Matplotlib's legends.
    legend: dict[str, Any] = field(default_factory=dict)
    platform_legend: dict[str, Any] = field(default_factory=dict)


def sample_colours(source: object, count: int) -> list[str]:
    """Evenly spaced colours of a colormap, its name or a list; blends where it has too few."""
    if isinstance(source, str) and source in matplotlib.colormaps:
        source = matplotlib.colormaps[source]
    elif isinstance(source, list) and source:
        source = ListedColormap(source)
    if not isinstance(source, Colormap):
        raise ValueError(f"colours must be a colormap, its name or a list, not {source!r}")
    if source.name == "tab10" and 10 < count <= 20:
        both = [to_hex(colour) for colour in matplotlib.colormaps["tab20"](range(20))]
        return (both[::2] + both[1::2])[:count]
    if 1 < source.N < count:
        source = LinearSegmentedColormap.from_list("blend", source(range(source.N)), count)
    return [to_hex(colour) for colour in source(np.linspace(0, 1, count))]


def letters(count: int) -> list[str]:
    if count > MOST_PLATFORMS:
        raise RuntimeError(f"a cascade can letter {MOST_PLATFORMS} platforms, not {count}")
    return list(map("".join, product(ascii_uppercase, repeat=1 if count <= 26 else 2)))[:count]


def ink_on(colour: str) -> str:
    red, green, blue = to_rgb(colour)
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"


def add_legend(
    figure: FigureBase,
    handles: Sequence[Artist],
    names: Sequence[str],
    defaults: dict[str, Any],
    options: dict[str, Any],
) -> Legend:
    chosen = {"fontsize": 8, "frameon": False, **defaults}
    if "ncol" in options:
        chosen.pop("ncols", None)
    # Some versions of Matplotlib leave out an entry whose label starts with an underscore.
    legend = figure.legend(handles, ["-"] * len(handles), **{**chosen, **options})
    for text, name in zip(legend.get_texts(), names, strict=False):
        text.set_text(plot_text(name))
    return legend


def hang(legend: Legend, options: dict[str, Any], left: float, top: float) -> None:
    """Anchors it that many inches from the top left, unless the user's options place it."""
    if not {"loc", "bbox_to_anchor"} & options.keys():
        figure: Any = legend.figure
        legend.set_bbox_to_anchor(place(figure, left, top, 0, 0), figure.transSubfigure)


def inches(artist: Artist | FigureBase) -> tuple[float, float]:
    """Its width and height."""
    box = artist.get_window_extent()
    assert artist.figure
    return box.width / artist.figure.dpi, box.height / artist.figure.dpi


def place(figure: FigureBase, left: float, top: float, width: float, height: float) -> Any:
    """Figure coordinates of a box given in inches from the top left; it may stick out."""
    across, down = inches(figure)
    return left / across, 1 - (top + height) / down, width / across, height / down


# In inches.
_LEFT, _TOP, _GAP, _AXIS_LABELS, _STRIP = 0.65, 0.35, 0.08, 0.55, 0.17


def draw_cascade(figure: FigureBase, problem: Problem, style: Style, label: str) -> dict[str, Axes]:
    """Each application's efficiencies from best to worst, its platforms, and its PP.

    The legends get the room they need. What does not fit sticks out, and never overlaps.
    """
    panels = {name: figure.add_axes((0, 0, 1, 1), label=name) for name in ("eff", "pp", "plat")}
    names = [each.application for each in problem.standings]
    codes = letters(len(problem.platforms))
    lines = _draw_efficiencies(panels["eff"], problem, style, label)
    _draw_bars(panels["pp"], problem, style)
    applications = add_legend(figure, lines, names, {"loc": "upper left"}, style.legend)
    platforms = add_legend(
        figure,
        [Patch(facecolor=colour, edgecolor="0.3") for colour in style.platform_colours],
        [f"{code}: {name}" for code, name in zip(codes, problem.platforms, strict=True)],
        {"loc": "upper center", "ncols": 4, "handlelength": 1, "columnspacing": 1.2},
        style.platform_legend,
    )

    width, height = inches(figure)
    bars = max(0.7, 0.13 * len(names))
    letter_room = 0.11 * sum(map(len, codes))
    curves = width - _LEFT - _GAP - bars - _AXIS_LABELS - inches(applications)[0] - 0.1
    curves = max(curves, 2.5, min(letter_room, width))
    strips = _STRIP * max(len(names), 1)
    tall = max(height - _TOP - _GAP - strips - _AXIS_LABELS - inches(platforms)[1], 2.2)
    panels["eff"].set_position(place(figure, _LEFT, _TOP, curves, tall))
    panels["pp"].set_position(place(figure, _LEFT + curves + _GAP, _TOP, bars, tall))
    panels["plat"].set_position(place(figure, _LEFT, _TOP + tall + _GAP, curves, strips))
    _draw_strips(panels["plat"], problem, style, 8 * min(1, curves / (letter_room or 1)))

    right = _LEFT + curves + _GAP + bars + _AXIS_LABELS
    bottom = _TOP + max(tall + _GAP + strips + _AXIS_LABELS - 0.15, inches(applications)[1])
    middle = max(width, inches(platforms)[0]) / 2
    hang(applications, style.legend, right, _TOP - 0.1)
    hang(platforms, style.platform_legend, middle, bottom)
    return panels


def _draw_efficiencies(axes: Axes, problem: Problem, style: Style, label: str) -> list[Line2D]:
    lines = []
    for each, colour, marker in zip(problem.standings, style.colours, style.markers, strict=False):
        values = [each.efficiencies[platform] for platform in ranked(each)]
        lines += axes.plot(
            range(1, len(values) + 1),
            values,
            color=colour,
            marker=marker,
            markersize=5,
            linewidth=1.2,
            label=plot_text(each.application),
        )
    axes.set(xlim=(0.5, max(len(problem.platforms), 1) + 0.5), ylim=(0, 1.1), ylabel=label)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    axes.tick_params(labelbottom=False, bottom=False, labelsize=8)
    axes.grid(alpha=0.3)
    return lines


def _draw_bars(axes: Axes, problem: Problem, style: Style) -> None:
    heights = [each.pp for each in problem.standings]
    axes.bar(range(len(heights)), heights, color=style.colours or None, width=0.7, zorder=2)
    for x, (y, colour, marker) in enumerate(
        zip(heights, style.colours, style.markers, strict=False)
    ):
        axes.plot(x, y, color=colour, marker=marker, ms=5, mec="0.2", mew=0.5, clip_on=False)
    axes.set(xticks=[], ylim=(0, 1.1), ylabel="Performance Portability")
    axes.yaxis.set_label_position("right")
    axes.yaxis.tick_right()
    axes.tick_params(labelsize=8)
    axes.grid(alpha=0.3)


def _draw_strips(axes: Axes, problem: Problem, style: Style, font_size: float) -> None:
    codes = letters(len(problem.platforms))
    margin = offset_copy(axes.get_yaxis_transform(), axes.figure.figure, x=-9, units="points")
    for row, each in enumerate(problem.standings):
        look = {"color": style.colours[row], "marker": style.markers[row], "markersize": 5}
        axes.add_artist(Line2D([0], [row], transform=margin, clip_on=False, **look))
        for rank, platform in enumerate(ranked(each), 1):
            fill = style.platform_colours[platform]
            axes.add_patch(Rectangle((rank - 0.5, row - 0.5), 1, 1, fc=fill, ec="0.3", lw=0.4))
            text = axes.text(rank, row, codes[platform], size=font_size, color=ink_on(fill))
            text.set(ha="center", va="center_baseline", in_layout=False)
    axes.set(xlim=(0.5, max(len(codes), 1) + 0.5), yticks=[], xlabel="Platforms, best first")
    axes.set_ylim(max(len(problem.standings), 1) - 0.5, -0.5)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    axes.tick_params(labelsize=8)
    axes.spines[:].set_visible(False)


_BOX_ROW = 0.25  # inches


def draw_boxplot(figure: FigureBase, problem: Problem, style: Style, label: str) -> Axes:
    """A box for each application's efficiencies, with an unsupported platform as 0."""
    axes = figure.add_axes((0, 0, 1, 1))
    rows = range(len(problem.standings))
    for row, each, colour in zip(rows, problem.standings, style.colours, strict=True):
        axes.boxplot(
            each.efficiencies,
            positions=[row],
            widths=0.6,
            orientation="horizontal",
            patch_artist=True,
            boxprops={"facecolor": colour},
            medianprops={"color": "black", "linewidth": 1.5},
        )
    axes.set_yticks(rows, [plot_text(each.application) for each in problem.standings], size=8)
    axes.set(xlim=(-0.03, 1.03), ylim=(max(len(rows), 1) - 0.5, -0.5), xlabel=label)
    axes.grid(axis="x", alpha=0.3)
    width, height = inches(figure)
    left = 0.25 + max((inches(name)[0] for name in axes.get_yticklabels()), default=0)
    tall = max(height - _TOP - _AXIS_LABELS, _BOX_ROW * len(rows))
    axes.set_position(place(figure, left, _TOP, max(width - left - 0.2, 3), tall))
    return axes


_MARGIN, _NAV_LABELS = 0.75, 0.5  # inches

# Each arrow's name, direction and the turn of its text.
ARROWS = (
    ("Specialization", -1, 0, 0),
    ("Abstraction", 1, 0, 0),
    ("Optimization", 0, 1, 90),
    ("Regression", 0, -1, 90),
)


def draw_navchart(
    figure: FigureBase,
    standings: Sequence[Standing],
    style: Style,
    label: str,
    goal: tuple[float, float] | None = None,
) -> Axes:
    """Performance portability against code convergence."""
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Code Convergence", ylabel=label)
    axes.grid(alpha=0.2)
    axes.axhline(0, color="red", linewidth=12, alpha=0.25)
    axes.text(0.02, 0.025, "Unportable", color="red", size=8, va="bottom")
    _draw_arrows(axes)
    if goal is not None:
        axes.add_patch(Rectangle(goal, 1 - goal[0], 1 - goal[1], color="green", alpha=0.15, lw=0))

    handles = []
    for each, colour, marker in zip(standings, style.colours, style.markers, strict=False):
        # Markers are hollow, so that several on one spot all show.
        handles += axes.plot(
            1 - (each.divergence or 0),
            each.pp,
            linestyle="",
            marker=marker,
            markersize=9,
            markeredgewidth=1.5,
            color=colour,
            markeredgecolor=colour,
            markerfacecolor=colour + "30",
            clip_on=False,
            zorder=3,
            label=plot_text(each.application),
        )
    names = [each.application for each in standings]
    width, height = inches(figure)
    columns = int(width / (0.7 + 0.065 * max(map(len, names), default=1)))
    defaults = {"loc": "upper center", "ncols": min(max(columns, 1), 4)}
    legend = add_legend(figure, handles, names, defaults, style.legend)
    tall = max(height - _TOP - _NAV_LABELS - inches(legend)[1] - 0.1, 3)
    axes.set_position(place(figure, _MARGIN, _TOP, max(width - _MARGIN - 0.3, 3), tall))
    hang(legend, style.legend, width / 2, _TOP + tall + _NAV_LABELS)
    return axes


def _draw_arrows(axes: Axes) -> None:
    for name, across, up, turn in ARROWS:
        start, middle, end = ((0.5 + across * far, 0.5 + up * far) for far in (0.04, 0.2, 0.38))
        axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": "0.65"}, zorder=1)
        axes.text(
            *middle,
            name,
            color="0.5",
            size=8,
            rotation=turn,
            rotation_mode="anchor",
            ha="center",
            va="bottom",
            zorder=1,
        )


_EFFICIENCY = "Application Efficiency"
_LETTER, _ROW = 0.075, 0.18  # generous inches for a character and for a row of a legend

Size = tuple[float, float]


def cascades(problems: Sequence[Problem]) -> Figure:
    def size(problem: Problem) -> Size:
        rows = -(-len(problem.platforms) // _platform_columns(problem))
        wide = max(4.5, 0.22 * len(problem.platforms)) + 0.13 * len(problem.standings)
        return (
            max(2.8 + wide + _LETTER * _longest(problem), _platform_width(problem)),
            4.0 + _ROW * (len(problem.standings) + rows),
        )

    return _stacked(
        problems, size, lambda part, each: draw_cascade(part, each, _style(each), _EFFICIENCY)
    )


def boxplots(problems: Sequence[Problem]) -> Figure:
    return _stacked(
        problems,
        lambda each: (5.5 + _LETTER * _longest(each), 1.2 + 0.3 * len(each.standings)),
        lambda part, each: draw_boxplot(part, each, _style(each), _EFFICIENCY),
    )


def navcharts(problems: Sequence[Problem]) -> Figure:
    def draw(part: FigureBase, problem: Problem) -> None:
        style = _style(problem)
        known = [n for n, each in enumerate(problem.standings) if each.divergence is not None]
        style = Style([style.colours[n] for n in known], [style.markers[n] for n in known])
        draw_navchart(part, [problem.standings[n] for n in known], style, "Performance Portability")

    def size(problem: Problem) -> Size:
        return max(6, 1 + _LETTER * _longest(problem)), 4.8 + _ROW * len(problem.standings)

    return _stacked(problems, size, draw)


def _stacked(
    problems: Sequence[Problem],
    size: Callable[[Problem], Size],
    draw: Callable[[FigureBase, Problem], object],
) -> Figure:
    widths, heights = zip(*map(size, problems), strict=True)
    figure = Figure(figsize=(max(widths), sum(heights)))
    parts = figure.subfigures(len(problems), squeeze=False, height_ratios=heights)[:, 0]
    for part, problem, height in zip(parts, problems, heights, strict=True):
        part.suptitle(plot_text(problem.name), y=1 - 0.08 / height, size=11)
        draw(part, problem)
    return figure


def _style(problem: Problem) -> Style:
    count = len(problem.standings)
    return Style(
        sample_colours("tab10", max(count, 10))[:count],
        list(islice(cycle(MARKERS[1:]), count)),  # the first is a mere dot
        sample_colours("RdBu", len(problem.platforms)),
        platform_legend={"ncols": _platform_columns(problem)},
    )


def _longest(problem: Problem) -> int:
    return max((len(each.application) for each in problem.standings), default=0)


def _platform_width(problem: Problem) -> float:
    return 0.6 + _LETTER * max(map(len, problem.platforms), default=0)


def _platform_columns(problem: Problem) -> int:
    return max(int(8 / _platform_width(problem)), 1)
