"""SciPy's sparse arrays, FFTs, linear algebra, image filters and special functions.

CuPy's `cupyx.scipy` has the same modules, so its adapter finds what to hook here too.
"""

from collections.abc import Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from flopline.libraries.adapter import Adapter
from flopline.libraries.adapters.numpy import add_compiled
from flopline.libraries.hooks import Call, Finisher, LibraryHooks
from flopline.libraries.on_import import Callback
from flopline.libraries.operation_names import OPERATORS, numpy_name

SUBMODULES = ("fft", "fftpack", "linalg", "ndimage", "signal", "sparse", "sparse.linalg", "special")
_NOT_OPERATIONS = (
    # These call the user's code, whose own operations say more.
    *("funm", "generic_", "geometric_transform", "labeled_comprehension", "vectorized_filter"),
    # These touch no element. All are prefixes.
    *(
        "aslinearoperator",
        "check_format",
        "find_best",
        "get_array_module",
        "get_blas",
        "get_lapack",
    ),
    *("get_fft_plan", "get_shape", "get_workers", "getformat", "getmaxprint", "getnnz", "issp"),
    *("next_fast_len", "prev_fast_len", "register_", "set_", "skip_backend", "use_solver"),
)
_SPARSE_PARTS = ("data", "indices", "indptr", "offsets", "row", "col")


def functions_in(module: ModuleType) -> Iterator[str]:
    """Its public functions that are written in Python, or that dispatch as `scipy.fft`'s do."""
    for name, value in list(vars(module).items()):
        is_function = isinstance(value, FunctionType) or type(value).__name__ == "_Function"
        if is_function and not name.startswith(("_", *_NOT_OPERATIONS)):
            yield name


def sparse_types(sparse: ModuleType) -> tuple[type, ...]:
    return tuple(
        kind
        for kind in vars(sparse).values()
        if isinstance(kind, type) and hasattr(kind, "tocsr") and hasattr(kind, "format")
    )


def sparse_methods(sparse: ModuleType) -> Iterator[tuple[type, str]]:
    """Each operator and public method of the sparse types, with the class that defines it."""
    for kind in {base: None for each in sparse_types(sparse) for base in each.__mro__}:
        for name, value in list(vars(kind).items()):
            is_public = name in OPERATORS or not name.startswith(("_", *_NOT_OPERATIONS))
            if is_public and isinstance(value, FunctionType):
                yield kind, name


def sparse_name(method: str, call: Call) -> str:
    """The old matrix classes spell the matrix product `*`."""
    is_matrix = any(kind.__name__ == "spmatrix" for kind in type(call.args[0]).__mro__)
    is_product = is_matrix and method in ("__mul__", "__rmul__") and len(call.operands) == 2
    return "matmul" if is_product else numpy_name(method)


def size_of(array: Any) -> int:
    """Of a dense array, or of what a sparse one stores."""
    if hasattr(array, "nbytes"):
        return int(array.nbytes)
    if array.format in ("dok", "lil"):  # Python objects, whose indices have no fixed size
        return int(array.nnz * array.dtype.itemsize)
    coordinates = vars(array).get("coords")
    parts = (array.data, *coordinates) if coordinates else _parts_of(array)
    return sum(int(part.nbytes) for part in parts)


def _parts_of(array: Any) -> list[Any]:
    return [getattr(array, name) for name in _SPARSE_PARTS if hasattr(array, name)]


def sparse_prefix(array: Any) -> str:
    """As in "csr:float64[9,9]"."""
    return "" if hasattr(array, "nbytes") else f"{array.format}:"


class ScipyHooks(LibraryHooks):
    name = "scipy"

    def install(self) -> dict[str, Callback]:
        import numpy

        self.array_types = (numpy.ndarray,)
        self._ufunc = numpy.ufunc
        return {f"scipy.{name}": self._hook_module for name in SUBMODULES}

    def _hook_module(self, module: ModuleType) -> None:
        for name in functions_in(module):
            self.hook(module, name, partial(self._on_function, name))
        if module.__name__ == "scipy.special":
            add_compiled(module, self._ufunc, self.name)
        elif module.__name__ == "scipy.sparse":
            self.array_types += sparse_types(module)
            for kind, name in sparse_methods(module):
                self.hook(kind, name, partial(self._on_method, name))

    def _on_function(self, name: str, *invocation: Any) -> Finisher | None:
        return self.reporter.begin(self.new_call(name, *invocation))

    def _on_method(self, method: str, *invocation: Any) -> Finisher | None:
        call = self.new_call(method, *invocation)
        call.name = sparse_name(method, call)
        return self.reporter.begin(call)

    def complete(self, call: Call) -> bool:
        # A conversion to the format that an array already has gives the array itself.
        is_conversion = call.name.startswith(("to", "as"))
        call.is_view = is_conversion and any(call.result is each for each in call.operands)
        return super().complete(call)

    def size(self, array: Any) -> int:
        return size_of(array)

    def describe(self, array: Any) -> str:
        return sparse_prefix(array) + super().describe(array)


class SciPy(Adapter):
    name = "SciPy"
    hooks = ScipyHooks
