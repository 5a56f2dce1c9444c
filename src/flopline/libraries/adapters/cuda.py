"""The CUDA driver, which PyTorch, CuPy and Numba share: how to wait for it, and hooks for GPUs.

All three work in each GPU's primary context. Only a driver that the program has loaded is used,
and only contexts that it has started: making one takes a second and hundreds of megabytes.
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import closing, suppress
from ctypes import byref, c_float, c_int, c_uint, c_void_p
from time import monotonic_ns, perf_counter
from typing import Any

from flopline.errors import FloplineError
from flopline.libraries.adapter import Adapter
from flopline.libraries.hooks import Call, Elapsed, LibraryHooks
from flopline.libraries.waiting import WaitedDevice, Waiter
from flopline.profile.operations import HOST

_NOT_READY = 600  # CUDA_ERROR_NOT_READY
_DLPACK_CUDA = 2  # kDLCUDA
_DEFAULT_STREAM = None
_IDLE_WAIT_SECONDS = 1e-4  # more than it takes to synchronise an idle GPU


class _Gpu:
    """A primary context, which is the calling thread's current one inside `with`."""

    def __init__(self, driver: ctypes.CDLL, handle: c_int) -> None:
        self._driver, self._handle, self._context = driver, handle, c_void_p()
        self.call("cuDevicePrimaryCtxRetain", byref(self._context), handle)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), handle)
        self.device = WaitedDevice(name.value.decode(), is_cpu=False)
        self.start, self.stop = c_void_p(), c_void_p()
        with self:
            self.call("cuEventCreate", byref(self.start), 0)
            self.call("cuEventCreate", byref(self.stop), 0)

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise FloplineError(
                f"CUDA's {function} failed with error {status}, probably because of an earlier "
                "kernel. Run the code with CUDA_LAUNCH_BLOCKING=1 to see which."
            )

    def __enter__(self) -> None:
        self.call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *exception: object) -> None:
        self._driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def busy(self) -> bool:
        with self:
            return bool(self._driver.cuStreamQuery(_DEFAULT_STREAM) == _NOT_READY)

    def record(self, event: c_void_p) -> None:
        with self:
            self.call("cuEventRecord", event, _DEFAULT_STREAM)

    def elapsed(self) -> float:
        milliseconds = c_float()
        with self:
            self.call("cuEventSynchronize", self.stop)
            self.call("cuEventElapsedTime", byref(milliseconds), self.start, self.stop)
        return milliseconds.value / 1e3

    def release(self) -> None:
        self._driver.cuEventDestroy_v2(self.start)
        self._driver.cuEventDestroy_v2(self.stop)
        self._driver.cuDevicePrimaryCtxRelease_v2(self._handle)


class CudaWaiter(Waiter):
    def __init__(self, driver: ctypes.CDLL) -> None:
        super().__init__()
        self._driver = driver
        self._gpus: dict[int, _Gpu] = {}

    def refresh(self) -> None:
        count = c_int(0)
        self._driver.cuDeviceGetCount(byref(count))  # fails, leaving 0, until CUDA is initialised
        for ordinal in set(range(count.value)) - set(self._gpus):
            handle, active = c_int(), c_int(0)
            self._driver.cuDeviceGet(byref(handle), ordinal)
            self._driver.cuDevicePrimaryCtxGetState(handle, byref(c_uint()), byref(active))
            if active.value:
                self._gpus[ordinal] = _Gpu(self._driver, handle)
                self.undo.callback(self._gpus[ordinal].release)
        self.wait(None)

    def used(self, result: Any) -> WaitedDevice | None:
        for gpu in self._gpus.values():
            if gpu.busy():
                return gpu.device
        try:
            kind, ordinal = type(result).__dlpack_device__(result)
        except (AttributeError, BufferError, RuntimeError, ValueError):  # no array on one device
            return None
        holder = self._gpus.get(ordinal) if kind == _DLPACK_CUDA else None
        return holder.device if holder else None

    def wait(self, result: object) -> None:
        for gpu in self._gpus.values():
            with gpu:
                gpu.call("cuCtxSynchronize")

    def clock(self, call: Callable[[], object]) -> float | None:
        """The time between two events on the default stream, on the GPU that took longest."""
        for gpu in self._gpus.values():
            gpu.record(gpu.start)
        result = call()
        for gpu in self._gpus.values():
            gpu.record(gpu.stop)
        seconds = max(gpu.elapsed() for gpu in self._gpus.values())
        stopped = perf_counter()
        self.wait(result)
        # Work that goes on past the second event is on a stream that the events do not see.
        return seconds if perf_counter() - stopped < seconds + _IDLE_WAIT_SECONDS else None


class GpuHooks(LibraryHooks):
    """CUPTI times these operations where it can. Elsewhere, each is timed by waiting for it."""

    def synchronize(self, device: str) -> None:
        raise NotImplementedError

    def is_capturing(self) -> bool:
        """Launches are being recorded into a graph, so nothing runs and nothing may wait."""
        return False

    def can_wait(self) -> bool:
        return not self.is_capturing()

    def complete(self, call: Call) -> bool:
        if call.name == "setitem" and self._fills_a_slice(call):
            call.bytes = self.size(call.args[0][call.args[1]])  # of the slice that a scalar fills
        return super().complete(call)

    def _fills_a_slice(self, call: Call) -> bool:
        # Indexing a subclass again would run its own code.
        is_plain = len(call.operands) == 1 and type(call.args[0]) is self.array_types[0]
        return is_plain and _is_basic(call.args[1])

    def can_trace(self, call: Call) -> bool:
        return call.device != HOST

    def start_timing(self, call: Call) -> None:
        if call.device != HOST and call.clock == "host" and call.name != "wait" and self.can_wait():
            self.synchronize(call.device)

    def stop_timing(self, call: Call) -> None:
        if call.device == HOST or call.clock == "events":
            return
        call.clock = "waited"
        if call.is_view or call.name == "wait":
            return
        if call.compiled or self.is_capturing():
            call.timers = [Elapsed(None)]
        else:
            self.synchronize(call.device)
            call.timers = [Elapsed(monotonic_ns() - call.start - call.excluded_nanoseconds)]


def _is_basic(index: object) -> bool:
    """Whether indexing with it gives a view, and so costs nothing."""
    parts = index if isinstance(index, tuple) else (index,)
    return all(type(part) in (int, slice) or part is None or part is ... for part in parts)


def _loaded_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def is_initialised() -> bool:
    driver = _loaded_driver()
    return driver is not None and driver.cuDeviceGetCount(byref(c_int())) == 0


def current_device() -> str:
    """That of this thread's context. Before there is one, libraries choose the first."""
    number = c_int(0)
    if driver := _loaded_driver():
        driver.cuCtxGetDevice(byref(number))
    return f"cuda:{number.value}"


def wait_for_gpus() -> None:
    """A kernel's failure is left for the program to meet."""
    if driver := _loaded_driver():
        with suppress(FloplineError), closing(CudaWaiter(driver)) as waiter:
            waiter.refresh()


class CUDA(Adapter):
    name = "CUDA"

    def waiter(self) -> Waiter | None:
        driver = _loaded_driver()
        return CudaWaiter(driver) if driver else None
