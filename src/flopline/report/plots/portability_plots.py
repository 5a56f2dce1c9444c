"""The portability charts of a report, and of a folder with a file for each."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flopline.analysis import Analysis
from flopline.analysis.portability import can_be_drawn, charted_problems, has_divergence
from flopline.errors import FloplineError
from flopline.profile.portability import Problem
from flopline.profile.store import write_whole
from flopline.report.pictures import Plot, picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class _Chart:
    title: str
    kind: Literal["cascade", "navchart", "boxplot"]

    def can_show(self, problem: Problem) -> bool:
        return self.kind != "navchart" or has_divergence(problem)

    def applies(self, analysis: Analysis) -> bool:
        return any(map(self.can_show, charted_problems(analysis.profile)))

    def draw(self, analysis: Analysis) -> "Figure":
        return self.figure(list(filter(self.can_show, charted_problems(analysis.profile))))

    def figure(self, problems: list[Problem]) -> "Figure":
        from flopline.report.portability_charts import boxplots, cascades, navcharts

        return {"cascade": cascades, "navchart": navcharts, "boxplot": boxplots}[self.kind](
            problems
        )


_CHARTS = [
    _Chart("Cascade", "cascade"),
    _Chart("Portability and code convergence", "navchart"),
    _Chart("Spread of efficiencies", "boxplot"),
]
PORTABILITY = [Plot(chart.title, chart.applies, chart.draw) for chart in _CHARTS]


def write_charts(problems: list[Problem], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FloplineError(f"cannot make the folder {folder}: {error.strerror}") from None
    taken: set[str] = set()
    for number, problem in enumerate(filter(can_be_drawn, problems), 1):
        stem = re.sub(r"[^\w.+]+", "-", problem.name)[:50].strip("-.") or "problem"
        while stem in taken:
            stem += f"-{number}"
        taken.add(stem)
        for plot in _CHARTS:
            if plot.can_show(problem):
                content = picture(partial(plot.figure, [problem]), "svg", tight=True)
                write_whole(folder / f"{stem}-{plot.kind}.svg", content)
