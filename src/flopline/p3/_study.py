"""From the long and wide tables and the profiles of a command line to portability results."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from flopline.errors import FloplineError
from flopline.p3 import metrics
from flopline.p3._profiles import from_profiles
from flopline.p3._sheets import Row, Sheet, figures, folded, is_figure, is_no_result, read_sheets
from flopline.p3._tables import KEYS, PAIR, grid_of, numeric
from flopline.p3.data import projection
from flopline.profile.portability import Portability, Problem, Standing

_SUMS = {"total", "totals", "grand total", "sum", "mean", "average"}
_RATE = re.compile(
    r"/ ?s(ec|econd)?\b|per[ _]sec|flops|lups|throughput|bandwidth|speed-?up|\bfps\b", re.I
)
_WITH_UNIT = re.compile(r"[<>~≈$€£]?\s*[\d.,:\s]*\d\s*[^\d\s]*")
_REMARKS = re.compile(r"\b(remark|note|comment)s?\b", re.I)
_LONG_HINT = ". If this is a long table, name its columns with --application, --platform and --fom"


@dataclass
class Request:
    """What the command line says, and the remarks that reading leaves for the report."""

    problem: list[str] = field(default_factory=list)
    application: list[str] = field(default_factory=list)
    platform: list[str] = field(default_factory=list)
    fom: str | None = None
    foms: Literal["lower", "higher"] = "lower"
    notes: list[str] = field(default_factory=list)

    def roles(self) -> dict[str, list[str]]:
        return {"problem": self.problem, "application": self.application, "platform": self.platform}


def is_long(sheet: Sheet, request: Request) -> bool:
    named = request.fom or request.application or request.platform or request.problem
    return bool(named) or any(sheet.column(name) is not None for name in ("fom", "application"))


def long_table(sheet: Sheet, request: Request) -> pd.DataFrame:
    sources = {
        role: [sheet.needed(name, f"name one with --{role}") for name in names or [role]]
        for role, names in request.roles().items()
        if names or role != "problem" or sheet.column(role) is not None
    }
    fom = sheet.needed(request.fom or "fom", "name the one with the figures with --fom")
    rows = _results(sheet, request, sorted({n for each in sources.values() for n in each}))
    for row in rows:
        for role, columns in sources.items():
            if not any(row.cells[column] for column in columns):
                raise sheet.error(row, columns[0], f"it is empty, and each row needs its {role}")

    table = {
        str(column): _one_spelling([row.cells[column] for row in rows], request)
        for column in {column for columns in sources.values() for column in columns}
    }
    roles = {role: list(map(str, columns)) for role, columns in sources.items()}
    frame = projection(pd.DataFrame(table).assign(problem="default"), **roles)
    _warn_of_rates(sheet, [sheet.header[fom]], request)
    frame["fom"] = _figures_of_merit(sheet, [(row, fom) for row in rows], request)
    if (arch := sheet.column("arch eff")) is not None:
        frame["arch eff"] = values = figures(sheet, [(row, arch) for row in rows])
        for row, value in zip(rows, values, strict=True):
            if value > 1:
                raise sheet.error(row, arch, f"{row.cells[arch]!r} is above 1, or 100%")
    for name in ("coverage", "coverage_key"):
        if (column := sheet.column(name)) is not None:
            frame[name] = [row.cells[column] or None for row in rows]
    return frame


def wide_table(sheet: Sheet, request: Request) -> pd.DataFrame:
    """A row for each platform, and a column for each application."""
    columns = [
        column
        for column, name in enumerate(sheet.header)
        if name or any(row.cells[column] for row in sheet.rows)
    ]
    if len(columns) > 2 and _numbers_the_rows(sheet, columns[0]):
        del columns[0]
    named = [n for n in columns if not all(is_figure(row.cells[n]) for row in sheet.rows)]
    remarks = [column for column in columns if _REMARKS.search(sheet.header[column])]
    texts = [n for n in columns if n in remarks or (n in named and _is_text(sheet, n))]
    device = _device_column(sheet, columns, texts)
    # Text beside a single column of figures is more likely a key of a long table.
    for column in texts if len(columns) - len(texts) > 1 else remarks:
        if column != device and len(columns) > 2:
            columns.remove(column)
            heading = sheet.header[column] or f"Column {column + 1}"
            request.notes.append(f"{heading!r:.40} in {sheet.source} is text, and is left out.")
    if not named and not all(row.cells[device].isalnum() for row in sheet.rows):
        raise sheet.error(sheet.rows[0], device, "it holds figures; start each row with its device")
    applications = [column for column in columns if column != device]
    for column in applications:
        if not sheet.header[column]:
            raise sheet.error(sheet.rows[0], column, "it has no heading; name its implementation")
        sheet.column(sheet.header[column])  # refuses a name that stands twice
    rows = _results(sheet, request, [device])
    places = [(row, column) for row in rows for column in applications]
    values = _figures_of_merit(sheet, places, request, _LONG_HINT)
    _warn_of_rates(sheet, [*sheet.titles, *sheet.header, sheet.name], request)
    seen = set()
    for row in rows:
        if (name := folded(row.cells[device])) in seen or not name:
            problem = f"{row.cells[device]!r} stands twice" if name else "it is empty"
            raise sheet.error(row, device, f"{problem}; give each device one row{_LONG_HINT}")
        seen.add(name)
    return pd.DataFrame(
        {
            "problem": sheet.name,
            "platform": [row.cells[device] for row, _ in places],
            "application": [sheet.header[column] for _, column in places],
            "fom": values,
        }
    )


def coverage_table(sheet: Sheet) -> dict[str, str]:
    remedy = "--coverage takes a table of coverage_key and coverage"
    key, coverage = sheet.needed("coverage_key", remedy), sheet.needed("coverage", remedy)
    return {row.cells[key]: row.cells[coverage] for row in sheet.rows}


def _is_text(sheet: Sheet, column: int) -> bool:
    """Cells such as "12 s" are figures with a unit, which must be refused and not left out."""
    cells = [row.cells[column] for row in sheet.rows if not is_no_result(row.cells[column])]
    return not any(map(is_figure, cells)) and not all(map(_WITH_UNIT.fullmatch, cells))


def _device_column(sheet: Sheet, columns: list[int], texts: list[int]) -> int:
    """The first column of text that names every row once, or else the first column."""

    def names_rows(column: int) -> bool:
        names = [folded(row.cells[column]) for row in sheet.rows]
        return all(names) and len(set(names)) == len(names)

    candidates = [column for column in texts if not _REMARKS.search(sheet.header[column])]
    first = [row.cells[columns[0]] for row in sheet.rows]
    if columns[0] not in texts and not all(map(is_figure, first)):
        return columns[0]  # some devices go by a number, such as 6148
    return next(filter(names_rows, candidates), candidates[0] if candidates else columns[0])


def _numbers_the_rows(sheet: Sheet, column: int) -> bool:
    """As the index does that pandas writes."""
    return not sheet.header[column] and all(row.cells[column].isdecimal() for row in sheet.rows)


def _results(sheet: Sheet, request: Request, keys: list[int]) -> list[Row]:
    """The rows without a closing total."""
    rows, skipped = list(sheet.rows), list(sheet.skipped)
    while len(rows) > 1:
        words = [cell for cell in rows[-1].cells[: keys[-1] + 1] if cell]
        if len(words) != 1 or words[0].casefold().rstrip(":") not in _SUMS:
            break
        skipped.append(rows.pop())
    for row in skipped[:5]:
        text = next(filter(None, row.cells))
        request.notes.append(f"Row {row.number} of {sheet.source} ({text:.40}) is not a result.")
    return rows


def _one_spelling(names: list[str], request: Request) -> list[str | None]:
    first: dict[str, str] = {}
    spelling = {name: first.setdefault(folded(name), name) for name in dict.fromkeys(names)}
    others = [f"{name} as {same}" for name, same in spelling.items() if name != same]
    if others:
        request.notes.append(f"Letter case is ignored, which reads {', '.join(others[:5])}.")
    return [spelling[name] or None for name in names]


def _warn_of_rates(sheet: Sheet, labels: list[str], request: Request) -> None:
    if request.foms == "lower" and (label := next(filter(_RATE.search, labels), None)):
        request.notes.append(
            f"{label!r:.60} in {sheet.source} sounds like a rate. If it is one, these results "
            "are upside down: give --foms higher."
        )


def _figures_of_merit(
    sheet: Sheet, places: list[tuple[Row, int]], request: Request, hint: str = ""
) -> list[float]:
    values = figures(sheet, places, hint)
    if request.foms == "lower" and 0 in values:
        raise sheet.error(
            *places[values.index(0)],
            "0 cannot be a time; write X for no result, or give --foms higher if these are rates",
        )
    if not any(value > 0 for value in values):
        raise FloplineError(f"{sheet.source} has no figure in any row; it needs times or rates")
    return values


_MOST_CELLS = 2_000_000


def study(paths: list[str], request: Request, coverage: str | None) -> Portability:
    """Long tables and profiles make one table. Each wide one stands alone, with its own devices."""
    try:
        with warnings.catch_warnings(record=True, category=UserWarning, action="always") as caught:
            tables = _tables(paths, request)
        request.notes += [f"{each.message}." for each in caught if each.category is UserWarning]
        if coverage:
            _look_up(tables[0], coverage)
        problems = [problem for table in tables for problem in _problems(table, request)]
    except (TypeError, ValueError) as error:  # the library's refusals
        raise FloplineError(str(error)) from None
    return Portability(request.foms, problems)


def _tables(paths: list[str], request: Request) -> list[pd.DataFrame]:
    profiles = [path for path in paths if path.lower().endswith(".flopline")]
    sheets = [sheet for path in paths if path not in profiles for sheet in read_sheets(path)]
    names = Counter(sheet.name for sheet in sheets)
    long, wide = [_measured(profiles, request)] if profiles else [], []
    for sheet in sheets:
        if names[sheet.name] > 1:
            sheet.name = sheet.source
        if is_long(sheet, request):
            long.append(long_table(sheet, request))
        else:
            wide.append(wide_table(sheet, request))
    return [pd.concat(long, ignore_index=True), *wide] if long else wide


def _measured(paths: list[str], request: Request) -> pd.DataFrame:
    table = from_profiles(paths)
    if (table["time_basis"] == "counting").any():
        request.notes.append(
            "Some times were taken while counting, which slows the interpreter. "
            "`flopline run --time native` gives true ones."
        )
    roles = {role: names or [role] for role, names in request.roles().items()}
    for name in (request.fom or "fom", *(name for names in roles.values() for name in names)):
        if name not in table.columns:
            raise FloplineError(
                f"the profiles have no tag or figure {name!r}, only {', '.join(table.columns)}; "
                f"capture them with --tag {name}=VALUE"
            )
    figures = numeric(table, request.fom or "fom").astype("float64")
    return projection(table, **roles).assign(fom=figures)


def _look_up(table: pd.DataFrame, path: str) -> None:
    if "coverage_key" not in table.columns:
        raise FloplineError("--coverage needs a long table that has a column coverage_key")
    known = {key: text for page in read_sheets(path) for key, text in coverage_table(page).items()}
    for key in table["coverage_key"].dropna().unique():
        if key not in known:
            raise FloplineError(f"{path} has no row for the coverage_key {key!r}; add one")
    found = table["coverage_key"].map(known).astype(object)
    table["coverage"] = found.where(found.notna(), table.get("coverage"))


def _problems(table: pd.DataFrame, request: Request) -> list[Problem]:
    cells = table["problem"].nunique() * table["platform"].nunique()
    if (cells := cells * table["application"].nunique()) > _MOST_CELLS:
        raise FloplineError(
            f"the problems, platforms and applications make {cells:,} combinations, and a report "
            f"holds {_MOST_CELLS:,}; check the columns, or use flopline.p3 from Python"
        )
    table["app eff"] = metrics.application_efficiency(table, request.foms)["app eff"]
    best = table.sort_values("app eff", kind="stable").drop_duplicates(list(KEYS), keep="last")
    best = best.sort_index()
    if len(best) < len(table):
        request.notes.append("Where an application ran several times, its best run counts.")
    grid = grid_of(best)
    pairs = list(grid.pairs().itertuples(index=False, name=None))
    apart = _divergences(table)
    arch_pp = {}
    if "arch" in grid.supported and best["arch eff"].notna().any():
        unmeasured = best[best["arch eff"].isna() & (best["app eff"] > 0)]
        arch_pp = dict(zip(pairs, grid.pp("arch").tolist(), strict=True))
        for pair in unmeasured[PAIR].itertuples(index=False, name=None):
            arch_pp.pop(pair, None)

    platforms = list(grid.platforms.names)
    problems = {name: Problem(name, platforms, []) for name in grid.problems.names}
    for pair, values, pp in zip(pairs, grid.matrix("app"), grid.pp("app").tolist(), strict=True):
        problems[pair[0]].standings.append(
            Standing(pair[1], values.tolist(), pp, arch_pp.get(pair), apart.get(pair))
        )
    return list(problems.values())


def _divergences(table: pd.DataFrame) -> dict[tuple[str, ...], float]:
    """An application that ran somewhere without coverage has no known divergence."""
    if "coverage" not in table.columns:
        return {}
    covered = table["coverage"].notna()
    known = covered.groupby([table[name] for name in KEYS]).transform("any")
    gaps = ~known & (table["app eff"] > 0)
    whole = ~gaps.groupby([table[name] for name in PAIR]).transform("any")
    rows = metrics.divergence(table[covered & whole]).itertuples(index=False, name=None)
    return {(problem, application): float(value) for problem, application, value in rows}
