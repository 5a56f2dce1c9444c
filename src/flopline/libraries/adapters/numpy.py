"""NumPy. Its matrix products belong to a BLAS, which has its own adapter.

Its entry points are patched from C, so functions, types and results stay its own.
"""

import sys
from collections.abc import Mapping
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from flopline._native import numpy_hooks as native
from flopline.instructions.sets import rank
from flopline.libraries.adapter import Adapter, Choices, Probe, Switch, version_numbers
from flopline.libraries.hooks import Call, Finisher, LibraryHooks
from flopline.libraries.on_import import Callback
from flopline.libraries.operation_names import numpy_name, size_rule
from flopline.profile.libraries import LoadedLibrary

_MODULES = ("numpy.fft", "numpy.linalg", "numpy.lib.stride_tricks")
_NOT_OPERATIONS = {
    # These call the user's code, whose own operations say more.
    *("apply_along_axis", "apply_over_axes", "fromiter", "piecewise"),
    # `resize` counts references, and the rest touch no element.
    *("can_cast", "datetime_data", "frompyfunc", "iscomplexobj", "isrealobj", "min_scalar_type"),
    *("may_share_memory", "ndim", "nested_iters", "promote_types", "resize", "result_type"),
    *("setflags", "shape", "size", "get_state", "set_state", "spawn"),
}
_REDUCTIONS = {
    "add.reduce": "sum",
    "multiply.reduce": "prod",
    "maximum.reduce": "max",
    "minimum.reduce": "min",
    "add.accumulate": "cumsum",
    "multiply.accumulate": "cumprod",
}
# Written in Python, so only their steps are seen. The first step stands for the call.
_CONSTRUCTORS = {"ones": "empty", "full": "empty", "eye": "zeros"}
_OTHER_LIBRARIES = [
    f"-packages/{name}/"
    for name in ("cupy", "cupyx", "jax", "numba", "numba_cuda", "pyopencl", "torch")
]
_CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray")


class Label(NamedTuple):
    name: str
    inputs: int = sys.maxsize  # a ufunc's further positional arguments are outputs
    library: str = "numpy"

    @property
    def is_ufunc(self) -> bool:
        return self.inputs != sys.maxsize


def add_compiled(namespace: Any, ufunc_type: type[Any], library: str) -> None:
    """Patches the ufuncs, compiled functions and methods of a module or class."""
    for name, value in list(vars(namespace).items()):
        if name.startswith("_") or name in _NOT_OPERATIONS or isinstance(value, type):
            continue
        name, inputs = (
            (value.__name__, value.nin) if isinstance(value, ufunc_type) else (name, sys.maxsize)
        )
        native.add_numpy(value, Label(name, inputs, library), inputs, size_rule(name))


class NumpyHooks(LibraryHooks):
    name = "numpy"
    neighbours: tuple[LibraryHooks, ...] = ()

    def install(self) -> dict[str, Callback]:
        numpy = self.module
        self.array_types = (numpy.ndarray,)
        self._constructors = {id(getattr(numpy, name).__code__): name for name in _CONSTRUCTORS}
        labels = Label("getitem"), Label("setitem"), Label("transpose")
        native.set_numpy(numpy.ndarray, not numpy.__version__.startswith("1."), *labels)
        for namespace in (numpy, numpy.ndarray, numpy.ufunc):
            self._add(namespace)
        self.route(())
        self.undo.append(lambda: native.route_numpy(None, ()))
        return {"numpy.random": self._add_random, **dict.fromkeys(_MODULES, self._add)}

    def _add(self, namespace: Any) -> None:
        add_compiled(namespace, self.module.ufunc, self.name)

    def _add_random(self, random: ModuleType) -> None:
        self._add(SimpleNamespace(default_rng=random.default_rng))  # or its seeding would show
        self._add(random.Generator)
        self._add(random.RandomState)

    def route(self, neighbours: tuple[LibraryHooks, ...]) -> None:
        """NumPy's functions also accept the arrays of these libraries."""
        self.neighbours = neighbours
        foreign = tuple(kind for each in neighbours for kind in each.array_types)
        native.route_numpy(self._on_call, foreign)

    def listen(self, wanted: bool) -> None:
        native.patch_numpy(wanted)

    def name_of(
        self, label: Label, ufunc: Any, caller: FrameType | None
    ) -> tuple[str, bool] | None:
        """The operation's name, and whether this is a call of it rather than a later step.

        None for another array library's own bookkeeping.
        """
        if caller and any(mark in caller.f_code.co_filename for mark in _OTHER_LIBRARIES):
            return None
        constructor = self._constructors.get(id(caller.f_code)) if caller else None
        if constructor:
            return constructor, label.name == _CONSTRUCTORS[constructor]
        if ufunc is not None:
            name = f"{ufunc.__name__}.{label.name}"
            return _REDUCTIONS.get(name, name), True
        return numpy_name(label.name), True

    def _on_call(self, label: Label, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        for library in self.neighbours:
            if any(isinstance(each, library.array_types) for each in args):
                if library.name == "jax" and label.name in _CONVERSIONS:
                    # On the CPU this takes the buffer protocol, which has no hook.
                    return library.on_read(None, args, kwargs)  # type: ignore[attr-defined,no-any-return]
                if library.name != "jax" or not label.is_ufunc:
                    return None  # NumPy hands it to the array's own library
        ufunc = args[0] if args and isinstance(args[0], self.module.ufunc) else None
        naming = self.name_of(label, ufunc, sys._getframe().f_back)
        if naming is None:
            return None
        name = naming[0]
        call = self.new_call(name, None, args[: label.inputs], kwargs)
        call.args = args
        if label.name == "copy" and name == "copy" and call.operands:
            call.source = call.operands[0]
        elif name in ("copy", "setitem") and len(args) > 1:
            value = args[2 if name == "setitem" else 1]
            if isinstance(value, self.array_types):
                call.source, call.destination = value, args[0]
        return self.reporter.begin(call)

    def complete(self, call: Call) -> bool:
        result = call.result
        if isinstance(result, self.array_types) and call.operands:
            first, base = call.operands[0], call.result.base
            call.is_view = base is not None and (base is first or base is first.base)
        if call.source is not None and call.destination is None:
            call.destination = result
        return super().complete(call)

    def to_numpy(self, call: Call, array: Any) -> Any:
        return array.copy()


# NumPy 2.4 renamed its features, and each generation silently ignores the other's names.
_LEVELS = {"avx2": "X86_V3", "avx512": "X86_V4 AVX512_ICL AVX512_SPR", "sve": "SVE"}
_FEATURES = {
    "avx": "AVX F16C",
    "avx2": "AVX2 FMA3",
    "avx512": "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR",
    "sve": "SVE",
}


def _features(library: LoadedLibrary) -> dict[str, str]:
    """Each set that can be turned off, oldest first, and its features."""
    return _FEATURES if (0,) < version_numbers(library) < (2, 4) else _LEVELS


def _named(value: str, library: LoadedLibrary) -> list[str]:
    words = set(value.upper().replace(",", " ").split())
    # The first name of a set is the one that all its loops need.
    return [name for name, features in _features(library).items() if features.split()[0] in words]


def _below(name: str, library: LoadedLibrary) -> str:
    order = ["sse", *_features(library)]
    return "neon" if name == "sve" else order[order.index(name) - 1]


def _disabled(value: str, library: LoadedLibrary) -> str | None:
    named = _named(value, library)
    return _below(named[0], library) if named else None


def _enabled(value: str, library: LoadedLibrary) -> str | None:
    return (_named(value, library) or ["sse"])[-1] if value.strip() else None


_DISABLE = Switch("NPY_DISABLE_CPU_FEATURES", _disabled)


class NumPy(Adapter):
    name = "NumPy"
    package = "numpy"
    hooks = NumpyHooks
    files = r"/_multiarray_umath[^/]*$"
    switches = (_DISABLE, Switch("NPY_ENABLE_CPU_FEATURES", _enabled))
    fallback_products = (
        r"_matmul_inner_noblas|_sum_of_products_|^(?!C?(FLOAT|DOUBLE)_)[A-Z]+_(matmul|dot)\b"
    )
    widen = "NumPy vectorises contiguous float32 and float64 arrays; avoid strides and long double."
    probe = Probe(
        "numpy",
        "a, b = numpy.ones((256, 256)), numpy.ones(16384, 'f')",
        ("numpy.exp(b + b)", "a @ a"),
    )

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get(
            "numpy.core._multiarray_umath"
        )
        if core is None:
            return
        library.version = sys.modules["numpy"].__version__
        targets = [*core.__cpu_baseline__, *core.__cpu_dispatch__]
        active = [target for target in targets if core.__cpu_features__.get(target)]
        library.kernel = active[-1] if active else None
        baseline = "neon" if "NEON" in active else "sse"
        library.selected = max([baseline, *_named(" ".join(active), library)], key=rank)

    def choices(self, library: LoadedLibrary) -> Choices:
        if not library.version:
            return {}
        x86 = {name: words for name, words in _features(library).items() if name != "sve"}
        return {
            name: {_DISABLE: " ".join(x86[newer] for newer in x86 if rank(newer) > rank(name))}
            for name in ("sse", "avx2", "avx512")
        }
