"""Charts as standalone LaTeX documents."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.cbook import boxplot_stats

from flopline.analysis.portability import ranked
from flopline.p3.plot import backend
from flopline.profile.portability import Problem, Standing
from flopline.profile.store import AnyPath
from flopline.report.document import printable
from flopline.report.portability_charts import ARROWS, Style, ink_on, letters

__all__ = ["BoxPlot", "CascadePlot", "NavChart"]

_Size = tuple[str | float, str | float]

# The nearest of TikZ's marks to each of Matplotlib's markers, and its turn in degrees.
_MARKS = {
    ".": ("*", 0),
    "o": ("o", 0),
    "v": ("triangle*", 180),
    "^": ("triangle*", 0),
    "<": ("triangle*", 90),
    ">": ("triangle*", 270),
    "8": ("oplus", 0),
    "s": ("square*", 0),
    "p": ("pentagon*", 0),
    "*": ("star", 0),
    "h": ("pentagon", 0),
    "H": ("square", 0),
    "D": ("square*", 45),
    "d": ("diamond*", 0),
    "P": ("+", 0),
    "X": ("x", 0),
}
_ESCAPES = {
    **{each: "\\" + each for each in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _text(name: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(name).translate(str.maketrans(_ESCAPES)))


def _mark(marker: Any) -> str:
    """A marker that is not Matplotlib's is taken to be TikZ's own name."""
    name, turn = _MARKS.get(marker, (marker, 0))
    return f"mark={name}, mark options={{rotate={turn}}}"


class _Written(backend.Plot):
    def __init__(self, template: str, style: Style, size: _Size | None, **facts: Any) -> None:
        super().__init__("pgfplots")
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            variable_start_string="<<",
            variable_end_string=">>",
            line_statement_prefix="%%",
            comment_start_string="<#",
            block_start_string="<%",
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
        )
        environment.filters.update(text=_text, mark=_mark, ink=ink_on, ranked=ranked)
        # Plain numbers are inches, as they are for Matplotlib.
        width, height = (n if isinstance(n, str) else f"{n}in" for n in size or ("200pt", "200pt"))
        self._source = environment.get_template(template).render(
            style=style, width=width, height=height, **facts
        )

    def save(self, filename: AnyPath) -> None:
        Path(filename).write_text(self._source, encoding="utf-8")


class CascadePlot(_Written, backend.CascadePlot):
    def __init__(self, problem: Problem, style: Style, label: str, size: _Size | None) -> None:
        count = len(problem.platforms)
        options = style.platform_legend
        rows = options.get("nrows") or (-(-count // options["ncols"]) if "ncols" in options else 4)
        super().__init__(
            "cascade.tex",
            style,
            size,
            standings=problem.standings,
            platforms=problem.platforms,
            letters=letters(count),
            label=label,
            rows=min(rows, count),
        )


class NavChart(_Written, backend.NavChart):
    def __init__(
        self,
        standings: Sequence[Standing],
        style: Style,
        label: str,
        size: _Size | None,
        goal: tuple[float, float] | None,
    ) -> None:
        super().__init__(
            "navchart.tex", style, size, standings=standings, label=label, goal=goal, arrows=ARROWS
        )


class BoxPlot(_Written, backend.BoxPlot):
    def __init__(self, problem: Problem, style: Style, label: str, size: _Size | None) -> None:
        boxes = [boxplot_stats(each.efficiencies)[0] for each in problem.standings]
        super().__init__(
            "boxplot.tex", style, size, standings=problem.standings, boxes=boxes, label=label
        )
