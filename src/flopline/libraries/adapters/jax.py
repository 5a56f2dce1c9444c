"""JAX, and XLA, its compiler.

JAX has no device events, so an operation is timed by waiting for its result.
"""

import dataclasses
import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from math import prod
from time import monotonic_ns
from typing import Any

from flopline._native import numpy_hooks as native
from flopline.hardware.device_probes import DTYPES, LARGEST_ARRAY, DeviceProbe, matrix_product
from flopline.libraries.adapter import (
    Adapter,
    Choices,
    Probe,
    Switch,
    by_table,
    version_numbers,
)
from flopline.libraries.formulas import Formula, formula_for, product_terms
from flopline.libraries.hooks import (
    Call,
    Elapsed,
    Finisher,
    LibraryHooks,
    Site,
    Slot,
    public_functions,
)
from flopline.libraries.on_import import Callback
from flopline.libraries.operation_names import OPERATORS, READS, numpy_name
from flopline.libraries.recipes import NotReplayable, NumpyRecipe, Recipe, Run
from flopline.libraries.waiting import WaitedDevice, Waiter
from flopline.profile.libraries import LoadedLibrary

# Not `jax.lax`: JAX tests its functions by identity. Each is one compiled call anyway.
_NAMESPACES = {
    "jax.numpy": "",
    "jax.numpy.linalg": "linalg.",
    "jax.numpy.fft": "fft.",
    "jax.random": None,
}
_NOT_OPERATIONS = ("apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize")
_UPDATES = ("get", "set", "add", "subtract", "multiply", "divide", "power", "min", "max")
_PRIMITIVES = {
    "broadcast_in_dim": "broadcast_to",
    "convert_element_type": "astype",
    "dot_general": "matmul",
    "integer_pow": "power",
    "max": "maximum",
    "min": "minimum",
    "reduce_max": "max",
    "reduce_min": "min",
    "reduce_sum": "sum",
}


_MOST_FORMULAS = 4096


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stages: list[tuple[float, float]] = []  # the latest stages of compiling


class JaxHooks(LibraryHooks):
    name = "jax"

    def install(self) -> dict[str, Callback]:
        jax = self.module
        array = sys.modules["jax._src.array"].ArrayImpl
        self.array_types = (array,)
        self._thread = _Thread()
        self._formulas: dict[tuple[object, ...], Formula | None] = {}
        self._compiled_type = type(jax.jit(abs))
        native.hook_slot(self._compiled_type, Slot.CALL, self._on_compiled, False)

        methods = [name for name, value in vars(array).items() if callable(value)]
        for name in methods:
            if name in READS:
                self.hook(array, name, self.on_read)
            elif name == "block_until_ready":
                self.hook(array, name, self._on_wait)
            elif name in OPERATORS or (name[0] != "_" and hasattr(jax.numpy, name)):
                self.hook(array, name, partial(self._on_function, name, f"ndarray.{name}"))
        for module, prefix in _NAMESPACES.items():
            for name in public_functions(sys.modules[module]):
                if name not in _NOT_OPERATIONS:
                    handler = partial(
                        self._on_function, name, None if prefix is None else prefix + name
                    )
                    self.hook(sys.modules[module], name, handler)
        for name in _UPDATES:
            updater = sys.modules["jax._src.numpy.array_methods"]._IndexUpdateRef
            self.hook(updater, name, partial(self._on_update, name))
        self.hook(jax, "device_put", partial(self._on_function, "device_put", None))
        self.hook(jax, "block_until_ready", self._on_wait)
        self.hook(jax.stages.Compiled, "__call__", self._on_precompiled)

        listener = native.Hook(lambda *_, **__: None, self._on_stage, True)
        jax.monitoring.register_event_time_span_listener(listener)
        self.undo.append(partial(jax.monitoring.unregister_event_time_span_listener, listener))
        return {}

    def arrays_in(self, values: Any) -> list[Any]:
        return [each for each in self._leaves(values) if isinstance(each, self.array_types)]

    def _leaves(self, values: Any) -> list[Any]:
        try:
            return list(self.module.tree_util.tree_leaves(values))
        except (TypeError, ValueError):  # a dict whose keys do not sort
            return []

    def _begin(self, call: Call) -> Finisher | None:
        """Skips calls under `jit` or `grad`: their work reaches the device in a later call."""
        leaves = self._leaves((call.args, call.kwargs))
        if any(isinstance(each, self.module.core.Tracer) for each in leaves):
            return None
        if call.name in ("array", "asarray", "device_put") and not call.operands:
            call.name = "to_device"
        elif call.name in ("copy", "device_put") and call.operands:
            call.name, call.source = "copy", call.operands[0]
        if call.operands:
            call.device = self._device_of(call.operands[0])
        return self.reporter.begin(call)

    @staticmethod
    def _device_of(array: Any) -> str:
        return device_label(min(array.sharding.device_set, key=lambda device: device.id))

    def _on_function(self, name: str, path: str | None, *invocation: Any) -> Finisher | None:
        call = self.new_call(numpy_name(name), *invocation)
        call.path = path
        return self._begin(call)

    def _on_update(self, method: str, _: Any, args: Any, kwargs: Any) -> Finisher | None:
        name = {"get": "getitem", "set": "setitem"}.get(method, f"{method}.at")
        args = (args[0].array, args[0].index, *args[1:])
        return self._begin(self.new_call(name, method, args, kwargs))

    def _on_compiled(self, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        name = getattr(function, "__name__", "jit")
        module = getattr(function, "__module__", None) or "jax"
        if name == "jit":  # under an eager transformation only the caller knows what it is
            caller = sys._getframe(1).f_locals
            name, function = str(caller.get("name", name)), caller.get("jaxpr", function)
        call = self.new_call(name, function, args, kwargs)
        if module.partition(".")[0] not in ("jax", "jaxlib"):
            call.kernel = True
        elif module == "jax._src.dispatch":
            call.name = _PRIMITIVES.get(name) or numpy_name(name)
        else:
            call.name = numpy_name(name.lstrip("_"))
            for namespace, prefix in _NAMESPACES.items():
                public = getattr(sys.modules[namespace], name, None)
                if prefix is not None and getattr(public, "_func", public) is function:
                    call.path = prefix + name
                    break
        return self._begin(call)

    def _on_precompiled(self, _: Any, args: Any, kwargs: Any) -> Finisher | None:
        call = self.new_call("compiled", None, args[1:], kwargs)
        call.kernel = True
        return self._begin(call)

    def on_read(self, function: Any, args: Any, kwargs: Any) -> Finisher | None:
        call = self.new_call("to_host", function, args[:1], {})
        call.waits, call.source = True, args[0]
        return self._begin(call) if call.operands else None

    def _on_wait(self, *invocation: Any) -> Finisher | None:
        call = self.new_call("wait", *invocation)
        call.waits = True
        return self._begin(call)

    def _on_stage(self, _: Any, args: Any, details: dict[str, Any]) -> None:
        """Tracing, lowering or compiling has ended. Tracing nests, and must count only once."""
        event, start, end = args
        if not event.startswith("/jax/core/compile/"):
            return
        stages, seconds = self._thread.stages, end - start
        while stages and stages[-1][0] >= start:
            seconds -= stages.pop()[1]
        stages.append((start, end - start))
        finished = "backend_compile" in event
        if finished:
            stages.clear()
        name = str(details.get("fun_name", "jit")).removeprefix("jit(").removesuffix(")")
        self.reporter.compiled(self.name, name, round(seconds * 1e9), int(finished))

    def complete(self, call: Call) -> bool:
        results = self.arrays_in(call.result)
        if results:
            call.device = self._device_of(results[0])
            if call.name == "to_device":
                call.bytes = sum(map(self.size, results))
            elif call.name == "copy":
                call.destination = results[0]
        return bool(results or (call.waits and call.operands)) and super().complete(call)

    def formula(self, call: Call) -> Formula | None:
        if isinstance(call.function, self._compiled_type):
            key = (weakref.ref(call.function), *self._signature(call))
            if key not in self._formulas and len(self._formulas) < _MOST_FORMULAS:
                self._formulas[key] = self._traced_formula(call)
            return self._formulas.get(key)
        if call.name not in ("matmul", "dot") or len(call.args) < 2:
            return None
        left = call.args[call.path == "ndarray.__rmatmul__"]
        terms = product_terms(getattr(left, "shape", ()), call.result.shape)
        rounding = call.kwargs.get("precision") or self.module.config.jax_default_matmul_precision
        return formula_for(terms, call.result.dtype, tf32=_uses_tf32(call.device, rounding))

    def _signature(self, call: Call) -> list[object]:
        """What decides which compiled version of a function runs."""
        leaves, tree = self.module.tree_util.tree_flatten((call.args, call.kwargs))
        found: list[object] = [tree, call.device, self.module.config.jax_default_matmul_precision]
        info = call.function._jit_info
        has_static = info.static_argnums or info.static_argnames
        for leaf in leaves:
            if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
                found.append((leaf.shape, leaf.dtype))
            elif has_static:
                found.append(leaf if isinstance(leaf, int | float | str) else id(leaf))
        return found

    def _traced_formula(self, call: Call) -> Formula | None:
        """From the trace that JAX has cached. Tracing again would run the user's Python again."""
        try:
            with self.module.no_tracing(True):
                jaxpr = call.function.trace(*call.args, **call.kwargs).jaxpr
        except (RuntimeError, TypeError, ValueError):
            return None
        parts = _formulas_in(jaxpr, call.device)
        if not parts:
            return None
        precision, *others = {part.precision for part in parts}
        return Formula(sum(part.flops for part in parts), None if others else precision)

    def _wait_for(self, arrays: list[Any]) -> None:
        for array in arrays:
            with suppress(RuntimeError):  # the program meets its own failures in its own time
                array.block_until_ready()

    def start_timing(self, call: Call) -> None:
        if call.name != "wait":
            self._wait_for(call.operands)

    def stop_timing(self, call: Call) -> None:
        call.clock = "waited"
        if call.name == "wait":
            return
        results = self.arrays_in(call.result)
        if all(each.is_deleted() or each.is_ready() for each in results):
            # Work that ended during a compiling call cannot be told from the compiling.
            call.timers = [Elapsed(None if call.compiled else call.host_nanoseconds)]
        else:
            self._wait_for(results)
            call.timers = [Elapsed(monotonic_ns() - call.start - call.excluded_nanoseconds)]

    def to_numpy(self, call: Call, array: Any) -> Any:
        # Reading the array itself would pin its memory or cache a copy in it, and stop donation.
        duplicate = self.module.device_put(array, may_alias=False)
        return sys.modules["numpy"].array(duplicate)

    def on_host(self, call: Call, value: Any) -> Any:
        numpy = sys.modules["numpy"]

        def copy(leaf: Any) -> Any:
            if isinstance(leaf, self.array_types):
                return self.to_numpy(call, leaf)
            # JAX's own subclass of ndarray, for literals, does not survive pickling.
            return numpy.array(leaf) if isinstance(leaf, numpy.ndarray) else leaf

        return self.module.tree_util.tree_map(copy, value)

    def recipe(self, call: Call) -> Recipe:
        return JaxRecipe.of(
            call, isinstance(call.function, self._compiled_type) or is_jaxpr(call.function)
        )

    def finish_recipe(self, call: Call, recipe: Recipe) -> None:
        assert isinstance(recipe, JaxRecipe)
        recipe.export(call)

    def _live_arrays(self) -> list[Any] | None:
        started = sys.modules["jax._src.xla_bridge"].backends_are_initialized()
        return self.module.live_arrays() if started else None

    def pending(self) -> dict[Site | None, int] | None:
        arrays = self._live_arrays()
        return None if arrays is None else {None: sum(not each.is_ready() for each in arrays)}

    def device_memory(self) -> dict[Site | None, int] | None:
        arrays = self._live_arrays()
        return None if arrays is None else {None: sum(map(self.size, arrays))}


def device_label(device: Any) -> str:
    return f"{'cuda' if device.platform == 'gpu' else device.platform}:{device.id}"


def _uses_tf32(device: str, precision: object) -> bool:
    """On a GPU, JAX rounds float32 operands unless it is asked for the highest precision."""
    asked = str(precision).lower()
    return device.startswith("cuda") and "highest" not in asked and asked != "float32"


def _formulas_in(jaxpr: Any, device: str) -> list[Formula] | None:
    """Of its products and convolutions. None if how often one runs depends on the data."""
    found: list[Formula] = []
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right, result = (each.aval for each in (*equation.invars, *equation.outvars))
            if name == "dot_general":
                summed = prod(left.shape[axis] for axis in settings["dimension_numbers"][0][0])
                terms = result.size * summed
            else:
                filters = right.shape[settings["dimension_numbers"].rhs_spec[0]]
                # Dilating the input, as a transposed convolution does, only adds zeros.
                terms = result.size * right.size // (filters * prod(settings["lhs_dilation"]) or 1)
            tf32 = _uses_tf32(device, settings["precision"])
            found += filter(None, [formula_for(terms, left.dtype, tf32=tf32)])
        for inner in filter(is_jaxpr, (*settings.values(), *settings.get("branches", ()))):
            parts = _formulas_in(inner, device)
            if parts is None or (parts and name in ("cond", "while", "shard_map", "pallas_call")):
                return None
            repeats = settings["length"] if name == "scan" else 1
            found += [part._replace(flops=part.flops * repeats) for part in parts]
    return found


def is_jaxpr(function: Any) -> bool:
    return hasattr(function, "eqns")


@dataclasses.dataclass
class JaxRecipe(Recipe):
    """Replays through NumPy where NumPy has the operation, or else on JAX's CPU back end."""

    args: Any
    kwargs: dict[str, Any]
    path: str | None  # in NumPy
    function: tuple[str, str] | None = None  # its module and name; ("at", method) for an update
    exported: Any = None  # a jitted function lowered for the CPU; it takes `args` as flat leaves
    double_precision: bool = False
    through = "jax"

    @classmethod
    def of(cls, call: Call, is_jitted: bool) -> "JaxRecipe":
        import jax

        function = call.function
        if function is None:
            raise NotReplayable("it was compiled ahead of time, for its device alone")
        args, kwargs = call.hooks.on_host(call, (call.args, call.kwargs))
        recipe = cls(args, kwargs, call.path)
        recipe.double_precision = jax.config.jax_enable_x64
        if isinstance(function, str):
            recipe.function = ("at", function)
        elif call.path is not None:
            recipe.function = ("jax.numpy", call.path)
        elif not is_jitted:
            recipe.function = (function.__module__, function.__name__)
        return recipe

    def export(self, call: Call) -> None:
        """The call has just traced the function, so this runs none of the user's Python again."""
        import jax

        if self.function is not None:
            return
        try:
            function = call.function
            if is_jaxpr(function):
                # Importing its public home, jax.extend, would empty the program's jit caches.
                function = jax.jit(import_module("jax._src.core").jaxpr_as_fun(function))
            exported = jax.export.export(function, platforms=["cpu"])(*call.args, **call.kwargs)
            static = getattr(call.function, "_jit_info", None)
            numbers = static.static_argnums if static else ()
            names = static.static_argnames if static else ()
        except Exception as error:
            reason = str(error).partition("\n")[0][:120]
            raise NotReplayable(f"JAX cannot lower it for the CPU: {reason}") from None
        numbers = [number % len(self.args) for number in numbers if number < len(self.args)]
        self.args = jax.tree_util.tree_leaves(
            (
                [each for index, each in enumerate(self.args) if index not in numbers],
                {key: each for key, each in self.kwargs.items() if key not in names},
            )
        )
        self.kwargs = {}
        # Flat trees, because the other process does not know the program's own containers.
        self.exported = dataclasses.replace(
            exported,
            in_tree=jax.tree_util.tree_structure(((0,) * len(exported.in_avals), {})),
            out_tree=jax.tree_util.tree_structure((0,) * len(exported.out_avals)),
            _get_vjp=None,
        )

    def prepare(self) -> Callable[[], Run]:
        if self.path is not None:
            with suppress(NotReplayable, TypeError, ValueError, IndexError):
                ready = NumpyRecipe(self.path, self.args, self.kwargs).prepare()
                ready()()
                self.through = "numpy"
                return ready

        import jax
        import numpy

        jax.config.update("jax_enable_x64", self.double_precision)
        args, kwargs = jax.tree_util.tree_map(
            lambda each: jax.numpy.asarray(each) if isinstance(each, numpy.ndarray) else each,
            (self.args, self.kwargs),
        )
        function = self._function()
        return lambda: lambda: jax.block_until_ready(function(*args, **kwargs))

    def _function(self) -> Any:
        import jax

        if self.function is None:
            return jax.jit(self.exported.call)
        module, name = self.function
        if module == "at":
            return partial(_update, name)
        if name.startswith("ndarray."):
            return getattr(type(jax.numpy.zeros(())), name.removeprefix("ndarray."))
        return operator.attrgetter(name)(import_module(module))


def _update(method: str, array: Any, index: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(array.at[index], method)(*args, **kwargs)


class JaxWaiter(Waiter):
    """JAX has no call that synchronises a device.

    A device runs its computations in order, so it is idle once the last one's output is ready. The
    timed function may drop that output, so both of JAX's ways to launch are hooked to keep it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._jax = sys.modules["jax"]
        self._array_type = sys.modules["jax._src.array"].ArrayImpl
        self._leaves = self._jax.tree_util.tree_leaves
        self._last: dict[object, Any] = {}  # by sharding, which names the devices
        self._hook_compiled_launches()
        self._hook_python_launches()

    def _hook_compiled_launches(self) -> None:
        """Warm calls stay in C++, and call only the hook that checks their outputs for NaNs."""
        state = sys.modules["jax._src.api"]._post_hook_state
        earlier = state.get_global()

        def hook(function: object, args: object, kwargs: object, output: object) -> None:
            self._keep(output)
            if earlier:
                earlier(function, args, kwargs, output)

        state.set_global(hook)
        self.undo.callback(state.set_global, earlier)

    def _hook_python_launches(self) -> None:
        """First calls, and all calls of functions with side effects."""
        launcher = sys.modules["jax._src.interpreters.pxla"].ExecuteReplicated
        launch = launcher.__call__

        def keeping(executable: object, *args: object) -> object:
            output = launch(executable, *args)
            self._keep(output)
            return output

        self.replace(launcher, "__call__", keeping)

    def _arrays(self, tree: Any) -> list[Any]:
        if type(tree) is self._array_type:
            return [tree]
        try:
            return [leaf for leaf in self._leaves(tree) if type(leaf) is self._array_type]
        except (TypeError, ValueError):  # a dictionary whose keys cannot be sorted
            return []

    def _keep(self, output: object) -> None:
        for array in self._arrays(output)[:1]:
            self._last[array.sharding] = array

    def refresh(self) -> None:
        if sys.modules["jax._src.xla_bridge"].backends_are_initialized():
            self.wait(self._jax.live_arrays())

    def used(self, result: object) -> WaitedDevice | None:
        arrays = [*self._last.values(), *self._arrays(result)]
        devices = [device for array in arrays for device in array.sharding.device_set]
        if not devices:
            return None
        device = min(devices, key=lambda device: device.platform == "cpu")
        return WaitedDevice(f"JAX {device.device_kind}", is_cpu=device.platform == "cpu")

    def wait(self, result: object) -> None:
        # The result matters where it comes from a transfer, which is no computation.
        arrays = [] if result is None else self._arrays(result)
        while self._last:
            last = self._last.popitem()[1]
            if last is not result:
                arrays.append(last)
        for array in arrays:
            if not array.is_deleted():  # else it was donated to a later computation
                array.block_until_ready()


def _upload(host: Any, device: Any) -> Any:
    import jax

    # On the CPU, JAX would share the host's memory rather than copy it.
    return jax.device_put(host.copy() if device.platform == "cpu" else host, device)


def _device_probes() -> Iterator[DeviceProbe]:
    import jax
    import numpy as np

    jax.config.update("jax_enable_x64", True)
    multiply = jax.jit(jax.numpy.matmul)

    def ones(device: Any, shape: tuple[int, int], precision: str) -> Any:
        rounding = "highest" if precision in ("f32", "f64") else "default"
        jax.config.update("jax_default_matmul_precision", rounding)
        return jax.numpy.ones(shape, DTYPES[precision], device=device)

    increment = jax.jit(lambda array: array + 1, donate_argnums=0)

    def add_one(array: Any) -> Run:
        latest = [array]

        def run() -> Any:
            latest[0] = increment(latest[0])
            return latest[0]

        return run

    precisions = {"cpu": ["f64", "f32"], "tpu": ["f32", "bf16"]}
    for device in jax.local_devices():
        on_cpu = device.platform == "cpu"
        upload = partial(_upload, device=device)
        yield DeviceProbe(
            device_label(device),
            device.device_kind,
            4 * LARGEST_ARRAY,
            precisions.get(device.platform, list(DTYPES)),
            upload,
            # An array keeps its host copy, so another device needs a fresh array each time.
            download=np.array if on_cpu else lambda array: np.asarray(array.copy()),
            wait=jax.block_until_ready,
            add_one=add_one,
            arithmetic=partial(matrix_product, partial(ones, device), multiply),
        )


_VALUES = {"sse": "SSE4_2", "avx": "AVX", "avx2": "AVX2", "avx512": "AVX512"}
_LIMITS = {value.lower(): name for name, value in _VALUES.items()}
_MAX_ISA = Switch("--xla_cpu_max_isa", by_table(_LIMITS), ("XLA_FLAGS",))
_WIDTH = Switch("--xla_cpu_prefer_vector_width", by_table({}), ("XLA_FLAGS",))


class JAX(Adapter):
    name = "XLA"  # reports name the native code
    package = "jaxlib"
    hooks = JaxHooks
    devices = "cuda"
    files = r"/jaxlib/(libjax_common|xla_extension|_jax)\.so$"
    jit = True
    switches = (_MAX_ISA, _WIDTH)
    widen = "XLA vectorises loops over the last axis; make that the long one."
    probe = Probe(
        "jax",
        "jax.config.update('jax_platforms', 'cpu')\n"
        "a, f = jax.numpy.ones(1 << 17), jax.jit(lambda x: jax.numpy.exp(x * x))",
        ("f(a).block_until_ready()",),
    )

    def waiter(self) -> Waiter | None:
        return JaxWaiter() if "jax" in sys.modules else None

    def device_probes(self) -> Iterator[DeviceProbe]:
        return _device_probes()

    def choices(self, library: LoadedLibrary) -> Choices:
        # XLA aborts on a flag that it does not know, and older versions lack these.
        if version_numbers(library) < (0, 5):
            return {}
        choices = {name: {_MAX_ISA: value} for name, value in _VALUES.items()}
        choices["avx512"][_WIDTH] = "512"  # it prefers 256 bits otherwise
        return choices
