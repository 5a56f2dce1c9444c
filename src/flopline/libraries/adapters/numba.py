"""Numba, which compiles through LLVM for the features that it is told the CPU has."""

import os
import sys
from collections.abc import Mapping

from flopline.libraries.adapter import Adapter, Choices, Probe, Switch, by_table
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


class Numba(Adapter):
    name = "Numba"
    package = "numba"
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
