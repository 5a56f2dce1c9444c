"""CuPy: its kernels, its array's methods, its functions, and those of `cupyx.scipy`."""

import inspect
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.hardware.device_probes import DTYPES, DeviceProbe, matrix_product
from flopline.libraries.adapter import Adapter
from flopline.libraries.adapters import scipy
from flopline.libraries.adapters.cuda import GpuHooks
from flopline.libraries.formulas import Formula, formula_for, product_terms
from flopline.libraries.hooks import Call, Finisher, Site, Slot
from flopline.libraries.on_import import Callback
from flopline.libraries.operation_names import OPERATORS, READS, numpy_name
from flopline.libraries.recipes import NotReplayable, Recipe

_UPLOADS = ("array", "asarray", "asanyarray")
_NOT_OPERATIONS = {
    *("apply_along_axis", "apply_over_axes", "fromfunction", "piecewise"),
    # These must not start CUDA.
    *("base_repr", "binary_repr", "can_cast", "common_type", "iscomplexobj", "isrealobj"),
    *("isscalar", "min_scalar_type", "ndim", "result_type", "seed", "shape", "show_config"),
    *("default_rng", "printoptions", "set_printoptions", "size"),
}


class CupyHooks(GpuHooks):
    name = "cupy"

    def install(self) -> dict[str, Callback]:
        cupy = self.module
        self.array_types = (cupy.ndarray,)
        self._numpy = sys.modules["numpy"]
        self._devices: set[int] = set()
        native.hook_slot(cupy.ufunc, Slot.CALL, self._on_ufunc, False)
        for kind in (cupy.ElementwiseKernel, cupy.ReductionKernel, cupy.RawKernel):
            native.hook_slot(kind, Slot.CALL, self._on_kernel, False)
        self.hook(type(cupy.matmul), "__call__", self._on_generalised_ufunc)

        for name in dir(cupy.ndarray):
            if name in (*READS, "get"):
                self.hook(cupy.ndarray, name, self._on_read)
            elif name in (*OPERATORS, "set") or (
                name[0] != "_" and callable(getattr(self._numpy.ndarray, name, None))
            ):
                self.hook(cupy.ndarray, name, partial(self._on_function, name, f"ndarray.{name}"))
        self.hook(cupy, "asnumpy", self._on_read)
        self._hook_functions(cupy)
        self.hook(cupy.cuda.compiler, "_compile_module_with_cache", self._on_compile, always=True)
        self.hook(cupy.cuda.Stream, "synchronize", self._on_wait)
        return {
            **dict.fromkeys(("cupy.fft", "cupy.linalg", "cupy.random"), self._hook_functions),
            **{f"cupyx.scipy.{name}": self._hook_scipy for name in scipy.SUBMODULES},
            "cupyx.jit._interface": self._hook_jit,
        }

    def _hook_functions(self, module: ModuleType) -> None:
        """Hooks those that NumPy has too."""
        prefix = module.__name__.partition(".")[2]
        counterpart = sys.modules.get(f"numpy.{prefix}") if prefix else self._numpy
        for name, value in list(vars(module).items()):
            home = getattr(value, "__module__", None) if inspect.isroutine(value) else None
            shared = counterpart is None or name in vars(counterpart)
            if shared and name[0] != "_" and name not in _NOT_OPERATIONS and "cupy" in (home or ""):
                self.hook(
                    module, name, partial(self._on_function, name, f"{prefix}.{name}".lstrip("."))
                )

    def _hook_scipy(self, module: ModuleType) -> None:
        prefix = module.__name__.removeprefix("cupyx.scipy.")
        for name in scipy.functions_in(module):
            self.hook(module, name, partial(self._on_scipy_function, name, f"{prefix}.{name}"))
        if prefix == "sparse":
            self.array_types += scipy.sparse_types(module)
            for kind, name in scipy.sparse_methods(module):
                self.hook(kind, name, partial(self._on_sparse_method, name))

    def _hook_jit(self, module: ModuleType) -> None:
        self.hook(module._JitRawKernel, "__call__", self._on_jit_kernel)

    def _begin(self, call: Call) -> Finisher | None:
        dense = (each for each in call.operands if isinstance(each, self.module.ndarray))
        first = next(dense, None)
        number = (self.module.cuda.Device() if first is None else first.device).id
        self._devices.add(number)
        call.device = f"cuda:{number}"
        return self.reporter.begin(call)

    def _on_function(self, name: str, path: str, *invocation: Any) -> Finisher | None:
        call = self.new_call(numpy_name(name), *invocation)
        call.path, args = path, call.args
        if name == "set" and len(args) > 1:
            call.name, call.source, call.destination = "to_device", args[1], args[0]
        elif name in _UPLOADS and not call.operands:
            call.name = "to_device"
        elif call.name in ("copy", "setitem") and args and isinstance(args[-1], self.array_types):
            call.source, call.destination = args[-1], args[0] if len(args) > 1 else None
        return self._begin(call)

    def _on_scipy_function(self, name: str, path: str, *invocation: Any) -> Finisher | None:
        call = self.new_call(name, *invocation)
        call.package, call.path = "scipy", path
        return self._begin(call) if call.operands else None  # or it might start CUDA

    def _on_sparse_method(self, method: str, *invocation: Any) -> Finisher | None:
        if method == "get":
            return self._on_read(*invocation)
        call = self.new_call(method, *invocation)
        call.name = scipy.sparse_name(method, call)
        call.package, call.path = "scipy", f"sparse.{type(call.args[0]).__name__}.{method}"
        return self._begin(call)

    def _on_ufunc(self, ufunc: Any, args: Any, kwargs: Any) -> Finisher | None:
        name = ufunc.name.removeprefix("cupy_")
        call = self.new_call(numpy_name(name), ufunc, args[: ufunc.nin], kwargs)
        call.path, call.args = name, args
        return self._begin(call)

    def _on_generalised_ufunc(self, _: Any, args: Any, kwargs: Any) -> Finisher | None:
        return self._on_function(args[0].__name__, args[0].__name__, args[0], args[1:], kwargs)

    def _on_kernel(self, kernel: Any, args: Any, kwargs: Any, name: str = "") -> Finisher | None:
        call = self.new_call(name or kernel.name, kernel, args, kwargs)
        call.kernel = True
        return self._begin(call)

    def _on_jit_kernel(self, _: Any, args: Any, kwargs: Any) -> Finisher | None:
        return self._on_kernel(args[0], args[1:], kwargs, args[0]._func.__name__)

    def _on_read(self, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        call = self.new_call("to_host", function, args[:1], {})
        if not call.operands:
            return None
        call.waits, call.source = kwargs.get("blocking", True), args[0]
        return self._begin(call)

    def _on_wait(self, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        return self._begin(Call(self, "wait", function, args, kwargs, [], waits=True))

    def _on_compile(self, *_: Any) -> Finisher:
        return self.reporter.compiling(self.name, "kernel")

    def complete(self, call: Call) -> bool:
        results = self.arrays_in([call.result])
        if results and call.name == "to_device":
            call.bytes, call.destination = self.size(results[0]), results[0]
        elif results and call.source is not None and call.destination is None:
            call.destination = results[0]
        elif results and call.operands and not call.kernel:
            first, result = call.operands[0], results[0]
            dense = isinstance(first, self.module.ndarray) and isinstance(
                result, self.module.ndarray
            )
            shares = dense and result is not first and result.data.mem is first.data.mem
            call.is_view = (shares and "out" not in call.kwargs and len(call.operands) == 1) or (
                result is first and call.name in _UPLOADS
            )
        return bool(results or call.operands or call.waits) and super().complete(call)

    def to_numpy(self, call: Call, array: Any) -> Any:
        return array.get(order="A") if isinstance(array, self.module.ndarray) else array.get()

    def size(self, array: Any) -> int:
        return scipy.size_of(array)

    def describe(self, array: Any) -> str:
        return scipy.sparse_prefix(array) + super().describe(array)

    def formula(self, call: Call) -> Formula | None:
        if call.name not in ("matmul", "dot") or call.package != "numpy" or len(call.operands) < 2:
            return None
        left, right = call.operands[:2]
        if not (left.ndim and right.ndim and hasattr(left, "nbytes") and hasattr(right, "nbytes")):
            return None  # a scalar, or a sparse matrix
        if call.path == "ndarray.__rmatmul__":
            left = right
        linalg = self.module._core._routines_linalg
        tf32 = linalg.get_compute_type("f") == linalg.COMPUTE_TYPE_TF32
        terms = product_terms(left.shape, call.result.shape)
        return formula_for(terms, call.result.dtype, tf32=tf32)

    def recipe(self, call: Call) -> Recipe:
        if call.kernel:
            raise NotReplayable("a CUDA kernel has no CPU version to run")
        if self.is_capturing():
            raise NotReplayable("it was being captured into a CUDA graph")
        return super().recipe(call)

    def synchronize(self, device: str) -> None:
        self.module.cuda.Device(int(device.removeprefix("cuda:"))).synchronize()

    def is_capturing(self) -> bool:
        stream = self.module.cuda.get_current_stream()
        # The default stream cannot be captured, and asking it fails while another is.
        return bool(stream.ptr and stream.is_capturing())

    def device_memory(self) -> dict[Site | None, int] | None:
        """Known once an operation has been seen, since asking earlier would start CUDA."""
        used = 0
        for number in self._devices:
            with self.module.cuda.Device(number):
                used += self.module.get_default_memory_pool().used_bytes()
        return {None: used} if self._devices else None


def _device_probes() -> Iterator[DeviceProbe]:
    import cupy

    def ones(shape: tuple[int, int], precision: str) -> Any:
        linalg = cupy._core._routines_linalg
        kind = linalg.COMPUTE_TYPE_TF32 if precision == "tf32" else linalg.COMPUTE_TYPE_DEFAULT
        linalg.set_compute_type("f", kind)
        return cupy.ones(shape, DTYPES[precision])

    for number in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(number) as device:
            yield DeviceProbe(
                f"cuda:{number}",
                cupy.cuda.runtime.getDeviceProperties(number)["name"].decode(),
                device.mem_info[0] // 4,
                ["f64", "f32", "tf32", "f16"],
                cupy.asarray,
                cupy.asnumpy,
                wait=lambda _: cupy.cuda.Device().synchronize(),
                add_one=lambda array: partial(cupy.add, array, 1, out=array),
                arithmetic=partial(matrix_product, ones, cupy.matmul),
            )


class CuPy(Adapter):
    name = "CuPy"
    hooks = CupyHooks
    devices = "cuda"

    def device_probes(self) -> Iterator[DeviceProbe]:
        return _device_probes()
