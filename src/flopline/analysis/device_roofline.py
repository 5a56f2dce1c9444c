"""What bounds an operation on its device: arithmetic, bandwidth or its launch."""

from dataclasses import dataclass
from typing import Literal

from flopline.profile.model import Profile
from flopline.profile.operations import HOST, NEVER_REPLAYED, PRECISIONS, Device, Operation

Bound = Literal["compute", "bandwidth", "launch"]

_FAR_BELOW = 0.1  # of a ceiling
_LAUNCH_LIKE = 3  # a call within this many empty launches' time is mostly launch


def _device_of(profile: Profile, row: Operation) -> Device | None:
    measured = profile.devices.measured if profile.devices else []
    same = [device for device in measured if device.label == row.device]
    return min(same, key=lambda device: device.library != row.library, default=None)


@dataclass(frozen=True)
class Limit:
    bound: Bound | None = None
    fraction: float | None = None  # of the ceiling that binds it


def limit_of(profile: Profile, row: Operation) -> Limit:
    """From the least time that its FLOPs, bytes and launch would each take."""
    timed_calls = row.calls - row.untimed_calls
    if row.device == HOST or row.name in NEVER_REPLAYED or not row.seconds or timed_calls <= 0:
        return Limit()
    seconds = row.seconds / timed_calls
    # A first call also loads the kernel and allocates memory, so the quickest launch decides.
    launch = row.quickest_launch or row.host_seconds / row.calls
    if row.clock == "events" and not row.waits and row.calls > 1 and launch > seconds:
        return Limit("launch")
    device = _device_of(profile, row)
    if device is None or not device.bandwidth:
        return Limit()
    launching = device.launch_seconds or 0.0
    # A time that was waited for includes the launch, and one by the device's clock does not.
    if seconds < (_LAUNCH_LIKE if row.clock == "waited" else 1) * launching:
        return Limit("launch")
    flops, peak = flops_of(row), _peak(device, row)
    if flops is None or peak is None or row.bytes is None:
        return Limit()
    moved = row.bytes * (2 if row.name == "copy" else 1)  # a copy's size is both read and written
    moving, computing = moved / row.calls / device.bandwidth, flops / row.calls / peak
    fraction = max(computing, moving) / seconds
    mostly_launch = row.host_seconds > row.seconds / 2 and fraction < _FAR_BELOW
    is_tiny = max(moving, computing) < launching and seconds < _LAUNCH_LIKE * launching
    if is_tiny or (row.clock == "waited" and mostly_launch):
        return Limit("launch")
    return Limit("compute" if computing > moving else "bandwidth", fraction)


def _peak(device: Device, row: Operation) -> float | None:
    """The FLOP/s that the device reaches in the precision of this operation."""
    if row.formula_flops is not None:
        return device.peak_flops.get(row.precision or "")
    precisions = [PRECISIONS.get(shape.partition("[")[0]) for shape in row.shapes]
    widest = "f64" if "f64" in precisions else next(filter(None, precisions), "f32")
    peak = device.peak_flops.get(widest)
    if widest == "f32" and peak and (flop_rate(row) or 0) > peak:  # only TF32 can do that
        return device.peak_flops.get("tf32", peak)
    return peak


def flops_of(row: Operation) -> int | None:
    """By formula where there is one: the replay on the CPU may use another algorithm."""
    if row.formula_flops is not None:
        return row.formula_flops
    return row.replay.flops if row.replay else None


def flop_rate(row: Operation) -> float | None:
    flops = flops_of(row)
    if flops is None or not row.seconds or not row.calls:
        return None
    return flops * (1 - row.untimed_calls / row.calls) / row.seconds
