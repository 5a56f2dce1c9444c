"""Runs the compiled kernels on some threads at once. Mirrors native/kernels/kernels.h."""

import ctypes
import mmap
import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count, takewhile

from flopline._native import library_path
from flopline.errors import FloplineError
from flopline.hardware.host import sve_bits

BLOCK = 32  # array lengths, in doubles, are multiples of this
_MOST_STAMPS = 4096


class Job(ctypes.Structure):
    _fields_ = (
        ("a", ctypes.c_void_p),
        ("b", ctypes.c_void_p),
        ("c", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("chunk", ctypes.c_size_t),
        ("cursor", ctypes.c_size_t),
        ("repeats", ctypes.c_size_t),
        ("factor", ctypes.c_double),
    )


class Kernel(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("set", ctypes.c_char_p),
        ("flag", ctypes.c_char_p),
        ("units", ctypes.c_size_t),
        ("run", ctypes.CFUNCTYPE(ctypes.c_double, ctypes.POINTER(Job))),
    )


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(library_path("kernels")))
    except OSError as error:
        raise FloplineError(
            f"the kernels that measure ceilings did not load ({error}); reinstall flopline"
        ) from error
    library.flopline_stamp.restype = ctypes.c_size_t
    return library


def best_kernels(table: str, sets: Collection[str], flags: Collection[str]) -> dict[str, Kernel]:
    """The best kernel of each name, in one of the header's tables, that such a CPU can run."""
    rows = ctypes.pointer(Kernel.in_dll(_library(), f"flopline_{table}"))
    usable = (
        _at_its_length(kernel)
        for kernel in takewhile(lambda row: row.name, (rows[index] for index in count()))
        if kernel.set.decode() in sets and kernel.flag.decode() in ("", *flags)
        if kernel.set != b"amx" or _may_use_tiles()
    )
    return {kernel.name.decode(): kernel for kernel in usable}


def _at_its_length(kernel: Kernel) -> Kernel:
    if not kernel.name.endswith(b"/sve"):
        return kernel
    bits, sized = sve_bits() or 128, Kernel.from_buffer_copy(kernel)
    sized.name = kernel.name.removesuffix(b"sve") + b"%d" % bits
    sized.units *= 1 if kernel.name.startswith((b"divide", b"root")) else bits // 128
    return sized


@cache
def _may_use_tiles() -> bool:
    """Linux kills a process that uses them without asking. It can refuse, and exec forgets."""
    arch_prctl, request_permission, tile_data = map(ctypes.c_long, (158, 0x1023, 18))
    return bool(ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data) == 0)


def stamp(kernel: Kernel, job: Job, seconds: float) -> list[float]:
    """Runs the kernel for that long, without the GIL. Gives the start and each call's end."""
    stamps = (ctypes.c_double * _MOST_STAMPS)()
    written = _library().flopline_stamp(
        ctypes.byref(kernel),
        ctypes.byref(job),
        ctypes.c_double(seconds),
        stamps,
        ctypes.c_size_t(_MOST_STAMPS),
    )
    return list(stamps[:written])


def fill(address: int, length: int) -> None:
    _library().flopline_fill(ctypes.c_void_p(address), ctypes.c_size_t(length))


_ARITHMETIC_REPEATS = 40_000  # a call then takes about 0.1 ms
_CALL_BYTES = 2**21  # and so does a call that streams this much
_PAGE = 4096


@dataclass
class KernelRun:
    """One kernel on one working set for a short time."""

    name: str
    kernel: Kernel
    seconds: float
    level: str | None = None  # None for arithmetic
    working_set: int = 0  # bytes of each thread
    stamps: list[list[float]] = field(default_factory=list)  # by thread
    cpu_seconds: list[float] = field(default_factory=list)

    def job(self, address: int) -> Job:
        if not self.working_set:
            return Job(repeats=_ARITHMETIC_REPEATS)
        chunk = min(self.working_set, _CALL_BYTES) // 24 // BLOCK * BLOCK
        length = self.working_set // 24 // chunk * chunk
        # Arrays a whole number of pages apart would make loads seem to depend on stores.
        stride = -(-8 * length // _PAGE) * _PAGE + 5 * 256
        arrays = (address, address + stride, address + 2 * stride)
        return Job(*arrays, length, chunk, repeats=_CALL_BYTES // (24 * chunk))

    @property
    def units_per_call(self) -> int:
        job = self.job(0)
        return int(self.kernel.units * job.repeats * (job.chunk or 1))


def run_on_threads(
    runs: list[KernelRun], cpus: list[int | None], advance: Callable[[], None]
) -> None:
    """One thread for each of `cpus`, where None leaves the choice to Linux."""
    barrier = threading.Barrier(len(cpus), advance)

    def work(cpu: int | None) -> None:
        try:
            _work(runs, cpu, barrier)
        except threading.BrokenBarrierError:
            pass  # another thread has the reason
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(cpus)) as pool:
        try:
            list(pool.map(work, cpus))
        finally:
            barrier.abort()  # so that Ctrl-C does not wait for the remaining runs


def _work(runs: list[KernelRun], cpu: int | None, barrier: threading.Barrier) -> None:
    if cpu is not None:
        os.sched_setaffinity(0, {cpu})  # 0 is this thread alone
    size = max(run.working_set for run in runs) + 8 * _PAGE
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        with suppress(OSError):  # NumPy asks for huge pages too; a kernel may lack them
            memory.madvise(mmap.MADV_HUGEPAGE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        fill(address, size // 8)  # the first touch puts the pages near this CPU
        # Runs of one size share a cursor, so none starts on what the last left in the caches.
        jobs = {run.working_set: run.job(address) for run in runs}
        for run in runs:
            barrier.wait()
            before = time.thread_time()
            run.stamps.append(stamp(run.kernel, jobs[run.working_set], run.seconds))
            run.cpu_seconds.append(time.thread_time() - before)
