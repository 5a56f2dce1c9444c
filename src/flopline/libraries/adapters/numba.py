"""Numba: its CUDA kernels, and LLVM, which compiles for the features that it is told of."""

import os
import sys
from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any

from flopline.libraries.adapter import Adapter, Choices, Probe, Switch, by_table
from flopline.libraries.adapters.cuda import GpuHooks, current_device
from flopline.libraries.hooks import Call, Finisher
from flopline.libraries.on_import import Callback
from flopline.libraries.recipes import NotReplayable, Recipe
from flopline.profile.libraries import LoadedLibrary

# LLVM's name for each set, oldest first.
_FEATURES = {"avx": "avx", "avx2": "avx2", "avx512f": "avx512"}


def _newest_in(features: str) -> str:
    """A feature turns on those that it needs, and turning one off takes those that need it."""
    listed = features.split(",")
    if "+neon" in listed:
        return "sve" if "+sve" in listed else "neon"
    newest = "sse"
    for feature, name in _FEATURES.items():
        if f"-{feature}" in listed:
            break
        if f"+{feature}" in listed:
            newest = name
    return newest


_CPU_FEATURES = Switch("NUMBA_CPU_FEATURES", lambda value, _: _newest_in(value))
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
            "numba.cuda.dispatcher": self._hook_kernels,
            "numba.cuda.cudadrv.devicearray": self._hook_transfers,
        }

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
    switches = (_CPU_FEATURES, _CPU_NAME, Switch("NUMBA_ENABLE_AVX", by_table({"0": "sse"})))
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
                library.selected = _newest_in(features)

    def choices(self, library: LoadedLibrary) -> Choices:
        return {name: {_CPU_FEATURES: features} for name, features in _CHOICES.items()}
