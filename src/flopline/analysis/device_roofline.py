"""What bounds an operation on its device: arithmetic, bandwidth or its launch."""

from dataclasses import dataclass
from typing import Literal

from flopline.profile.model import Profile
from flopline.profile.operations import HOST, NEVER_REPLAYED, Device, Operation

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
    if row.clock == "events" and not row.waits and row.host_seconds / row.calls > seconds:
        return Limit("launch")
    device = _device_of(profile, row)
    if device is None or not device.bandwidth:
        return Limit()
    moved = row.bytes * (2 if row.name == "copy" else 1)  # a copy's size is both read and written
    moving = moved / row.calls / device.bandwidth
    flops = row.replay.flops if row.replay else None
    is_double = any(shape.startswith(("float64", "complex128")) for shape in row.shapes)
    peak = device.peak_flops.get("f64" if is_double else "f32")
    computing = flops / row.calls / peak if flops is not None and peak else None
    launching = device.launch_seconds or 0.0
    if seconds < _LAUNCH_LIKE * launching or (
        computing is not None and max(moving, computing) < launching
    ):
        return Limit("launch")
    if computing is None:
        return Limit()
    fraction = max(computing, moving) / seconds
    # A time that was waited for includes the launch, so the launch cannot be the longer of the two.
    if row.clock == "waited" and row.host_seconds > row.seconds / 2 and fraction < _FAR_BELOW:
        return Limit("launch")
    return Limit("compute" if computing > moving else "bandwidth", fraction)


def flop_rate(row: Operation) -> float | None:
    """The replay's FLOPs over the device's time."""
    if not row.replay or row.replay.flops is None or not row.seconds or not row.calls:
        return None
    return row.replay.flops * (1 - row.untimed_calls / row.calls) / row.seconds
