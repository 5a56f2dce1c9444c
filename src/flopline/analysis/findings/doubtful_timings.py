"""Timings that cannot be trusted, and candidates that compute different things."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.speedups import timings_of
from flopline.profile.timings import Timing
from flopline.timing.statistics import FEWEST_SAMPLES, spread

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_WIDEST_SPREAD = 0.1
_MOST_QUEUED = 0.2


def find_doubtful_timings(analysis: Analysis) -> list[Finding]:
    timings = timings_of(analysis.profile)
    smallest_wrong = {each.name: each for each in reversed(timings) if each.disagreement}
    found = [_disagreement(each, timings[0]) for each in reversed(smallest_wrong.values())]
    if varying := [each for each in timings if spread(each.samples) > _WIDEST_SPREAD]:
        found.append(_wide_spread(varying))
    elif crowded := [each for each in timings if each.queued_share > _MOST_QUEUED]:
        found.append(_busy_machine(crowded[0]))
    if hurried := [each for each in timings if len(each.samples) < FEWEST_SAMPLES]:
        found.append(_few_samples(hurried[0]))
    return found


def _subject(timing: Timing) -> str:
    return units.quoted(timing.name) + (f" at size {timing.size:,}" if timing.size else "")


def _disagreement(timing: Timing, first: Timing) -> Finding:
    other = units.quoted(first.name)
    message = f"{_subject(timing)} gives another result than {other}: {timing.disagreement}."
    remedy = "Make them compute the same thing before you compare their speed."
    largest, relative = timing.largest_difference, timing.relative_difference
    if timing.is_numerical and relative:
        message += (
            f" The largest difference is {largest:.3g}, or {relative:.3g} of the largest value."
        )
        remedy = (
            "If a lower precision explains that and you can accept it, give a tolerance above "
            f"{relative:.3g} (`tolerance=`, or `--tolerance`). Otherwise one of them is wrong."
        )
    evidence = {"largest_difference": largest, "relative_difference": relative}
    return Finding(
        "results-differ",
        message,
        remedy,
        evidence={"name": timing.name, "size": timing.size, **evidence},
    )


def _wide_spread(timings: list[Timing]) -> Finding:
    worst = max(timings, key=lambda timing: spread(timing.samples))
    others = f" It is the worst of {len(timings)} that vary." if len(timings) > 1 else ""
    spreads = [{"name": t.name, "size": t.size, "spread": spread(t.samples)} for t in timings]
    return Finding(
        "unstable-timing",
        f"The time of {_subject(worst)} varies: the middle half of {len(worst.samples):,} samples "
        f"spans {spread(worst.samples):.0%} of the median.{others}",
        "Stop other work on the machine, or pin this process with `taskset`. Check that every "
        "call does the same work.",
        evidence={"spreads": spreads},
    )


def _busy_machine(timing: Timing) -> Finding:
    return Finding(
        "unstable-timing",
        f"The times may be too long: while {_subject(timing)} was timed, the calling thread waited "
        f"for a CPU for {timing.queued_share:.0%} of its time.",
        "Stop other work on the machine, and use no more threads than there are CPUs.",
        evidence={"name": timing.name, "size": timing.size, "queued_share": timing.queued_share},
    )


def _few_samples(timing: Timing) -> Finding:
    return Finding(
        "unstable-timing",
        f"There was time for {len(timing.samples)} samples of {_subject(timing)}, and a confidence "
        f"interval needs {FEWEST_SAMPLES}.",
        f"Raise the budget to {FEWEST_SAMPLES} times the slowest call, or time a smaller problem.",
        evidence={"name": timing.name, "size": timing.size, "samples": len(timing.samples)},
    )
