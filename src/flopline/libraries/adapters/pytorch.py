"""PyTorch. MKL and oneDNN, which are linked into it, have their own adapters.

Operations are seen through a dispatch mode, which also sees the backward pass and `.item()`.
"""

import operator
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from types import ModuleType
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.hardware.device_probes import DTYPES, DeviceProbe, matrix_product
from flopline.libraries.adapter import Adapter, Choices, Probe, Switch, by_table
from flopline.libraries.adapters.cuda import GpuHooks
from flopline.libraries.adapters.pytorch_operators import (
    Constant,
    TorchRecipe,
    formula_of,
    is_dense,
    named,
    short_name,
)
from flopline.libraries.formulas import Formula
from flopline.libraries.hooks import Call, Finisher, Site, Slot, site_of
from flopline.libraries.on_import import Callback, drop_own_frame
from flopline.libraries.operation_names import numpy_name
from flopline.libraries.recipes import NotReplayable, Recipe
from flopline.libraries.waiting import WaitedDevice, Waiter
from flopline.profile.libraries import LoadedLibrary
from flopline.profile.operations import HOST

_NAMES = {
    **dict.fromkeys(("mm", "bmm", "mv"), "matmul"),
    **dict.fromkeys(("select", "slice", "index"), "getitem"),
    **dict.fromkeys(("view", "unsafe_view", "reshape_alias"), "reshape"),
    **dict.fromkeys(("t", "permute"), "transpose"),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), "clip"),
    **dict.fromkeys(("local_scalar_dense", "item", "is_nonzero"), "to_host"),
    **dict.fromkeys(("to_copy", "to"), "astype"),
    "clone": "copy",
    "expand": "broadcast_to",
    "index_put": "setitem",
    "rsub": "subtract",
    "unsqueeze": "expand_dims",
}
_PARTLY_USED = ("embedding_bag", "index_add", "index_copy", "scatter", "setitem")  # as prefixes
_BY_ROW, _BY_COLUMN = (
    ("values", "crow_indices", "col_indices"),
    ("values", "ccol_indices", "row_indices"),
)
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_values", "_indices"),
    **dict.fromkeys(("torch.sparse_csr", "torch.sparse_bsr"), _BY_ROW),
    **dict.fromkeys(("torch.sparse_csc", "torch.sparse_bsc"), _BY_COLUMN),
}
_BOOKKEEPING = ("alias", "detach", "lift_fresh", "record_stream", "is_pinned", "set")
# Their results' sizes or values are needed on the host.
_WAITING = ("to_host", "nonzero", "masked_select", "unique2", "unique_consecutive")


@cache
def _name_of(operation: Any) -> str | None:
    if getattr(operation, "namespace", None) in ("profiler", "prim"):
        return None
    name = short_name(operation).removeprefix("linalg_")
    return None if name in _BOOKKEEPING else _NAMES.get(name) or numpy_name(name)


class TorchHooks(GpuHooks):
    name = "torch"

    def install(self) -> dict[str, Callback]:
        torch = self.module
        self.array_types = (torch.Tensor,)
        self._mode = _dispatch_mode(native.Hook(operator.call, self._on_dispatch, False))
        self._listening = False
        self._backward_site: Site | None = None
        # One index expression is many dispatched operations, so it is hooked above the dispatcher.
        for kind in (torch.Tensor, torch.nn.Parameter):
            native.hook_slot(kind, Slot.GETITEM, partial(self._on_index, "getitem"), False)
            native.hook_slot(kind, Slot.SETITEM, partial(self._on_index, "setitem"), False)
        # TorchScript optimises and compares its graphs with operations that a mode would disturb.
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
            native.hook_slot(kind, Slot.CALL, self._on_script, False)
        self.hook(torch.jit._trace, "_trace_impl", lambda *_: self._without_mode())
        self.hook(threading.Thread, "_bootstrap_inner", self._on_new_thread, always=True)
        self.hook(torch.autograd, "_engine_run_backward", self._on_backward)
        self.hook(torch._C, "_cuda_synchronize", self._on_wait)
        self.hook(torch._C, "_cuda_init", lambda *_: self._on_cuda_started, always=True)
        self.hook(torch.autograd.profiler, "_prepare_profiler", self._on_profiler, always=True)
        self.hook(torch.cuda.CUDAGraph, "replay", partial(self._on_compiled, "cuda_graph"))
        return {
            "torch._dynamo": self._hook_compiler,
            "torch._inductor.output_code": self._hook_compiled_code,
            "triton.runtime.jit": self._hook_triton,
        }

    def listen(self, wanted: bool) -> None:
        self._listening = wanted
        self._mode.switch(wanted)
        if self.module.autograd._profiler_enabled():
            self._on_profiler()

    def _on_new_thread(self, *_: Any) -> Finisher | None:
        if not self._listening:
            return None
        self._mode.switch(True)
        return self._leave_thread

    def _leave_thread(self, _: Any) -> None:
        self._mode.switch(False)

    def _without_mode(self, call: Call | None = None) -> Finisher | None:
        """Turns the dispatch mode off for one call, which is then reported as a whole, if given."""
        was_on = self._mode.switch(False)
        finisher = None

        def finish(result: Any) -> None:
            try:
                if finisher is not None:
                    finisher(result)
            finally:
                self._mode.switch(was_on and self._listening)

        try:
            finisher = call and self.reporter.begin(call)
        except BaseException:
            self._mode.switch(was_on)
            raise
        return finish

    def _on_script(self, script: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        call = self._new(script.name, None, args, kwargs)
        call.kernel = True
        return self._without_mode(call)

    def _hook_compiler(self, dynamo: ModuleType) -> None:
        dynamo.trace_rules.add(__name__.partition(".")[0])
        self.hook(dynamo.convert_frame, "_compile", self._on_compile)

    def _on_compile(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Finisher:
        return self.reporter.compiling(self.name, args[0].co_name)

    def _hook_compiled_code(self, module: ModuleType) -> None:
        self.hook(module.CompiledFxGraph, "__call__", partial(self._on_compiled, "compiled_graph"))

    def _on_compiled(self, name: str, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        call = self._new(name, None, args[1:], kwargs)
        call.kernel = True
        if name == "cuda_graph":
            call.device = self._label("cuda")
        # The graph empties its list of inputs to free them early, so they must not be held here.
        call.args = ()
        call.operands = [each.new_empty(each.shape, device="meta") for each in call.operands]
        return self._without_mode(call)

    def _hook_triton(self, module: ModuleType) -> None:
        self.hook(module.JITFunction, "run", self._on_triton_kernel)
        self.hook(module.JITFunction, "_do_compile", self._on_triton_compile, always=True)

    def _on_triton_kernel(self, _: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        if kwargs.get("warmup"):  # it only compiles
            return None
        call = self._new(args[0].fn.__name__, None, args[1:], kwargs)
        call.kernel = True
        if call.device == HOST:
            call.device = self._label(self.module.accelerator.current_accelerator())
        return self.reporter.begin(call)

    def _on_triton_compile(self, _: Any, args: Any, kwargs: dict[str, Any]) -> Finisher:
        return self.reporter.compiling(self.name, args[0].fn.__name__)

    def _on_cuda_started(self, _: Any) -> None:
        if self.reporter.listener:
            self.reporter.listener.cuda_started()

    def _on_profiler(self, *_: Any) -> None:
        if self.reporter.listener:
            self.reporter.listener.profiler_starting()

    def _on_wait(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        call = Call(self, "wait", None, args, kwargs, [], self._label("cuda"), waits=True)
        return self.reporter.begin(call)

    def _label(self, device: Any) -> str:
        device = self.module.device(device)
        if device.type in ("cpu", "meta"):
            return HOST
        if device.index is not None:
            return f"{device.type}:{device.index}"
        backend = getattr(self.module, device.type, None)
        current = getattr(backend, "current_device", int)  # MPS has one device, and no such call
        return f"{device.type}:{current()}"

    def _new(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Call:
        call = self.new_call(name, function, args, kwargs)
        for tensor in call.operands:
            if not tensor.is_cpu:
                call.device = self._label(tensor.device)
                break
        return call

    def _on_index(self, name: str, _: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        call = self._new(name, getattr(operator, name), args, kwargs)
        if name == "setitem" and isinstance(args[2], self.array_types):
            self._note_copy(call, args[2], args[0].device)
            call.destination = args[0]
        return self._without_mode(call)

    def _on_dispatch(self, _: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        operation, args = args[0], args[1:]
        name = _name_of(operation)
        if name is None:
            return None
        call = self._new(name, operation, args, kwargs)
        if any(tensor.is_meta or hasattr(tensor, "fake_mode") for tensor in call.operands):
            return None  # only shapes are computed
        call.waits = name in _WAITING
        call.kernel = getattr(operation, "namespace", "aten") != "aten"
        if name == "astype":
            named = [each for each in args[1:] if isinstance(each, self.module.device)]
            self._note_copy(call, args[0], kwargs.get("device") or (*named, args[0].device)[0])
        elif name == "copy" and call.operands:
            self._note_copy(call, call.operands[-1], args[0].device)
            call.destination = args[0] if len(call.operands) > 1 else None
        elif name == "to_host":
            call.source = args[0]
        elif kwargs.get("device") is not None and call.device == HOST:
            call.device = self._label(kwargs["device"])
        return self.reporter.begin(call)

    def _note_copy(self, call: Call, source: Any, device: Any) -> None:
        origin, goal = self._label(source.device), self._label(device)
        if origin != goal:
            call.name = "to_host" if goal == HOST else "to_device" if origin == HOST else "copy"
            call.device = origin if goal == HOST else goal
            # copy_ takes non_blocking by position.
            flags = (call.kwargs.get("non_blocking"), *call.args[2:3])
            call.waits = HOST in (origin, goal) and not any(flag is True for flag in flags)
        if call.name != "astype":
            call.source = source

    def complete(self, call: Call) -> bool:
        result = call.result
        if (
            isinstance(result, self.array_types)
            and call.source is not None
            and call.destination is None
        ):
            call.destination = result
        if call.operands and not call.kernel:
            call.is_view = self._moves_nothing(call)
            may_be_view = getattr(call.function, "is_view", False) and call.source is None
            if may_be_view and not call.is_view and call.name != "astype":
                call.name = "copy"  # as PyTorch itself reports it outside `inference_mode`
            if not call.is_view and call.name.startswith(_PARTLY_USED):
                call.bytes = self._bytes_of_part(call)
        return super().complete(call)

    def _moves_nothing(self, call: Call) -> bool:
        """Schemas say only that a result may be a view: `reshape` and `contiguous` often copy."""
        core, schema = self.module._C, getattr(call.function, "_schema", None)
        if schema is not None and schema.is_mutable:
            if call.name.endswith("dropout"):
                return not named(call.function, call.args, call.kwargs)["train"]
            return self.module.Tag.inplace_view in call.function.tags
        results = self.arrays_in([call.result])
        stored = [each for each in call.operands if core._has_storage(each)]
        return bool(results) and all(
            any(result is operand for operand in call.operands)
            or (
                core._has_storage(result)
                and any(core._is_alias_of(result, each) for each in stored)
            )
            for result in results
        )

    def _bytes_of_part(self, call: Call) -> int:
        """For operators that touch only the indexed part of their first operand; -1 for others."""
        whole, *others = call.operands
        if call.name.startswith("embedding_bag"):
            if "backward" in call.name:
                return -1
            rows: int = others[0].numel() * self.size(whole) // (len(whole) or 1)
            return rows + sum(map(self.size, [*others, call.result[0]]))
        if call.result is not whole or not others:  # it made a changed copy of the whole
            return -1
        # The part that is written is as large as the values.
        return sum(map(self.size, [*others, others[-1]]))

    def formula(self, call: Call) -> Formula | None:
        if call.kernel or not hasattr(call.function, "_schema"):
            return None
        return formula_of(call.function, call.args, call.kwargs, call.result)

    def _on_backward(self, *_: Any) -> None:
        frame = native.user_frame(None)
        self._backward_site = site_of(frame) if frame else None

    def served_site(self) -> Site | None:
        """CUDA's backward pass runs on threads of its own, while the caller waits."""
        return self._backward_site if self.module._C._current_graph_task_id() >= 0 else None

    def size(self, array: Any) -> int:
        if not is_dense(array) and not (array.is_nested or array.is_mkldnn):
            return sum(
                self.size(getattr(array, part)()) for part in _SPARSE_PARTS[str(array.layout)]
            )
        return int(array.numel() * array.element_size())

    def describe(self, array: Any) -> str:
        return super().describe(array).removeprefix("torch.")

    def to_numpy(self, call: Call, array: Any) -> Any:
        return array.numpy(force=True).copy()

    def can_trace(self, call: Call) -> bool:
        # A ROCm build calls its devices "cuda" too.
        return call.device.startswith("cuda") and not self.module.version.hip

    def synchronize(self, device: str) -> None:
        kind = self.module.device(device).type
        if wait := getattr(getattr(self.module, kind, None), "synchronize", None):
            wait() if kind == "mps" else wait(device)

    def is_capturing(self) -> bool:
        cuda = self.module.cuda
        return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())

    def device_memory(self) -> dict[Site | None, int] | None:
        cuda = self.module.cuda
        if not cuda.is_initialized():
            return None
        return {None: sum(map(cuda.memory_allocated, range(cuda.device_count())))}

    def on_host(self, call: Call, value: Any) -> Any:
        if isinstance(value, self.module.Tensor):
            if type(value) not in (self.module.Tensor, self.module.nn.Parameter):
                raise NotReplayable("copying a tensor subclass would run its own code")
            return value.detach().to("cpu", copy=True)
        if isinstance(value, self.module.memory_format | self.module.layout):
            return Constant(str(value).removeprefix("torch."))
        if isinstance(value, self.module.device):
            return self.module.device("cpu")
        return None if isinstance(value, self.module.Generator) else super().on_host(call, value)

    def overload(self, call: Call) -> str:
        return str(call.function)

    def recipe(self, call: Call) -> Recipe:
        if call.kernel:
            raise NotReplayable("a custom or compiled kernel has no CPU version to run")
        if call.device != HOST and self.is_capturing():
            raise NotReplayable("it was being captured into a CUDA graph")
        is_index = call.function in (operator.getitem, operator.setitem)
        name = call.function.__name__ if is_index else str(call.function)
        return TorchRecipe(name, *self.on_host(call, (call.args, call.kwargs)))


def _dispatch_mode(invoke: Callable[..., Any]) -> Any:
    """A mode that runs each operation through `invoke`, and changes nothing else about it."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True  # or torch.compile would silently run eagerly

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # or the first operation would import the whole compiler

        def __torch_dispatch__(
            self, operation: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            try:
                return invoke(operation, *args, **(kwargs or {}))
            except BaseException as error:
                if not (isinstance(error, RuntimeError) and "Unable to cast" in str(error)):
                    drop_own_frame(error)
                    drop_own_frame(
                        error
                    )  # the operation's __call__, which only a mode goes through
                    raise
            return invoke(operation, *_with_tensors(operation, args), **(kwargs or {}))

        def switch(self, wanted: bool) -> bool:
            """Turns it on or off in this thread, below the program's modes. Was it on before?"""
            core = torch._C
            modes = [
                core._pop_torch_dispatch_stack(None)
                for _ in range(core._len_torch_dispatch_stack())
            ]
            others = [mode for mode in modes if mode is not self]
            for mode in [self] * wanted + others[::-1]:
                core._push_on_torch_dispatch_stack(mode)
            return len(others) < len(modes)

    return Mode()


def _with_tensors(operation: Any, args: Any) -> list[Any]:
    """A mode is given numbers for the tensors that wrap them, which some operations then refuse."""
    import torch

    dtypes = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    return [
        torch.tensor(value, dtype=dtypes[type(value)])
        if type(value) in dtypes and isinstance(formal.type, torch.TensorType)
        else value
        for value, formal in zip(args, operation._schema.arguments, strict=False)
    ]


class TorchWaiter(Waiter):
    """For AMD and Intel GPUs. NVIDIA's are waited for through their driver."""

    def __init__(self, backend: Any) -> None:
        super().__init__()
        self._backend = backend

    def refresh(self) -> None:
        self.wait(None)

    def used(self, result: object) -> WaitedDevice | None:
        on_device = getattr(result, "is_cuda", False) or getattr(result, "is_xpu", False)
        if on_device or not self._backend.current_stream().query():
            return WaitedDevice(self._backend.get_device_name(), is_cpu=False)
        return None

    def wait(self, result: object) -> None:
        self._backend.synchronize()


def _device_probes() -> Iterator[DeviceProbe]:
    import torch

    def upload(host: Any) -> Any:
        return torch.from_numpy(host).cuda()

    def ones(shape: tuple[int, int], precision: str) -> Any:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        return torch.ones(shape, dtype=getattr(torch, DTYPES[precision]), device="cuda")

    for number in range(torch.cuda.device_count()):
        with torch.cuda.device(number):
            yield DeviceProbe(
                f"cuda:{number}",
                torch.cuda.get_device_name(),
                torch.cuda.mem_get_info()[0] // 4,
                [each for each in DTYPES if each != "bf16" or torch.cuda.is_bf16_supported()],
                upload,
                download=torch.Tensor.cpu,
                wait=lambda _: torch.cuda.synchronize(),
                add_one=lambda array: partial(array.add_, 1),
                arithmetic=partial(matrix_product, ones, torch.matmul),
            )


_CAPABILITIES = {"default": "sse", "avx2": "avx2", "avx512": "avx512"}
_CAPABILITY = Switch("ATEN_CPU_CAPABILITY", by_table(_CAPABILITIES))


class PyTorch(Adapter):
    name = "PyTorch"
    package = "torch"
    hooks = TorchHooks
    devices = "cuda"
    files = r"/libtorch_cpu\.so$"
    kernels = _CAPABILITIES | {"no avx": "sse", "sve256": "sve"}
    switches = (_CAPABILITY,)
    thread_switch = "OMP_NUM_THREADS"
    fallback_products = (
        r"cpublas::.*(gemm_(core|notrans|transa|transb|transab)_|cpublas_gemm_impl)"
        r"|cblas_gemm_i64_i64acc_ref|baddbmm_cpu_kernel"
    )
    probe = Probe(
        "torch",
        "a, b = torch.ones(256, 256), torch.ones(16384)\n"
        "image, weights = torch.ones(4, 16, 32, 32), torch.ones(16, 16, 3, 3)",
        ("torch.sigmoid(b + b)", "a @ a", "torch.conv2d(image, weights)"),
    )

    def waiter(self) -> Waiter | None:
        torch = sys.modules.get("torch")
        if torch is None:
            return None
        # A ROCm build calls its devices "cuda".
        backend = torch.cuda if torch.version.hip else getattr(torch, "xpu", None)
        return TorchWaiter(backend) if backend and backend.is_initialized() else None

    def device_probes(self) -> Iterator[DeviceProbe]:
        return _device_probes()

    def ask(self, library: LoadedLibrary, settings: Mapping[str, str]) -> None:
        if torch := sys.modules.get("torch"):
            library.configured_threads = torch.get_num_threads()
            self.choose(library, torch.backends.cpu.get_cpu_capability())

    def choices(self, library: LoadedLibrary) -> Choices:
        return {name: {_CAPABILITY: value} for value, name in _CAPABILITIES.items()}
