"""Repeated timings of candidates."""

from typing import Annotated

from msgspec import Meta, Struct

from flopline.profile.counts import Work

_Positive = Annotated[float, Meta(ge=1e-15, le=1e15)]


class Timing(Struct, omit_defaults=True):
    """One candidate at one size. Times are seconds per call."""

    name: str
    # One for each round, waiting included. Candidates of one size share their rounds.
    samples: Annotated[list[_Positive], Meta(min_length=1)]
    calls_per_sample: int
    first_call_seconds: float
    size: Annotated[int, Meta(gt=0)] | None = None
    device: str | None = None  # the asynchronous device that it gave work to
    host_samples: list[float] = []  # the part of each sample until the calls returned
    device_samples: list[float] = []  # by the device's own clock, where it has one
    work: Work | None = None  # of one counted call
    threads: int | None = None  # the most that took part in one of its native functions
    disagreement: str | None = None  # how its result differs from the first candidate's
    largest_difference: float | None = None  # between a number of its result and the first's
    relative_difference: float | None = None  # the same, over the largest in the first's array
    is_numerical: bool = False  # a wide enough tolerance would end the disagreement
    # The part of its runnable time for which the calling thread waited for a CPU.
    queued_share: Annotated[float, Meta(ge=0, le=1)] = 0.0


class Timings(Struct, omit_defaults=True):
    candidates: list[Timing] = []  # by rising size, then in the order given
