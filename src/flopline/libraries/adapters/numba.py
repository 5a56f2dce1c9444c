"""Numba: its CUDA kernels, and LLVM, which compiles for the features that it is told of."""

import os
import sys
from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any

from flopline.instructions.sets import rank
from flopline.libraries.adapter import Adapter, Choices, Probe, Switch, by_table
from flopline.libraries.adapters.cuda import GpuHooks, current_device
from flopline.libraries.hooks import Call, Finisher
from flopline.libraries.on_import import Callback
from flopline.libraries.recipes import NotReplayable, Recipe
from flopline.profile.libraries import LoadedLibrary

# The LLVM features that turn each set on, and the set that is left without each.
_NEEDING = {
    "avx": ("avx", "f16c", "fma", "vpclmulqdq", "xop"),
    "avx2": ("avx2", "avxifma", "avxneconvert", "avxvnni", "vaes"),
    "avx512": ("avx512", "avx10"),
}
_WITHOUT = {"-avx": "sse", "-avx2": "avx", "-avx512f": "avx2"}


def newest_set(features: str, newest: str = "sse") -> str:
    """LLVM applies features in order, on top of the CPU's own, and each brings those it needs."""
    listed = features.split(",")
    if "+neon" in listed:
        return "sve" if "+sve" in listed else "neon"
    for feature in listed:
        if feature in _WITHOUT:
            newest = min(newest, _WITHOUT[feature], key=rank)
        for name, prefixes in _NEEDING.items():
            if feature.startswith("+") and feature[1:].startswith(prefixes):
                newest = max(newest, name, key=rank)
    return newest


def _limit_of_features(features: str, _: LoadedLibrary) -> str | None:
    newest = newest_set(features, "avx512")
    return None if newest == "avx512" else newest


def _limit_without_avx(value: str, library: LoadedLibrary) -> str | None:
    """It drops only the features named avx*. FMA then brings AVX back, and VAES brings AVX2."""
    return (library.selected or "avx2") if value.strip() == "0" else None


_CPU_FEATURES = Switch("NUMBA_CPU_FEATURES", _limit_of_features)
# Any other name leaves the host's features in force.
_CPU_NAME = Switch("NUMBA_CPU_NAME", by_table({"generic": "sse"}))
_CHOICES = {
    "sse": "+sse4.2,-avx",
    "avx": "+avx,-avx2,-fma",
    "avx2": "+avx2,+fma,-avx512f",
    "avx512": "+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512cd,-prefer-256-bit",
}


class NumbaHooks(GpuHooks):
    name = "numba"

    def install(self) -> dict[str, Callback]:
        return {
            "numba.core.dispatcher": self._hook_compiler,
            "numba.cuda.dispatcher": self._hook_kernels,
            "numba.cuda.cudadrv.devicearray": self._hook_transfers,
        }

    def _hook_compiler(self, module: ModuleType) -> None:
        """A jitted function calls this when it has no code for its arguments' types."""
        self.hook(module._DispatcherBase, "_compile_for_args", self._on_compile, always=True)

    def _hook_kernels(self, module: ModuleType) -> None:
        self.hook(module._LaunchConfiguration, "__call__", self._on_launch)
        self.hook(module.CUDADispatcher, "compile", self._on_compile, always=True)

    def _hook_transfers(self, module: ModuleType) -> None:
        self.array_types = (module.DeviceNDArrayBase,)
        for method, name in (("copy_to_device", "to_device"), ("copy_to_host", "to_host")):
            self.hook(module.DeviceNDArrayBase, method, partial(self._on_transfer, name))

    def _on_launch(self, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        # A kernel takes the arrays of any library.
        arrays = [
            each for each in args[1:] if getattr(each, "shape", ()) and hasattr(each, "nbytes")
        ]
        name = args[0].dispatcher.py_func.__name__
        call = Call(self, name, function, args[1:], kwargs, arrays, current_device(), kernel=True)
        return self.reporter.begin(call)

    def _on_transfer(self, name: str, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        call = self.new_call(name, function, args, kwargs)
        other = args[1] if len(args) > 1 else kwargs.get("ary")
        call.source = other if name == "to_device" else args[0]
        if isinstance(other, self.array_types):
            call.name = "copy"
        call.device, call.bytes = current_device(), self.size(args[0])
        call.waits = not (kwargs.get("stream") or any(args[2:3]))
        return self.reporter.begin(call)

    def _on_compile(self, _: Any, args: Any, kwargs: Any) -> Finisher:
        return self.reporter.compiling(self.name, args[0].py_func.__name__)

    def describe(self, array: Any) -> str:
        return super().describe(array).removeprefix("torch.")

    def synchronize(self, device: str) -> None:
        sys.modules["numba.cuda"].synchronize()

    def recipe(self, call: Call) -> Recipe:
        raise NotReplayable("a CUDA kernel has no CPU version to run")


class Numba(Adapter):
    name = "Numba"
    package = "numba"
    hooks = NumbaHooks
    files = r"/numba/_dispatcher[^/]*$"
    jit = True
    switches = (_CPU_FEATURES, _CPU_NAME, Switch("NUMBA_ENABLE_AVX", _limit_without_avx))
    thread_switch = "NUMBA_NUM_THREADS"
    widen = (
        "Numba did not vectorise this loop. A sum needs fastmath=True and a division "
        "error_model='numpy'; keep arrays contiguous, and calls and branches out of the loop."
    )
    probe = Probe(
        "numba",
        "import numpy\n"
        "a = numpy.ones(2048, 'i')\n"
        "@numba.njit\n"
        "def square(x):\n"
        "    for _ in range(1000):\n"
        "        for i in range(x.size): x[i] = x[i] * x[i] + 1",
        ("square(a)",),
    )

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        if registry := sys.modules.get("numba.core.registry"):
            library.configured_threads = sys.modules["numba"].config.NUMBA_NUM_THREADS
            _, cpu, features = registry.cpu_target.target_context.codegen().magic_tuple()
            library.kernel = cpu
            if features or os.uname().machine == "x86_64":
                llvm = sys.modules["llvmlite.binding"]
                is_host = cpu == llvm.get_host_cpu_name()
                own = newest_set(llvm.get_host_cpu_features().flatten()) if is_host else "sse"
                library.selected = newest_set(features, own)

    def choices(self, library: LoadedLibrary) -> Choices:
        return {name: {_CPU_FEATURES: features} for name, features in _CHOICES.items()}
