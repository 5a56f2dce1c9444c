"""Efficiency, performance portability and code divergence. No table is changed.

The measures of consistency are those of Sewall et al., doi:10.1109/P3HPC51967.2020.00007.
"""

import warnings

import numpy as np
import pandas as pd

from flopline.p3._divergence import Reader, coverage_of, mean_distances
from flopline.p3._tables import (
    KEYS,
    Floats,
    combined,
    floats,
    grid_of,
    key,
    last_rows,
    numeric,
    refuse,
    require,
)

__all__ = [
    "application_efficiency",
    "architectural_efficiency",
    "consistency",
    "divergence",
    "pp",
    "supported_mean",
]


def application_efficiency(df: pd.DataFrame, foms: str = "lower") -> pd.DataFrame:
    """Each row's `fom` against the best of its problem and platform, as `app eff`.

    `foms` says whether "lower" or "higher" figures are better. A missing figure gives 0.
    """
    require(df, [*KEYS, "fom"])
    if foms not in ("lower", "higher"):
        raise ValueError(f"foms must be 'lower' or 'higher', not {foms!r}")
    figures = numeric(df, "fom")
    values = floats(figures)
    problems, platforms, _ = (key(df, name) for name in KEYS)
    if foms == "lower":
        refuse(df, values <= 0, "fom", "a time must be positive, or empty where nothing ran")
    else:
        refuse(df, (values < 0) | np.isinf(values), "fom", "a rate must be finite and not negative")

    groups, count = combined(problems.codes, platforms.codes, len(platforms))
    best = np.full(count, np.nan)
    (np.fmin if foms == "lower" else np.fmax).at(best, groups, values)
    with np.errstate(invalid="ignore"):
        ratios = best[groups] / values if foms == "lower" else values / best[groups]
    result = df[[*KEYS, "fom", *(["date"] if "date" in df.columns else [])]]
    return result.assign(**{"fom": figures, "app eff": np.nan_to_num(ratios, copy=False)})


def architectural_efficiency(df: pd.DataFrame) -> pd.DataFrame:
    """A copy of `df` with `arch eff`: `flops_per_second` over `peak_flops`.

    With the columns `bandwidth` and `intensity`, their product is the limit where it is lower.
    A missing rate gives 0. A rate above its limit gives 1, with a warning.
    """
    roofline = ["bandwidth", "intensity"] if {"bandwidth", "intensity"} & {*df.columns} else []
    names = ["flops_per_second", "peak_flops", *roofline]
    require(df, [*KEYS, *names])
    achieved, limit, *slope = columns = [floats(numeric(df, name)) for name in names]
    refuse(df, achieved < 0, names[0], "a rate cannot be negative")
    ran = achieved > 0
    for name, values in zip(names[1:], columns[1:], strict=True):
        refuse(df, ran & ~(values > 0), name, "a row with a rate needs a positive number there")
    if slope:
        limit = np.minimum(limit, slope[0] * slope[1])
    ratios = np.divide(achieved, limit, out=np.zeros(len(df)), where=ran)
    if above := int((ratios > 1).sum()):
        warnings.warn(f"{above} of the rates lie above their limit, and count as 1", stacklevel=2)
    return df.assign(**{"arch eff": np.minimum(ratios, 1)})


def pp(df: pd.DataFrame) -> pd.DataFrame:
    """The harmonic mean of `app eff` and `arch eff` over all the table's platforms.

    It is 0 for an application that does not run on one of them.
    """
    grid = grid_of(df)
    return grid.pairs().assign(**{f"{kind} pp": grid.pp(kind) for kind in grid.supported})


def supported_mean(df: pd.DataFrame) -> pd.DataFrame:
    """The arithmetic mean of the efficiencies that are not 0, as `app mean` and `arch mean`."""
    grid = grid_of(df)
    means = {
        f"{kind} mean": grid.sums(kind, 1) / np.maximum(grid.sums(kind, 0), 1)
        for kind in grid.supported
    }
    return grid.pairs().assign(**means)


def consistency(df: pd.DataFrame) -> pd.DataFrame:
    """Five averages and five spreads of each efficiency, with an unsupported platform as 0.

    The columns have names such as `app median` and `arch standard deviation`.
    """
    grid = grid_of(df)
    columns = {
        f"{kind} {name}": values
        for kind in grid.supported
        for name, values in _consistency_measures(grid.matrix(kind)).items()
    }
    return grid.pairs().assign(**columns)


def divergence(df: pd.DataFrame, cov: pd.DataFrame | None = None) -> pd.DataFrame:
    """The mean Jaccard distance between the lines that an application uses on two platforms.

    `df` has a column `coverage`, or a `coverage_key` that is looked up in `cov`.
    """
    require(df, KEYS)
    codes, coverages = coverage_of(df, cov)
    problems, platforms, applications = (key(df, name) for name in KEYS)
    sets = list(map(Reader().read, coverages))

    groups, pairs = pd.factorize(problems.codes * len(applications) + applications.codes)
    rows = last_rows(*combined(groups, platforms.codes, len(platforms)))
    means = mean_distances(groups[rows], codes[rows], sets)
    problem, application = np.divmod(pairs, max(len(applications), 1))
    ranks = [np.argsort(each.names.argsort()) for each in (problems, applications)]
    order = np.argsort(ranks[0][problem] * len(applications) + ranks[1][application])
    return pd.DataFrame(
        {
            "problem": problems.names.take(problem[order]),
            "application": applications.names.take(application[order]),
            # The original library gives integers when no application has two platforms.
            "divergence": means[order].astype(np.float64 if len(rows) > len(pairs) else np.int64),
        }
    )


def _consistency_measures(efficiencies: Floats) -> dict[str, Floats]:
    """A value of each measure for each row. Spreads are NaN with one platform."""
    if not efficiencies.size:
        efficiencies = np.zeros((0, 1))
    count = efficiencies.shape[1]
    others = count - 1 or np.nan
    median = np.median(efficiencies, axis=1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        inverses = 1 / efficiencies
        total = inverses.sum(axis=1)
        harmonic = count / total
        without_one = others / (total[:, None] - inverses)
        return {
            "minimum": efficiencies.min(axis=1),
            "median": median,
            "arithmetic mean": efficiencies.mean(axis=1),
            "geometric mean": np.exp(np.log(efficiencies).mean(axis=1)),
            "harmonic mean": harmonic,
            "range": np.ptp(efficiencies, axis=1),
            "standard deviation": np.sqrt(_squared_deviations(efficiencies) / others),
            "median deviation": np.median(abs(efficiencies - median[:, None]), axis=1),
            # A zero makes an inverse infinite, and so each of these NaN.
            "harmonic deviation": harmonic**2 * np.sqrt(_squared_deviations(inverses) / others),
            "jackknife deviation": np.sqrt(others * _squared_deviations(without_one)),
        }


def _squared_deviations(values: Floats) -> Floats:
    sums: Floats = ((values - values.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
    return sums
