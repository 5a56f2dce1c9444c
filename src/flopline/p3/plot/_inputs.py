"""Checks the arguments of a chart, and turns them into what the back ends draw."""

from collections.abc import Sequence
from itertools import cycle, islice

import pandas as pd

from flopline.p3._tables import KEYS, KINDS, PAIR, floats, grid_of, key, numeric, refuse, require
from flopline.p3.plot._styles import ApplicationStyle, Legend, PlatformStyle
from flopline.profile.portability import Problem, Standing
from flopline.report.portability_charts import Style, letters, sample_colours

_ADJECTIVES = {"app": "Application", "arch": "Architectural"}


def efficiencies(df: pd.DataFrame, eff: str | None) -> tuple[Problem, str]:
    """The table's one problem, and the name of the chosen efficiency."""
    require(df, KEYS)
    kind = _kind(df, eff, "eff")
    name = only_problem(df)
    grid = grid_of(df[[*KEYS, f"{kind} eff"]])
    rows = zip(grid.applications.names, grid.matrix(kind), grid.pp(kind), strict=True)
    standings = [Standing(str(each), values.tolist(), float(pp)) for each, values, pp in rows]
    problem = Problem(name, list(map(str, grid.platforms.names)), standings)
    return problem, f"{_ADJECTIVES[kind]} Efficiency"


def positions(pp: pd.DataFrame, cd: pd.DataFrame, eff: str | None) -> tuple[list[Standing], str]:
    """The applications that both tables have, and the name of the chosen PP."""
    require(pp, PAIR)
    require(cd, [*PAIR, "divergence"])
    kind = _kind(pp, eff, "pp")
    columns = [f"{kind} pp", "divergence"]
    for table in (pp, cd):
        only_problem(table)
    joined = pp[[*PAIR, columns[0]]].merge(cd[[*PAIR, columns[1]]], on=PAIR)
    heights, apart = values = [floats(numeric(joined, name)) for name in columns]
    for name, column in zip(columns, values, strict=True):
        refuse(joined, (column < 0) | (column > 1), name, "it must lie between 0 and 1")
    rows = zip(joined["application"], heights.tolist(), apart.tolist(), strict=True)
    standings = [Standing(str(each), [], y, divergence=x) for each, y, x in rows]
    return standings, f"Performance Portability ({kind}. eff.)"


def only_problem(df: pd.DataFrame) -> str:
    names = key(df, "problem").names
    if len(names) > 1:
        raise NotImplementedError(
            f"this takes one problem and the table has {len(names)}; "
            "select one, or draw them all with plot.per_problem"
        )
    return str(names[0]) if len(names) else ""


def _kind(df: pd.DataFrame, eff: str | None, suffix: str) -> str:
    if eff is None:
        eff = "arch" if f"app {suffix}" not in df and f"arch {suffix}" in df else "app"
    if eff not in KINDS:
        raise ValueError(f"eff must be 'app' or 'arch', not {eff!r}")
    require(df, [f"{eff} {suffix}"])
    return eff


def style_of(
    standings: Sequence[Standing],
    application_style: ApplicationStyle | None,
    legend: Legend | None = None,
    *,
    reuse_markers: bool,
    platforms: int = 0,
    platform_style: PlatformStyle | None = None,
    platform_legend: Legend | None = None,
) -> Style:
    letters(platforms)  # refuses too many
    chosen, default = application_style or ApplicationStyle(), ApplicationStyle()
    colours = default.colors if chosen.colors is None else chosen.colors
    markers = default.markers if chosen.markers is None else chosen.markers
    if not isinstance(markers, list | tuple):
        raise ValueError(f"markers must be a list or a tuple, not {markers!r}")
    if len(markers) < len(standings) and not (reuse_markers and markers):
        raise RuntimeError(
            f"{len(standings)} applications need as many markers, and the style has {len(markers)}"
        )
    return Style(
        sample_colours(colours, len(standings)),
        list(islice(cycle(markers), len(standings))),
        sample_colours(PlatformStyle(platform_style and platform_style.colors).colors, platforms),
        dict(legend.kwargs) if legend else {},
        dict(platform_legend.kwargs) if platform_legend else {},
    )
