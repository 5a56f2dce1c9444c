"""Runs inside the target, and writes down which regions and PyTorch modules each thread is in.

The journal is a folder. Its file `scopes` has a line of JSON for each module and label of any
process, and a label is the offset of its line. Each process also has a file of words, which it maps
shared, so that the sampler can read them and they outlast any ending.

The target may have any Python and need not have flopline, so nothing of flopline's is imported.
"""

import ast
import ctypes
import json
import linecache
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FrameType
from typing import Any

NAMES = "scopes"
REGION, RANGE, MODULE = "region", "range", "module"  # a range is a `record_function`
LOST_LABEL = 0x7FFFF0  # as in native/engine/records.h
# The words: the shared label, the number of tallies, and whether any label was lost; each thread's
# id and label, by that id; and the tallies. A tally has a label, its calls, the nanoseconds for
# which its region was open, and those that threads spent under it in a module's forward pass.
SHARED, TALLIES, LOST, FIRST_THREAD, THREADS = 0, 1, 2, 4, 4096
FIRST_TALLY, TALLY, _MOST_TALLIES = FIRST_THREAD + THREADS, 4, 16384
_WORDS = FIRST_TALLY + TALLY * _MOST_TALLIES
# The launcher keeps the journal open under one of these, where its descendants can find it.
DESCRIPTORS = range(200, 208)
_SET_LABEL, _SET_SHARED_LABEL = 4, 5  # requests of native/engine/control.c
_HOME = "_flopline_journal"  # in `sys`, since the engine runs a copy of this file of its own

_Key = tuple[str, str]  # a kind and a name


def words_file(folder: str, pid: int) -> str:
    return f"{folder}/words-{pid}"


def _map_words(folder: str) -> Any:
    """Python's own mmap would keep a descriptor open, which the program could notice."""
    mmap = ctypes.CDLL(None).mmap
    mmap.restype, mmap.argtypes = ctypes.c_ssize_t, [ctypes.c_size_t] * 6
    descriptor = os.open(words_file(folder, os.getpid()), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.posix_fallocate(descriptor, 0, 8 * _WORDS)
        if (address := mmap(0, 8 * _WORDS, 3, 1, descriptor, 0)) == -1:  # read, write; shared
            raise OSError("the journal cannot be mapped")
    finally:
        os.close(descriptor)
    words = (ctypes.c_int64 * _WORDS).from_address(address)
    words[SHARED] = 0  # the file may be from before an exec, or from an earlier process
    ctypes.memset(address + 8 * FIRST_THREAD, 0, 8 * THREADS)
    return words


class _Thread(threading.local):
    def __init__(self) -> None:
        self.keys: list[_Key] = []  # what is open, outermost first
        self.labels: list[int] = []  # one for each
        self.id = threading.get_native_id()
        self.is_main = self.id == os.getpid()
        self.timed, self.since = 0, 0  # the place of the tally that its time now goes to


class Journal:
    """A thread that has opened no region of its own is in those of the main thread."""

    def __init__(self, folder: str, engine: str | None = None) -> None:
        """`engine` is the path of the exact engine, unless that is preloaded or absent."""
        self.folder = folder
        self._words = _map_words(folder)
        self._request = getattr(ctypes.PyDLL(engine), "flopline_request", None)
        if self._request:
            self._request.argtypes = [ctypes.c_uint64, ctypes.c_uint64]
        self._thread = _Thread()
        self._labels: dict[tuple[int, _Key], int] = {}
        self._tallies: dict[int, int] = {}  # the place of each label's
        self._clocks: dict[str, list[int]] = {}  # by name: how many are open, and a tally's place
        self._lock = threading.RLock()
        self.module_names = _ModuleNames(self._write)

    def enter(self, key: _Key) -> None:
        place = self._tally(self._push(key))
        self._publish(key)
        if not place:
            return
        self._words[place + 1] += 1
        if key[0] != MODULE:
            clock = self._clocks.setdefault(key[1], [0, place])
            clock[0] += 1
            if clock[0] == 1:
                self._words[clock[1] + 2] -= time.monotonic_ns()

    def leave(self, key: _Key) -> None:
        """Coroutines and generators can leave in any order."""
        keys, labels = self._thread.keys, self._thread.labels
        if key not in keys:
            return
        at = len(keys) - 1 - keys[::-1].index(key)
        later = keys[at + 1 :]
        del keys[at:], labels[at:]
        for each in later:
            self._push(each)
        if key[0] != MODULE and (clock := self._clocks.get(key[1])) and clock[0]:
            clock[0] -= 1
            if not clock[0]:
                self._words[clock[1] + 2] += time.monotonic_ns()
        self._publish(key)

    def running_module(self) -> str | None:
        return next((name for kind, name in reversed(self._thread.keys) if kind == MODULE), None)

    def close(self) -> None:
        if self._request:
            self._request(_SET_LABEL, 0)
            self._request(_SET_SHARED_LABEL, 0)
        self._request = None

    def restart_in_child(self) -> None:
        shared = self._words[SHARED]
        try:
            self._words = _map_words(self.folder)
        except OSError:
            self._words = [0] * _WORDS
        self._tallies, self._clocks, self._lock = {}, {}, threading.RLock()
        self._thread.id, self._thread.is_main = os.getpid(), True
        self._thread.timed = 0
        self._words[SHARED] = shared
        self._publish((MODULE, ""))

    def _push(self, key: _Key) -> int:
        thread = self._thread
        if key in thread.keys:  # recursion needs no label of its own
            label, counted = thread.labels[-1], thread.labels[thread.keys.index(key)]
        else:
            outer = 0 if key[0] == REGION else self._words[SHARED]
            label = counted = self._label(thread.labels[-1] if thread.labels else outer, key)
        thread.keys.append(key)
        thread.labels.append(label)
        return counted

    def _label(self, parent: int, key: _Key) -> int:
        if not (label := self._labels.get((parent, key))):
            has_room = parent != LOST_LABEL and len(self._labels) < _MOST_TALLIES
            label = self._write(parent, *key) if has_room else LOST_LABEL
            if label == LOST_LABEL:
                self._words[LOST] = 1
            else:
                self._labels[parent, key] = label
        return label

    def _write(self, *fields: object) -> int:
        """Gives the offset of the new line."""
        line = f"\n{json.dumps(fields)}".encode()
        with suppress(OSError), open(f"{self.folder}/{NAMES}", "ab", buffering=0) as file:
            if file.tell() < LOST_LABEL and file.write(line) == len(line):
                return min(file.tell() - len(line) + 1, LOST_LABEL)
        return LOST_LABEL

    def _tally(self, label: int) -> int:
        if label not in self._tallies and label != LOST_LABEL:
            with self._lock:
                if (used := self._words[TALLIES]) < _MOST_TALLIES:
                    place = self._tallies[label] = FIRST_TALLY + TALLY * used
                    self._words[place], self._words[TALLIES] = label, used + 1
        return self._tallies.get(label, 0)

    def _publish(self, changed: _Key) -> None:
        thread = self._thread
        if thread.timed:
            self._words[thread.timed + 3] += time.monotonic_ns() - thread.since
        if changed[0] == REGION and thread.is_main:
            shared = 0
            for key in dict.fromkeys(thread.keys):
                shared = self._label(shared, key) if key[0] == REGION else shared
            self._words[SHARED] = shared
            if self._request:
                self._request(_SET_SHARED_LABEL, shared)
        label = thread.labels[-1] if thread.labels else 0
        self._words[FIRST_THREAD + thread.id % THREADS] = thread.id << 32 | label
        if self._request:
            self._request(_SET_LABEL, label)
        in_module = self.running_module() is not None
        is_forward = in_module and sys.modules["torch"]._C._current_graph_task_id() < 0
        thread.timed, thread.since = self._tally(label) if is_forward else 0, time.monotonic_ns()


class _ModuleNames:
    """A module's name is its path from the outermost one that holds it, which has its class's."""

    def __init__(self, write: Callable[..., int]) -> None:
        self._write = write
        self.known: dict[int, tuple[_Key, object]] = {}  # by id, with a weak reference
        self._living: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._contents: dict[str, list[tuple[str, type]]] = {}  # of each outermost one
        self._written: set[str] = set()

    def learn(self, module: Any, caller: str | None, frame: FrameType | None) -> _Key:
        if caller is not None and (holder := self._living.get(caller)) is not None:
            self._add(holder, caller, None)  # it may have been given a child since
            if id(module) not in self.known:
                self._add(module, f"{caller}.{type(module).__name__}", caller)
        else:
            for holder in [*_method_owners(frame), module]:
                if id(holder) not in self.known and any(module is m for _, m in _walk(holder, "")):
                    self._add(holder, self._free_name(holder), None)
        return self.known[id(module)][0]

    def _free_name(self, root: Any) -> str:
        """A model that a loop builds anew takes the name of its dead twin."""
        contents = [(path, type(each)) for path, each in _walk(root, "")]
        name, number = type(root).__name__, 1
        while name in self._living or self._contents.setdefault(name, contents) != contents:
            number += 1
            name = f"{type(root).__name__}#{number}"
        return name

    def _add(self, root: Any, name: str, holder: str | None) -> None:
        for path, module in _walk(root, name):
            if id(module) not in self.known:
                self.known[id(module)] = (MODULE, path), weakref.ref(module, self._ender(module))
                self._living[path] = module
            if path not in self._written:
                self._written.add(path)
                parent = holder if module is root else path.rpartition(".")[0]
                self._write(path, type(module).__name__, parent)

    def _ender(self, module: object) -> Callable[[object], object]:
        # A method of C's, so that no Python runs when the module dies.
        return partial(self.known.pop, id(module))


def _walk(root: Any, name: str) -> Iterator[tuple[str, Any]]:
    """As `named_modules`, which a model may have overridden."""
    pending, seen = [(name, root)], set()
    while pending:
        path, module = pending.pop()
        if module is not None and id(module) not in seen:
            seen.add(id(module))
            yield path, module
            children = vars(module).get("_modules", {}).items()
            pending += reversed([(f"{path}.{key}", child) for key, child in children])


def _method_owners(frame: FrameType | None) -> list[Any]:
    """The modules with a method on the stack, such as `generate`; outermost first."""
    kind, owners = sys.modules[_MODULES].Module, []
    while frame:
        if frame.f_code.co_argcount and frame.f_code.co_varnames[0] == "self":
            owners.append(frame.f_locals.get("self"))
        frame = frame.f_back
    return [each for each in reversed(owners) if issubclass(type(each), kind)]


def current() -> Journal | None:
    journal: Journal | None = getattr(sys, _HOME, None)
    return journal


def begin(folder: str, engine: str | None = None) -> Journal:
    journal = Journal(folder, engine)
    if not hasattr(sys, _HOME):
        os.register_at_fork(after_in_child=_after_fork)
    setattr(sys, _HOME, journal)
    return journal


def end() -> None:
    if journal := current():
        setattr(sys, _HOME, None)
        journal.close()


def _after_fork() -> None:
    if journal := current():
        journal.restart_in_child()


def join_launcher() -> None:
    """Begins a journal if `flopline run` is among this process's ancestors."""
    pid = os.getppid()
    with suppress(OSError):
        while pid and not current():
            for path in (f"/proc/{pid}/fd/{number}" for number in DESCRIPTORS):
                if os.path.isfile(f"{path}/{NAMES}") and "/flopline-" in os.readlink(path):
                    begin(os.readlink(path))
                    return
            with open(f"/proc/{pid}/stat", "rb") as stat:
                pid = int(stat.read().rpartition(b")")[2].split()[1])


class _Call:
    """One call of a module."""

    def __init__(self, module: Any) -> None:
        self._journal = journal = current()
        if journal and (known := journal.module_names.known.get(id(module))):
            self._key = known[0]
        elif journal:
            caller = journal.running_module()
            self._key = journal.module_names.learn(module, caller, sys._getframe(2))

    def __enter__(self) -> None:
        if self._journal:
            self._journal.enter(self._key)

    def __exit__(self, *_: object) -> None:
        if self._journal:
            self._journal.leave(self._key)


def _enter_range(name: object) -> None:
    if isinstance(name, str) and (journal := current()):
        journal.enter((RANGE, name))


def _leave_range(name: object) -> None:
    if isinstance(name, str) and (journal := current()):
        journal.leave((RANGE, name))


_MODULES, _PROFILER = "torch.nn.modules.module", "torch.autograd.profiler"
# torch.compile must see none of this, whether it traces a function or only runs it.
_EAGER = "not torch.compiler.is_dynamo_compiling() and _flopline_compiler() is None"
# Each method gets these lines before its own, which also take the place of a `pass`.
_ADDITIONS = {
    (_MODULES, "Module", "_wrapped_call_impl"): "with _flopline_call(self): pass",
    (_PROFILER, "record_function", "__enter__"): "_flopline_enter(self.name)",
    (_PROFILER, "record_function", "__exit__"): "_flopline_leave(self.name)",
}


def _with_addition(code: CodeType, addition: str) -> CodeType:
    """Unlike a wrapper or one of PyTorch's hooks, this changes no traceback and no fast path."""
    first, last = code.co_firstlineno, max(line or 0 for _, _, line in code.co_lines())
    lines = linecache.getlines(code.co_filename)[first - 1 : last]
    tree: Any = ast.parse("\n" * (first - 2) + "if 1:\n" + "".join(lines))
    (function,) = tree.body = tree.body[0].body
    added: Any = ast.parse(f"if {_EAGER}:\n {addition}").body[0]
    for node in ast.walk(added):
        ast.copy_location(node, function.args.args[0])
    if isinstance(added.body[0], ast.With):
        added.body[0].body, added.orelse, function.body = function.body, function.body, []
    function.body.insert(0, added)
    constants = compile(tree, code.co_filename, "exec", dont_inherit=True).co_consts
    new = next(each for each in constants if isinstance(each, CodeType))
    if new.co_varnames != code.co_varnames or not set(code.co_names) <= set(new.co_names):
        raise ValueError("that is not its source")
    return new.replace(co_qualname=code.co_qualname)


class TorchWatch:
    """Makes PyTorch write to the journal. It waits for the import among Python's finders."""

    def __init__(self) -> None:
        self._originals: list[tuple[Any, CodeType]] = []
        if not self._install():
            sys.meta_path.insert(0, self)

    def find_spec(self, *request: Any) -> Any:
        if self not in sys.meta_path or not self._install():
            return None
        at = sys.meta_path.index(self)
        del sys.meta_path[at]
        # The import that is going through the list will now skip the next finder.
        return sys.meta_path[at].find_spec(*request)

    def undo(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for function, code in self._originals:
            function.__code__ = code

    def _install(self) -> bool:
        """False if it is too early. A PyTorch that differs too much is left as it is."""
        homes = [*((module, kind) for module, kind, _ in _ADDITIONS), ("torch", "compiler")]
        if not all(name in getattr(sys.modules.get(home), "__dict__", ()) for home, name in homes):
            return False
        for (home, kind, method), addition in _ADDITIONS.items():
            with suppress(Exception):
                function = vars(getattr(sys.modules[home], kind))[method]
                if "_flopline_compiler" in function.__code__.co_names:
                    continue
                frames = sys.modules["torch"]._C._dynamo.eval_frame
                function.__globals__.update(
                    _flopline_compiler=frames.get_eval_frame_callback,
                    _flopline_call=_Call,
                    _flopline_enter=_enter_range,
                    _flopline_leave=_leave_range,
                )
                code = _with_addition(function.__code__, addition)
                self._originals.append((function, function.__code__))
                function.__code__ = code
        return True


def source_to_start(folder: str) -> str:
    """What the engine has the target run as it imports PyTorch."""
    start = (
        f"exec(compile(open(__file__ := {__file__!a}, 'rb').read(), __file__, 'exec'))\n"
        f"current() or begin({folder!a}); TorchWatch()"
    )
    return f"try: exec({start!a}, {{'__name__': 'flopline'}})\nexcept Exception: pass"
