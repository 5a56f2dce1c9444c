"""For the PyOpenCL adapter: replays kernels on a CPU OpenCL device, and arrays through NumPy."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from flopline.libraries.hooks import Call
from flopline.libraries.recipes import NotReplayable, NumpyRecipe, Recipe, Run

# OpenCL tells neither a kernel's arguments nor a cached program's source. What is noted here lies
# in the objects' own dicts under these keys, so it goes when they do.
ALLOCATION, _ARGUMENTS, _TYPES = "_flopline_allocation", "_flopline_arguments", "_flopline_types"
_MOST_SOURCES = 256
UNKNOWN = object()


class Allocation:
    """Lives exactly as long as a Buffer, which cannot have weak references itself."""

    __slots__ = ("__weakref__", "pointer")

    def __init__(self, buffer: Any) -> None:
        self.pointer = buffer.int_ptr


def allocation_of(buffer: Any) -> Allocation:
    notes = vars(buffer)
    return notes.get(ALLOCATION) or notes.setdefault(ALLOCATION, Allocation(buffer))  # type: ignore[no-any-return]


class Kernels:
    """Remembers each kernel's source and arguments, so that it can be replayed."""

    def __init__(self, cl: Any) -> None:
        self._cl = cl
        self._sources: dict[int, tuple[Any, Any]] = {}

    def note_source(self, program: Any, options: Any) -> None:
        if getattr(program, "_prg", None) is not None and "_source" in vars(program):
            self._sources[program.int_ptr] = (program._source, options)
            if len(self._sources) > _MOST_SOURCES:
                del self._sources[next(iter(self._sources))]

    def on_set_types(self, _: Any, args: Any, kwargs: Any) -> None:
        if len(args) == 2 and isinstance(args[1], list | tuple):
            vars(args[0])[_TYPES] = tuple(args[1])

    def on_set_args(self, _: Any, args: Any, kwargs: Any) -> None:
        vars(args[0])[_ARGUMENTS] = dict(enumerate(map(self._weaken, args[1:])))

    def on_set_arg(self, _: Any, args: Any, kwargs: Any) -> None:
        if len(args) == 3:
            vars(args[0]).setdefault(_ARGUMENTS, {})[args[1]] = self._weaken(args[2])

    def _weaken(self, value: Any) -> Any:
        """Holding a buffer would keep its memory from being freed."""
        if isinstance(value, self._cl.Buffer):
            return weakref.ref(allocation_of(value))
        if hasattr(value, "base_data"):
            return weakref.ref(value)
        return (
            UNKNOWN
            if isinstance(value, self._cl.MemoryObjectHolder | self._cl.SVMPointer)
            else value
        )

    def arguments(self, kernel: Any) -> tuple[Any, ...]:
        """Those last set, with UNKNOWN for any that was not seen."""
        noted = vars(kernel).get(_ARGUMENTS, {})
        count = len(vars(kernel).get(_TYPES, ())) or kernel.num_args
        return tuple(self._revive(noted.get(index, UNKNOWN)) for index in range(count))

    def _revive(self, value: Any) -> Any:
        if not isinstance(value, weakref.ref):
            return value
        alive = value()
        if isinstance(alive, Allocation):
            return self._cl.Buffer.from_int_ptr(alive.pointer)
        return UNKNOWN if alive is None else alive

    def recipe(self, call: Call) -> "KernelRecipe":
        """`call.args` are the queue, the global and local sizes, and the kernel's arguments."""
        kernel, cl = call.function, self._cl
        program = kernel.program
        source, options = self._sources.get(program.int_ptr) or (
            program.get_info(cl.program_info.SOURCE),
            program.get_build_info(call.queue.device, cl.program_build_info.OPTIONS),
        )
        if not source:
            raise NotReplayable("the kernel's source is not known")
        buffers: dict[int, Any] = {}
        arguments = [self._portable(call, each, buffers) for each in call.args[3:]]
        launch: dict[str, Any] = {
            key: call.kwargs[key] for key in ("global_offset", "g_times_l") if key in call.kwargs
        }
        types = vars(kernel).get(_TYPES)
        sizes = call.args[1:3]
        return KernelRecipe(source, options, call.name, types, sizes, launch, arguments, buffers)

    def _portable(self, call: Call, value: Any, buffers: dict[int, Any]) -> object:
        """The argument in a form that another process can rebuild."""
        cl = self._cl
        if hasattr(value, "base_data"):
            base = self._portable(call, value.base_data, buffers)
            return _SavedArray(base, value.shape, value.dtype, value.strides, value.offset)
        if isinstance(value, cl.LocalMemory):
            return _SavedLocalMemory(value.size)
        if value is UNKNOWN:
            raise NotReplayable("an argument of the kernel was set where flopline could not see it")
        if isinstance(value, cl.Image | cl.Sampler | cl.SVMPointer):
            raise NotReplayable("images, samplers and shared virtual memory cannot be copied")
        if not isinstance(value, cl.MemoryObjectHolder):
            return value
        if value.int_ptr not in buffers:
            buffers[value.int_ptr] = call.hooks.to_numpy(call, value)
        return _SavedBuffer(value.int_ptr)


class _SavedBuffer(NamedTuple):
    key: int  # in KernelRecipe.contents


class _SavedLocalMemory(NamedTuple):
    size: int


class _SavedArray(NamedTuple):
    base: object
    shape: tuple[int, ...]
    dtype: Any
    strides: tuple[int, ...]
    offset: int


@dataclass
class KernelRecipe(Recipe):
    source: str
    options: Any
    name: str
    types: tuple[Any, ...] | None
    sizes: tuple[Any, ...]
    launch: dict[str, Any]
    arguments: list[object]
    contents: dict[int, Any]  # by buffer, so that arguments that were one buffer stay so

    def prepare(self) -> Callable[[], Run]:
        import pyopencl as cl

        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        device = next((each for each in devices if each.type & cl.device_type.CPU), None)
        if device is None:
            raise NotReplayable("there is no CPU OpenCL device; install PoCL (pocl-opencl-icd)")
        self.through = device.name.strip()
        context = cl.Context([device])
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        kernel = cl.Kernel(cl.Program(context, self.source).build(self.options), self.name)
        if self.types is not None:
            kernel.set_arg_types(self.types)
        flags = cl.mem_flags.READ_WRITE
        buffers = {
            key: cl.Buffer(context, flags, data.nbytes) for key, data in self.contents.items()
        }
        arguments = [_rebuild(each, queue, buffers) for each in self.arguments]

        def run() -> Any:
            event = kernel(queue, *self.sizes, *arguments, **self.launch)
            event.wait()
            return event

        def ready() -> Run:
            for key, buffer in buffers.items():
                cl.enqueue_copy(queue, buffer, self.contents[key])
            return run

        return ready

    def nanoseconds(self, result: Any, elapsed: int) -> int:
        return int(result.profile.end - result.profile.start)


def _rebuild(argument: object, queue: Any, buffers: dict[int, Any]) -> Any:
    import pyopencl as cl
    import pyopencl.array

    match argument:
        case _SavedBuffer(key):
            return buffers[key]
        case _SavedLocalMemory(size):
            return cl.LocalMemory(size)
        case _SavedArray(base, shape, dtype, strides, offset):
            data = _rebuild(base, queue, buffers)
            return pyopencl.array.Array(
                queue, shape, dtype, data=data, offset=offset, strides=strides
            )
    return argument


_NOT_FOR_NUMPY = ("allocator", "async_", "queue", "wait_for")


def read_back(call: Call, array: Any) -> Any:
    """A buffer comes back as bytes, and an array with its strides."""
    import numpy as np
    import pyopencl as cl

    if isinstance(array, np.ndarray):
        return array.copy()
    if isinstance(array, cl.MemoryObjectHolder):
        data = np.empty(array.size, np.uint8)
        cl.enqueue_copy(call.queue, data, array, wait_for=call.kwargs.get("wait_for"))
        return data
    if not array.size:
        return np.empty(array.shape, array.dtype)
    reach = [step * (length - 1) for step, length in zip(array.strides, array.shape, strict=True)]
    lowest = sum(each for each in reach if each < 0)
    data = np.empty(sum(map(abs, reach)) + array.dtype.itemsize, np.uint8)
    start = array.offset + lowest
    cl.enqueue_copy(call.queue, data, array.base_data, src_offset=start, wait_for=array.events)
    return np.ndarray(array.shape, array.dtype, data, -lowest, array.strides)


def numpy_recipe(call: Call) -> NumpyRecipe:
    import numpy as np
    import pyopencl as cl

    if call.path is not None:
        args = tuple(each for each in call.args if not isinstance(each, cl.CommandQueue))
        kwargs = {key: value for key, value in call.kwargs.items() if key not in _NOT_FOR_NUMPY}
        return NumpyRecipe(call.path, *call.hooks.on_host(call, (args, kwargs)))
    if call.name == "copy" and isinstance(call.source, cl.Buffer):
        data = call.hooks.to_numpy(call, call.source)[: call.bytes]
        return NumpyRecipe("copyto", (data.copy(), data), {})
    if call.name == "fill":
        return NumpyRecipe("ndarray.fill", (np.zeros(call.bytes, np.uint8), 1), {})
    raise NotReplayable("NumPy has no such operation")
