"""The memory behind an array of any library, found without importing one."""

import ctypes
import sys
import zlib
from typing import Any, NamedTuple

_SAMPLE_ITEMS = 4096
_SLICES, _SLICE_BYTES = 16, 8192  # of an OpenCL buffer


class Extent(NamedTuple):
    address: int  # of the whole allocation; for an OpenCL buffer, its handle
    size: int  # of the whole allocation
    used: int  # the bytes that this array covers
    is_view: bool


def is_a(value: object, module: str, name: str) -> bool:
    """Unlike `isinstance`, this runs none of the value's own code."""
    kind = vars(sys.modules[module]).get(name) if sys.modules.get(module) else None
    return isinstance(kind, type) and issubclass(type(value), kind)


def extent_of(value: Any) -> Extent | None:
    if is_a(value, "numpy", "ndarray"):
        base = value
        while is_a(base.base, "numpy", "ndarray"):
            base = base.base
        address = base.__array_interface__["data"][0]
        return Extent(address, base.nbytes, value.nbytes, base is not value)
    if is_a(value, "torch", "Tensor"):
        try:
            storage, used = value.untyped_storage(), value.nbytes
            return Extent(storage.data_ptr(), storage.nbytes(), used, used < storage.nbytes())
        except (RuntimeError, NotImplementedError):  # sparse, nested and traced tensors have none
            return None
    if is_a(value, "cupy", "ndarray"):
        base = value if value.base is None else value.base
        return Extent(base.data.ptr, base.nbytes, value.nbytes, base is not value)
    if is_a(value, "pyopencl.array", "Array") and (whole := extent_of(value.base_data)):
        return whole._replace(used=value.nbytes, is_view=value.nbytes < whole.size)
    if is_a(value, "pyopencl", "MemoryObjectHolder"):
        return Extent(value.int_ptr, value.size, value.size, False)
    return None


def sample_of(value: Any, queue: Any = None) -> bytes | None:
    """Evenly spread parts of the contents. For a device's memory this waits for the device."""
    if is_a(value, "pyopencl.array", "Array"):
        value, queue = value.base_data, queue or value.queue
    if is_a(value, "pyopencl", "MemoryObjectHolder"):
        return _sample_of_opencl(value, queue) if queue is not None else None
    if is_a(value, "numpy", "ndarray"):
        return bytes(value.flat[:: _step(value.size)].tobytes())
    if is_a(value, "cupy", "ndarray") and value.flags.c_contiguous:
        return bytes(value.ravel()[:: _step(value.size)].get().tobytes())
    if is_a(value, "torch", "Tensor") and extent_of(value) and value.is_contiguous():
        return repr(value.detach().view(-1)[:: _step(value.numel())].tolist()).encode()
    return None


def checksum_of(value: Any) -> int | None:
    """Of all the contents of an array or buffer on the host."""
    if is_a(value, "numpy", "ndarray"):
        return zlib.crc32(value.tobytes())
    if is_a(value, "torch", "Tensor"):
        if not (value.is_cpu and extent_of(value) and value.is_contiguous()):
            return None
        return zlib.crc32(ctypes.string_at(value.data_ptr(), value.nbytes))
    return zlib.crc32(value) if type(value) in (bytes, bytearray) else None


def _step(items: int) -> int:
    """Odd, so that it does not run down one column of a grid whose side is a power of two."""
    return (items // _SAMPLE_ITEMS) | 1


def _sample_of_opencl(buffer: Any, queue: Any) -> bytes | None:
    opencl = sys.modules["pyopencl"]
    whole = buffer.size <= _SLICES * _SLICE_BYTES
    last_start = buffer.size - _SLICE_BYTES
    starts = [0] if whole else [last_start * each // (_SLICES - 1) for each in range(_SLICES)]
    parts = [bytearray(buffer.size if whole else _SLICE_BYTES) for _ in starts]
    try:
        queue.finish()  # it may run commands out of order
        for start, part in zip(starts, parts, strict=True):
            opencl.enqueue_copy(queue, part, buffer, src_offset=start)
    except (
        opencl.Error,
        TypeError,
        ValueError,
    ):  # an image, or a buffer that the host may not read
        return None
    return b"".join(parts)
