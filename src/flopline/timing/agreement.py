"""Tells whether two candidates computed the same thing, whichever library holds their results."""

import cmath
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

# How to copy an array to the host, by the package of its class, for those NumPy cannot read.
_TO_HOST: dict[str, tuple[str, Callable[[Any], object]]] = {
    "cupy": ("get", lambda array: array.get()),
    "numba": ("copy_to_host", lambda array: array.copy_to_host()),
    "pyopencl": ("get", lambda array: array.get()),
    "torch": ("numpy", lambda tensor: _widened(tensor).numpy(force=True)),
}
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "complex64": 2.0**-23}
_DOUBLE_EPSILON = 2.0**-52
_DEEPEST = 8  # of nested containers


@dataclass(frozen=True)
class _Array:
    values: Any  # a NumPy array that nothing else refers to
    tolerance: float


def snapshot(result: object, depth: int = 0) -> object:
    """A copy of a result that later calls cannot change. None for what cannot be compared."""
    if isinstance(result, str | bytes | int | float | complex) and not hasattr(result, "dtype"):
        return result
    if depth < _DEEPEST and isinstance(result, list | tuple):
        return [snapshot(item, depth + 1) for item in result]
    if depth < _DEEPEST and isinstance(result, Mapping):
        return {key: snapshot(item, depth + 1) for key, item in result.items()}
    if isinstance(result, set | frozenset):
        return frozenset(result)
    return _array(result) if "numpy" in sys.modules else None


def _widened(tensor: Any) -> Any:
    return tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor


def _array(result: Any) -> _Array | None:
    numpy = sys.modules["numpy"]
    packages = {kind.__module__.partition(".")[0] for kind in type(result).__mro__}
    copiers = [copy for p, (m, copy) in _TO_HOST.items() if p in packages and hasattr(result, m)]
    if not copiers and not hasattr(type(result), "__array__"):
        return None
    try:
        values = numpy.asarray(copiers[0](result) if copiers else result).copy()
    except (TypeError, ValueError, RuntimeError):  # sparse, deleted or otherwise without data
        return None
    name = str(getattr(result, "dtype", values.dtype)).removeprefix("torch.")
    if values.dtype.name == "bfloat16":
        values = values.astype("float32")
    if values.dtype.kind not in "biufc":
        return None
    exact = values.dtype.kind in "biu"
    # Another order of operations may cost up to half of the digits.
    return _Array(values, 0.0 if exact else _EPSILONS.get(name, _DOUBLE_EPSILON) ** 0.5)


class Mismatch(NamedTuple):
    """Of two results. The sizes are None where no finite numbers could be paired."""

    words: str | None = None  # None if they agree, or cannot be compared
    largest: float | None = None  # difference between two numbers
    relative: float | None = None  # the largest, over the largest magnitude in the first's array
    is_numerical: bool = False  # a wide enough tolerance would let them agree


def mismatch(first: object, other: object, tolerance: float | None = None) -> Mismatch:
    """Of two snapshots. Without a `tolerance` for `relative`, each type has its own."""
    if first is None or other is None:
        return Mismatch()
    if isinstance(first, _Array) or isinstance(other, _Array):
        a, b = _as_array(first), _as_array(other)
        return _of_arrays(a, b, tolerance) if a and b else Mismatch()
    if isinstance(first, list) and isinstance(other, list):
        if len(first) != len(other):
            return Mismatch(f"{len(other):,} items against {len(first):,}")
        return _worst([mismatch(a, b, tolerance) for a, b in zip(first, other, strict=True)])
    if isinstance(first, dict) and isinstance(other, dict):
        if first.keys() != other.keys():
            return Mismatch("other keys")
        return _worst([mismatch(first[key], other[key], tolerance) for key in first])
    words = None if _same(first, other) else f"{other!r:.40} against {first!r:.40}"
    with suppress(OverflowError):
        if isinstance(first, int | float | complex) and isinstance(other, int | float | complex):
            distance = float(abs(other - first))
            if math.isfinite(distance):
                return _judged(words, distance, float(abs(first)), tolerance)
    return Mismatch(words)


def _judged(words: str | None, largest: float, scale: float, tolerance: float | None) -> Mismatch:
    relative = largest / scale if scale else None if largest else 0.0
    if relative is None or not math.isfinite(relative):
        return Mismatch(words, largest)
    if tolerance is not None:
        words = f"it is outside the tolerance of {tolerance:g}" if relative > tolerance else None
    return Mismatch(words, largest, relative, is_numerical=True)


def _worst(parts: list[Mismatch]) -> Mismatch:
    wrong = [part for part in parts if part.words]
    return Mismatch(
        wrong[0].words if wrong else None,
        max((part.largest for part in parts if part.largest is not None), default=None),
        max((part.relative for part in parts if part.relative is not None), default=None),
        all(part.is_numerical for part in wrong),
    )


def _same(first: Any, other: Any) -> bool:
    if first == other:
        return True
    both = first, other
    if not all(isinstance(each, numbers.Number) for each in both):
        return False
    if any(isinstance(each, int) and abs(each) > sys.float_info.max for each in both):
        return False
    if all(isinstance(each, int) for each in both):
        return False
    close = cmath.isclose(first, other, rel_tol=_DOUBLE_EPSILON**0.5)
    return close or (cmath.isnan(first) and cmath.isnan(other))


def _as_array(value: object) -> _Array | None:
    if isinstance(value, _Array):
        return value
    numpy = sys.modules["numpy"]
    if isinstance(value, list) and any(isinstance(item, _Array) for item in value):
        value = [item.values if isinstance(item, _Array) else item for item in value]
    try:
        return _array(numpy.asarray(value))
    except ValueError:  # ragged
        return None


def _of_arrays(first: _Array, other: _Array, tolerance: float | None) -> Mismatch:
    numpy = sys.modules["numpy"]
    a, b = first.values, other.values
    if a.shape != b.shape:
        return Mismatch(f"shape {b.shape} against {a.shape}")
    words = _array_difference(first, other)
    finite = numpy.isfinite(a) & numpy.isfinite(b)
    if not finite.all():
        if not numpy.array_equal(a[~finite], b[~finite], equal_nan=True):
            return Mismatch(words)
        a, b = a[finite], b[finite]
    if not a.size:
        return Mismatch(words)
    wide = numpy.result_type(a, b, "float64")
    with numpy.errstate(all="ignore"):
        if a.dtype.kind in "iu" and a.dtype == b.dtype:  # a double cannot tell large ones apart
            distances = (numpy.maximum(a, b) - numpy.minimum(a, b)).astype(f"u{a.itemsize}")
        else:
            distances = numpy.abs(numpy.subtract(b, a, dtype=wide))
        largest, scale = float(distances.max()), float(numpy.abs(a.astype(wide, copy=False)).max())
    return _judged(words, largest, scale, tolerance) if math.isfinite(largest) else Mismatch(words)


def _array_difference(first: _Array, other: _Array) -> str | None:
    numpy = sys.modules["numpy"]
    a, b = first.values, other.values
    with numpy.errstate(all="ignore"):
        wrong = a != b
        if tolerance := max(first.tolerance, other.tolerance):
            wide = numpy.result_type(a, b, "float32")
            a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
            # An element near 0 is judged by the size of a typical one, from which it cancelled.
            sizes = numpy.abs(a[numpy.isfinite(a)])
            typical = float(numpy.median(sizes)) if sizes.size else 0.0
            wrong = ~numpy.isclose(b, a, tolerance, tolerance * typical, equal_nan=True)
    count = int(numpy.count_nonzero(wrong))
    if count == 0:
        return None
    at = int(numpy.argmax(wrong))
    pair = f"{b.flat[at]} against {a.flat[at]}"
    return pair if a.size == 1 else f"{count:,} of {a.size:,} elements differ, the first {pair}"
