"""Files for other tools' viewers: Perfetto's timeline and speedscope's flame graph."""

from collections.abc import Iterator
from itertools import pairwise

from flopline.analysis import Analysis
from flopline.analysis.attribution import has_attribution
from flopline.errors import FloplineError
from flopline.profile.lines import label_of
from flopline.profile.store import to_json
from flopline.report.sections.overview import title_of

Event = dict[str, object]
_MICROSECONDS = 1e6
_FIRST_TRACK = 2**22 + 2  # above every pid that Linux gives out, for tracks that are no process


def perfetto_file(analysis: Analysis) -> bytes:
    events = [*_capture(analysis), *_operations(analysis), *_loops(analysis), *_stacks(analysis)]
    if not events and not analysis.profile.operations and not analysis.profile.loops:
        raise FloplineError("this profile has no timeline; use `flopline ops` or `flopline watch`")
    return to_json({"traceEvents": events, "displayTimeUnit": "ms"})


def _slice(name: str, start: float, seconds: float, pid: int, thread: int, **args: object) -> Event:
    times = {"ts": round(start * _MICROSECONDS, 3), "dur": round(seconds * _MICROSECONDS, 3)}
    known = {key: value for key, value in args.items() if value is not None}
    return {"ph": "X", "name": name, "pid": pid, "tid": thread, **times, "args": known}


def _process_name(pid: int, name: str) -> Event:
    return {"ph": "M", "name": "process_name", "pid": pid, "tid": pid, "args": {"name": name}}


def _capture(analysis: Analysis) -> Iterator[Event]:
    profile = analysis.profile
    if profile.seconds is not None:
        track, flops = _FIRST_TRACK, analysis.totals.flops
        yield _process_name(track, "whole capture")
        yield _slice(title_of(profile), 0, profile.seconds, track, track, flops=flops)


def _operations(analysis: Analysis) -> Iterator[Event]:
    if not (operations := analysis.profile.operations):
        return
    line_of = analysis.stack_lines
    for span in operations.spans:
        row = operations.rows[span.operation]
        yield {"cat": row.library} | _slice(
            row.name,
            span.start,
            span.seconds,
            span.pid,
            span.thread % 2**31,
            device=row.device,
            shapes=", ".join(row.shapes),
            line=label_of(*line_of[row.stack], analysis.file_names),
        )


def _loops(analysis: Analysis) -> Iterator[Event]:
    line_of = analysis.stack_lines
    for track, loop in enumerate(
        analysis.profile.loops.watched if analysis.profile.loops else [], _FIRST_TRACK + 1
    ):
        yield _process_name(track, f"loop at {label_of(*line_of[loop.stack], analysis.file_names)}")
        for (first, start), (last, end) in pairwise(zip(loop.iteration, loop.seconds, strict=True)):
            name = f"iterations {first + 1:,} to {last:,}"
            # Rounded alike, so that each slice ends exactly where the next begins.
            start, end = round(start, 6), round(end, 6)
            yield _slice(name, start, end - start, track, track, iterations=last - first)
        for gauge, values in {"iteration": [*map(float, loop.iteration)], **loop.gauges}.items():
            for seconds, value in zip(loop.seconds, values, strict=True):
                where = {"pid": track, "tid": track, "ts": round(seconds * _MICROSECONDS)}
                yield {"ph": "C", "name": gauge, **where, "args": {"value": value}}


def _stacks(analysis: Analysis) -> Iterator[Event]:
    """Samples keep no times, so this is a flame graph: each call is as long as all its samples."""
    calls = analysis.call_tree if analysis.profile.sampling else []
    lengths = [round(call.seconds * _MICROSECONDS) for call in calls]
    for index in reversed(range(len(calls))):
        if (parent := calls[index].parent) is not None:
            lengths[parent] += lengths[index]
    track = _FIRST_TRACK - 1
    if any(lengths):
        yield _process_name(track, "sampled stacks, summed: not in order of time")
    free: dict[int | None, int] = {None: 0}  # where each call's next child starts
    for index, (call, length) in enumerate(zip(calls, lengths, strict=True)):
        start = free[index] = free[call.parent]
        free[call.parent] += length
        if length:
            yield _slice(
                call.label(analysis.file_names),
                start / _MICROSECONDS,
                length / _MICROSECONDS,
                track,
                track,
            )


_Frames = dict[tuple[str, str | None, int | None], int]


def speedscope_file(analysis: Analysis) -> bytes:
    profile = analysis.profile
    if not has_attribution(profile) and not profile.operations:
        raise FloplineError(
            f"a profile from `flopline {profile.kind}` has no stacks to weigh; use `flopline run`"
        )
    calls = analysis.call_tree
    frames: _Frames = {}
    profiles = []
    if profile.counts is not None:
        profiles.append(_sampled("FLOPs", "none", [call.flops for call in calls], analysis, frames))
    if profile.sampling or profile.operations:
        name = "time while counting" if profile.time_basis == "counting" else "time"
        profiles.append(
            _sampled(name, "seconds", [call.seconds for call in calls], analysis, frames)
        )
    shared = [
        {"name": name} | ({"file": file} if file else {}) | ({"line": line} if line else {})
        for name, file, line in frames
    ]
    return to_json(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": "flopline",
            "name": title_of(profile),
            "activeProfileIndex": 0,
            "shared": {"frames": shared},
            "profiles": profiles,
        }
    )


def _sampled(
    name: str, unit: str, weights: list[float], analysis: Analysis, frames: _Frames
) -> dict[str, object]:
    calls = analysis.call_tree
    numbers = [
        frames.setdefault((call.label(analysis.file_names), call.file, call.line), len(frames))
        for call in calls
    ]

    def path(index: int | None) -> list[int]:
        upwards = []
        while index is not None:
            upwards.append(numbers[index])
            index = calls[index].parent
        return upwards[::-1]

    return {
        "type": "sampled",
        "name": name,
        "unit": unit,
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [path(index) for index, weight in enumerate(weights) if weight],
        "weights": [weight for weight in weights if weight],
    }
