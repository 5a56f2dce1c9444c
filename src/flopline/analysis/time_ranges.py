"""How far a time from one run can be from what another run of the same code would give.

One run cannot measure the drift between runs, so that part is a fixed allowance. Disturbance only
adds time, so the allowance lies below the measured time.
"""

import math

from flopline.analysis.thread_time import queued_share
from flopline.profile.model import Profile
from flopline.profile.timings import Timing
from flopline.timing.statistics import Estimate, median_estimate

_Z = 2.576  # standard deviations for 99%
_RUN_DRIFT = 0.25
_UNKNOWN_LOAD_DRIFT = 1.0  # a profile with no samples does not say how busy the machine was
_TIMEIT_DRIFT = 0.15


def whole_run(profile: Profile, seconds: float) -> Estimate:
    """For a time read from a clock. A busy machine slows working time too, through the caches."""
    load = queued_share(profile)
    drift = _UNKNOWN_LOAD_DRIFT if load is None else _RUN_DRIFT + load
    return Estimate(seconds, seconds / (1 + drift), seconds)


def sampled(profile: Profile, estimate: Estimate, samples: int) -> Estimate:
    """Widens it for a time from that many samples, by the score interval of a Poisson count."""
    if not (samples and profile.sampling) or estimate.low is None or estimate.high is None:
        return Estimate(estimate.value, None, None)
    middle, reach = samples + _Z**2 / 2, _Z * math.sqrt(samples + _Z**2 / 4)
    # On a busy machine a tick's time can nearly all go to queueing, but a missed one's need not.
    tick = max(estimate.value / samples, profile.sampling.interval)
    high = estimate.high + (middle + reach - samples) * tick
    return Estimate(estimate.value, estimate.low * (middle - reach) / samples, high)


def repeated(timing: Timing) -> Estimate:
    """For `timeit`. The fastest sample is the one that other work disturbed least."""
    median = median_estimate(timing.samples)
    if median.low is None:
        return median
    load = timing.queued_share
    least = min(timing.samples) * (1 - load) / (1 + _TIMEIT_DRIFT + load)
    return Estimate(median.value, least, median.high)
