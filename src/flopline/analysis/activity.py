"""What the roofline needs to know of a line, a native function or a whole program."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flopline.analysis.attribution import Key, Measures, split, target_samples
from flopline.profile.code import Function
from flopline.profile.counts import Count
from flopline.profile.lines import Location
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_LIBM = re.compile(r"/libm[.-]")
# In a path or a name.
_GENERATORS = re.compile(r"/numpy/random/|mt19937|CPUGeneratorImpl|numba.*(random|rnd)")
# Libraries whose loops are whole algorithms, which no compiler fuses with their neighbours.
_SOLVERS = re.compile(r"fft|sparse|blas|lapack|linalg|blis|libmkl|superlu|nd_image")
_ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "f80": 10}


@dataclass(kw_only=True)
class Activity(Measures):
    """`seconds` leaves out sleeping and waiting for a CPU; `threads` is how many shared it."""

    most_threads: int = 1  # that took part at any time
    loops: list[Function] = field(default_factory=list)  # those with a real part of the bytes
    in_math_library: bool = False  # mostly in scalar functions such as exp and sin
    in_generator: bool = False  # mostly drawing random numbers, which is integer work
    footprint: int | None = None  # an estimate of the bytes over which its data is spread
    set_up: bool = False  # nothing but importing or compiling

    @property
    def interpreter_share(self) -> float:
        return self.states.get("interpreter", 0.0) / self.seconds if self.seconds else 0.0

    @property
    def in_solver(self) -> bool:
        names = [os.path.basename(loop.library) for loop in self.loops]
        return bool(names) and all(map(_SOLVERS.search, names))

    @property
    def stored_share(self) -> float:
        return min(self.stored_bytes / self.bytes, 1.0) if self.bytes else 0.0

    @property
    def precision(self) -> str:
        """The one that most FLOPs have."""
        split = self.by_precision or {"f64": 0}
        return max(split, key=split.__getitem__)

    @property
    def flops_per_element(self) -> float:
        """For each number loaded or stored."""
        return (self.flops or 0) * _ELEMENT_BYTES.get(self.precision, 8) / (self.bytes or 1)

    @property
    def lanes(self) -> float:
        """The mean width of its vector and floating-point instructions, in numbers."""
        bits = 8 * _ELEMENT_BYTES.get(self.precision, 8)
        widths = [(kind.width, number) for kind, number in self.instructions.items()]
        lanes = sum(n * (int(width) / bits if width.isdecimal() else 1) for width, n in widths)
        return lanes / (sum(self.instructions.values()) or 1)

    @property
    def instructions_per_access(self) -> float:
        """About 1 in a loop that only streams data, and more where arithmetic fills it."""
        size = self.lanes * _ELEMENT_BYTES.get(self.precision, 8)
        return sum(self.instructions.values()) * size / (self.bytes or 1)


def line_activities(analysis: Analysis) -> dict[Location, Activity]:
    line_of, set_up = analysis.stack_lines, analysis.set_up_stacks
    groups = _grouped(analysis, lambda each: (line_of[each.stack], each.stack in set_up))
    found: dict[Location, Activity] = {}
    for (location, is_set_up), (counts, samples) in sorted(groups.items(), key=lambda g: g[0][1]):
        activity = _of_calling_threads(analysis, counts, samples)
        activity.set_up = is_set_up
        # A line is judged by its set-up only where it did next to nothing else.
        if location not in found or (found[location].seconds or 0) < 0.05 * (activity.seconds or 0):
            found[location] = activity
    return found


def function_activities(analysis: Analysis) -> dict[Function, Activity]:
    """Their `seconds` are CPU time, summed over threads."""
    found = {}
    for index, (counts, samples) in _grouped(analysis, lambda each: each.function).items():
        if index is not None:
            activity = _activity(analysis, counts, samples, wall=False)
            activity.threads = activity.most_threads
            found[analysis.profile.functions[index]] = activity
    return found


def program_activity(analysis: Analysis) -> Activity:
    activity = _activity(analysis, analysis.profile.counts or [], analysis.samples, wall=True)
    activity.seconds = activity.working_seconds = seconds = analysis.working_wall_seconds
    activity.footprint = None
    busy = round((activity.cpu_seconds or 0) / seconds) if seconds else 1
    activity.threads = activity.most_threads = max(activity.most_threads, busy)
    return activity


def _grouped(
    analysis: Analysis, key: Callable[[Count | Sample], Key]
) -> dict[Key, tuple[list[Count], list[Sample]]]:
    """Only the groups that have samples."""
    # Time in the translator lengthens a line, but says nothing of what bounds it.
    groups = split(analysis.profile.counts or [], target_samples(analysis), key)
    return {each: group for each, group in groups.items() if group[1]}


def _activity(
    analysis: Analysis, counts: list[Count], samples: list[Sample], *, wall: bool
) -> Activity:
    profile = analysis.profile
    activity = Activity()
    activity.add_counts(profile, counts)
    activity.add_samples(analysis, samples, wall=wall)
    moved: dict[int | None, int] = defaultdict(int)
    threads = weights = 0
    for count in counts:
        moved[count.function] += count.work.bytes or 0
        weight = sum(count.work.flops.values()) + (count.work.bytes or 0) // 8
        threads, weights = threads + weight * count.threads, weights + weight
    activity.most_threads = max(round(threads / (weights or 1)), 1)
    running = [
        (profile.functions[each.function], each.seconds)
        for each in samples
        if each.state != "waiting" and each.function is not None
    ]

    def mostly_in(code: re.Pattern[str]) -> bool:
        inside = (time for each, time in running if code.search(f"{each.library} {each.name}"))
        return sum(inside) > 0.5 * (activity.cpu_seconds or 0)

    activity.in_math_library, activity.in_generator = mostly_in(_LIBM), mostly_in(_GENERATORS)
    activity.footprint = _usual_footprint(samples)
    activity.loops = [
        profile.functions[index]
        for index, size in moved.items()
        if index is not None and size > 0.1 * (activity.bytes or 0)
    ]
    return activity


def _usual_footprint(samples: list[Sample]) -> int | None:
    """The median by time, since a native function may serve lines of many sizes."""
    known = sorted((each.footprint, each.seconds) for each in samples if each.footprint is not None)
    left = sum(seconds for _, seconds in known) / 2
    return next((size for size, seconds in known if (left := left - seconds) <= 0), None)


def _of_calling_threads(analysis: Analysis, counts: list[Count], samples: list[Sample]) -> Activity:
    profile = analysis.profile
    if profile.engine == "exact" and all(count.threads == 1 for count in counts):
        # An idle pool spins for a while after its last job, which is no work for this line.
        counted = {count.function for count in counts}
        samples = [each for each in samples if not each.worker or each.function in counted]
    activity = _activity(analysis, counts, samples, wall=True)
    wall = activity.seconds or 0.0
    running = wall - activity.states.get("waiting", 0.0)
    workers = (activity.cpu_seconds or 0.0) - running
    activity.samples = activity.working_samples
    longest = math.inf if analysis.has_asynchronous_work else wall
    if workers > 0.1 * wall and longest:
        # The caller may sleep while its workers run, but their time is no less than this.
        cpus = profile.host.allowed_cpus if profile.host else activity.most_threads
        activity.threads = max(min(activity.most_threads, cpus), 1)
        activity.seconds = min(longest, max(running, (running + workers) / activity.threads))
    else:
        # Several Python threads or processes on one line each bring their own seconds.
        activity.threads, activity.seconds = 1, running
    activity.working_seconds = activity.seconds
    return activity
