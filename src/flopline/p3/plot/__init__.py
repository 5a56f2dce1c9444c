"""Charts of efficiency, performance portability and code divergence.

Unknown keywords are ignored. Matplotlib loads when the first chart is drawn.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import pandas as pd

from flopline.p3._tables import key, require
from flopline.p3.plot import backend
from flopline.p3.plot._styles import ApplicationStyle, Legend, PlatformStyle
from flopline.p3.plot.backend import BoxPlot, CascadePlot, NavChart

__all__ = [
    "ApplicationStyle",
    "Legend",
    "PlatformStyle",
    "backend",
    "boxplot",
    "cascade",
    "navchart",
    "per_problem",
]

_Chart = TypeVar("_Chart")


def cascade(
    df: pd.DataFrame,
    eff: str | None = None,
    *,
    size: tuple[Any, Any] | None = None,
    platform_legend: Legend | None = None,
    application_legend: Legend | None = None,
    platform_style: PlatformStyle | None = None,
    application_style: ApplicationStyle | None = None,
    backend: str = "matplotlib",
    **kwargs: Any,
) -> CascadePlot:
    """Each application's efficiencies from best to worst, its platforms, and its PP."""
    from flopline.p3.plot._inputs import efficiencies, style_of

    module = _backend(backend)
    problem, label = efficiencies(df, eff)
    style = style_of(
        problem.standings,
        application_style,
        application_legend,
        reuse_markers=backend == "pgfplots",
        platforms=len(problem.platforms),
        platform_style=platform_style,
        platform_legend=platform_legend,
    )
    chart: CascadePlot = module.CascadePlot(problem, style, label, size)
    return chart


def navchart(
    pp: pd.DataFrame,
    cd: pd.DataFrame,
    eff: str | None = None,
    *,
    size: tuple[Any, Any] | None = None,
    goal: tuple[float, float] | None = None,
    legend: Legend | None = None,
    style: ApplicationStyle | None = None,
    backend: str = "matplotlib",
    **kwargs: Any,
) -> NavChart:
    """PP against code convergence. `goal` is (convergence, portability)."""
    from flopline.p3.plot._inputs import positions, style_of

    module = _backend(backend)
    standings, label = positions(pp, cd, eff)
    if goal is not None and not (len(goal) == 2 and all(0 <= each <= 1 for each in goal)):
        raise ValueError(f"goal must be (convergence, portability), from 0 to 1, not {goal!r}")
    look = style_of(standings, style, legend, reuse_markers=backend == "pgfplots")
    chart: NavChart = module.NavChart(standings, look, label, size, goal)
    return chart


def boxplot(
    df: pd.DataFrame,
    eff: str | None = None,
    *,
    size: tuple[Any, Any] | None = None,
    style: ApplicationStyle | None = None,
    backend: str = "matplotlib",
    **kwargs: Any,
) -> BoxPlot:
    """A box for each application's efficiencies, with an unsupported platform as 0."""
    from flopline.p3.plot._inputs import efficiencies, style_of

    module = _backend(backend)
    problem, label = efficiencies(df, eff)
    look = style_of(problem.standings, style, reuse_markers=True)
    chart: BoxPlot = module.BoxPlot(problem, look, label, size)
    return chart


def per_problem(
    chart: Callable[..., _Chart], *tables: pd.DataFrame, **kwargs: Any
) -> dict[str, _Chart]:
    """Calls `chart` on each problem's rows, as in `per_problem(navchart, pp, cd, goal=...)`."""
    for table in tables:
        require(table, ["problem"])
    return {
        name: chart(*(table[table["problem"] == name] for table in tables), **kwargs)
        for name in key(tables[0], "problem").names
    }


def _backend(name: str) -> Any:
    if name not in backend._NAMES:
        raise ValueError(f"backend must be 'matplotlib' or 'pgfplots', not {name!r}")
    return getattr(backend, name)
