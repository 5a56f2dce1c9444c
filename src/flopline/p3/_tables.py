"""Checks a table's columns, and turns them into arrays and into a grid of efficiencies."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

KEYS = ("problem", "platform", "application")
PAIR = ["problem", "application"]  # what one PP or divergence is of

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]


def require(df: pd.DataFrame, columns: Iterable[str]) -> None:
    present = list(df.columns)
    for column in columns:
        if column not in present:
            raise ValueError(f"the table needs a column {column!r}; it has {present}")
        if present.count(column) > 1:
            raise ValueError(f"the table has several columns {column!r}; keep one")


def numeric(df: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """The column as numbers. Numeric strings are converted, and blank ones become NaN."""
    column = df[name]
    if column.dtype.kind in "biuf":
        return column
    cells = column.astype(object).map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
    try:
        if column.dtype.kind != "O":
            raise TypeError(f"its type is {column.dtype}")
        return pd.to_numeric(cells.astype(object).where(cells.notna(), np.nan))
    except (TypeError, ValueError) as error:
        raise TypeError(f"the column {name!r} must hold numbers: {error}") from None


def floats(column: "pd.Series[Any]") -> Floats:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def refuse(df: pd.DataFrame, bad: NDArray[np.bool_], name: str, rule: str) -> None:
    """Raises for the first row in which `bad` is true."""
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{name!r} is {df[name].iloc[row]} in row {df.index[row]}; {rule}")


@dataclass(frozen=True)
class Key:
    """A key column: its names in order of first appearance, and each row's index into them."""

    codes: Integers
    names: "pd.Index[Any]"

    def __len__(self) -> int:
        return len(self.names)


def key(df: pd.DataFrame, name: str) -> Key:
    codes, names = pd.factorize(df[name])
    refuse(df, codes < 0, name, "every row needs a problem, a platform and an application")
    return Key(codes, names)


def combined(first: Integers, second: Integers, second_count: int) -> tuple[Integers, int]:
    """A code for each distinct pair of codes, and a number that all of them are below."""
    codes = first * second_count + second
    count = int(codes.max(initial=-1)) + 1
    if count > 4 * len(codes):  # otherwise gaps cost less than hashing does
        codes, distinct = pd.factorize(codes)
        count = len(distinct)
    return codes, count


def last_rows(codes: Integers, count: int) -> Integers:
    """For each code that occurs, in rising order, the last row that has it."""
    rows = np.full(count, -1)
    np.maximum.at(rows, codes, np.arange(len(codes)))
    return rows[rows >= 0]


KINDS = ("app", "arch")
_MOST_CELLS = 50_000_000


@dataclass(frozen=True)
class Grid:
    """A "pair" is a problem and an application, numbered in the order of the results' rows."""

    problems: Key
    applications: Key
    platforms: Key
    order: Integers  # for each pair: problem * number of applications + application
    # By kind: the pair, the platform and the value of each positive efficiency.
    supported: dict[str, tuple[Integers, Integers, Floats]]

    def pairs(self) -> pd.DataFrame:
        problem, application = np.divmod(self.order, max(len(self.applications), 1))
        return pd.DataFrame(
            {
                "problem": self.problems.names.take(problem),
                "application": self.applications.names.take(application),
            }
        )

    def sums(self, kind: str, power: int) -> Floats:
        """For each pair, the sum over supported platforms of that power of the efficiency."""
        pairs, _, values = self.supported[kind]
        with np.errstate(over="ignore"):
            return np.bincount(pairs, values ** float(power), len(self.order)).astype(np.float64)

    def pp(self, kind: str) -> Floats:
        everywhere = self.sums(kind, 0) == len(self.platforms)
        result = np.zeros(len(self.order))
        np.divide(len(self.platforms), self.sums(kind, -1), out=result, where=everywhere)
        return result

    def matrix(self, kind: str) -> Floats:
        """A row for each pair and a column for each platform; 0 where it does not run."""
        _check_size(len(self.order) * len(self.platforms))
        pairs, platforms, values = self.supported[kind]
        result = np.zeros((len(self.order), len(self.platforms)))
        result[pairs, platforms] = values
        return result


def grid_of(df: pd.DataFrame) -> Grid:
    require(df, KEYS)
    kinds = [kind for kind in KINDS if f"{kind} eff" in df.columns]
    if not kinds:
        raise ValueError("the table needs a column 'app eff' or 'arch eff'")
    require(df, [f"{kind} eff" for kind in kinds])
    columns = {kind: floats(numeric(df, f"{kind} eff")) for kind in kinds}
    problems, platforms, applications = (key(df, name) for name in KEYS)

    _check_size(count := len(problems) * len(applications))
    pairs, observed = pd.factorize(problems.codes * len(applications) + applications.codes)
    unobserved = np.ones(count, dtype=bool)
    unobserved[observed] = False
    cells, cell_count = combined(pairs, platforms.codes, len(platforms))

    supported = {}
    for kind, values in columns.items():
        name = f"{kind} eff"
        refuse(df, (values < 0) | (values > 1), name, "an efficiency lies between 0 and 1")
        # Any one of a cell's rows stands for it, since the others must agree. NaN is no run.
        rows = np.flatnonzero(~np.isnan(values))
        chosen = np.zeros(cell_count, dtype=np.intp)
        chosen[cells[rows]] = rows
        standing = chosen[cells]
        refuse(
            df,
            abs(values - values[standing]) > 0,
            name,
            "another row of that problem, platform and application differs, so keep one of them",
        )
        rows = np.flatnonzero((standing == np.arange(len(df))) & (values > 0))
        supported[kind] = (pairs[rows], platforms.codes[rows], values[rows])
    order = np.concatenate([observed, np.flatnonzero(unobserved)])
    return Grid(problems, applications, platforms, order, supported)


def _check_size(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise ValueError(
            f"the keys make {cells:,} combinations and at most {_MOST_CELLS:,} fit; "
            "check the projection, or take fewer problems at a time"
        )
