"""What changed between two profiles. Rows are matched by name and text, never by line number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from os.path import basename
from typing import Any

from flopline.analysis import attribution
from flopline.analysis.gaps import gaps_of
from flopline.analysis.moves import new_homes
from flopline.analysis.operation_costs import frame_of, rows_of
from flopline.analysis.python_functions import python_functions
from flopline.analysis.summary import SCHEMA_VERSION
from flopline.analysis.timings import timing_rows
from flopline.errors import FloplineError
from flopline.profile.code import FLOPLINE
from flopline.profile.model import Profile

_VISIBLE = 0.01  # of the largest row

Amounts = dict[str, float | None]  # by measure: "flops", "calls" or "seconds"


@dataclass(frozen=True)
class Change:
    """`file` and `line` are the new profile's, unless the row is gone."""

    name: str | None
    function: str | None = None  # the Python function that holds a line or an operation
    library: str | None = None
    file: str | None = None
    line: int | None = None
    old: Amounts = field(default_factory=dict)
    new: Amounts = field(default_factory=dict)
    user: bool = True


@dataclass(frozen=True)
class Diff:
    totals: Change
    tables: dict[str, list[Change]]  # largest change first
    caveats: list[str]


_Rows = Iterator[tuple[Change, Amounts]]


def diff(old: Profile, new: Profile) -> Diff:
    homes = new_homes(old, new)
    tables = {}
    for name, rows in _TABLES.items():
        before, after = list(rows(old)), list(rows(new))
        if before and after:
            tables[name] = _matched(name, before, after, homes, _nothing(old), _nothing(new))
    totals = Change(None, old=_totals(old), new=_totals(new))
    if not tables and not any(known(totals, measure) for measure in totals.new):
        raise FloplineError(
            f"a `{old.kind}` profile and a `{new.kind}` profile share no measurement; "
            "compare two from `run`, two from `ops` or two from `timeit`"
        )
    return Diff(totals, tables, _caveats(old, new))


def known(change: Change, measure: str) -> tuple[float, float] | None:
    """The old and new amounts, if both were measured."""
    old, new = change.old.get(measure), change.new.get(measure)
    return None if old is None or new is None else (old, new)


def _totals(profile: Profile) -> Amounts:
    flops = attribution.totals(profile).flops
    timed = [row.flops for row in timing_rows(profile)]
    if timed and None not in timed:
        flops = sum(filter(None, timed))
    calls = sum(row.calls for row in profile.operations.rows) if profile.operations else None
    return {"flops": flops, "calls": calls, "seconds": profile.seconds}


def _nothing(profile: Profile) -> Amounts:
    """A row that a profile lacks. Counting misses nothing, but sampling misses short work."""
    return {
        "flops": None if profile.counts is None else 0,
        "calls": 0 if profile.operations else None,
        "seconds": 0.0 if profile.operations else None,
    }


def _python_functions(profile: Profile) -> _Rows:
    for row in python_functions(profile):
        change = Change(row.name, file=row.file, line=row.line, user=row.user)
        yield change, {"flops": row.flops, "seconds": row.seconds}


def _functions(profile: Profile) -> _Rows:
    for row in attribution.functions(profile):
        library = row.library and basename(row.library)
        if library != FLOPLINE:
            yield Change(row.name, library=library), {"flops": row.flops, "seconds": row.seconds}


def _lines(profile: Profile) -> _Rows:
    holders = {(frame.file, frame.line): frame.function for frame in profile.frames}
    for row in attribution.lines(profile):
        if row.file and row.line:
            text = attribution.source_at(profile, row.file, row.line) or f"line {row.line}"
            change = Change(text, holders[row.file, row.line], file=row.file, line=row.line)
            yield change, {"flops": row.flops, "seconds": row.seconds}


def _operations(profile: Profile) -> _Rows:
    """Whatever their library, so that a port can be compared with its original."""
    for row in rows_of(profile):
        change = Change(row.name)
        if frame := frame_of(profile, row.stack):
            change = Change(row.name, frame.function, file=frame.file, line=frame.first_line)
        yield change, {"calls": row.calls, "seconds": row.seconds}


def _operations_by_function(profile: Profile) -> _Rows:
    for change, amounts in _operations(profile):
        yield Change(change.function, file=change.file, line=change.line), amounts


def _timings(profile: Profile) -> _Rows:
    for row in timing_rows(profile):
        name = f"{row.name} at size {row.size}" if row.size else row.name
        yield Change(name), {"flops": row.flops, "seconds": row.seconds}


_TABLES: dict[str, Callable[[Profile], _Rows]] = {
    "timings": _timings,
    "operations": _operations,
    "operations_by_function": _operations_by_function,
    "python_functions": _python_functions,
    "lines": _lines,
    "functions": _functions,
}


def _matched(
    table: str,
    before: list[tuple[Change, Amounts]],
    after: list[tuple[Change, Amounts]],
    homes: dict[tuple[str, str], str],
    old_nothing: Amounts,
    new_nothing: Amounts,
) -> list[Change]:
    places: dict[object, Change] = {}
    old: dict[object, Amounts] = {}
    new: dict[object, Amounts] = {}
    lone_timings = table == "timings" and len(before) == len(after) == 1
    for rows, sums, moved in ((after, new, {}), (before, old, homes)):
        for change, amounts in rows:
            file = moved.get((change.file or "", change.function or change.name or ""), change.file)
            names = change.name, change.function, change.library
            # A script that is now imported by another still runs its own top-level lines.
            if table == "lines" and (names, change.file) in new:
                file = change.file
            key = None if lone_timings else (names, file)
            places.setdefault(key, change)
            sums[key] = _added(sums[key], amounts) if key in sums else amounts
    measures = list(after[0][1])
    changes = [
        replace(
            change,
            old=old.get(key) or {measure: old_nothing[measure] for measure in measures},
            new=new.get(key) or {measure: new_nothing[measure] for measure in measures},
        )
        for key, change in places.items()
    ]
    return _largest_change_first(changes, measures)


def _added(first: Amounts, second: Amounts) -> Amounts:
    both = {measure: (amount, second[measure]) for measure, amount in first.items()}
    return {
        measure: None if a is None and b is None else (a or 0) + (b or 0)
        for measure, (a, b) in both.items()
    }


def _largest_change_first(changes: list[Change], measures: list[str]) -> list[Change]:
    """Each measure is taken against its largest amount, so that FLOPs and seconds compare."""
    scales = {
        each: max(max(row.old[each] or 0, row.new[each] or 0) for row in changes) or 1
        for each in measures
    }

    def size(row: Change) -> tuple[bool, float]:
        sizes = {m: abs((row.new[m] or 0) - (row.old[m] or 0)) / scales[m] for m in measures}
        # A change in FLOPs is certain, and one in a single run's time may be noise.
        return sizes.get("flops", 0) >= _VISIBLE, sum(sizes.values())

    return sorted(changes, key=size, reverse=True)


def _caveats(old: Profile, new: Profile) -> list[str]:
    caveats = []
    for label, profile in (("old", old), ("new", new)):
        if gaps := gaps_of(profile):
            caveats.append(f"The {label} profile is incomplete. {gaps[0].message}")
        elif profile.exit_status:
            caveats.append(f"The {label} program failed, with exit status {profile.exit_status}.")
        if profile.estimated:
            caveats.append(f"The {label} profile's FLOPs are estimates from hardware counters.")
    if old.kind != new.kind:
        caveats.append(
            f"The profiles are from `{old.kind}` and `{new.kind}`, which measure different things "
            "and slow a program differently. Make both with the same command."
        )
    elif old.time_basis and new.time_basis and old.time_basis != new.time_basis:
        caveats.append("Only one was timed while counting, which slows it: do not compare times.")
    if old.host and new.host and old.host.cpu != new.host.cpu:
        caveats.append(f"The CPUs differ: {old.host.cpu}, then {new.host.cpu}.")
    return caveats


def summary_of_diff(changes: Diff) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "totals": {"old": changes.totals.old, "new": changes.totals.new},
        **{
            name: [{k: v for k, v in vars(row).items() if k != "user"} for row in rows]
            for name, rows in changes.tables.items()
        },
        "caveats": changes.caveats,
    }
