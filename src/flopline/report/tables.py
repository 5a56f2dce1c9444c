"""The summary's tables as flat rows, for CSV and for pandas."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flopline.analysis import Analysis
from flopline.errors import FloplineError
from flopline.report.document import spreadsheet_text

if TYPE_CHECKING:
    import pandas


Rows = Sequence[Mapping[str, Any]]

# By the kind of profile. A dot leads into a nested table.
_MAIN = {
    "run": "lines",
    "attach": "lines",
    "isa": "isa.libraries",
    "machine": "machine",
    "timeit": "timings",
    "ops": "operations",
    "watch": "loops",
    "p3": "portability",
}


def rows_of(analysis: Analysis, table: str | None = None) -> Rows:
    summary = analysis.summary
    if table is None:
        table = _MAIN[analysis.profile.kind]
        if table == "lines" and not analysis.profile.frames:
            table = "functions"  # a program with no Python has no lines
    tables = _tables(summary)
    if table not in tables:
        raise FloplineError(f"this profile has no table {table!r}; it has {', '.join(tables)}")
    return tables[table]


def _tables(summary: Mapping[str, Any], prefix: str = "") -> dict[str, Rows]:
    tables: dict[str, Rows] = {}
    for key, value in summary.items():
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            tables[prefix + key] = value
        elif isinstance(value, dict) and not prefix:
            tables |= {key: [value]} | _tables(value, f"{key}.")
    return tables


def _flat(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested map becomes a column for each key, such as `by_precision.f64`."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def columns_of(rows: Rows) -> dict[str, list[Any]]:
    """A split leaves out its zeros, so there they are filled in."""
    flat = [_flat(row) for row in rows]
    order = {
        key: place for place, key in enumerate(dict.fromkeys(key for row in rows for key in row))
    }
    names = dict.fromkeys(name for row in flat for name in row)
    nested = {name.partition(".")[0] for name in names if "." in name}
    columns = {}
    for name in sorted(names, key=lambda name: order.get(name.partition(".")[0], len(order))):
        if name not in nested:
            head = name.partition(".")[0]
            columns[name] = [
                row.get(name, 0 if head.startswith("by_") and whole.get(head) is not None else None)
                for row, whole in zip(flat, rows, strict=True)
            ]
    return columns


def frame_of(rows: Rows) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise FloplineError("to_pandas() needs pandas; run `pip install pandas`") from None

    columns: dict[str, Any] = columns_of(rows)
    for name, values in columns.items():
        # Beside a gap, pandas would turn exact counts into floats.
        whole = [value for value in values if type(value) is int and abs(value) < 2**63]
        if whole and 0 < len(values) - len(whole) == values.count(None):
            columns[name] = pandas.array(values, dtype="Int64")
    return pandas.DataFrame(columns)


def csv_file(analysis: Analysis) -> bytes:
    content = io.StringIO()
    if columns := columns_of(rows_of(analysis)):
        rows = [columns, *zip(*columns.values(), strict=True)]
        csv.writer(content).writerows(map(_cell, row) for row in rows)
    return content.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        plain = all(isinstance(entry, str) and " " not in entry for entry in value)
        value = " ".join(value) if plain else json.dumps(value)
    return spreadsheet_text(value) if isinstance(value, str) else value
