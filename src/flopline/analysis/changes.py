"""What changed between two profiles. Rows are matched by name and text, never by line number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from os.path import basename
from typing import Any, NamedTuple

from flopline.analysis import attribution, time_ranges
from flopline.analysis.finding import findings_of
from flopline.analysis.gaps import gaps_of
from flopline.analysis.once import one_report
from flopline.analysis.operation_costs import frame_of, rows_of
from flopline.analysis.python_functions import python_functions
from flopline.analysis.renames import lasting_name, library_pairs, new_files
from flopline.analysis.speedups import timing_rows, timings_of
from flopline.analysis.summary import SCHEMA_VERSION
from flopline.analysis.thread_time import working_wall_seconds
from flopline.errors import FloplineError
from flopline.profile.code import FLOPLINE
from flopline.profile.model import Profile
from flopline.timing import statistics
from flopline.timing.statistics import Estimate, Verdict

_KEYS = ("name", "function", "library", "file", "line", "old", "new")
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
    time_ratio: Estimate | None = None  # new over old

    @property
    def verdict(self) -> Verdict | None:
        """None without two times and an interval."""
        ratio = self.time_ratio
        if ratio is None or ratio.low is None or ratio.high is None:
            return None
        return "slower" if ratio.low > 1 else "faster" if ratio.high < 1 else "no difference"


@dataclass(frozen=True)
class Diff:
    totals: Change
    tables: dict[str, list[Change]]  # largest change first
    caveats: list[str]


class _Row(NamedTuple):
    """What one profile has for one place."""

    place: Change
    amounts: Amounts
    samples: int | None = None  # behind its time, if that was sampled
    time: Estimate | None = None  # if it has an interval of its own


_Rows = Iterator[_Row]


@one_report()
def diff(old: Profile, new: Profile) -> Diff:
    files, libraries = new_files(old, new), library_pairs(old, new)
    tables = {}
    for name, rows in _TABLES.items():
        before, after = list(rows(old)), list(rows(new))
        if before and after:
            tables[name] = _matched(name, (old, before), (new, after), files, libraries)
    old_total, new_total = (_Row(Change(None), _totals(each)) for each in (old, new))
    ratio = _time_ratio(_time(old, old_total), _time(new, new_total))
    totals = Change(None, old=old_total.amounts, new=new_total.amounts, time_ratio=ratio)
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
    return {"flops": flops, "calls": calls, "seconds": working_wall_seconds(profile)}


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
        yield _Row(change, {"flops": row.flops, "seconds": row.seconds}, row.samples)


def _functions(profile: Profile) -> _Rows:
    for row in attribution.functions(profile):
        library = row.library and basename(row.library)
        if library != FLOPLINE:
            change = Change(row.name and lasting_name(row.name), library=library)
            yield _Row(change, {"flops": row.flops, "seconds": row.seconds}, row.samples)


def _lines(profile: Profile) -> _Rows:
    holders = {(frame.file, frame.line): frame.function for frame in profile.frames}
    for row in attribution.lines(profile):
        if row.file and row.line:
            text = attribution.source_at(profile, row.file, row.line) or f"line {row.line}"
            change = Change(text, holders[row.file, row.line], file=row.file, line=row.line)
            yield _Row(change, {"flops": row.flops, "seconds": row.seconds}, row.samples)


def _operations(profile: Profile) -> _Rows:
    """Whatever their library, so that a port can be compared with its original."""
    for row in rows_of(profile):
        change = Change(row.name)
        if frame := frame_of(profile, row.stack):
            change = Change(row.name, frame.function, file=frame.file, line=frame.first_line)
        yield _Row(change, {"calls": row.calls, "seconds": row.seconds})


def _operations_by_function(profile: Profile) -> _Rows:
    for change, amounts, *_ in _operations(profile):
        yield _Row(Change(change.function, file=change.file, line=change.line), amounts)


def _timings(profile: Profile) -> _Rows:
    for row, timing in zip(timing_rows(profile), timings_of(profile), strict=True):
        name = f"{row.name} at size {row.size}" if row.size else row.name
        amounts: Amounts = {"flops": row.flops, "seconds": row.seconds}
        yield _Row(Change(name), amounts, time=time_ranges.repeated(timing))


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
    before: tuple[Profile, list[_Row]],
    after: tuple[Profile, list[_Row]],
    files: dict[tuple[str, str], str],
    libraries: dict[str, str],
) -> list[Change]:
    """`files` and `libraries` give the new profile's names for those of the old one."""
    (old_profile, old_rows), (new_profile, new_rows) = before, after
    old: dict[object, _Row] = {}
    new: dict[object, _Row] = {}
    lone_timings = table == "timings" and len(old_rows) == len(new_rows) == 1
    for rows, sums in ((new_rows, new), (old_rows, old)):
        for row in rows:
            place = row.place
            file, library = place.file, place.library
            if sums is old:
                file = files.get((file or "", place.function or place.name or ""), file)
                library = libraries.get(library or "", library)
            names = place.name, place.function, library
            # A script that is now imported by another still runs its own top-level lines.
            if table == "lines" and (names, place.file) in new:
                file = place.file
            key: object = None if lone_timings else (names, file)
            sums[key] = _added(sums[key], row) if key in sums else row
    measures = list(new_rows[0].amounts)
    old_nothing, new_nothing = (
        _Row(Change(None), {measure: _nothing(profile)[measure] for measure in measures})
        for profile in (old_profile, new_profile)
    )
    changes = []
    for key in new | old:
        was, now = old.get(key, old_nothing), new.get(key, new_nothing)
        ratio = _time_ratio(_time(old_profile, was), _time(new_profile, now))
        place = (now if key in new else was).place
        changes.append(replace(place, old=was.amounts, new=now.amounts, time_ratio=ratio))
    return _largest_change_first(changes, measures)


def _added(first: _Row, second: _Row) -> _Row:
    both = {measure: (amount, second.amounts[measure]) for measure, amount in first.amounts.items()}
    amounts: Amounts = {
        measure: None if a is None and b is None else (a or 0) + (b or 0)
        for measure, (a, b) in both.items()
    }
    samples = None if first.samples is None else first.samples + (second.samples or 0)
    return _Row(first.place, amounts, samples)


def _time(profile: Profile, row: _Row) -> Estimate | None:
    if row.time or not (seconds := row.amounts["seconds"]):
        return row.time
    estimate = time_ranges.whole_run(profile, seconds)
    return estimate if row.samples is None else time_ranges.sampled(profile, estimate, row.samples)


def _time_ratio(old: Estimate | None, new: Estimate | None) -> Estimate | None:
    return statistics.ratio_estimate(old, new) if old and new else None


def _largest_change_first(changes: list[Change], measures: list[str]) -> list[Change]:
    """Each measure is taken against its largest amount, so that FLOPs and seconds compare."""
    scales = {
        each: max(max(row.old[each] or 0, row.new[each] or 0) for row in changes) or 1
        for each in measures
    }

    def size(row: Change) -> tuple[bool, bool, float]:
        sizes = {m: abs((row.new[m] or 0) - (row.old[m] or 0)) / scales[m] for m in measures}
        # A change in FLOPs is certain, and one in a single run's time may be noise.
        return (
            sizes.get("flops", 0) >= _VISIBLE,
            row.verdict in ("faster", "slower"),
            sum(sizes.values()),
        )

    return sorted(changes, key=size, reverse=True)


def _caveats(old: Profile, new: Profile) -> list[str]:
    caveats = []
    for label, profile in (("old", old), ("new", new)):
        if gaps := gaps_of(profile):
            caveats.append(f"The {label} profile is incomplete. {gaps[0].message}")
        elif profile.exit_status:
            caveats.append(f"The {label} program failed, with exit status {profile.exit_status}.")
        findings = findings_of(profile) if profile.timings else []
        caveats += [f"In the {label} profile: {each.message}" for each in findings]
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
        "totals": {"old": changes.totals.old, "new": changes.totals.new} | _judged(changes.totals),
        **{
            name: [{key: getattr(row, key) for key in _KEYS} | _judged(row) for row in rows]
            for name, rows in changes.tables.items()
        },
        "caveats": changes.caveats,
    }


def _judged(row: Change) -> dict[str, object]:
    ratio, low, high = row.time_ratio or (None, None, None)
    return {"time_ratio": ratio, "ratio_low": low, "ratio_high": high, "verdict": row.verdict}
