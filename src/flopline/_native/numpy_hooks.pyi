"""Hooks that leave no Python frame. Built from native/numpy_hooks/.

A handler gets (function, args, kwargs) before a hooked call. It returns None to take no part, or
a finisher, which gets the result (NotImplemented if the call raised) and may return another.
A hook is called for a thread's outermost operation while listening, or else `always`.
"""

from collections.abc import Callable
from types import FrameType
from typing import Any, Literal

_Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Callable[[Any], object] | None]
# From (label, ufunc or None, arrays, calling frame, user's frame) to (row, whatever the shapes).
_FindRow = Callable[
    [Any, Any, tuple[Any, ...], FrameType | None, FrameType | None], tuple[int, bool]
]

class Hook:
    """While nobody listens, `idle` stands in for the handler. It gets the first argument and the
    result."""

    def __new__(
        cls,
        original: object,
        handler: _Handler,
        always: bool,
        idle: Callable[[Any, Any], object] | None = None,
        /,
    ) -> Hook: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def configure(
    classify: Callable[[str], int] = ..., is_ours: Callable[[BaseException], bool] = ..., /
) -> None:
    """Without arguments, silences every hook. A file is a library's (0), the user's (1) or the
    import system's (2). A handler's exception is dropped if `is_ours`."""

def set_listening(wanted: bool, /) -> None: ...
def swap_state(state: int, /) -> int:
    """This thread is free (0), in an operation (1) or in flopline's own work (2)."""

def user_frame(innermost: FrameType | None, /) -> FrameType | Literal[False] | None:
    """False while a library is being imported."""

def note_with_line(
    notes: list[Any], batch: int, read: Callable[[], None], first: object, second: object, /
) -> None:
    """Appends (first, second, the user's code or None, its line). Calls `read` for a full batch."""

def hook_slot(owner: type, slot: int, handler: _Handler, always: bool, /) -> None:
    """Hooks calling an instance (0), making one (1), getitem (2) or setitem (3)."""

def unhook_slots() -> None: ...
def set_numpy(ndarray: type, numpy_2: bool, getitem: object, setitem: object, t: object, /) -> None:
    """Registers indexing and `.T` under these labels."""

def add_numpy(function: object, label: object, inputs: int, size_rule: int, /) -> bool:
    """Registers a compiled function or method. False if it is neither, or is registered."""

def patch_numpy(wanted: bool, /) -> None: ...
def route_numpy(handler: _Handler | None, foreign: tuple[type, ...], /) -> None:
    """The handler, given labels for functions, gets what the tally does not take."""

def set_tally(
    find_row: _FindRow = ..., rows: memoryview = ..., spans: memoryview = ..., request: int = ..., /
) -> None:
    """Tallies NumPy calls that have no `foreign` operand. Without arguments, stops.

    With the address of the engine's `flopline_request`, each call runs under a label.
    """

def add_call(row: int, start: int, nanoseconds: int, size: int, /) -> None: ...
def cupti_callbacks(
    on_unhooked: Callable[[int, int], object] | None, main_thread: int, /
) -> tuple[int, int, int]:
    """The addresses of the callbacks for driver calls, for an empty buffer and for a full one."""

def take_cupti_buffers() -> list[bytes]: ...
def open_ticket() -> int:
    """Until `close_ticket`, the launches of this thread's operation get the number returned."""

def close_ticket() -> tuple[int, int]:
    """The number of launches, and the nanoseconds spent waiting for the GPU."""

def find_launch(correlation: int, /) -> tuple[int, int]:
    """Its ticket, and, the first time that it is asked for, the nanoseconds that launching took."""
