"""A folder with the charts of one problem and a page that shows them."""

import os
from collections import Counter, defaultdict
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd

from flopline.p3 import metrics
from flopline.p3._divergence import Reader, coverage_of
from flopline.p3._tables import KEYS, require
from flopline.profile.store import AnyPath
from flopline.report.pictures import picture

__all__ = ["snapshot"]


def snapshot(
    df: pd.DataFrame,
    cov: pd.DataFrame | None = None,
    directory: AnyPath | None = None,
    foms: str = "lower",
) -> None:
    """Makes `directory`, or the first free snapshotNNN, with two charts and index.html.

    Every row counts towards the best figure; the charts show each application's last run.
    """
    import jinja2

    from flopline.p3.plot._inputs import efficiencies, only_problem
    from flopline.report.portability_charts import cascades, navcharts

    require(df, [*KEYS, "fom"])
    only_problem(df)
    if df.empty:
        raise ValueError("the table has no rows to report on")
    if directory is not None and os.path.islink(directory):
        raise PermissionError(f"{directory} is a symbolic link; name a new folder")

    # Everything is made before the folder is, so that a failure leaves nothing behind.
    last = ~df.duplicated(list(KEYS), keep="last").to_numpy()
    problem, _ = efficiencies(metrics.application_efficiency(df, foms)[last], "app")
    divergence = metrics.divergence(df[last], cov)
    apart = dict(zip(map(str, divergence["application"]), divergence["divergence"], strict=True))
    for standing in problem.standings:
        standing.divergence = apart[standing.application]
    template = Path(__file__).with_name("snapshot.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        problem=problem.name, foms=foms, rows=_lines_by_platform_set(df[last], cov)
    )
    files = {"index.html": page.encode(errors="backslashreplace")}
    for name, draw in (("cascade.png", cascades), ("navchart.png", navcharts)):
        files[name] = picture(partial(draw, [problem]), "png", tight=True)

    names = (f"snapshot{number:03}" for number in count())
    folder = Path(directory or next(name for name in names if not os.path.lexists(name)))
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _lines_by_platform_set(
    df: pd.DataFrame, cov: pd.DataFrame | None
) -> list[tuple[str, tuple[str, ...], int]]:
    """For each application, how many lines exactly each set of platforms uses."""
    codes, coverages = coverage_of(df, cov)
    sets = list(map(Reader().read, coverages))
    users: dict[tuple[str, int, float], set[str]] = defaultdict(set)
    for application, platform, code in zip(df["application"], df["platform"], codes, strict=True):
        lines = sets[code]
        for member, weight in zip(lines.members.tolist(), lines.weights.tolist(), strict=True):
            users[str(application), member, weight].add(str(platform))
    sizes: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for (application, _, weight), platforms in users.items():
        sizes[application, tuple(sorted(platforms))] += int(weight)
    return [(*group, size) for group, size in sorted(sizes.items())]
