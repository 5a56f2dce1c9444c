"""Reads every form of coverage into sets of lines, and measures the distances between them."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, starmap
from typing import Annotated

import msgspec
import numpy as np
import pandas as pd

from flopline.p3._tables import Floats, Integers, require

_MOST_LINES = 5_000_000  # that the ranges of one coverage may stand for

_Line = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class _File(msgspec.Struct):
    file: str
    id: str | None = None
    used_lines: list[_Line] | None = None
    unused_lines: list[int] | None = None
    # Version 0.3.0. A constrained int in a union with a tuple crashes msgspec 0.23.
    lines: list[int | tuple[int, int]] | None = None
    regions: list[tuple[int, int, _Line]] | None = None  # versions 0.1.0 and 0.2.0


@dataclass(frozen=True)
class Lines:
    """Pieces of code, and how many lines each has. A piece that stands twice counts once."""

    members: Integers
    weights: Floats


class Reader:
    """Gives a piece of code the same number in every coverage that it reads."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def read(self, coverage: object) -> Lines:
        members: list[Integers] = []
        regions: dict[int, int] = {}
        room = _MOST_LINES
        for entry in _parse(coverage):
            if None not in (entry.id, entry.used_lines, entry.unused_lines):
                lines = entry.used_lines or []
            elif entry.id is not None and entry.lines is not None:
                lines = _spelled_out(entry.file, entry.lines, room)
                room -= len(lines)
            elif entry.regions is not None:
                regions |= {self._number(entry.file, *each): each[2] for each in entry.regions}
                continue
            else:
                raise ValueError(
                    f"the coverage of {entry.file!r} needs id, used_lines and unused_lines; "
                    "or id and lines; or regions"
                )
            members.append(np.fromiter(lines, np.intp) + self._number(entry.file, entry.id))
        if regions or not members:
            members.append(np.fromiter(regions, np.intp))
        pieces = np.concatenate(members)
        weights = np.ones(len(pieces))
        if regions:
            weights[-len(regions) :] = list(regions.values())
        return Lines(pieces, weights)

    def _number(self, *name: Hashable) -> int:
        """Leaves room to add a line's number."""
        return self._numbers.setdefault(name, len(self._numbers)) << 32


def _spelled_out(file: str, entries: list[int | tuple[int, int]], room: int) -> list[int]:
    """An entry is a line, or a range of lines without its end."""
    lines = [each for each in entries if isinstance(each, int)]
    ranges = [each for each in entries if isinstance(each, tuple)]
    numbers = [0, *lines, *chain.from_iterable(ranges)]
    if min(numbers) < 0 or max(numbers) >= 2**32:
        raise ValueError(f"the coverage of {file!r} has an impossible line")
    if sum(max(end - start, 0) for start, end in ranges) > room:
        raise ValueError(f"the ranges of a coverage may span {_MOST_LINES:,} lines at most")
    return [*lines, *chain.from_iterable(starmap(range, ranges))]


def _parse(coverage: object) -> list[_File]:
    try:
        if isinstance(coverage, str):
            return msgspec.json.decode(coverage, type=list[_File])
        if isinstance(coverage, list | dict):
            return msgspec.convert(coverage, list[_File])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"coverage must be a JSON array of objects for files: {error}") from None
    raise TypeError(f"coverage must be JSON text or the parsed list, not {coverage!r:.60}")


def coverage_of(df: pd.DataFrame, cov: pd.DataFrame | None) -> tuple[Integers, list[object]]:
    """For each row, an index into a list of distinct coverages, which are not yet parsed."""
    if cov is None or ("coverage" in df.columns and "coverage_key" not in df.columns):
        require(df, ["coverage"])
        cells = df["coverage"].to_numpy(dtype=object)
        try:
            codes, distinct = pd.factorize(cells, use_na_sentinel=False)
            return codes, list(distinct)
        except TypeError:  # parsed coverage cannot be hashed, but rows often share one object
            codes, _ = pd.factorize(np.fromiter(map(id, cells), np.intp, len(cells)))
            return codes, list(cells[np.unique(codes, return_index=True)[1]])
    require(df, ["coverage_key"])
    require(cov, ["coverage_key", "coverage"])
    known = dict(zip(cov["coverage_key"].tolist(), cov["coverage"].tolist(), strict=True))
    codes, keys = pd.factorize(df["coverage_key"], use_na_sentinel=False)
    try:
        return codes, [known[each] for each in keys.tolist()]
    except KeyError as error:
        raise ValueError(f"the coverage_key {error} is not in the coverage table") from None


_MOST_SETS = 4096  # that are compared all with all
_BLOCK = 4_000_000  # numbers in one piece of a membership matrix


def mean_distances(groups: Integers, coverages: Integers, sets: list[Lines]) -> Floats:
    """Row i puts a platform with `sets[coverages[i]]` in `groups[i]`. Groups count from 0."""
    # Platforms that share a coverage need no comparing, so each counts as one with a weight.
    entries, weights = np.unique(groups * len(sets) + coverages, return_counts=True)
    group, coverage = np.divmod(entries, max(len(sets), 1))
    sizes = np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    if sizes.max(initial=0) > _MOST_SETS:
        raise ValueError(f"one application may have at most {_MOST_SETS} different coverages")

    totals = np.zeros(len(sizes))
    together = _one_table_is_quicker(sizes[sizes > 1], sets)
    table = _distances(sets, len(sets))[0] if together else None
    longest = max((len(each.members) for each in sets), default=0)
    for size in np.unique(sizes[sizes > 1]):
        alike = np.flatnonzero(sizes == size)
        places = starts[alike, None] + np.arange(size)
        members, counts = coverage[places], weights[places].astype(np.float64)
        if table is None:
            step = max(_BLOCK // (size * size * (longest + 1)), 1)
            for part in (slice(start, start + step) for start in range(0, len(alike), step)):
                apart = _distances([sets[index] for index in members[part].flat], size)
                totals[alike[part]] = np.einsum("gi,gij,gj->g", counts[part], apart, counts[part])
            continue
        for first in range(size - 1):
            apart = table[members[:, first, None], members[:, first + 1 :]]
            totals[alike] += 2 * counts[:, first] * (apart * counts[:, first + 1 :]).sum(axis=1)
    platforms = np.bincount(groups)
    means: Floats = totals / np.maximum(platforms * (platforms - 1), 1)
    return means


def _distances(sets: list[Lines], size: int) -> Floats:
    """For each run of `size` sets, 1 − |A∩B|/|A∪B| between every two; 0 between empty ones."""
    owners = np.repeat(np.arange(len(sets)), [len(each.members) for each in sets])
    run, row = np.divmod(owners, size)
    # Each run numbers the members of its own sets from 0.
    codes, distinct = pd.factorize(np.concatenate([each.members for each in sets]))
    columns, _ = pd.factorize(run * len(distinct) + codes)  # numbered as they first appear
    columns -= columns[np.searchsorted(run, np.arange(len(sets) // size))[run]]
    weights = np.zeros((len(sets) // size, 1, count := columns.max(initial=-1) + 1))
    weights[run, 0, columns] = np.concatenate([each.weights for each in sets])

    shared = np.zeros((len(weights), size, size))
    width = max(_BLOCK // len(sets), 1)
    for start in range(0, count, width):
        inside = (columns >= start) & (columns < start + width)
        member = np.zeros((len(weights), size, min(width, count - start)))
        member[run[inside], row[inside], columns[inside] - start] = 1
        shared += (member * weights[:, :, start : start + width]) @ member.swapaxes(1, 2)
    lines = shared.diagonal(axis1=1, axis2=2)
    union = lines[:, :, None] + lines[:, None, :] - shared
    result: Floats = (union - shared) / np.maximum(union, 1)
    return result


def _one_table_is_quicker(sizes: Integers, sets: list[Lines]) -> bool:
    """Than a table for each group. The costs are rough nanoseconds."""
    if not len(sizes) or len(sets) > _MOST_SETS:
        return False
    members = np.concatenate([each.members for each in sets])
    together = len(sets) * (len(pd.unique(members)) * (2 + len(sets) / 20) + 10 * len(sets))
    separately = sizes.sum() * (1000 + 60 * len(members) / len(sets))
    return bool(together < separately)
