"""How a library's operations are intercepted, and reported to a listener.

A library's hook turns each outermost operation into a `Call` and hands it to the `Reporter`, which
tells the `Listener` before and after the operation runs. `LibraryHooks` is what one library adds.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from pathlib import Path
from time import monotonic_ns
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple, Protocol

from flopline._native import numpy_hooks as native
from flopline.libraries.formulas import Formula
from flopline.libraries.on_import import Callback
from flopline.libraries.operation_names import SizeRule, size_rule
from flopline.libraries.recipes import NotReplayable, NumpyRecipe, Recipe
from flopline.profile.operations import HOST, Clock

_QUIET = 2  # as `state` in native/numpy_hooks/hooks.h
_LONGEST_MIXED_SEQUENCE = 64


class Site(NamedTuple):
    """A line of the user's own code."""

    file: str
    line: int
    function: str
    first_line: int


def site_at(code: CodeType, line: int) -> Site:
    return Site(code.co_filename, line, code.co_qualname, code.co_firstlineno)


def site_of(frame: FrameType) -> Site:
    return site_at(frame.f_code, frame.f_lineno or 0)


class Timer(Protocol):
    """Some work that was put on a device."""

    def done(self) -> bool: ...

    def wait(self) -> None: ...

    def nanoseconds(self) -> int | None:
        """Its device time, once it is done; None if the device will not tell."""


@dataclass(slots=True)
class Call:
    """One outermost operation. It holds the program's arrays, so a listener must not keep it."""

    hooks: "LibraryHooks"
    name: str
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: list[Any]  # the arrays among the arguments
    device: str = HOST
    site: Site | None = None
    waits: bool = False  # it blocks until the device has done its earlier work
    kernel: bool = False  # the user's own kernel or compiled function
    source: Any = None  # of a copy or a transfer
    destination: Any = None
    queue: Any = None
    path: str | None = None  # where `package` has the same function, as in "linalg.solve"
    package: str = "numpy"

    result: Any = None
    bytes: int = -1  # until it is known; a copy's or transfer's size counts once
    is_view: bool = False
    start: int = 0  # nanoseconds on the monotonic clock
    host_nanoseconds: int = 0
    excluded_nanoseconds: int = 0  # waiting for other work
    compiled: bool = False  # then its host time is charged to compiling
    compile_nanoseconds: int = 0
    clock: Clock = "host"
    timers: list[Timer] = field(default_factory=list)
    note: Any = None  # the listener's own, from `starting` to `finished`

    @property
    def library(self) -> str:
        return self.hooks.name


class Part(NamedTuple):
    """An operation that a library has timed inside one call."""

    name: str
    shapes: tuple[str, ...]
    start: int
    nanoseconds: int
    bytes: int
    formula: Formula | None


class Listener:
    """Hears of every operation. Array work done in its methods is not itself reported."""

    timed = False  # wants device times, even where that takes waiting
    scratch: Path | None = None  # a folder for a library's own profiler, if it wants `Part`s

    def starting(self, call: Call) -> None:
        pass

    def returned(self, call: Call) -> None:
        """At once, and also for an operation that raised."""

    def divided(self, note: Any, nanoseconds: int, parts: list[Part]) -> None:
        """These take the place of a finished call, which had that note and host time."""

    def remark(self, message: str) -> None:
        """For the report's notes."""

    def finished(self, call: Call) -> None:
        """Not called for an operation that raised."""

    def compiled(self, library: str, name: str, site: Site | None, time: int, count: int) -> None:
        """`count` compilations, or a step towards one, took `time` nanoseconds."""

    def cuda_started(self) -> None:
        pass

    def profiler_starting(self) -> None:
        """The program's own profiler needs CUPTI, which serves one client at a time."""


@contextmanager
def quiet() -> Iterator[None]:
    """Hides this thread's array work from every hook."""
    before = native.swap_state(_QUIET)
    try:
        yield
    finally:
        native.swap_state(before)


# A handler gets a hooked function and its arguments before it runs. It may return a finisher, which
# gets the result. With no listener, an `Idle` gets just the first argument and the result.
Finisher = Callable[[Any], object]
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Finisher | None]
Idle = Callable[[Any, Any], object]


class _Thread(threading.local):
    call: Call | None = None


class Reporter:
    """Times each call on the host, and tells the listener. All libraries' hooks share one."""

    def __init__(self) -> None:
        self.listener: Listener | None = None
        self.thread = _Thread()

    def begin(self, call: Call) -> Finisher | None:
        """Starts timing `call`. A hook's handler returns the result, which ends the timing."""
        listener = self.listener
        frame = native.user_frame(None)
        if listener is None or frame is False:
            return None
        call.site = site_of(frame) if frame else call.hooks.served_site()
        listener.starting(call)
        if listener.timed:
            call.hooks.start_timing(call)
        self.thread.call = call
        finisher = partial(self._finish, listener, call)
        call.start = monotonic_ns()
        return finisher

    def _finish(self, listener: Listener, call: Call, result: Any) -> None:
        call.host_nanoseconds = max(0, monotonic_ns() - call.start - call.excluded_nanoseconds)
        self.thread.call = None
        listener.returned(call)
        if result is NotImplemented:
            return
        call.result = result
        if call.compiled:
            listener.compiled(call.library, call.name, call.site, call.host_nanoseconds, 1)
            call.compile_nanoseconds = call.host_nanoseconds
            call.excluded_nanoseconds += call.host_nanoseconds
            call.host_nanoseconds = 0
        if call.hooks.complete(call):
            if listener.timed:
                call.hooks.stop_timing(call)
            listener.finished(call)

    def untimed(self, bookkeeping: Callable[..., Any], *args: Any) -> Any:
        """Keeps flopline's own work inside an operation out of that operation's host time."""
        call = self.thread.call
        if call is None:
            return bookkeeping(*args)
        start = monotonic_ns()
        result = bookkeeping(*args)
        call.excluded_nanoseconds += monotonic_ns() - start
        return result

    def compiled(self, library: str, name: str, nanoseconds: int, count: int = 1) -> None:
        """A compilation, or with `count` 0 a step towards one, has just ended on this thread."""
        call = self.thread.call
        if call is not None:
            call.compiled = True
        elif self.listener is not None and (frame := native.user_frame(None)) is not False:
            site = site_of(frame) if frame else None
            self.listener.compiled(library, name, site, nanoseconds, count)

    def compiling(self, library: str, name: str) -> Finisher:
        """Starts timing a compilation. The handler of a compiler's hook returns the result."""
        start = monotonic_ns()
        return lambda _: self.compiled(library, name, monotonic_ns() - start)


class Slot(IntEnum):
    """As `kind` in native/numpy_hooks/slots.c."""

    CALL = 0
    CONSTRUCT = 1
    GETITEM = 2
    SETITEM = 3


@dataclass(frozen=True, slots=True)
class Elapsed:
    """The timer of work that has been waited for."""

    time: int | None

    def done(self) -> bool:
        return True

    def wait(self) -> None:
        pass

    def nanoseconds(self) -> int | None:
        return self.time


class LibraryHooks:
    """The hooks on one array library, and how to read its arrays. Each adapter has a subclass."""

    name: str  # the module whose import installs them
    array_types: tuple[type, ...] = ()

    def __init__(self, module: ModuleType, reporter: Reporter) -> None:
        self.module: Any = module
        self.reporter = reporter
        self.undo: list[Callable[[], object]] = []

    def install(self) -> dict[str, Callback]:
        """Hooks the library. Returns a function for each further module to hook on its import."""
        raise NotImplementedError

    def listen(self, wanted: bool) -> None:
        """Turns on or off those hooks that would cost time even with no listener."""

    def hook(
        self,
        owner: Any,
        name: str,
        handler: Handler,
        always: bool = False,
        idle: Idle | None = None,
    ) -> None:
        """Replaces a function or method, if this version of the library has it."""
        if not any(name in vars(each) for each in getattr(owner, "__mro__", [owner, None])[:-1]):
            return
        if name in vars(owner):
            original = vars(owner)[name]
            self.undo.append(partial(setattr, owner, name, original))
        else:
            original = getattr(owner, name)
            self.undo.append(partial(delattr, owner, name))
        setattr(owner, name, native.Hook(original, handler, always, idle))

    def arrays_in(self, values: Iterable[Any]) -> list[Any]:
        found = []
        for value in values:
            if isinstance(value, self.array_types):
                found.append(value)
            elif isinstance(value, tuple | list) and (
                len(value) <= _LONGEST_MIXED_SEQUENCE or isinstance(value[0], self.array_types)
            ):
                found += self.arrays_in(value)
        return found

    def new_call(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Call:
        inputs = [*args, *(value for key, value in kwargs.items() if key != "out")]
        return Call(self, name, function, args, kwargs, self.arrays_in(inputs))

    def served_site(self) -> Site | None:
        """On a library's own thread, which has no frame of the user's: the line that it serves."""
        return None

    def size(self, array: Any) -> int:
        return int(array.nbytes)

    def describe(self, array: Any) -> str:
        return f"{array.dtype}[{','.join(map(str, array.shape))}]"

    def shapes(self, call: Call) -> list[str]:
        return [self.describe(each) for each in call.operands[:6]]

    def can_wait(self) -> bool:
        """False where waiting for the device could hang the program or spoil its work."""
        return True

    def to_numpy(self, call: Call, array: Any) -> Any:
        """A host copy. It waits for the device, and changes nothing on it."""
        raise NotImplementedError

    def complete(self, call: Call) -> bool:
        """Fills in what the result tells. False if the call turned out to be no operation."""
        if call.bytes < 0:
            call.bytes = 0 if call.is_view else self._bytes_moved(call)
        return True

    def _bytes_moved(self, call: Call) -> int:
        if call.source is not None:
            return self.size(call.source)
        rule = size_rule(call.name)
        if rule is SizeRule.NO_BYTES:
            return 0
        if rule is SizeRule.GATHER:
            return sum(map(self.size, call.operands[1:] + 2 * self.arrays_in([call.result])[:1]))
        if rule is SizeRule.FIRST_ONLY:
            return sum(map(self.size, call.operands[:1]))
        first = {SizeRule.ALL_ARRAYS: 0, SizeRule.ALL_BUT_FIRST: 1}.get(rule, len(call.operands))
        return sum(map(self.size, call.operands[first:] + self.arrays_in([call.result])))

    def formula(self, call: Call) -> Formula | None:
        """The FLOPs of a finished call, if it is a matrix product, a convolution or attention."""
        return None

    def can_trace(self, call: Call) -> bool:
        """Whether the call launches its work through CUDA from this thread, for CUPTI to time."""
        return False

    def start_timing(self, call: Call) -> None:
        pass

    def stop_timing(self, call: Call) -> None:
        """Sets the call's `clock` and, for work on a device, its `timers`."""

    def on_host(self, call: Call, value: Any) -> Any:
        """`value` with host copies for the arrays in it."""
        if isinstance(value, self.array_types):
            return self.to_numpy(call, value)
        if type(value) in (tuple, list):
            return type(value)(self.on_host(call, each) for each in value)
        if type(value) is dict:
            return {key: self.on_host(call, each) for key, each in value.items()}
        return value

    def overload(self, call: Call) -> str:
        """Tells apart the library's functions that are reported under one name."""
        return ""

    def recipe(self, call: Call) -> Recipe:
        """How to do on the CPU a call that is about to run. Raises NotReplayable."""
        if call.path is None:
            raise NotReplayable("NumPy has no such operation")
        args, kwargs = self.on_host(call, (call.args, call.kwargs))
        return NumpyRecipe(call.path, args, kwargs, call.package)

    def finish_recipe(self, call: Call, recipe: Recipe) -> None:
        """Adds what is cheap to learn only after the call has run."""

    def pending(self) -> dict[Site | None, int] | None:
        """Unfinished launches by line, if the library can tell."""
        return None

    def device_memory(self) -> dict[Site | None, int] | None:
        """Live bytes by allocating line, if the library can tell. Never starts a device."""
        return None


def public_functions(module: ModuleType) -> Iterator[str]:
    for name, value in list(vars(module).items()):
        if not name.startswith("_") and isinstance(value, FunctionType):
            yield name
