"""Puts this machine's ceilings into profiles."""

import hashlib
import os
import platform
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import msgspec

from flopline.capture.mpi import is_one_of_several
from flopline.capture.startup_hook import helper_command
from flopline.errors import FloplineError
from flopline.hardware.ceiling_cache import cached_ceilings, ceilings_of, improved_if_cheap, priced
from flopline.hardware.device_probes import DTYPES, measure
from flopline.hardware.host import describe_host
from flopline.libraries.adapter import DeviceKind
from flopline.libraries.registry import ADAPTERS
from flopline.profile import cache, store
from flopline.profile.hardware import Ceilings, Host
from flopline.profile.model import Profile
from flopline.profile.operations import HOST, Devices
from flopline.profile.store import write_whole

_VARIABLE = "FLOPLINE_CEILINGS"
# A target with less work than this has nothing to put on a roofline. Python's start has less.
_LEAST_FLOPS = 100_000
_LEAST_BYTES = 100_000_000
_LEAST_TRACED = 50_000  # instructions in loops, as of several whole bursts


def machine_profile(*, refresh: bool) -> Profile:
    """The ceilings of the CPU and of any device, from the cache unless those were noisy."""
    host = describe_host()
    known = cached_ceilings(host)
    ceilings = priced(host, ceilings_of(host, refresh=refresh or bool(known and known.noise)))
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
        one_core = _ran_on_one_core(profile)
        profile.ceilings = cached_ceilings(host, one_core=one_core)
        if setting or not measure or not _needs_ceilings(profile):
            return
        if not is_one_of_several(os.environ):
            known, seconds = profile.ceilings, profile.seconds or 0.0
            profile.ceilings = (
                priced(host, improved_if_cheap(host, known, seconds))
                if known
                else ceilings_of(host, one_core=one_core)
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


def _ran_on_one_core(profile: Profile) -> bool:
    """Only the exact engine tells how many threads took part in each piece of work."""
    alone = len(profile.processes) <= 1 and not is_one_of_several(os.environ)
    known = profile.engine == "exact" and profile.counts is not None
    return alone and known and all(count.threads == 1 for count in profile.counts or ())


def _needs_ceilings(profile: Profile) -> bool:
    if profile.timings:
        return any(timing.work and timing.work.flops for timing in profile.timings.candidates)
    works = [count.work for count in profile.counts or []]
    return (
        sum(sum(work.flops.values()) for work in works) >= _LEAST_FLOPS
        or sum(trace.looping for trace in profile.traces) >= _LEAST_TRACED
        or sum(work.bytes or 0 for work in works) >= _LEAST_BYTES
    )


_ADAPTERS = {each.hooks.name: each for each in ADAPTERS if each.hooks and each.devices}
_CUDA_DRIVER = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's
_SELECTING_VARIABLES = ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "OCL_ICD_VENDORS", "POCL_DEVICES")
_NO_CUDA_LIBRARY = (
    "NVIDIA's driver is here, but no GPU was measured. That needs a visible GPU, and a CUDA build "
    "of PyTorch, CuPy or JAX."
)
_SHARE_THE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # or JAX takes most of its memory
_LONGEST = 180  # seconds for one library's devices


def measure_devices(
    *, fresh: bool = False, libraries: list[str] | None = None, python: str = sys.executable
) -> Devices:
    """The devices of `libraries`; by default every OpenCL and CUDA device that can be reached."""
    if libraries is None:
        parts = [_cuda_devices(fresh), *(_devices_of(name, fresh) for name in _installed("opencl"))]
    else:
        parts = [
            _devices_of(name, fresh, python, may_skip=True)
            for name in libraries
            if name in _ADAPTERS
        ]
    measured = [device for part in parts for device in part.measured]
    return Devices(measured, [note for part in parts for note in part.notes])


def _installed(kind: DeviceKind) -> list[str]:
    return [name for name, each in _ADAPTERS.items() if each.devices == kind and find_spec(name)]


def _cuda_devices(fresh: bool) -> Devices:
    """Through the first library that reaches them: an installed one may be built for CPUs only."""
    if not any(map(os.path.exists, _CUDA_DRIVER)):
        return Devices()
    notes = []
    for library in _installed("cuda"):
        found = _devices_of(library, fresh)
        if gpus := [device for device in found.measured if not device.label.startswith(HOST)]:
            return Devices(gpus, found.notes)
        notes += found.notes
    return Devices(notes=[*notes, _NO_CUDA_LIBRARY])


def _devices_of(
    library: str, fresh: bool, python: str = sys.executable, may_skip: bool = False
) -> Devices:
    cpus = len(os.sched_getaffinity(0))
    identity = [
        list(DTYPES),
        platform.node(),
        cpus,
        os.path.dirname(os.path.dirname(python)),
        *map(os.environ.get, _SELECTING_VARIABLES),
    ]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    path = cache.folder() / f"devices-{library}-{digest}.json"
    if not fresh:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=Devices)
        # The ranks of one job would all load the device at once, and cache too little.
        if may_skip and (os.environ.get("FLOPLINE_CEILINGS") or is_one_of_several(os.environ)):
            return Devices()
    devices = _measure(library, python)
    if devices.measured and not devices.notes:
        with suppress(OSError, FloplineError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, msgspec.json.encode(devices))
    return devices


def _measure(library: str, python: str) -> Devices:
    command = helper_command(python, __name__, library)
    try:
        probe = subprocess.run(
            command,
            env=os.environ | _SHARE_THE_GPU,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LONGEST,
            check=True,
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


def main(library: str) -> None:
    print("\n" + msgspec.json.encode(_measure_in_this_process(library)).decode())
