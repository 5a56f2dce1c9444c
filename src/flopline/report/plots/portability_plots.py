"""The portability charts of a report, and of a folder with a file for each."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flopline.analysis.portability import can_be_drawn, charted_problems, has_divergence
from flopline.errors import FloplineError
from flopline.profile.files import write_whole
from flopline.profile.model import Profile
from flopline.profile.portability import Problem
from flopline.report.pictures import picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class _Plot:
    """Has the same attributes as the module of any other plot."""

    TITLE: str
    ORDER: int
    kind: Literal["cascade", "navchart", "boxplot"]

    def can_show(self, problem: Problem) -> bool:
        return self.kind != "navchart" or has_divergence(problem)

    def applies(self, profile: Profile) -> bool:
        return any(map(self.can_show, charted_problems(profile)))

    def draw(self, profile: Profile) -> "Figure":
        return self.figure(list(filter(self.can_show, charted_problems(profile))))

    def figure(self, problems: list[Problem]) -> "Figure":
        from flopline.report.portability_charts import boxplots, cascades, navcharts

        return {"cascade": cascades, "navchart": navcharts, "boxplot": boxplots}[self.kind](
            problems
        )


PLOTS = [
    _Plot("Cascade", 1, "cascade"),
    _Plot("Portability and code convergence", 2, "navchart"),
    _Plot("Spread of efficiencies", 3, "boxplot"),
]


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
        for plot in PLOTS:
            if plot.can_show(problem):
                content = picture(partial(plot.figure, [problem]), "svg", tight=True)
                write_whole(folder / f"{stem}-{plot.kind}.svg", content)
