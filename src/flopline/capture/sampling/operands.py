"""Looks up the arrays that a statement names, once the sampler keeps finding a thread in it."""

import linecache
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from flopline.capture.sampling.process_tree import Charge, WatchedProcess
from flopline.capture.sampling.threads import Thread
from flopline.capture.sampling.variables import Variables
from flopline.profile.code import Frame
from flopline.profile.model import Profile
from flopline.profile.operands import Operand, Operands

_LOOKS = (4, 8, 16, 32, 64, 256)  # a statement is looked at when it was sampled this often
# A look is made again if an array was freed under it, or if it seems to be of the same execution as
# the one before: a loop's variables take turns at a few addresses.
_MOST_RETRIES = 16
_SHARE, _ADVANCE = 0.01, 0.05  # looking may take this share of the time, and these seconds more
_MOST_BYTES = 2**25  # of an array whose contents are compared
_MOST_LINES = 12
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)?")
_ARGUMENT = re.compile(r"\w\(\s*([^\W\d][\w.]*)\s*[,)]")  # a call's first, if it is a whole array


class _Look(NamedTuple):
    arrays: list[Operand]
    moment: int  # the same for two looks at one execution
    checksums: dict[str, int | None]


@dataclass
class _Statement:
    operands: Operands
    unconfirmed: _Look | None = None
    moments: set[int] = field(default_factory=set)
    checksums: dict[str, set[int | None]] = field(default_factory=dict)

    def confirm(self) -> None:
        """The thread is in the statement again, so it had not left for good during the look."""
        look, self.unconfirmed = self.unconfirmed, None
        if not look:
            return
        self.moments.add(look.moment)
        for name, checksum in look.checksums.items():
            self.checksums.setdefault(name, set()).add(checksum)
        self.operands.arrays = look.arrays
        self.operands.executions = len(self.moments)
        self.operands.unchanged = [
            name for name, each in self.checksums.items() if len(each) == 1 and None not in each
        ]


class OperandWatch:
    """A listener of the sampler, which fills in the profile's `operands`."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._seen: Counter[tuple[int, int]] = Counter()
        self._looks: Counter[tuple[int, int]] = Counter()
        self._retries: Counter[tuple[int, int]] = Counter()
        self._statements: dict[tuple[int, int], _Statement] = {}
        self._earliest = time.monotonic() - _ADVANCE / _SHARE

    def __call__(self, charges: list[tuple[WatchedProcess, list[Charge]]]) -> None:
        for process, _ in charges:
            for thread in process.threads.values():
                if thread.running and (depths := self._user_depths(thread)):
                    self._consider(process, thread, depths)

    def _frame(self, stack: int) -> Frame:
        return self._profile.frames[self._profile.stacks[stack].frame]

    def _user_depths(self, thread: Thread) -> list[tuple[int, int]]:
        """The depth and stack of the user's frames, innermost first; none while it imports."""
        found: dict[int, int] = {}
        for depth, stack in enumerate(thread.walk.stacks if thread.walk else ()):
            if stack is not None and self._frame(stack).user:
                found.setdefault(stack, depth)
            elif stack is not None and found and self._frame(stack).sets_up:
                return []
        return [(depth, stack) for stack, depth in reversed(found.items())]

    def _consider(
        self, process: WatchedProcess, thread: Thread, depths: list[tuple[int, int]]
    ) -> None:
        key = process.pid, depths[0][1]
        self._seen[key] += 1
        if known := self._statements.get(key):
            known.confirm()
        looks = self._looks[key]
        is_due = looks < len(_LOOKS) and self._seen[key] >= _LOOKS[looks]
        # Later looks leave more of the advance, for the first looks at statements still to come.
        reserve = looks / len(_LOOKS) * _ADVANCE / _SHARE
        if is_due and time.monotonic() > self._earliest + reserve:
            assert thread.walk and process.reader
            frames = [thread.walk.frames[depth][-1] for depth, _ in depths[:3]]
            spent, told = time.thread_time(), False
            may_retry = self._retries[key] < _MOST_RETRIES
            with suppress(OSError, ValueError):
                told = self._look(key, process.reader.variables(), frames, may_retry)
            (self._retries if may_retry and not told else self._looks)[key] += 1
            self._earliest += (time.thread_time() - spent) / _SHARE

    def _look(
        self, key: tuple[int, int], variables: Variables, frames: list[int], may_retry: bool
    ) -> bool:
        """False if it was put off."""
        text = _statement_at(self._frame(key[1]))
        scopes = [variables.of_frame(each) for each in frames]
        # A statement cannot rebind variables before it ends, so each set of them is one execution.
        moment = hash(tuple(tuple(scope.values()) for scope in scopes))
        known = self._statements.get(key)
        if may_retry and known and known.moments == {moment}:
            return False
        objects = {name: _find(variables, scopes[0], name) for name in _NAME.findall(text)}
        arrays: dict[str, Operand] = {}
        for name, (found, address) in objects.items():
            # Its variable may have been given another array, and this one freed, meanwhile.
            array = variables.array(found, address)
            if array and array == variables.array(*_find(variables, scopes[0], name)):
                arrays[found] = array
        checksums = {
            name: _checksum(variables, objects[name][1])
            for name in _ARGUMENT.findall(text)
            if name in objects and objects[name][0] == name
        }
        if not arrays and not any(checksums.values()):
            return True
        if not known:
            known = self._statements[key] = _Statement(Operands(key[1], list(arrays.values())))
            self._profile.operands.append(known.operands)
        known.unconfirmed = _Look(list(arrays.values()), moment, checksums)
        return True


def _statement_at(frame: Frame) -> str:
    text = ""
    for line in range(frame.line, frame.line + _MOST_LINES):
        text += linecache.getline(frame.file, line).partition("#")[0]
        if sum(map(text.count, "([{")) <= sum(map(text.count, ")]}")):
            break
    return text


def _find(variables: Variables, scope: dict[str, int], name: str) -> tuple[str, int]:
    """The object, or 0. Of a method, as in `a.sum`, it gives `a` and that shorter name."""
    first, _, attribute = name.partition(".")
    address = variables.unwrapped(scope.get(first, 0))
    inner = address and attribute and variables.attributes(address).get(attribute)
    return (name, inner) if inner else (first, address)


def _checksum(variables: Variables, address: int) -> int | None:
    """Of an array, or of all those that an object holds, as a sparse matrix does."""
    parts = [address, *variables.attributes(address).values()] if address else []
    arrays = [(each, array) for each in parts if (array := variables.array("", each))]
    sizes = [max(map(int.__mul__, array.shape, array.strides)) for _, array in arrays]
    comparable = all(array.contiguous and array.dtype != "object" for _, array in arrays)
    if not arrays or not comparable or sum(sizes) > _MOST_BYTES:
        return None
    pairs = zip(arrays, sizes, strict=True)
    return hash(tuple((array, variables.checksum(each, size)) for (each, array), size in pairs))
