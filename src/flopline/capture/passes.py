"""Runs a target with the sampler beside it: once, or again uninstrumented for true times."""

import fcntl
import os
import select
import stat
import sys
import termios
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flopline.capture.compiled.reader import CodeReader
from flopline.capture.launch import launch
from flopline.capture.sampling import java, results
from flopline.capture.sampling.operands import OperandWatch
from flopline.capture.sampling.sampler import Listener, Sampler
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder, no_collections
from flopline.profile.code import JIT, Function
from flopline.profile.counts import Count
from flopline.profile.lines import NO_LINE, Location, file_names, label_of, user_lines
from flopline.profile.model import Profile
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.capture.exact.session import Session
    from flopline.capture.scopes.run import ScopedRun


def sample_run(
    builder: Builder,
    user_code: UserCode,
    command: list[str],
    environment: Mapping[str, str],
    *,
    session: "Session | None" = None,
    listeners: Sequence[Listener] = (),
    reader: CodeReader | None = None,
    scopes: "ScopedRun | None" = None,
    java_agent: bool = False,
) -> int:
    """Runs `command`, fills in its status, times and processes, and returns its pid.

    With a `reader`, samples also get their compiled lines and native stacks.
    """
    profile = builder.profile
    started = java.with_map_at_exit(command)
    options_added = started != command
    with (
        Sampler(builder, user_code, keep_code=session is None or java_agent) as sampler,
        java.PerfMaps(options_added) as maps,
    ):
        sampler.listeners += [maps, OperandWatch(profile), *listeners]
        if scopes:
            scopes.watch(sampler, session.origin_of if session else None)
        if session and java_agent:
            started, sampler.read_stacks = session.with_agent(started), session.java_stacks(builder)
        sampler.prepare(registers=profile.engine == "exact", stacks=reader is not None)
        with (session.launch if session else launch)(started, environment) as child:
            sampler.watch(child.pid, lambda: child.poll() is not None)
        if scopes:
            scopes.ended = time.monotonic_ns()
        profile.exit_status, profile.seconds = child.status, child.seconds
        profile.notes += maps.finish(sampler.tree.everyone)
        with no_collections():
            results.record(sampler, builder, session, reader)
    if len(profile.processes[0].command) < 2 or started != command:
        profile.processes[0].command = command  # it ended before /proc was read
    return child.pid


# Only a plain difference is reported: times are noisy, and samples miss what is brief.
_LARGE_SHARE = 0.2
_LEAST_SECONDS, _AMPLE_SECONDS = 0.1, 0.5
_RUN_SLOWER, _LINE_SLOWER, _LINE_FASTER = 2, 10, 50  # natively, than when counted
_ABOVE_ALL = 0.95
_FASTEST_RATE = 1e13  # FLOP/s; beyond any thread, with tiles or without


@contextmanager
def then_native_pass(
    builder: Builder,
    user_code: UserCode,
    command: list[str],
    environment: Mapping[str, str],
    reader: CodeReader,
    scopes: "ScopedRun",
) -> Iterator[None]:
    """Wrap the counting pass in this."""
    profile = builder.profile
    standard_input = StandardInput()
    yield
    status, counting, processes = profile.exit_status or 0, profile.sampling, profile.processes
    if status < 0:
        profile.notes.append("There was no native pass, because a signal ended the first one.")
        return
    input_is_lost = standard_input.was_used_up()
    standard_input.rewind()
    with suppress(OSError):
        print("flopline: running the target again, uninstrumented, for true times", file=sys.stderr)
    counting_seconds = profile.seconds
    profile.operands = []
    sample_run(builder, user_code, command, environment, reader=reader, scopes=scopes)
    # The first pass is the one whose work is reported, so its processes and status stand.
    native_status, profile.exit_status, profile.processes = profile.exit_status, status, processes
    for process in processes:
        process.seconds = profile.seconds if len(processes) == 1 else None
    if (native_status or 0) < 0:
        profile.sampling, profile.seconds = counting, counting_seconds
        profile.exit_status = native_status
        profile.notes.append("A signal ended the native pass, so the times are the first pass's.")
        return
    profile.time_basis = "native"
    scopes.take()
    scopes.settler.settle()
    _join_generated_code(builder)
    difference = _difference(profile, counting.samples if counting else [])
    if native_status != status:
        difference = f"the first exited with status {status}, and the second with {native_status}"
    remedy = "Make the program do the same on every run"
    if input_is_lost:
        difference = "the first read standard input from a pipe, which can be read only once"
        remedy = "Give the input from a file, with `< FILE`"
    if difference:
        profile.notes.append(
            f"The two passes did different work, so the rates are not to be trusted: {difference}. "
            f"{remedy}."
        )


def _difference(profile: Profile, counting: list[Sample]) -> str | None:
    """Compares CPU times, since a busy machine stretches wall times."""
    line_of = user_lines(profile)
    before = _cpu_seconds(counting, line_of)
    after = _cpu_seconds(profile.sampling.samples if profile.sampling else [], line_of)
    flops: defaultdict[Location, int] = defaultdict(int)
    for count in profile.counts or []:
        flops[line_of[count.stack]] += sum(count.work.flops.values())
    all_flops, all_before, all_after = (sum(each.values()) for each in (flops, before, after))
    large = max(_LARGE_SHARE * all_after, _LEAST_SECONDS)
    for line in sorted({*flops, *after} - {NO_LINE}):
        place = label_of(*line, file_names(profile))
        if after[line] > large and after[line] > _LINE_SLOWER * before[line]:
            return (
                f"{place} took {after[line]:.2g} s natively, and {before[line]:.2g} s when counted"
            )
        was_large = flops[line] > _LARGE_SHARE * all_flops and before[line] > _AMPLE_SECONDS
        least = max(before[line] / _LINE_FASTER, flops[line] / _FASTEST_RATE)
        if was_large and after[line] < least:
            return f"{place} did much of the counted work, and next to none natively"
    if all_after > _RUN_SLOWER * all_before + _AMPLE_SECONDS:
        return f"the native one took {all_after / max(all_before, 0.01):.1f} times the CPU time"
    return None


def _join_generated_code(builder: Builder) -> None:
    """Gives generated code one row for both its FLOPs and its time.

    It lies elsewhere in each pass, so an address cannot name it, and natively it may have no other
    name. If a line ran one named function above all others, its time goes to that. Whatever else
    cannot be matched becomes a single function.
    """
    profile = builder.profile
    line_of, counts = user_lines(profile), profile.counts or []
    samples = profile.sampling.samples if profile.sampling else []
    generated = {index for index, each in enumerate(profile.functions) if each.library == JIT}
    unnamed = {index for index in generated if profile.functions[index].name.startswith(JIT)}
    ran: defaultdict[Location, Counter[int]] = defaultdict(Counter)
    for count in counts:
        if count.function in generated:
            ran[line_of[count.stack]][count.function] += sum(count.work.instructions.values())
    for sample in samples:
        if sample.function in unnamed and (functions := ran.get(line_of[sample.stack])):
            ((leader, work),) = functions.most_common(1)
            if work > _ABOVE_ALL * functions.total():
                sample.function = leader
    timed = {sample.function for sample in samples}
    doubtful = {line_of[sample.stack] for sample in samples if sample.function in unnamed}
    unmatched = unnamed | {each for line in doubtful for each in ran[line] if each not in timed}
    rows: list[Count | Sample] = [*counts, *samples]
    for row in rows:
        if row.function in unmatched:
            row.function = builder.function(Function(f"{JIT} generated code", JIT))


def _cpu_seconds(
    samples: list[Sample], line_of: dict[int | None, Location]
) -> defaultdict[Location, float]:
    seconds: defaultdict[Location, float] = defaultdict(float)
    for sample in samples:
        if sample.state != "waiting":
            seconds[line_of[sample.stack]] += sample.seconds
    return seconds


class StandardInput:
    """What the first pass did to the standard input that the second shares. Make it before both."""

    def __init__(self) -> None:
        self._position: int | None = None
        self._pipe: tuple[int, bool] | None = None
        with suppress(OSError):
            mode = os.fstat(0).st_mode
            if stat.S_ISREG(mode):
                self._position = os.lseek(0, 0, os.SEEK_CUR)
            elif stat.S_ISFIFO(mode):
                self._pipe = _state_of_pipe()

    def rewind(self) -> None:
        if self._position is not None:
            os.lseek(0, self._position, os.SEEK_SET)

    def was_used_up(self) -> bool:
        """Whether it is a pipe that now holds less, or that has since been read to its end."""
        if self._pipe is None:
            return False
        (held, had_ended), (holds, has_ended) = self._pipe, _state_of_pipe()
        return holds < held or (has_ended and not had_ended)


def _state_of_pipe() -> tuple[int, bool]:
    """The bytes that wait in it, and whether none ever will again."""
    waiting = int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder)
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    return waiting, not waiting and bool(poll.poll(0))
