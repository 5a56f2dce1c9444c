"""The device time of every CUDA kernel, copy and fill, from CUPTI's activity records.

CUPTI is NVIDIA's tracing library. It works for any library and needs no privileges. Each operation
opens a numbered ticket on its thread, and native/numpy_hooks/cupti.c notes which ticket was open at
each launch. The record of a launch arrives later, and finds its operation through the ticket.
"""

import ctypes
import os
import re
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache
from glob import glob
from typing import NamedTuple

from flopline._native import numpy_hooks as native
from flopline.instructions.symbols import demangle
from flopline.libraries.adapters.cuda import wait_for_gpus

IGNORED = 1  # the ticket of launches that are not to be reported; as in cupti.c

# From cupti_activity.h and cupti_callbacks.h. New versions of a record add fields at its end.
_COPY, _FILL, _KERNEL, _OVERHEAD, _PEER_COPY = _KINDS = (1, 2, 10, 17, 22)
_KERNEL_RECORD = struct.Struct("16xQQ8xI48xI8xQ")  # start, end, device, correlation, name
_COPY_RECORD = struct.Struct("4xB3xQQQI8xI")  # direction, bytes, start, end, device, correlation
_PEER_COPY_RECORD = struct.Struct("4xB3xQQQI24xI")
_STALL_RECORD = struct.Struct("24xQQI")  # start, end, correlation
_QUEUE_FULL = 6 << 16  # the kind of overhead in which a launch waits for room in the GPU's queue
_DIRECTIONS = {1: "to_device", 2: "to_host", 3: "to_device", 4: "to_host"}
_DRIVER_API = 1
_MOST_DRIVER_FUNCTIONS = 2000
_FOLLOWED = re.compile(rb"cu(Launch(?!Host)|GraphLaunch|Memcpy|Memset|\w+Synchronize)")


class CannotTrace(Exception):
    """Its message says why."""


class Activity(NamedTuple):
    """One kernel, copy or fill that has run."""

    ticket: int
    name: str
    device: int
    bytes: int | None  # unknown for a kernel
    nanoseconds: int
    launch_nanoseconds: int  # in the driver's call that launched it


class Stall(NamedTuple):
    """The time for which a launch was blocked by earlier work."""

    ticket: int
    nanoseconds: int


class CudaTrace:
    """Traces until `close`.

    When a call on the main thread has reached CUDA outside any operation, `on_unhooked` gets its
    ticket and the nanoseconds that it waited for the GPU, while its line is still the current one.
    """

    def __init__(self, on_unhooked: Callable[[int, int], object]) -> None:
        self._cupti = cupti = _load_cupti()
        callbacks = native.cupti_callbacks(on_unhooked, threading.main_thread().ident or 0)
        on_driver_call, give_buffer, keep_buffer = map(c_void_p, callbacks)
        self._subscriber = c_void_p()
        self._check(cupti.cuptiSubscribe(byref(self._subscriber), on_driver_call, None))
        try:
            self._check(cupti.cuptiActivityRegisterCallbacks(give_buffer, keep_buffer))
            for kind in _KINDS:
                self._check(cupti.cuptiActivityEnable(kind))
        except CannotTrace:
            self._detach()
            raise
        name = c_char_p()
        for number in range(_MOST_DRIVER_FUNCTIONS):
            failed = cupti.cuptiGetCallbackName(_DRIVER_API, number, byref(name))
            if not failed and _FOLLOWED.match(name.value or b""):
                cupti.cuptiEnableCallback(1, self._subscriber, _DRIVER_API, number)

    def _check(self, status: int) -> None:
        if status:
            text = c_char_p()
            self._cupti.cuptiGetResultString(status, byref(text))
            raise CannotTrace(f"it answered {(text.value or b'with an error').decode()}")

    def close(self) -> None:
        """Waits for the work that is under way. `read` then gives the last records."""
        wait_for_gpus()
        self._detach()

    def _detach(self) -> None:
        for kind in _KINDS:
            self._cupti.cuptiActivityDisable(kind)
        self._cupti.cuptiActivityFlushAll(1)  # even buffers with unfinished records
        self._cupti.cuptiUnsubscribe(self._subscriber)
        native.cupti_callbacks(None, 0)

    def flush(self) -> None:
        """Makes finished records ready. Otherwise CUPTI keeps them until their buffer is full."""
        self._cupti.cuptiActivityFlushAll(0)

    def read(self) -> Iterator[Activity | Stall]:
        """The records that have become ready. It does not wait for the GPU."""
        next_record = self._cupti.cuptiActivityGetNextRecord
        for buffer in native.take_cupti_buffers():
            address = ctypes.cast(c_char_p(buffer), c_void_p).value or 0
            size, record = c_size_t(len(buffer)), c_void_p()
            while next_record(buffer, size, byref(record)) == 0:
                if found := decode(buffer, (record.value or 0) - address):
                    yield found


def decode(buffer: bytes, offset: int) -> Activity | Stall | None:
    kind, size = buffer[offset], None
    if kind == _OVERHEAD:
        if struct.unpack_from("4xI", buffer, offset)[0] != _QUEUE_FULL:
            return None
        start, end, correlation = _STALL_RECORD.unpack_from(buffer, offset)
        return Stall(native.find_launch(correlation)[0], end - start)
    if kind == _KERNEL:
        start, end, device, correlation, symbol = _KERNEL_RECORD.unpack_from(buffer, offset)
        name = kernel_name(ctypes.string_at(symbol)) if symbol else "kernel"
    elif kind in (_COPY, _FILL, _PEER_COPY):
        layout = _PEER_COPY_RECORD if kind == _PEER_COPY else _COPY_RECORD
        direction, size, start, end, device, correlation = layout.unpack_from(buffer, offset)
        name = "fill" if kind == _FILL else _DIRECTIONS.get(direction, "copy")
    else:
        return None
    if not 0 < start <= end:  # it never finished
        return None
    ticket, launch_nanoseconds = native.find_launch(correlation)
    return Activity(ticket, name, device, size, end - start, launch_nanoseconds)


@cache
def kernel_name(symbol: bytes) -> str:
    """Without its return type, template arguments and parameters, which can run to pages."""
    name = demangle(symbol.decode(errors="replace")).replace("(anonymous namespace)::", "")
    return re.split(r"(?<=\w)[<(]", name.removeprefix("void "))[0]


def _load_cupti() -> ctypes.CDLL:
    """The copy that the program has loaded; else that of NVIDIA's wheel; else the toolkit's."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = re.findall(r"/.*/libcupti[-.].*", maps.read())
    folders = [
        *(f"{folder}/nvidia/*/lib" for folder in sys.path if folder.endswith("-packages")),
        f"{sys.prefix}/lib",
        f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/extras/CUPTI/lib64",
        f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/lib64",
    ]
    paths += [path for folder in folders for path in glob(f"{folder}/libcupti.so.*")]
    if not paths:
        raise CannotTrace("it is not installed; `pip install nvidia-cuda-cupti` brings it")
    try:
        return ctypes.CDLL(paths[0])
    except OSError as error:
        raise CannotTrace(str(error)) from None
