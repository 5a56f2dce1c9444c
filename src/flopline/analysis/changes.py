"""What changed between two profiles. Rows are matched by name and text, never by line number."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product, takewhile
from os.path import basename
from typing import Any, NamedTuple

from flopline.analysis import Analysis, time_ranges
from flopline.analysis.attribution import Measures, source_at
from flopline.analysis.cause_changes import (
    CauseChange,
    StatementChange,
    program_changes,
    statement_changes,
)
from flopline.analysis.diagnosis.causes import Diagnosis
from flopline.analysis.finding import gaps_of
from flopline.analysis.operation_costs import frame_of, rows_of
from flopline.analysis.speedups import timings_of
from flopline.analysis.summary import SCHEMA_VERSION
from flopline.errors import FloplineError
from flopline.profile.code import FLOPLINE, OFFSET
from flopline.profile.lines import NO_LINE, Location
from flopline.profile.model import Profile
from flopline.timing import statistics
from flopline.timing.statistics import Estimate, Verdict

_KEYS = ("name", "function", "library", "file", "line", "old", "new")
VISIBLE = 0.01  # of the largest row

Amounts = dict[str, float | None]  # by measure: "flops", "calls", "seconds" or the following
_INTEGERS = "integer_operations"  # only where either profile has real integer work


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
    old_time: Estimate | None = None
    new_time: Estimate | None = None
    old_place: Location = NO_LINE
    gone: bool = False  # only the old profile has it

    @cached_property
    def time_ratio(self) -> Estimate | None:
        """New over old."""
        old, new = self.old_time, self.new_time
        return statistics.ratio_estimate(old, new) if old and new else None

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
    # Both are empty unless both profiles have diagnoses.
    causes: list[CauseChange]
    statements: list[StatementChange]
    analyses: tuple[Analysis, Analysis]  # the old and the new


class _Row(NamedTuple):
    """What one profile has for one place."""

    place: Change
    amounts: Amounts
    samples: int | None = None  # behind its time, if that was sampled
    time: Estimate | None = None  # if it has an interval of its own
    copies: int = 1  # of a line's text in its function
    turn: int = 0  # its place among them


_Rows = Iterator[_Row]


def diff(first: Profile, second: Profile) -> Diff:
    old, new = Analysis(first), Analysis(second)
    files, libraries = new_files(first, second), library_pairs(first, second)
    tables, integers = {}, _has_integer_work(old) or _has_integer_work(new)
    for name, rows in _TABLES.items():
        before, after = list(rows(old)), list(rows(new))
        for row in () if integers else (*before, *after):
            row.amounts.pop(_INTEGERS, None)
        if before and after:
            tables[name] = _matched(name, (old, before), (new, after), files, libraries)
    old_total, new_total = (_Row(Change(None), _totals(each, integers)) for each in (old, new))
    totals = _compared(Change(None), (old, old_total), (new, new_total))
    if not tables and not any(known(totals, measure) for measure in totals.new):
        raise FloplineError(
            f"a `{old.profile.kind}` profile and a `{new.profile.kind}` profile share no "
            "measurement; compare two from `run`, two from `ops` or two from `timeit`"
        )
    causes, statements = [], []
    if all(each.profile.sampling and each.diagnoses for each in (old, new)):
        causes = program_changes(old, new)
        statements = statement_changes(old, new, file_pairs(first, second), lasting_name)
    return Diff(totals, tables, _caveats(old, new), causes, statements, (old, new))


def known(change: Change, measure: str) -> tuple[float, float] | None:
    """The old and new amounts, if both were measured."""
    old, new = change.old.get(measure), change.new.get(measure)
    return None if old is None or new is None else (old, new)


def _totals(analysis: Analysis, integers: bool) -> Amounts:
    flops = analysis.totals.flops
    timed = [row.flops for row in analysis.timing_rows]
    if timed and None not in timed:
        flops = sum(filter(None, timed))
    calls = (
        sum(row.calls for row in analysis.profile.operations.rows)
        if analysis.profile.operations
        else None
    )
    amounts: Amounts = {"flops": flops, "calls": calls, "seconds": analysis.working_wall_seconds}
    if integers:
        counted = [row.integer_operations for row in analysis.timing_rows]
        counted = counted or [analysis.totals.integer_operations if analysis.totals.bytes else None]
        amounts[_INTEGERS] = None if None in counted else sum(filter(None, counted))
    return amounts


def _nothing(profile: Profile) -> Amounts:
    """A row that a profile lacks. Counting misses nothing, but sampling misses short work."""
    return {
        "flops": None if profile.counts is None else 0,
        _INTEGERS: 0 if profile.counts is not None and profile.engine == "exact" else None,
        "calls": 0 if profile.operations else None,
        "seconds": 0.0 if profile.operations else None,
    }


def _python_functions(analysis: Analysis) -> _Rows:
    for row in analysis.python_functions:
        change = Change(row.name, file=row.file, line=row.line, user=row.user)
        yield _Row(change, {"flops": row.flops, "seconds": row.seconds}, row.samples)


def _functions(analysis: Analysis) -> _Rows:
    for row in analysis.functions:
        library = row.library and basename(row.library)
        if library != FLOPLINE:
            change = Change(row.name and lasting_name(row.name), library=library)
            yield _Row(change, _amounts(row), row.samples)


def _lines(analysis: Analysis) -> _Rows:
    holders = {(frame.file, frame.line): frame.function for frame in analysis.profile.frames}
    alike = defaultdict(list)
    for row in analysis.lines:
        if row.file and row.line:
            text = source_at(analysis, row.file, row.line) or f"line {row.line}"
            change = Change(text, holders[row.file, row.line], file=row.file, line=row.line)
            alike[text, change.function, row.file].append(_Row(change, _amounts(row), row.samples))
    for rows in alike.values():
        rows.sort(key=lambda each: each.place.line or 0)
        yield from (each._replace(turn=at, copies=len(rows)) for at, each in enumerate(rows))


def _regions(analysis: Analysis) -> _Rows:
    for row in analysis.regions:
        yield _Row(Change(row.name), _amounts(row.measures), row.measures.samples)


def _modules(analysis: Analysis) -> _Rows:
    for row in analysis.modules:
        yield _Row(Change(row.name), _amounts(row.forward), row.forward.samples)
        if row.backward.flops:
            yield _Row(
                Change(f"{row.name} (backward)"), _amounts(row.backward), row.backward.samples
            )


def _amounts(row: Measures) -> Amounts:
    integers = None if row.bytes is None else row.integer_operations
    return {"flops": row.flops, _INTEGERS: integers, "seconds": row.seconds}


def _has_integer_work(analysis: Analysis) -> bool:
    timed = any(row.computes_with_integers for row in analysis.timing_rows)
    return timed or bool(analysis.totals.real_integer_operations)


def _operations(analysis: Analysis) -> _Rows:
    """Whatever their library, so that a port can be compared with its original."""
    for row in rows_of(analysis.profile):
        change = Change(row.name)
        if frame := frame_of(analysis.profile, row.stack):
            change = Change(row.name, frame.function, file=frame.file, line=frame.first_line)
        yield _Row(change, {"calls": row.calls, "seconds": row.seconds})


def _operations_by_function(analysis: Analysis) -> _Rows:
    for change, amounts, *_ in _operations(analysis):
        yield _Row(Change(change.function, file=change.file, line=change.line), amounts)


def _timings(analysis: Analysis) -> _Rows:
    for row, timing in zip(analysis.timing_rows, timings_of(analysis.profile), strict=True):
        name = f"{row.name} at size {row.size}" if row.size else row.name
        amounts: Amounts = {
            "flops": row.flops,
            _INTEGERS: row.integer_operations,
            "seconds": row.seconds,
        }
        yield _Row(Change(name), amounts, time=time_ranges.repeated(timing))


_TABLES: dict[str, Callable[[Analysis], _Rows]] = {
    "timings": _timings,
    "operations": _operations,
    "operations_by_function": _operations_by_function,
    "regions": _regions,
    "modules": _modules,
    "python_functions": _python_functions,
    "lines": _lines,
    "functions": _functions,
}


def _matched(
    table: str,
    before: tuple[Analysis, list[_Row]],
    after: tuple[Analysis, list[_Row]],
    files: dict[tuple[str, str], str],
    libraries: dict[str, str],
) -> list[Change]:
    """`files` and `libraries` give the new profile's names for those of the old one."""
    (old_analysis, old_rows), (new_analysis, new_rows) = before, after
    old: dict[object, _Row] = {}
    new: dict[object, _Row] = {}
    lone_timings = table == "timings" and len(old_rows) == len(new_rows) == 1
    copies = defaultdict(set)
    for row in (*old_rows, *new_rows):
        copies[row.place.name, row.place.function].add(row.copies)
    for rows, sums in ((new_rows, new), (old_rows, old)):
        for row in rows:
            place = row.place
            file, library = place.file, place.library
            if sums is old:
                file = files.get((file or "", place.function or place.name or ""), file)
                library = libraries.get(library or "", library)
            # Copies of a line are paired in order. If their number changed, only sums compare.
            turn = row.turn if len(copies[place.name, place.function]) == 1 else None
            names = place.name, place.function, library, turn
            # A script that is now imported by another still runs its own top-level lines.
            if table == "lines" and (names, place.file) in new:
                file = place.file
            key: object = None if lone_timings else (names, file)
            sums[key] = _added(sums[key], row) if key in sums else row
    measures = list(new_rows[0].amounts)
    old_nothing, new_nothing = (
        _Row(Change(None), {measure: _nothing(each.profile)[measure] for measure in measures})
        for each in (old_analysis, new_analysis)
    )
    changes = []
    for key in new | old:
        was, now = old.get(key, old_nothing), new.get(key, new_nothing)
        place = (now if key in new else was).place
        place = replace(place, old_place=(was.place.file, was.place.line), gone=key not in new)
        changes.append(_compared(place, (old_analysis, was), (new_analysis, now)))
    return _largest_change_first(changes, measures)


def _added(first: _Row, second: _Row) -> _Row:
    both = {measure: (amount, second.amounts[measure]) for measure, amount in first.amounts.items()}
    amounts: Amounts = {
        measure: None if a is None and b is None else (a or 0) + (b or 0)
        for measure, (a, b) in both.items()
    }
    samples = None if first.samples is None else first.samples + (second.samples or 0)
    return _Row(first.place, amounts, samples)


def _time(analysis: Analysis, row: _Row) -> Estimate | None:
    if row.time or not (seconds := row.amounts["seconds"]):
        return row.time
    estimate = time_ranges.whole_run(analysis, seconds)
    return (
        estimate
        if row.samples is None
        else time_ranges.sampled(analysis.profile, estimate, row.samples)
    )


def _compared(place: Change, old: tuple[Analysis, _Row], new: tuple[Analysis, _Row]) -> Change:
    return replace(
        place, old=old[1].amounts, new=new[1].amounts, old_time=_time(*old), new_time=_time(*new)
    )


def _largest_change_first(changes: list[Change], measures: list[str]) -> list[Change]:
    sizes_of = change_sizes(changes, measures)

    def size(row: Change) -> tuple[bool, bool, float]:
        sizes = sizes_of(row)
        # A change in FLOPs is certain, and one in a single run's time may be noise.
        return (
            max(sizes.get("flops", 0), sizes.get(_INTEGERS, 0)) >= VISIBLE,
            row.verdict in ("faster", "slower"),
            sum(sizes.values()),
        )

    return sorted(changes, key=size, reverse=True)


def change_sizes(
    changes: list[Change], measures: list[str]
) -> Callable[[Change], dict[str, float]]:
    """Each measure is taken against its largest amount, so that FLOPs and seconds compare."""
    scales = {
        each: max(max(row.old[each] or 0, row.new[each] or 0) for row in changes) or 1
        for each in measures
    }
    return lambda row: {each: abs(growth(row, each)) / scales[each] for each in measures}


def growth(change: Change, measure: str) -> float:
    """For ranking only: what one side did not measure counts as nothing."""
    return (change.new[measure] or 0) - (change.old[measure] or 0)


def _caveats(before: Analysis, after: Analysis) -> list[str]:
    caveats, old, new = [], before.profile, after.profile
    for label, analysis in (("old", before), ("new", after)):
        profile = analysis.profile
        if gaps := gaps_of(profile):
            caveats.append(f"The {label} profile is incomplete. {gaps[0].message}")
        elif profile.exit_status:
            caveats.append(f"The {label} program failed, with exit status {profile.exit_status}.")
        findings = analysis.findings if profile.timings else []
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
    if old.only != new.only:
        parts = (
            f"the region `{each.only}`" if each.only else "the whole run" for each in (old, new)
        )
        caveats.append("The old profile is of {}, and the new one of {}.".format(*parts))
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
        **_diagnoses(changes),
        "caveats": changes.caveats,
    }


def _diagnoses(changes: Diff) -> dict[str, object]:
    def causes(rows: list[CauseChange]) -> list[dict[str, object]]:
        return [asdict(row) | {"id": row.id.value} for row in rows]

    def side(row: Diagnosis | None) -> dict[str, object] | None:
        keys = ("file", "line", "end_line", "function", "seconds")
        if row is None:
            return None
        return {key: getattr(row, key) for key in keys} | {"cause": row.causes[0].id.value}

    statements = [
        {"old": side(row.old), "new": side(row.new), "causes": causes(row.causes)}
        for row in changes.statements
    ]
    return {"causes": causes(changes.causes), "diagnoses": statements} if statements else {}


def _judged(row: Change) -> dict[str, object]:
    ratio, low, high = row.time_ratio or (None, None, None)
    return {"time_ratio": ratio, "ratio_low": low, "ratio_high": high, "verdict": row.verdict}


_MODULE = "<module>"
UNNAMED = "(unnamed code)"
_CLONE = re.compile(r"( \[clone [^\]]*\]|\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)*)+$")


def new_files(old: Profile, new: Profile) -> dict[tuple[str, str], str]:
    """The file that holds each old (file, function) now, or would if it still ran."""
    pairs = file_pairs(old, new)
    files_now = {(f.file, f.function): pairs.get(f.file, f.file) for f in old.frames}
    kept = {(file, function) for (_, function), file in files_now.items()}
    present = {(frame.file, frame.function) for frame in new.frames if frame.user}
    arrived = defaultdict(list)
    for file, function in present - kept:
        arrived[function].append(file)
    for key in {(frame.file, frame.function) for frame in old.frames if frame.user}:
        if (files_now[key], key[1]) not in present and len(arrived[key[1]]) == 1:
            files_now[key] = arrived[key[1]][0]
    old_script, new_script = _script(old), _script(new)
    if old_script and new_script:
        files_now[old_script, _MODULE] = new_script
    return files_now


def _script(profile: Profile) -> str | None:
    """The file at the bottom of the main thread's stacks."""
    roots = (profile.frames[stack.frame] for stack in profile.stacks if stack.parent is None)
    files = {frame.file for frame in roots if frame.user and frame.function == _MODULE}
    return files.pop() if len(files) == 1 else None


def file_pairs(old: Profile, new: Profile) -> dict[str, str]:
    """Old paths to new ones: the same path, else the same name, else the same functions."""
    old_names, new_names = _functions_by_file(old), _functions_by_file(new)
    pairs = {file: file for file in old_names if file in new_names}
    free = set(new_names) - set(pairs)

    def take(scored: list[tuple[float, str, str]]) -> None:
        for _, old_file, new_file in sorted(scored, reverse=True):
            if old_file not in pairs and new_file in free:
                pairs[old_file] = new_file
                free.remove(new_file)

    by_name = defaultdict(list)
    for file in free:
        by_name[basename(file)].append(file)
    take([(_shared_end(a, b), a, b) for a in old_names for b in by_name[basename(a)]])

    # What is left of the user's own may have been renamed, or copied to try a change.
    left = {frame.file for frame in old.frames if frame.user} - set(pairs)
    right = {frame.file for frame in new.frames if frame.user} & free
    only_choice = len(left) == len(right) == 1
    scored: list[tuple[float, str, str]] = []
    for a, b in product(left, right):
        shared = old_names[a] & new_names[b]
        if only_choice or any(not name.startswith("<") for name in shared):
            scored.append((len(shared) / len(old_names[a] | new_names[b]), a, b))
    take(scored)
    return pairs


def _functions_by_file(profile: Profile) -> dict[str, set[str]]:
    functions = defaultdict(set)
    for frame in profile.frames:
        functions[frame.file].add(frame.function)
    return functions


def _shared_end(a: str, b: str) -> int:
    """How many folders, from the innermost, two paths have in common."""
    parts = zip(reversed(a.split("/")), reversed(b.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))


def lasting_name(name: str) -> str:
    """A native function's name without what changes from build to build."""
    return UNNAMED if OFFSET.search(name) else _CLONE.sub("", name)


def library_pairs(old: Profile, new: Profile) -> dict[str, str]:
    """Old file names to new ones, for programs and libraries that only one profile has.

    Those with most functions in common are a pair, and so are the two programs themselves.
    """
    before, after = _functions_by_library(old), _functions_by_library(new)
    gone, arrived = before.keys() - after.keys(), after.keys() - before.keys()
    programs = [basename(each.command[0]) if each.command else None for each in (old, new)]
    scored = [
        ([a, b] == programs, len(before[a] & after[b]) / (len(before[a] | after[b]) or 1), a, b)
        for a, b in product(gone, arrived)
    ]
    pairs: dict[str, str] = {}
    for are_programs, shared, a, b in sorted(scored, reverse=True):
        if (are_programs or shared) and a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _functions_by_library(profile: Profile) -> dict[str, set[str]]:
    names: dict[str, set[str]] = defaultdict(set)
    for function in profile.functions:
        names[basename(function.library)] |= {lasting_name(function.name)} - {UNNAMED}
    return names
