"""Charts as Matplotlib figures. Each new one becomes pyplot's current figure."""

from collections.abc import Sequence

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flopline.p3.plot import backend
from flopline.profile.portability import Problem, Standing
from flopline.profile.store import AnyPath
from flopline.report.portability_charts import Style, draw_boxplot, draw_cascade, draw_navchart

__all__ = ["BoxPlot", "CascadePlot", "NavChart"]

_Pair = tuple[float, float]


class _Drawn(backend.Plot):
    def __init__(self, size: _Pair | None, default: _Pair) -> None:
        super().__init__("matplotlib")
        self._figure = pyplot.figure(figsize=default if size is None else size, layout="none")

    def get_figure(self) -> Figure:
        return self._figure

    def save(self, filename: AnyPath) -> None:
        self._figure.savefig(filename, bbox_inches="tight")


class CascadePlot(_Drawn, backend.CascadePlot):
    def __init__(self, problem: Problem, style: Style, label: str, size: _Pair | None) -> None:
        super().__init__(size, (6, 5) if len(problem.platforms) <= 26 else (12, 10))
        self._panels = draw_cascade(self._figure, problem, style, label)
        self._figure.sca(self._panels["eff"])

    def get_axes(self, subplot: str = "eff") -> Axes:
        if subplot not in self._panels:
            raise ValueError(f"subplot must be 'eff', 'pp' or 'plat', not {subplot!r}")
        return self._panels[subplot]


class NavChart(_Drawn, backend.NavChart):
    def __init__(
        self,
        standings: Sequence[Standing],
        style: Style,
        label: str,
        size: _Pair | None,
        goal: _Pair | None,
    ) -> None:
        super().__init__(size, (5, 5))
        self._axes = draw_navchart(self._figure, standings, style, label, goal)

    def get_axes(self) -> Axes:
        return self._axes


class BoxPlot(_Drawn, backend.BoxPlot):
    def __init__(self, problem: Problem, style: Style, label: str, size: _Pair | None) -> None:
        super().__init__(size, (6, 4))
        self._axes = draw_boxplot(self._figure, problem, style, label)

    def get_axes(self) -> Axes:
        return self._axes
