"""PyOpenCL: kernels, transfers and `pyopencl.array`, timed by the events of their commands."""

import gc
import math
import sys
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.hardware.device_probes import DTYPES, LARGEST_ARRAY, DeviceProbe
from flopline.libraries.adapter import Adapter
from flopline.libraries.adapters.opencl_commands import Commands, profiles, transfer_size
from flopline.libraries.adapters.opencl_recipes import (
    ALLOCATION,
    Kernels,
    allocation_of,
    numpy_recipe,
    read_back,
)
from flopline.libraries.hooks import (
    Call,
    Finisher,
    Handler,
    Idle,
    LibraryHooks,
    Site,
    Slot,
    public_functions,
    site_of,
)
from flopline.libraries.on_import import Callback
from flopline.libraries.operation_names import OPERATORS, numpy_name
from flopline.libraries.recipes import NotReplayable, Recipe, Run
from flopline.libraries.waiting import WaitedDevice, Waiter
from flopline.profile.operations import TRANSFERS

_COMMANDS = {
    "_enqueue_read_buffer": "to_host",
    "_enqueue_read_buffer_rect": "to_host",
    "_enqueue_read_image": "to_host",
    "_enqueue_write_buffer": "to_device",
    "_enqueue_write_buffer_rect": "to_device",
    "_enqueue_write_image": "to_device",
    "_enqueue_copy_buffer": "copy",
    "_enqueue_copy_buffer_rect": "copy",
    "_enqueue_copy_image": "copy",
    "_enqueue_svm_memcpy": "svm_copy",
    "_enqueue_fill_buffer": "fill",
    "enqueue_map_buffer": "map",
}
_ARRAY_METHODS = (
    *OPERATORS,
    *("all", "any", "astype", "conj", "conjugate", "copy", "fill", "mul_add", "ravel", "reshape"),
    *("reverse", "squeeze", "transpose", "view", "get", "get_async", "set", "setitem"),
)
_ARRAY_TRANSFERS = {"get": "to_host", "get_async": "to_host", "set": "to_device"}
_NOT_OPERATIONS = ("elwise_kernel_runner", "as_strided", "empty_like")


def _here() -> Site | None:
    frame = native.user_frame(None)
    return site_of(frame) if frame else None


class OpenCLHooks(LibraryHooks):
    name = "pyopencl"

    def install(self) -> dict[str, Callback]:
        cl = self.module
        self.array_types = (cl.MemoryObjectHolder,)
        commands = self.commands = Commands(cl, self.reporter)
        self._kernels = Kernels(cl)
        self._memory: Counter[Site | None] = Counter()
        self._labels: dict[int, str] = {}
        untimed = self.reporter.untimed

        # Each gets two hooks. The first sees every command. The second reports a command as an
        # operation when it is not part of a larger one.
        for function, name in {**_COMMANDS, "enqueue_nd_range_kernel": ""}.items():
            idle = None if name else commands.events.note_launch
            self._hook_function(function, partial(commands.on_command, name), True, idle)
            self._hook_function(
                function, partial(self._on_command, name) if name else self._on_launch
            )
        self._hook_function("wait_for_events", commands.on_wait, always=True)
        self._hook_function("wait_for_events", self._on_wait)
        self.hook(cl.CommandQueue, "finish", self._on_wait)
        self.hook(cl.Event, "wait", self._on_wait)
        native.hook_slot(cl.Kernel, Slot.CALL, self._on_kernel, False)

        native.hook_slot(cl.CommandQueue, Slot.CONSTRUCT, lambda *_: self._add_profiling, True)
        count_buffer = partial(untimed, self._count_buffer)
        native.hook_slot(cl.Buffer, Slot.CONSTRUCT, lambda *_: count_buffer, True)
        native.hook_slot(cl.UserEvent, Slot.CONSTRUCT, lambda *_: commands.note_gate, True)
        self.hook(cl.MemoryObject, "release", self._on_release, always=True)
        self.hook(cl.Program, "build", self._on_build, always=True)
        self.hook(cl.Kernel, "set_arg", partial(untimed, self._kernels.on_set_arg), always=True)
        self.hook(cl.Kernel, "set_args", partial(untimed, self._kernels.on_set_args), always=True)
        for name in ("set_arg_types", "set_scalar_arg_dtypes"):
            self.hook(cl.Kernel, name, self._kernels.on_set_types, always=True)
        return {"pyopencl.array": self._hook_arrays, "pyopencl.clmath": self._hook_array_functions}

    def _hook_function(
        self, name: str, handler: Handler, always: bool = False, idle: Idle | None = None
    ) -> None:
        self.hook(self.module._cl, name, handler, always, idle)
        self.hook(self.module, name, handler, always, idle)

    def _hook_arrays(self, module: ModuleType) -> None:
        self.array_types += (module.Array,)
        for name in _ARRAY_METHODS:
            self.hook(module.Array, name, partial(self._on_array, name, f"ndarray.{name}"))
        self._hook_array_functions(module)

    def _hook_array_functions(self, module: ModuleType) -> None:
        for name in public_functions(module):
            if name not in _NOT_OPERATIONS and getattr(module, name).__module__ == module.__name__:
                self.hook(module, name, partial(self._on_array, name, numpy_name(name)))

    # What is followed even when nobody listens.

    def _add_profiling(self, queue: Any) -> Any:
        listener, flag = self.reporter.listener, self.module.command_queue_properties
        if queue is NotImplemented or listener is None or not listener.timed or profiles(queue):
            return None
        return type(queue)(queue.context, queue.device, queue.properties | flag.PROFILING_ENABLE)

    def _count_buffer(self, buffer: Any) -> None:
        if buffer is not NotImplemented:
            share = {_here(): buffer.size}
            self._memory.update(share)
            weakref.finalize(allocation_of(buffer), self._memory.subtract, share).atexit = False

    def _on_release(self, _: Any, args: Any, kwargs: Any) -> None:
        getattr(args[0], "__dict__", {}).pop(ALLOCATION, None)

    def _on_build(self, _: Any, args: Any, kwargs: dict[str, Any]) -> Finisher:
        compiled = self.reporter.compiling(self.name, "build")

        def finish(result: Any) -> None:
            compiled(result)
            self._kernels.note_source(args[0], args[1] if len(args) > 1 else kwargs.get("options"))

        return finish

    # Operations.

    def _begin(self, call: Call, queue: Any) -> Finisher | None:
        if not isinstance(queue, self.module.CommandQueue):
            return None  # the library will object
        device = queue.device
        if device.int_ptr not in self._labels:
            self._labels[device.int_ptr] = device.name.strip()
        call.queue, call.device = queue, self._labels[device.int_ptr]
        return self.reporter.begin(call)

    def _on_command(self, name: str, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        call = self.new_call(name, function, args, kwargs)
        call.waits = name in (*TRANSFERS, "map") and kwargs.get("is_blocking", True)
        if name in TRANSFERS:
            call.bytes = transfer_size(args, kwargs)
            call.source, call.destination = args[1:3] if name == "to_host" else args[2:0:-1]
        elif name == "copy":
            call.source, call.destination = args[1:3]
            whole = min(args[1].size, args[2].size)
            call.bytes = math.prod(kwargs.get("region") or [kwargs.get("byte_count", whole)])
            call.bytes = whole if call.bytes < 0 else call.bytes
        elif name == "svm_copy":
            sizes = [each.size for each in args[2:4] if each.size is not None]
            call.waits, call.bytes = args[1], kwargs.get("byte_count") or min(sizes)
        elif name == "fill":
            call.bytes = args[4]
        return self._begin(call, args[0] if args else kwargs.get("queue"))

    def _on_kernel(self, kernel: Any, args: Any, kwargs: Any) -> Finisher | None:
        if len(args) < 3:
            return None
        self._kernels.on_set_args(None, (kernel, *args[3:]), {})
        return self._begin_kernel(kernel, args, kwargs)

    def _on_launch(self, _: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        names = ("queue", "kernel", "global_work_size", "local_work_size", "global_offset")
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        queue, kernel, *sizes = (given.get(name) for name in names[:4])
        if not isinstance(kernel, self.module.Kernel):
            return None
        given.setdefault("global_offset", given.get("global_work_offset"))
        return self._begin_kernel(kernel, (queue, *sizes, *self._kernels.arguments(kernel)), given)

    def _begin_kernel(self, kernel: Any, args: Any, kwargs: dict[str, Any]) -> Finisher | None:
        operands = self.arrays_in(args[3:])
        call = Call(self, kernel.function_name, kernel, args, kwargs, operands, kernel=True)
        call.bytes = sum(map(self.size, operands))
        return self._begin(call, args[0])

    def _on_array(self, name: str, path: str, *invocation: Any) -> Finisher | None:
        call = self.new_call(_ARRAY_TRANSFERS.get(name) or numpy_name(name), *invocation)
        call.path, args = path, call.args
        if call.name == "to_device" and len(args) > 1:
            call.source, call.waits = args[1], not call.kwargs.get("async_")
        elif call.name in ("to_host", "copy"):
            call.source, call.waits = args[0], name == "get"
        elif call.name == "setitem" and isinstance(args[-1], self.array_types):
            call.source, call.destination = args[-1], args[0]
        candidates = (
            *args,
            *call.kwargs.values(),
            *(getattr(each, "queue", None) for each in call.operands),
        )
        queues = (each for each in candidates if isinstance(each, self.module.CommandQueue))
        return self._begin(call, next(queues, None))

    def _on_wait(self, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        subject = next(iter((*args, *kwargs.values())), None)
        if isinstance(subject, list | tuple):
            subject = next(iter(subject), None)
        if isinstance(subject, self.module.Event):
            subject = subject.command_queue
        return self._begin(Call(self, "wait", function, args, kwargs, [], waits=True), subject)

    def complete(self, call: Call) -> bool:
        if call.path is not None:
            results = self.arrays_in([call.result])
            if results and call.source is not None and call.destination is None:
                call.destination = results[0]
            elif results and len(call.operands) == 1 and results[0] is not call.operands[0]:
                call.is_view = results[0].base_data is call.operands[0].base_data
        return super().complete(call)

    def can_wait(self) -> bool:
        return self.commands.can_wait()

    def stop_timing(self, call: Call) -> None:
        if call.clock == "host":
            call.clock = "events"

    def size(self, array: Any) -> int:
        return int(array.nbytes if hasattr(array, "nbytes") else array.size)

    def describe(self, array: Any) -> str:
        return super().describe(array) if hasattr(array, "dtype") else f"bytes[{array.size}]"

    def shapes(self, call: Call) -> list[str]:
        work_items = [f"range[{','.join(map(str, call.args[1]))}]"] if call.kernel else []
        return work_items + super().shapes(call)

    def to_numpy(self, call: Call, array: Any) -> Any:
        if not self.can_wait():
            raise NotReplayable("its queue may be waiting for a user event")
        return read_back(call, array)

    def recipe(self, call: Call) -> Recipe:
        return self._kernels.recipe(call) if call.kernel else numpy_recipe(call)

    def pending(self) -> dict[Site | None, int] | None:
        return self.commands.events.pending()

    def device_memory(self) -> dict[Site | None, int] | None:
        return +self._memory.copy()


class OpenCLWaiter(Waiter):
    """PyOpenCL keeps no list of its command queues, so launches are hooked to find them."""

    def __init__(self) -> None:
        super().__init__()
        self._cl = sys.modules["pyopencl"]
        self._native = sys.modules["pyopencl._cl"]
        self._queues: list[Any] = []  # for launches through an alias that predates the hooks
        # Each used queue and its last event. A queue may live no longer than one call.
        self._last: dict[int, tuple[Any, Any]] = {}
        self._events: list[Any] | None = None  # all of them, while the clock runs
        for module in (self._native, self._cl):
            for name, launch in list(vars(module).items()):
                if name.lstrip("_").startswith("enqueue_") and hasattr(self._native, name):
                    self.replace(module, name, self._keeping(launch))

    def _keeping(self, launch: Callable[..., Any]) -> Callable[..., Any]:
        last, event_type = self._last, self._native.Event

        def keeping(queue: object, *args: object, **kwargs: object) -> object:
            event = launch(queue, *args, **kwargs)
            if isinstance(event, event_type):
                last[id(queue)] = queue, event
                if self._events is not None:
                    self._events.append(event)
            return event

        return keeping

    def refresh(self) -> None:
        queue_type = self._native.CommandQueue
        found = [each for each in gc.get_objects() if issubclass(type(each), queue_type)]
        # A queue whose `with` block has ended warns when it is used. A second handle does not.
        with warnings.catch_warnings(action="ignore"):
            self._queues = [
                queue_type.from_int_ptr(handle) for handle in {q.int_ptr for q in found}
            ]
        self.wait(None)

    def used(self, result: object) -> WaitedDevice | None:
        events = [event for _, event in self._last.values()]
        if isinstance(result, self._native.Event):
            events.append(result)
        devices = [
            WaitedDevice(
                queue.device.name.strip(), bool(queue.device.type & self._cl.device_type.CPU)
            )
            for event in events
            if (queue := event.command_queue)
        ]
        return min(devices, key=lambda device: device.is_cpu, default=None)

    def wait(self, result: object) -> None:
        while self._last:
            _queue, event = self._last.popitem()[1]
            event.command_queue.finish()
        for queue in self._queues:
            queue.finish()

    def clock(self, call: Callable[[], object]) -> float | None:
        """The sum over the call's commands. Only queues made with PROFILING_ENABLE tell it."""
        events: list[Any] = []
        self._events = events
        try:
            result = call()
        finally:
            self._events = None
        self.wait(result)
        try:
            nanoseconds = [event.profile.end - event.profile.start for event in events]
        except self._cl.Error:
            return None
        return sum(nanoseconds) / 1e9 if events else None

    def close(self) -> None:
        super().close()
        self._queues = []


# Eight independent chains of multiply-adds hide the latency of one.
_PROBE_KERNELS = """
#if DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define EACH(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7)
#define START(i) VECTOR x##i = out[get_global_id(0)] + (VECTOR)(i);
#define STEP(i) x##i = x##i * half_ + half_;
kernel void arithmetic(global VECTOR *out, int steps) {
    VECTOR half_ = out[get_global_id(0)] + (VECTOR)(0.5f);
    EACH(START)
    for (int step = 0; step < steps; step++) { EACH(STEP) }
    out[get_global_id(0) + get_global_size(0)] = x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7;
}
kernel void add_one(global float *values) { values[get_global_id(0)] += 1; }
"""
_CHAINS = 8


def _device_probe(device: Any) -> DeviceProbe:
    import numpy as np
    import pyopencl as cl

    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    lanes = {"f32": device.native_vector_width_float, "f64": device.native_vector_width_double}
    programs = {}
    for precision, scalar in (("f32", "float"), ("f64", "double")):
        if lanes[precision]:
            vector = f"{scalar}{lanes[precision]}" if lanes[precision] > 1 else scalar
            options = [f"-DVECTOR={vector}", f"-DDOUBLE={int(precision == 'f64')}"]
            programs[precision] = cl.Program(context, _PROBE_KERNELS).build(options)
    increment = cl.Kernel(programs["f32"], "add_one")
    buffers: dict[int, Any] = {}  # by size, so that a transfer is not also an allocation

    def upload(host: Any) -> Any:
        if host.nbytes not in buffers:
            buffers[host.nbytes] = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
        cl.enqueue_copy(queue, buffers[host.nbytes], host)
        return buffers[host.nbytes]

    landing = np.zeros(LARGEST_ARRAY, np.uint8)

    def arithmetic(precision: str, size: int) -> tuple[Run, int]:
        items, steps = device.max_compute_units * 2048, size * size // 256
        out = upload(np.zeros(2 * items * lanes[precision], DTYPES[precision]))
        kernel = cl.Kernel(programs[precision], "arithmetic")
        run = partial(kernel, queue, (items,), None, out, np.int32(steps))
        return run, 2 * _CHAINS * lanes[precision] * steps * items

    return DeviceProbe(
        device.name.strip(),
        device.name.strip(),
        device.max_mem_alloc_size,
        list(programs),
        upload,
        download=lambda buffer: cl.enqueue_copy(queue, landing[: buffer.size], buffer),
        wait=lambda _: queue.finish(),
        add_one=lambda buffer: partial(increment, queue, (buffer.size // 4,), None, buffer),
        arithmetic=arithmetic,
    )


class PyOpenCL(Adapter):
    name = "PyOpenCL"
    hooks = OpenCLHooks
    devices = "opencl"

    def waiter(self) -> Waiter | None:
        return OpenCLWaiter() if "pyopencl" in sys.modules else None

    def device_probes(self) -> Iterator[DeviceProbe]:
        import pyopencl as cl

        try:
            platforms = cl.get_platforms()
        except cl.LogicError:  # no driver is installed
            return
        for platform in platforms:
            yield from map(_device_probe, platform.get_devices())
