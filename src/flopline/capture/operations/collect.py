"""Runs a target under the tracer, and turns the ledgers of its processes into a profile."""

import math
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic_ns
from typing import Any

from flopline.capture.ceilings import measure_devices
from flopline.capture.exact import unavailable
from flopline.capture.operations.ledger import (
    Counters,
    Fault,
    Note,
    Refusal,
    Row,
    RowKey,
    WrittenLedger,
)
from flopline.capture.operations.replay import Budget, replay
from flopline.capture.passes import StandardInput, sample_run
from flopline.capture.startup_hook import StartupHook
from flopline.capture.target import Target
from flopline.capture.user_code import (
    COMMAND,
    OWN_FOLDER,
    UserCode,
    disown_generated_code,
    keep_sources,
)
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.libraries.hooks import Site
from flopline.profile.builder import Builder
from flopline.profile.lines import NO_LINE, Location, user_lines
from flopline.profile.model import Gap, Process, Profile
from flopline.profile.operations import (
    HOST,
    HOST_LIBRARIES,
    NEVER_REPLAYED,
    VARIOUS,
    Compilation,
    Operation,
    Operations,
    Replay,
    Span,
    Uncovered,
    UncoveredLine,
)


@dataclass
class _Merged:
    """An operation's rows from all processes, which differ at most in their scalar arguments."""

    index: int
    operation: Operation
    parts: list[tuple[str | None, Counters]] = field(default_factory=list)


class _Collector:
    def __init__(self, profile: Profile, user_code: UserCode, began: int) -> None:
        self._profile, self._user_code, self._began = profile, user_code, began
        self._builder = Builder(profile)
        self.merged: dict[tuple[Any, ...], _Merged] = {}
        self.compilations: dict[tuple[Any, ...], Compilation] = {}
        self.spans: list[Span] = []
        self.python = sys.executable  # one that has the libraries of these operations
        self.refusals: dict[str, str] = {}
        self.faults: list[str] = []
        self.covered: defaultdict[Location, float] = defaultdict(float)  # seconds in operations

    def add(self, ledger: WrittenLedger) -> None:
        process, *entries = ledger.entries
        indices = {}
        for entry in entries:
            match entry:
                case Refusal(job, reason):
                    self.refusals[job] = reason
                case Fault(message):
                    self.faults.append(message)
                case Note(message) if message not in self._profile.notes:
                    self._profile.notes.append(message)
                case Row(number, key) if (counters := ledger.counters(number)).calls:
                    stack = self._cover(key.site, process.folder, counters)
                    if key.is_compilation:
                        self._add_compilation(key, stack, counters)
                    else:
                        indices[number] = self._add_operation(key, stack, counters)
        self.spans += [
            Span(indices[row], (start - self._began) / 1e9, time / 1e9, process.pid, thread)
            for row, start, time, thread in ledger.spans()
            if row in indices
        ]
        if indices:
            self.python = process.python
            self._profile.processes.append(Process(process.pid, process.command, process.rank))

    def _cover(self, site: Site | None, folder: str, row: Counters) -> int | None:
        """Counts the row's time as covered on its line, and gives that line's stack."""
        frame = self._user_code.frame(*site, folder) if site else None
        inside = row.host_nanoseconds + row.other_nanoseconds
        self.covered[(frame.file, frame.line) if frame else NO_LINE] += inside / 1e9
        return self._builder.stack(None, frame) if frame else None

    def _add_compilation(self, key: RowKey, stack: int | None, row: Counters) -> None:
        what = (key.name, key.library, stack)
        compilation = self.compilations.setdefault(what, Compilation(*what, 0, 0.0))
        compilation.count += row.calls * key.counted
        compilation.seconds += row.host_nanoseconds / 1e9

    def _add_operation(self, key: RowKey, stack: int | None, row: Counters) -> int:
        where = (key.name, key.library, key.device, stack)
        what = (*where, key.shapes, key.precision, key.flops is None, key.sized)
        if what not in self.merged:
            fresh = Operation(*where, list(key.shapes), 0, 0, None, 0.0, precision=key.precision)
            self.merged[what] = _Merged(len(self.merged), fresh)
        merged = self.merged[what]
        operation = merged.operation
        if key.clock == "host":
            row = row._replace(timed_calls=row.calls, device_nanoseconds=row.host_nanoseconds)
        elif operation.clock != "waited":
            operation.clock = key.clock
        if key.counted:
            operation.calls += row.calls
            operation.untimed_calls += row.calls - row.timed_calls
            merged.parts.append((key.job, row))
        if row.timed_calls:
            operation.seconds = (operation.seconds or 0.0) + row.device_nanoseconds / 1e9
        operation.bytes = (operation.bytes or 0) + row.bytes if key.sized else None
        if key.flops is not None:
            operation.formula_flops = (operation.formula_flops or 0) + key.flops * row.calls
        if row.quickest_nanoseconds:
            quickest = row.quickest_nanoseconds / 1e9
            operation.quickest_launch = min(quickest, operation.quickest_launch or quickest)
        operation.host_seconds += row.host_nanoseconds / 1e9
        operation.waits |= key.waits
        return merged.index

    def uncovered(self, sampled: Profile | None) -> Uncovered:
        """The time of the `sampled` run's Python threads, less that in operations."""
        covered, total = sum(self.covered.values()), self._profile.seconds or 0.0
        if not (sampled and sampled.sampling and any(frame.user for frame in sampled.frames)):
            return Uncovered(max(total - covered, 0.0), max(total, covered))
        frames = {(frame.file, frame.line): frame for frame in sampled.frames if frame.user}
        line_of, starting = user_lines(sampled), _starting_the_tracer(sampled)
        times: defaultdict[Location, float] = defaultdict(float)
        for sample in sampled.sampling.samples:
            if not sample.worker and sample.stack not in starting:
                times[line_of[sample.stack]] += sample.seconds
        lines = []
        for line, seconds in times.items():
            rest = seconds - self.covered[line]
            # The samples of a line with operations can pass their time by chance alone.
            if rest > 2 * math.sqrt(self.covered[line] * sampled.sampling.interval):
                stack = self._builder.stack(None, frames[line]) if line in frames else None
                lines.append(UncoveredLine(stack, rest))
        total = max(sum(times.values()), covered)
        return Uncovered(total - covered, total, lines)

    def replay(self, folder: Path, budget: Budget) -> None:
        """The operations that cost most go first."""
        wanted = [
            each
            for each in self.merged.values()
            if each.operation.library not in HOST_LIBRARIES
            and each.operation.name not in NEVER_REPLAYED
        ]
        costs: Counter[str] = Counter()
        for each in wanted:
            for job, row in each.parts:
                if job and job not in self.refusals:
                    costs[job] += max(row.device_nanoseconds, row.host_nanoseconds)
        replays: dict[str | None, Replay] = defaultdict(
            lambda: Replay(reason="there are too many distinct operations to keep inputs for")
        )
        replays.update(
            replay(folder, [job for job, _ in costs.most_common()], budget.seconds, self.python)
        )
        replays.update({job: Replay(reason=reason) for job, reason in self.refusals.items()})
        for each in wanted:
            each.operation.replay = _combine(each, replays)


def _starting_the_tracer(sampled: Profile) -> set[int]:
    """The stacks of flopline's own start and end in the target, which are not the program's."""
    found: set[int] = set()
    line_of = user_lines(sampled)
    for index, stack in enumerate(sampled.stacks):
        is_own = sampled.frames[stack.frame].file.startswith(OWN_FOLDER)
        if stack.parent in found or (is_own and line_of[index] == NO_LINE):
            found.add(index)
    return found


def _combine(merged: _Merged, replays: dict[str | None, Replay]) -> Replay:
    if merged.operation.shapes == [VARIOUS]:
        return Replay(reason="its shapes keep changing")
    if merged.operation.library == "cuda":
        return Replay(
            reason="it was launched where flopline has no hook, so its inputs are unknown"
        )
    any_timed = merged.operation.seconds is not None
    seconds, flops = 0.0, 0
    counted, through = True, None
    for job, row in merged.parts:
        one = replays[job]
        if one.seconds is None:
            return one
        calls = row.timed_calls if any_timed else row.calls
        seconds += one.seconds * calls
        flops += (one.flops or 0) * row.calls
        counted &= one.flops is not None
        through = one.through
    return Replay(through, seconds, flops if counted else None)


def _has_formula_on_gpu(row: Operation) -> bool:
    return row.formula_flops is not None and row.device.startswith("cuda")


def collect(
    profile: Profile,
    folder: Path,
    user_code: UserCode,
    began: int,
    budget: Budget | None,
    sampled: Profile | None = None,
) -> bool:
    """Fills `profile`; `began` is on the monotonic clock. False if no process left a ledger."""
    collector = _Collector(profile, user_code, began)
    ledgers = [WrittenLedger(log) for log in sorted(folder.glob("*.log"))]
    for ledger in ledgers:
        if ledger.entries:
            collector.add(ledger)
    rows = [each.operation for each in collector.merged.values()]
    compilations = [each for each in collector.compilations.values() if each.seconds]
    profile.operations = Operations(rows, compilations, collector.spans, budget is not None)
    if ledgers:
        profile.operations.uncovered = collector.uncovered(sampled)
    profile.gaps += [
        Gap(
            f"Some operations were missed, because flopline's hooks failed with {fault}.",
            "The program was not affected. Please report this with the library's version.",
        )
        for fault in dict.fromkeys(collector.faults)
    ]
    keep_sources(profile)
    if budget is not None:
        collector.replay(folder, budget)
    # Without a replay, only a formula can place an operation on a roofline.
    placed = [row for row in rows if row.device != HOST and (budget or _has_formula_on_gpu(row))]
    if placed:
        profile.devices = measure_devices(
            libraries=sorted({row.library for row in placed}), python=collector.python
        )
    return bool(ledgers)


_NO_PYTHON = Gap(
    "No operation could be seen: the target started no Python that flopline can enter.",
    "Use CPython 3.11 to 3.15, without -I, -E or -S. Install flopline into a free-threaded one.",
)


def capture_operations(
    target: Target, include: list[str], budget: Budget | None, flops: bool = False
) -> Profile:
    """With a budget, device operations are replayed on the CPU once the target has ended.

    For `flops`, the target runs a second time.
    """
    if flops and (cause := unavailable()):
        raise FloplineError(f"--flops needs the exact engine, which cannot run: {cause}")
    standard_input = StandardInput()
    settings = {"include": include, "replay_bytes": budget and budget.bytes}
    profile = Profile(kind="ops", command=target.command, host=describe_host())
    # The samples only tell where the time outside operations went, and are not kept.
    sampled = Profile(kind="ops", command=target.command, sources=profile.sources)
    user_code = UserCode(include)
    if target.kind == "code":
        profile.sources[COMMAND] = target.name
    with StartupHook("flopline.capture.operations.tracer:start", settings, children=True) as hook:
        began = monotonic_ns()
        sample_run(Builder(sampled), user_code, target.command, hook.environment())
        disown_generated_code(sampled)
        profile.exit_status, profile.seconds = sampled.exit_status, sampled.seconds
        if not collect(profile, hook.folder, user_code, began, budget, sampled):
            profile.gaps.append(_NO_PYTHON)
    if flops and (profile.exit_status or 0) < 0:
        profile.notes.append("No FLOPs were counted, because a signal ended the program.")
    elif flops and profile.operations and profile.operations.rows:
        from flopline.capture.operations.counted_pass import count_flops

        standard_input.rewind()
        count_flops(profile, include)
    return profile
