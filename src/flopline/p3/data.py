"""Turns raw results into problems, applications and platforms."""

import warnings

import numpy as np
import pandas as pd

from flopline.p3._tables import Integers, combined, require

__all__ = ["projection"]

_NO_NAME = "unknown"


def projection(
    df: pd.DataFrame,
    problem: list[str] = ["problem"],  # noqa: B006
    application: list[str] = ["application"],  # noqa: B006
    platform: list[str] = ["platform"],  # noqa: B006
) -> pd.DataFrame:
    """A copy of `df` in which the named columns have become the three keys.

    One column is renamed where it stands. Several are joined with "-", skipping nulls, and the
    result is appended, or written over a column that has the key's name.
    """
    roles = {"problem": problem, "application": application, "platform": platform}
    for role, columns in roles.items():
        if not isinstance(columns, list) or not all(isinstance(each, str) for each in columns):
            raise TypeError(f"{role} must be a list of column names, not {columns!r}")
    for role, columns in roles.items():
        if not columns:
            raise ValueError(f"{role} must name at least one column")
        require(df, columns)

    places = _places(roles, list(df.columns))
    used = {*roles, *problem, *application, *platform} - set(places)
    result = df.drop(columns=[name for name in used if name in df.columns]).rename(columns=places)
    for role, columns in roles.items():
        result[role] = pd.Series(_names(df, role, columns), index=df.index, dtype=str)
    return result


def _places(roles: dict[str, list[str]], present: list[str]) -> dict[str, str]:
    """The columns whose place a key takes, and that key."""
    places = {role: role for role, columns in roles.items() if columns == [role]}
    for role, columns in roles.items():
        if len(columns) == 1:
            places.setdefault(columns[0], role)
    for role in roles:
        if role in present and role not in places.values():
            places.setdefault(role, role)
    return places


def _names(df: pd.DataFrame, role: str, columns: list[str]) -> np.ndarray:
    """Each distinct combination is spelled once, and each column by its own type."""
    rows: Integers = np.zeros(len(df), dtype=np.intp)
    spelled = []
    for column in columns:
        cells = df[column]
        if cells.dtype == object:  # which may be unhashable, or equal and spelled differently
            cells = cells.map(str, na_action="ignore")
        codes, values = pd.factorize(cells)
        spelled.append(np.array([*map(str, values.array), None], dtype=object)[codes])
        rows, _ = combined(rows, codes + 1, len(values) + 1)
    _, firsts, rows = np.unique(rows, return_index=True, return_inverse=True)

    names = []
    sources: dict[str, tuple[str | None, ...]] = {}
    clash = None
    for parts in zip(*(column[firsts] for column in spelled), strict=True):
        present = [part for part in parts if part is not None]
        names.append(name := "-".join(present) if present else _NO_NAME)
        if sources.setdefault(name, parts) != parts:
            clash = f"{sources[name]} and {parts} both become the {role} {name!r}"
    if clash:
        warnings.warn(f"{clash}, so they count as one", stacklevel=3)
    return np.array(names, dtype=object)[rows]
