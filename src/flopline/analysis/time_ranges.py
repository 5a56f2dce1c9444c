"""The range in which a time may lie on another run, which decides whether a diff is real."""

import math

from flopline.analysis import Analysis
from flopline.profile.model import Profile
from flopline.profile.timings import Timing
from flopline.timing.statistics import Estimate, median_estimate

_Z = 2.576  # standard deviations for 99%
_RUN_DRIFT = 0.25
_UNKNOWN_LOAD_DRIFT = 1.0  # a profile with no samples does not say how busy the machine was
_TIMEIT_DRIFT = 0.15


def whole_run(analysis: Analysis, seconds: float) -> Estimate:
    """For a time read from a clock. A busy machine slows working time too, through the caches."""
    load = analysis.queued_share
    drift = _UNKNOWN_LOAD_DRIFT if load is None else _RUN_DRIFT + load
    return Estimate(seconds, seconds / (1 + drift), seconds)


def sampled(profile: Profile, estimate: Estimate, samples: float) -> Estimate:
    """Widens it for a time from that many samples, by the score interval of a Poisson count."""
    if not (samples and profile.sampling) or estimate.low is None or estimate.high is None:
        return Estimate(estimate.value, None, None)
    middle, reach = samples + _Z**2 / 2, _Z * math.sqrt(samples + _Z**2 / 4)
    # On a busy machine a tick's time can nearly all go to queueing, but a missed one's need not.
    tick = max(estimate.value / samples, profile.sampling.interval)
    high = estimate.high + (middle + reach - samples) * tick
    return Estimate(estimate.value, estimate.low * (middle - reach) / samples, high)


def of_samples(analysis: Analysis, seconds: float, samples: float) -> tuple[float, float]:
    """The least and the most that a sampled time may be, even if no sample fell in it."""
    assert analysis.profile.sampling
    if not (seconds and samples):
        return 0.0, seconds + _Z**2 * analysis.profile.sampling.interval
    _, low, high = sampled(analysis.profile, whole_run(analysis, seconds), samples)
    assert low is not None and high is not None
    return low, high


def repeated(timing: Timing) -> Estimate:
    """For `timeit`. The fastest sample is the one that other work disturbed least."""
    median = median_estimate(timing.samples)
    if median.low is None:
        return median
    load = timing.queued_share
    least = min(timing.samples) * (1 - load) / (1 + _TIMEIT_DRIFT + load)
    return Estimate(median.value, least, median.high)
