"""Puts this machine's ceilings into profiles."""

import os

from flopline.capture.mpi import is_one_of_several
from flopline.errors import FloplineError
from flopline.hardware.ceiling_cache import cached_ceilings, ceilings_of, improved_if_cheap
from flopline.hardware.host import describe_host
from flopline.profile import store
from flopline.profile.hardware import Ceilings, Host
from flopline.profile.model import Profile

_VARIABLE = "FLOPLINE_CEILINGS"
# A target with less work than this has nothing to put on a roofline. Python's start has less.
_LEAST_FLOPS = 100_000
_LEAST_BYTES = 100_000_000


def machine_profile(*, refresh: bool) -> Profile:
    """The ceilings of the CPU and of any device, from the cache unless those were noisy."""
    from flopline.capture.device_ceilings import measure_devices

    host = describe_host()
    known = cached_ceilings(host)
    ceilings = ceilings_of(host, refresh=refresh or bool(known and known.noise))
    devices = measure_devices(fresh=refresh)
    return Profile(kind="machine", host=host, ceilings=ceilings, devices=devices)


def add_ceilings(profile: Profile, *, measure: bool = True) -> None:
    """Call once the target has ended. A failure costs the profile only its ceilings."""
    host = profile.host or describe_host()
    setting = os.environ.get(_VARIABLE, "")
    try:
        if setting not in ("", "cached"):
            profile.ceilings = _saved_ceilings(setting, host)
            return
        profile.ceilings = cached_ceilings(host)
        if setting or not measure or not _needs_ceilings(profile):
            return
        if not is_one_of_several(os.environ):
            known, seconds = profile.ceilings, profile.seconds or 0.0
            profile.ceilings = (
                improved_if_cheap(host, known, seconds) if known else ceilings_of(host)
            )
        elif not profile.ceilings:
            raise FloplineError(
                "one rank of an MPI job cannot measure them, with the others running; run "
                f"`flopline machine -o machine.flopline` first and set {_VARIABLE} to that file"
            )
    except (FloplineError, OSError) as error:
        profile.notes.append(f"There are no ceilings to compare with: {error}.")


def _saved_ceilings(path: str, host: Host) -> Ceilings:
    saved = store.load(path)
    if not saved.ceilings or not saved.host:
        raise FloplineError(f"{_VARIABLE} names {path}, which `flopline machine` did not write")
    if saved.host.cpu != host.cpu:
        raise FloplineError(f"{path} is from a {saved.host.cpu}, and this CPU is a {host.cpu}")
    return saved.ceilings


def _needs_ceilings(profile: Profile) -> bool:
    if profile.timings:
        return any(timing.work and timing.work.flops for timing in profile.timings.candidates)
    works = [count.work for count in profile.counts or []]
    return (
        sum(sum(work.flops.values()) for work in works) >= _LEAST_FLOPS
        or sum(work.bytes or 0 for work in works) >= _LEAST_BYTES
    )
