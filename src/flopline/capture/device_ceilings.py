"""The ceilings of this machine's compute devices, measured in a child process and cached.

The child is `python -m flopline.capture.device_ceilings LIBRARY`, and prints `Devices` as JSON.
"""

import hashlib
import os
import platform
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import msgspec

from flopline.errors import FloplineError
from flopline.hardware.device_probes import measure
from flopline.libraries.registry import ADAPTERS
from flopline.profile import cache
from flopline.profile.files import write_whole
from flopline.profile.operations import Devices

_ADAPTERS = {each.hooks.name: each for each in ADAPTERS if each.hooks and each.devices}
_CUDA_DRIVER = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's
_SELECTING_VARIABLES = ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "OCL_ICD_VENDORS", "POCL_DEVICES")
_LONGEST = 180  # seconds for one library's devices


def _installed_libraries() -> list[str]:
    has_gpu = any(map(os.path.exists, _CUDA_DRIVER))
    for_cuda = [name for name in ("cupy", "torch", "jax") if has_gpu and find_spec(name)]
    return for_cuda[:1] + (["pyopencl"] if find_spec("pyopencl") else [])


def measure_devices(*, fresh: bool = False, libraries: list[str] | None = None) -> Devices:
    """The devices of `libraries`; by default every OpenCL and CUDA device that can be reached."""
    devices = Devices()
    for library in _installed_libraries() if libraries is None else libraries:
        found = _devices_of(library, fresh, may_skip=libraries is not None)
        devices.measured += found.measured
        devices.notes += found.notes
    return devices


def _devices_of(library: str, fresh: bool, may_skip: bool) -> Devices:
    cpus = len(os.sched_getaffinity(0))
    identity = [platform.node(), cpus, sys.prefix, *map(os.environ.get, _SELECTING_VARIABLES)]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    path = cache.folder() / f"devices-{library}-{digest}.json"
    if not fresh:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=Devices)
        if may_skip and os.environ.get("FLOPLINE_CEILINGS"):
            return Devices()
    devices = _measure(library)
    if devices.measured and not devices.notes:
        with suppress(OSError, FloplineError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, msgspec.json.encode(devices))
    return devices


def _measure(library: str) -> Devices:
    command = [sys.executable, "-P", "-m", __name__, library]
    try:
        probe = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LONGEST, check=True
        )
        return msgspec.json.decode(probe.stdout.splitlines()[-1], type=Devices)
    except subprocess.TimeoutExpired:
        reason = f"it took more than {_LONGEST} s"
    except (subprocess.CalledProcessError, msgspec.DecodeError):
        reason = "the measuring process crashed"
    return Devices(notes=[f"The devices of {library} were not measured: {reason}."])


def _measure_in_this_process(library: str) -> Devices:
    devices = Devices()
    try:
        for probe in _ADAPTERS[library].device_probes():
            devices.measured.append(measure(probe, library))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:160]
        devices.notes.append(f"A device of {library} was not measured: {reason}")
    return devices


if __name__ == "__main__":
    print("\n" + msgspec.json.encode(_measure_in_this_process(sys.argv[1])).decode())
