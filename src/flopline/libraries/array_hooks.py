"""Hooks each array library once the program imports it, and switches a listener on and off."""

import os
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, ClassVar

from flopline._native import numpy_hooks as native
from flopline.errors import FloplineError
from flopline.libraries.hooks import LibraryHooks, Listener, Reporter, Site, quiet
from flopline.libraries.on_import import Callback, when_imported
from flopline.libraries.registry import ADAPTERS
from flopline.profile.code import is_importer

_LIBRARY, _USER, _IMPORT = range(3)
_MOST_FAULTS = 5


class ArrayHooks:
    """The hooks on all libraries. With no listener they follow only OpenCL's launches and buffers.

    `on_fault` hears, once each, of errors in the hooks themselves, which never reach the program.
    """

    _open: ClassVar["ArrayHooks | None"] = None

    def __init__(
        self, is_user: Callable[[str], bool], on_fault: Callable[[str], object] = lambda _: None
    ) -> None:
        self.libraries: dict[str, LibraryHooks] = {}
        self.faults: list[str] = []
        self._is_user, self._on_fault = is_user, on_fault
        self._reporter = Reporter()
        self._cancel: list[Callable[[], None]] = []

    def open(self) -> None:
        if ArrayHooks._open is not None:
            raise FloplineError(
                "array operations are already being recorded in this process, and only one "
                "recording can run at a time; end the other ops() or watch() first"
            )
        ArrayHooks._open = self
        native.configure(self._classify, self.is_ours)
        for adapter in ADAPTERS:
            if adapter.hooks:
                self._when_imported(adapter.hooks.name, partial(self._install, adapter.hooks))

    def close(self) -> None:
        if ArrayHooks._open is not self:
            return
        self.listen(None)
        native.configure()
        native.unhook_slots()
        for cancel in self._cancel:
            cancel()
        for library in self.libraries.values():
            while library.undo:
                self._guarded(library.undo.pop())
        self.libraries.clear()
        ArrayHooks._open = None

    def listen(self, listener: Listener | None) -> None:
        """PyTorch's operations are reported from this thread and from those that start later."""
        self._reporter.listener = listener
        native.set_listening(listener is not None)
        for library in self.libraries.values():
            self._guarded(library.listen, listener is not None)

    def _when_imported(self, name: str, callback: Callback) -> None:
        self._cancel.append(when_imported(name, partial(self._guarded, callback)))

    def _guarded(self, action: Callable[..., object], *args: object) -> None:
        try:
            with quiet():
                action(*args)
        except Exception as error:
            if not self.is_ours(error):
                raise

    def _install(self, hooks: type[LibraryHooks], module: ModuleType) -> None:
        if self._is_user(getattr(module, "__file__", None) or "") and not hasattr(
            module, "__path__"
        ):
            return  # the user's own module of that name
        library = self.libraries[hooks.name] = hooks(module, self._reporter)
        for submodule, callback in library.install().items():
            self._when_imported(submodule, callback)
        library.listen(self._reporter.listener is not None)
        numpy: Any = self.libraries.get("numpy")
        if numpy is not None:
            numpy.route(
                tuple(each for key, each in self.libraries.items() if key in ("jax", "cupy"))
            )

    def _classify(self, file: str) -> int:
        if is_importer(file):
            return _IMPORT
        # PyOpenCL launches kernels from generated code, and Cython's paths are relative.
        made = file.startswith("<generated") or file.endswith((".pyx", ".pxd", ".pxi"))
        return _USER if self._is_user(file) and not made else _LIBRARY

    def is_programs(self, error: BaseException) -> bool:
        """Whether an error inside a hook is the program's, such as one from its signal handler."""
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        return not isinstance(error, Exception) or _USER in map(self._classify, files)

    def is_ours(self, error: BaseException) -> bool:
        """Whether an error inside a hook is flopline's own. If so, it is noted as a fault."""
        if self.is_programs(error):
            return False
        steps = traceback.extract_tb(error.__traceback__)
        place = f" ({os.path.basename(steps[-1].filename)}:{steps[-1].lineno})" if steps else ""
        fault = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}{place}"
        if fault not in self.faults and len(self.faults) < _MOST_FAULTS:
            self.faults.append(fault)
            self._on_fault(fault)
        return True

    def _sum(
        self, read: Callable[[LibraryHooks], dict[Site | None, int] | None]
    ) -> dict[Site | None, int]:
        total: Counter[Site | None] = Counter()
        with quiet():
            for library in list(self.libraries.values()):
                total.update(read(library) or {})
        return total

    def pending_sites(self) -> dict[Site | None, int]:
        """Launches that have not finished, by launching line."""
        return self._sum(lambda library: library.pending())

    def device_memory_sites(self) -> dict[Site | None, int]:
        """Live bytes on devices, by allocating line. The key None holds those of unknown lines."""
        return self._sum(lambda library: library.device_memory())

    def live_events(self) -> dict[Site | None, int]:
        """Completed OpenCL events that the program still holds, by launching line."""
        opencl: Any = self.libraries.get("pyopencl")
        return opencl.commands.events.held() if opencl else {}

    def transfers(self) -> tuple[int, int]:
        """The count and bytes of OpenCL's transfers so far."""
        opencl: Any = self.libraries.get("pyopencl")
        return opencl.commands.transfers if opencl else (0, 0)
