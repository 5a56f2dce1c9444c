"""Measures a device's ceilings with a few operations that its library's adapter supplies."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from flopline.profile.operations import Device

Run = Callable[[], object]
DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "tf32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
}
_LONG_ENOUGH = 0.02  # seconds of one run, beside which launching it is nothing
_REPEATS = 5
LARGEST_ARRAY = 256 << 20  # bytes; well past any cache
_LAUNCHES = 200
_MOST_IN_A_ROW = 20


@dataclass
class DeviceProbe:
    """How to load one device. Nothing but `wait` and `download` need wait for it."""

    label: str
    name: str
    memory: int  # the largest allocation
    precisions: list[str]
    upload: Callable[[Any], Any]
    download: Callable[[Any], object]
    wait: Callable[[Any], object]  # for a result, and all before it
    add_one: Callable[[Any], Run]  # reads and writes each float32 once
    arithmetic: Callable[[str, int], tuple[Run, int]]  # a run that grows with a size; its FLOPs


def _best_time(probe: DeviceProbe, run: Run, repeats: int = _REPEATS) -> float:
    """Short runs are launched several in a row, or launching and waiting would count too."""
    probe.wait(run())
    times, in_a_row = [], 1
    for _ in range(repeats):
        start = perf_counter()
        for _ in range(in_a_row):
            result = run()
        probe.wait(result)
        times.append((perf_counter() - start) / in_a_row)
        in_a_row = min(math.ceil(_LONG_ENOUGH / min(times)), _MOST_IN_A_ROW)
    return min(times)


def _peak_flops(probe: DeviceProbe, precision: str) -> float:
    for size in (256, 512, 1024, 2048, 4096, 8192):
        run, flops = probe.arithmetic(precision, size)
        if _best_time(probe, run, 1) > _LONG_ENOUGH or 8 * (2 * size) ** 2 > probe.memory:
            break
    return flops / _best_time(probe, run)


def measure(probe: DeviceProbe, library: str) -> Device:
    import numpy as np

    host = np.ones(min(LARGEST_ARRAY, probe.memory // 4) // 4, np.float32)
    array = probe.upload(host)
    part = host[: len(host) // 4]
    smaller = probe.upload(part)
    trivial = probe.add_one(probe.upload(host[:1]))
    return Device(
        probe.label,
        probe.name,
        library,
        peak_flops={each: _peak_flops(probe, each) for each in probe.precisions},
        bandwidth=2 * host.nbytes / _best_time(probe, probe.add_one(array)),
        to_device=part.nbytes / _best_time(probe, partial(probe.upload, part)),
        to_host=part.nbytes / _best_time(probe, partial(probe.download, smaller)),
        launch_seconds=_best_time(probe, lambda: [trivial() for _ in range(_LAUNCHES)][-1])
        / _LAUNCHES,
    )


def matrix_product(ones: Any, multiply: Any, precision: str, size: int) -> tuple[Run, int]:
    """`ones` takes a shape and a precision, and sets its library to multiply in that precision."""
    matrix = ones((size, size), precision)
    return partial(multiply, matrix, matrix), 2 * size**3
