"""Keeps a profile's call tree small, whatever number of paths the program took.

A stack with little work in and above it is folded: it keeps its heavy callers, the innermost line
of the user's and any start of an import, and a marker stands for the rest. So no total, line or
native function changes.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from flopline.profile.builder import Builder
from flopline.profile.code import FOLDED, Frame
from flopline.profile.counts import Count, Work
from flopline.profile.model import Profile
from flopline.profile.samples import Sample
from flopline.profile.validation import referrers

NOTE = (
    f"There were too many call paths to keep, so {FOLDED.function} stands for parts of some "
    "stacks. Totals, lines and native functions lose nothing by that, but a Python function's "
    "FLOPs are a lower bound, apart from those on your own lines."
)
_MOST_STACKS = 4000
_HEAVY = 0.01  # a stack with this share of the FLOPs or the time is never folded
_FOR_EACH_LINE = 4  # more stacks, for each line of the user's


class _Path(NamedTuple):
    """A heavy stack, and the frames on top of it."""

    base: int | None
    frames: tuple[Frame, ...] = ()


def fold(profile: Profile, *, samples_too: bool = False) -> None:
    """Call it when the last stack has been added. The causes of slowness are read from the stacks
    of samples, so by default those stay whole."""
    room = _MOST_STACKS + _FOR_EACH_LINE * sum(frame.user for frame in profile.frames)
    if len(profile.stacks) > room:
        _fold_to(room, profile, samples_too)
    if FOLDED in profile.frames and NOTE not in profile.notes:
        profile.notes.append(NOTE)


def _fold_to(room: int, profile: Profile, samples_too: bool) -> None:
    sampling = profile.sampling
    samples = sampling.samples if sampling else []
    others = replace(profile, counts=None)
    references = [
        (each, field) for field in ("stack", "holder") for each in referrers(others, field)
    ]
    whole = {
        getattr(each, field)
        for each, field in references
        if not (samples_too and isinstance(each, Sample))
    }
    for index in reversed(range(len(profile.stacks))):
        if index in whole:
            whole.add(profile.stacks[index].parent)
    if len(profile.stacks) - len(whole) <= room:
        return

    weights = _weights(profile, samples)
    ranked, heavy = sorted(weights, reverse=True), room // 4
    while True:
        paths = _paths(profile, weights, min(ranked[heavy], _HEAVY))
        if not heavy or ranked[heavy] >= _HEAVY or len(set(paths)) <= room:
            break
        heavy //= 4
    numbers = _rebuild(profile, paths, whole)
    for each, field in references:
        setattr(each, field, numbers[getattr(each, field)])
    if profile.counts:
        profile.counts = _joined_counts(profile.counts, numbers)
    if sampling and samples_too:
        sampling.samples = _joined_samples(samples)


def _weights(profile: Profile, samples: list[Sample]) -> list[float]:
    """Each stack's share of the FLOPs plus that of the time, callees included."""
    weights = [0.0] * len(profile.stacks)
    counts = (count for count in profile.counts or [] if count.work.flops)
    measures: list[list[tuple[int | None, float]]] = [
        [(count.stack, sum(count.work.flops.values())) for count in counts],
        [(sample.stack, sample.seconds) for sample in samples],
    ]
    for amounts in measures:
        total = sum(amount for _, amount in amounts) or 1
        for stack, amount in amounts:
            if stack is not None:
                weights[stack] += amount / total
    for index in reversed(range(len(weights))):
        if (parent := profile.stacks[index].parent) is not None:
            weights[parent] += weights[index]
    return weights


def _paths(profile: Profile, weights: list[float], light: float) -> list[_Path]:
    """What each stack becomes, if those that weigh `light` or less are folded."""
    paths: list[_Path] = []
    extended: dict[tuple[_Path, int], _Path] = {}
    for index, stack in enumerate(profile.stacks):
        if weights[index] > light:
            paths.append(_Path(index))
            continue
        below = _Path(None) if stack.parent is None else paths[stack.parent]
        if not (path := extended.get((below, stack.frame))):
            frames = _with(below.frames, profile.frames[stack.frame])
            path = extended[below, stack.frame] = _Path(below.base, frames)
        paths.append(path)
    return paths


def _with(frames: tuple[Frame, ...], frame: Frame) -> tuple[Frame, ...]:
    if frame.user:
        return (FOLDED, frame) if frames else (frame,)
    if frames and frames[-1].sets_up:
        return frames
    if frame.sets_up:
        return (*frames, frame)
    return frames if frames[-1:] == (FOLDED,) else (*frames, FOLDED)


def _rebuild(
    profile: Profile, paths: list[_Path], whole: set[int | None]
) -> dict[int | None, int | None]:
    """Replaces the profile's stacks and frames. Gives each old stack's new index."""
    stacks, frames = profile.stacks, profile.frames
    profile.stacks, profile.frames = [], []
    builder = Builder(profile)
    numbers: dict[int | None, int | None] = {None: None}
    built: dict[_Path, int | None] = {}
    for index, (stack, path) in enumerate(zip(stacks, paths, strict=True)):
        if index in whole or path.base == index:
            numbers[index] = builder.stack(numbers[stack.parent], frames[stack.frame])
            continue
        if path not in built:
            number = numbers[path.base]
            on_marker = path.base is not None and frames[stacks[path.base].frame] == FOLDED
            for frame in path.frames[on_marker and path.frames[0] == FOLDED :]:
                number = builder.stack(number, frame)
            built[path] = number
        numbers[index] = built[path]
    return numbers


def _joined_counts(counts: list[Count], numbers: dict[int | None, int | None]) -> list[Count]:
    joined: dict[tuple[Any, ...], Count] = {}
    for count in counts:
        stack, function, _, _, *rest = astuple(count)
        key = numbers[stack], function, *rest
        if key not in joined:  # counts may share their Work
            joined[key] = replace(count, stack=numbers[stack], work=Work())
        joined[key].add(count)
    return list(joined.values())


def _joined_samples(samples: Iterable[Sample]) -> list[Sample]:
    joined: dict[tuple[object, ...], Sample] = {}
    for sample in samples:
        if (known := joined.setdefault(sample.key, sample)) is not sample:
            known.add(sample)
    return list(joined.values())
