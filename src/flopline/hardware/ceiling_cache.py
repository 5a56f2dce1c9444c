"""Keeps the best ceilings seen in the cache folder, by CPU model and CPU allowance."""

import fcntl
import hashlib
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from flopline.errors import FloplineError
from flopline.hardware.host import cpu_fields
from flopline.profile import cache
from flopline.profile.hardware import Ceilings, Host, Limits
from flopline.profile.store import write_whole

_VERSION = 1  # of the file's form and of the method; each version has its own files
_CHEAP = 0.1  # of a run's time
_MOST_MEASUREMENTS = 20  # a machine that is still noisy then is always so
_AGREEMENT = 0.9


def cached_ceilings(host: Host, *, one_core: bool = False) -> Ceilings | None:
    """`one_core` says that those of one core will do."""
    try:
        known = msgspec.json.decode(_path(host).read_bytes(), type=Ceilings)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    return known if one_core or not known.one_core_only else None


def ceilings_of(host: Host, *, refresh: bool = False, one_core: bool = False) -> Ceilings:
    """The cached ceilings, or else new ones. Noisy new ones only raise those that are cached."""
    if not refresh and (known := cached_ceilings(host, one_core=one_core)):
        return known
    from flopline.hardware.measure import measure_ceilings

    with _lock():
        known = cached_ceilings(host, one_core=one_core)
        if known and not refresh:
            return known  # from the process that held the lock
        new = with_prices(host, measure_ceilings(host, one_core=one_core))
        return _keep(host, best_of(known, new) if known and new.noise else new)


def with_prices(host: Host, ceilings: Ceilings) -> Ceilings:
    from flopline.hardware.prices import measure_prices

    return replace(_with_products(host, ceilings), prices=measure_prices(host))


def priced(host: Host, known: Ceilings) -> Ceilings:
    """Adds prices, and the peaks of int8 and tiles, to cached ceilings from before they had any."""
    if known.prices:
        return known
    with _lock():
        return _keep(host, with_prices(host, known))


def _with_products(host: Host, known: Ceilings) -> Ceilings:
    from flopline.hardware.measure import measure_products

    teams = known.one_core, known.all_cores
    for limits in teams if not known.one_core.peak_integer_operations else ():
        peaks = measure_products(host, limits.threads)
        limits.peak_integer_operations = peaks.pop("int8", {})
        for precision, rates in peaks.items():
            limits.peak_flops.setdefault(precision, {}).update(rates)
    return known


def improved_if_cheap(host: Host, known: Ceilings, run_seconds: float) -> Ceilings:
    """Adds one round of the kernels to noisy ceilings, if that adds little to the run's time."""
    cost = known.measuring_seconds or math.inf
    if not known.noise or cost > _CHEAP * run_seconds or known.measurements >= _MOST_MEASUREMENTS:
        return known
    from flopline.hardware.measure import measure_ceilings

    with _lock():
        known = cached_ceilings(host, one_core=known.one_core_only) or known
        return _keep(host, best_of(known, measure_ceilings(host, 1, one_core=known.one_core_only)))


def best_of(old: Ceilings, new: Ceilings) -> Ceilings:
    """Other work only lowers a rate, so the higher one of each is nearer to the truth.

    The doubt is gone once an undisturbed measurement comes close to the best.
    """
    one_core = _best_limits(old.one_core, new.one_core)
    all_cores = _best_limits(old.all_cores, new.all_cores)
    best = _rates(one_core) | _rates(all_cores)
    agreements = [
        median(
            rate / best.get(key, rate)
            for key, rate in (_rates(each.one_core) | _rates(each.all_cores)).items()
        )
        for each in (old, new)
    ]
    confirmed = not new.noise and min(agreements) >= _AGREEMENT
    noise = None if confirmed else old.noise and (new.noise or old.noise)
    measurements = old.measurements + new.measurements
    best_so_far = replace(new, one_core=one_core, all_cores=all_cores, noise=noise)
    return replace(best_so_far, measurements=measurements, prices=new.prices or old.prices)


def _best_limits(old: Limits, new: Limits) -> Limits:
    def best(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
        return {key: max(first.get(key, 0), second.get(key, 0)) for key in first | second}

    peaks = {
        precision: best(old.peak_flops.get(precision, {}), rates)
        for precision, rates in new.peak_flops.items()
    }
    return Limits(
        new.threads,
        peaks,
        best(old.bandwidth, new.bandwidth),
        best(old.reading, new.reading),
        best(old.updating, new.updating),
        best(old.peak_integer_operations, new.peak_integer_operations),
    )


def _rates(limits: Limits) -> dict[tuple[int, str, str], float]:
    tables = {**limits.peak_flops, "triad": limits.bandwidth}
    return {
        (limits.threads, name, key): rate
        for name, rates in tables.items()
        for key, rate in rates.items()
    }


def _keep(host: Host, ceilings: Ceilings) -> Ceilings:
    with suppress(FloplineError):  # a read-only home
        write_whole(_path(host), msgspec.json.encode(ceilings))
    return ceilings


def _path(host: Host) -> Path:
    # A VM may give several generations of CPU one name.
    fields = cpu_fields()
    model = [fields.get(name) for name in ("cpu family", "model", "stepping", "cache size")]
    key = hashlib.sha256(msgspec.json.encode([host, model])).hexdigest()[:16]
    return cache.folder() / f"ceilings-v{_VERSION}-{key}.json"


@contextmanager
def _lock() -> Iterator[None]:
    """Two measurements at once would spoil each other. Where no lock can be had, go without."""
    with ExitStack() as stack:
        with suppress(OSError):
            cache.folder().mkdir(parents=True, exist_ok=True)
            # The nodes of a cluster may share the folder.
            path = cache.folder() / f"ceilings-{os.uname().nodename}.lock"
            file = stack.enter_context(open(path, "a"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("flopline: waiting for another process to measure ceilings", file=sys.stderr)
                fcntl.flock(file, fcntl.LOCK_EX)
        yield
