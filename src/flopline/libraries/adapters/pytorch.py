"""PyTorch. MKL and oneDNN, which are linked into it, have their own adapters.

Operations are seen through a dispatch mode, which also sees the backward pass and `.item()`.
"""

import operator
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.hardware.device_probes import DTYPES, DeviceProbe, matrix_product
from flopline.libraries.adapter import Adapter, Choices, Probe, Switch, by_table
from flopline.libraries.adapters.cuda import StreamHooks
from flopline.libraries.hooks import Call, Finisher, Site, Slot, site_of
from flopline.libraries.on_import import Callback, drop_own_frame
from flopline.libraries.operation_names import numpy_name
from flopline.libraries.recipes import NotReplayable, Recipe, Run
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
_BOOKKEEPING = ("alias", "detach", "lift_fresh", "record_stream", "is_pinned", "set")
# Their results' sizes or values are needed on the host.
_WAITING = ("to_host", "nonzero", "masked_select", "unique2", "unique_consecutive")


@cache
def _name_of(operation: Any) -> str | None:
    if getattr(operation, "namespace", None) in ("profiler", "prim"):
        return None
    name = operation.__name__.partition(".")[0].strip("_").removeprefix("linalg_")
    return None if name in _BOOKKEEPING else _NAMES.get(name) or numpy_name(name)


class TorchHooks(StreamHooks):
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
        self.hook(torch.cuda.CUDAGraph, "replay", partial(self._on_compiled, "cuda_graph"))
        return {
            "torch._dynamo": self._hook_compiler,
            "torch._inductor.output_code": self._hook_compiled_code,
        }

    def listen(self, wanted: bool) -> None:
        self._listening = wanted
        self._mode.switch(wanted)

    def _on_new_thread(self, *_: Any) -> Finisher | None:
        if not self._listening:
            return None
        self._mode.switch(True)
        return self._leave_thread

    def _leave_thread(self, _: Any) -> None:
        self._mode.switch(False)

    def _without_mode(self, call: Call | None = None) -> Finisher | None:
        """Lets one call go by as it would alone, with no Python between its steps."""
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
        dynamo.trace_rules.add("flopline")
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

    def _on_wait(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        call = Call(self, "wait", None, args, kwargs, [], self._label("cuda"), waits=True)
        return self.reporter.begin(call)

    def _label(self, device: Any) -> str:
        device = self.module.device(device)
        if device.type != "cuda":
            return HOST
        return f"cuda:{self.module.cuda.current_device() if device.index is None else device.index}"

    def _new(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Call:
        call = self.new_call(name, function, args, kwargs)
        for tensor in call.operands:
            if tensor.is_cuda:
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
        call.is_view = name != "astype" and getattr(operation, "is_view", False)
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
        if isinstance(result, self.array_types) and call.operands:
            if call.name == "getitem":
                call.is_view = call.result._is_view() or len(call.operands) == 1
            if call.source is not None and call.destination is None:
                call.destination = result
        return super().complete(call)

    def _on_backward(self, *_: Any) -> None:
        frame = native.user_frame(None)
        self._backward_site = site_of(frame) if frame else None

    def borrowed_site(self) -> Site | None:
        """CUDA's backward pass runs on threads of its own, while the caller waits."""
        return self._backward_site if self.module._C._current_graph_task_id() >= 0 else None

    def size(self, array: Any) -> int:
        return int(array.numel() * array.element_size())

    def describe(self, array: Any) -> str:
        return super().describe(array).removeprefix("torch.")

    def to_numpy(self, call: Call, array: Any) -> Any:
        return array.numpy(force=True).copy()

    def record_event(self, device: str) -> Any:
        event = self.module.cuda.Event(enable_timing=True)
        event.record(self.module.cuda.current_stream(device))
        return event

    def event_is_done(self, event: Any) -> bool:
        return bool(event.query())

    def wait_for_event(self, event: Any) -> None:
        event.synchronize()

    def milliseconds_between(self, first: Any, second: Any) -> float:
        return float(first.elapsed_time(second))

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
            """Tells whether it was on in this thread. It lies beneath the program's own modes."""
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


@dataclass(frozen=True)
class Constant:
    """Such as torch.contiguous_format, which pickle would look for in the program's modules."""

    name: str


@dataclass
class TorchRecipe(Recipe):
    operation: str  # as in "aten.add.Tensor"; or "getitem" or "setitem"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    through = "torch"

    def prepare(self) -> Callable[[], Run]:
        import torch
        from torch.utils._pytree import tree_map_only

        inputs, keywords = tree_map_only(
            Constant, lambda each: getattr(torch, each.name), (self.args, self.kwargs)
        )
        if "." in self.operation:
            overload = operator.attrgetter(self.operation)(torch.ops)
            function, changes_inputs = overload._op, overload._schema.is_mutable
        else:
            function, changes_inputs = getattr(operator, self.operation), False

        def ready() -> Run:
            args = tree_map_only(torch.Tensor, torch.clone, inputs) if changes_inputs else inputs
            return partial(function, *args, **keywords)

        return ready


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

    for number in range(torch.cuda.device_count()):
        with torch.cuda.device(number):
            yield DeviceProbe(
                f"cuda:{number}",
                torch.cuda.get_device_name(),
                torch.cuda.mem_get_info()[0] // 4,
                list(DTYPES),
                upload,
                download=torch.Tensor.cpu,
                wait=lambda _: torch.cuda.synchronize(),
                add_one=lambda array: partial(array.add_, 1),
                arithmetic=partial(matrix_product, upload, torch.matmul),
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
