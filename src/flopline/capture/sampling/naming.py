"""Turns sampled places into native functions, states and instruction sets."""

import os
from functools import cached_property
from typing import NamedTuple, Protocol

from flopline.capture.sampling.process import WatchedProcess
from flopline.capture.sampling.spinning import is_pool_library
from flopline.capture.sampling.threads import BLOCKED, IN_KERNEL, QUEUED, UNSEEN, Place
from flopline.instructions.classify import classify, classify_in_file
from flopline.instructions.symbols import CodeFile, PerfMap, function_in
from flopline.profile.code import FLOPLINE, JIT, KERNEL, Function
from flopline.profile.samples import State

COUNTING = Function("counting", FLOPLINE)


class Translator(Protocol):
    """What the exact engine knows of the code that a process ran."""

    def locate(self, pid: int, address: int) -> tuple[CodeFile, int] | None: ...

    def generated_function(self, pid: int, address: int) -> Function | None: ...


class Named(NamedTuple):
    function: Function | None
    state: State
    instructions: str | None = None

    @property
    def library(self) -> str:
        return self.function.library if self.function else ""

    @property
    def may_be_pool(self) -> bool:
        return is_pool_library(self.library) or self.library.startswith("[")


class Namer:
    """Names the places of one process."""

    def __init__(self, process: WatchedProcess, translator: Translator | None) -> None:
        self._process = process
        self._translator = translator
        self._known: dict[Place, Named] = {
            BLOCKED: Named(None, "waiting"),
            QUEUED: Named(None, "waiting"),
            IN_KERNEL: Named(Function("system calls", KERNEL), "native"),
            UNSEEN: Named(None, "running"),
        }

    def __call__(self, place: Place) -> Named:
        if place not in self._known:
            self._known[place] = self._name(place)
        return self._known[place]

    def is_native(self, place: Place) -> bool:
        """Whether it is compiled code of the target's, outside the interpreter."""
        return self(place).state == "native" and self(place).function != COUNTING

    def _name(self, place: Place) -> Named:
        address, mapping = place
        where = mapping and (self._file(mapping.path), mapping.offset_of(address))
        if self._translator:
            original = self._translator.locate(self._process.pid, address)
            if not original and where and _is_engine(where[0].path):
                return Named(COUNTING, "native")
            where = original or where
        if not where:
            return Named(None, "running")
        file, offset = where
        path = file.path
        state: State = "interpreter" if path in self._process.interpreters else "native"
        # The exact engine's counts tell the instruction sets better.
        instructions = None if self._translator else self._instructions(address, path, offset)
        return Named(self._function(file, offset), state, instructions)

    def _file(self, path: str) -> CodeFile:
        return CodeFile(path, self._process.root + path if path.startswith("/") else None)

    def _function(self, file: CodeFile, offset: int) -> Function:
        published = self._generated(offset) if file.path == JIT else None
        return published or function_in(file, offset)

    def _generated(self, address: int) -> Function | None:
        if self._translator:
            published = self._translator.generated_function(self._process.pid, address)
        else:
            published = self._process.jit_objects.functions.function_at(address)
        return published or self._perf_map.function_at(address)

    def _instructions(self, address: int, path: str, offset: int) -> str | None:
        if address in self._process.code:
            return classify(*self._process.code[address])
        return classify_in_file(self._process.root + path, offset)

    @cached_property
    def _perf_map(self) -> PerfMap:
        return PerfMap(self._process.inner_pid, f"{self._process.root}/tmp")


def _is_engine(path: str) -> bool:
    """Under the engine, the target's own generated code also runs only as a translation."""
    return path == JIT or os.path.basename(path) == "libengine.so"
