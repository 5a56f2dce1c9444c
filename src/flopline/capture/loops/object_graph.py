"""Walks the program's objects and its garbage, without running its code or the collector."""

import gc
import sys
from collections import Counter, deque
from collections.abc import Iterator
from inspect import CO_OPTIMIZED
from itertools import islice
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from flopline.capture.loops.allocations import frames_here
from flopline.capture.loops.array_memory import is_a
from flopline.capture.user_code import UserCode

Named = tuple[str, object]

_MOST_OBJECTS = 4000
_DEEPEST = 5
MOST_ATTRIBUTES = 200
_FEW = 12  # the items of a container that are looked into
_SEQUENCES = (list, tuple, deque)
_ATOMS = (int, float, bool, complex, type(None))


def _locals_of(frame: FrameType) -> list[Named]:
    code = frame.f_code
    if sys.version_info >= (3, 13) or not code.co_flags & CO_OPTIMIZED:
        return list(frame.f_locals.items())
    # Before 3.13, reading f_locals refreshes the dict that `locals()` gave the program, and that
    # dict then keeps every value alive.
    if {"locals", "vars", "exec", "eval"} & set(code.co_names):
        return []
    values = frame.f_locals
    found = list(values.items())
    for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        values.pop(name, None)
    return found


def _roots(user_code: UserCode) -> Iterator[Named]:
    frames = [frame for frame in frames_here() if frame.f_code.co_filename in user_code]
    for frame in frames:
        yield from _locals_of(frame)
    for frame in frames:
        yield from list(frame.f_globals.items())
    for name, module in list(sys.modules.items()):
        if _is_users_module(module, user_code):
            yield name, module


def _is_users_module(value: object, user_code: UserCode) -> bool:
    file = vars(value).get("__file__") if type(value) is ModuleType else None
    return isinstance(file, str) and file in user_code


def _is_users_class(kind: type, user_code: UserCode) -> bool:
    module = str(vars(kind).get("__module__"))  # a notebook's `__main__` has no file
    return module == "__main__" or _is_users_module(sys.modules.get(module), user_code)


def _attributes(value: object) -> list[Named]:
    found: list[Named] = []
    for kind in type(value).__mro__[:-1]:
        if "__slots__" in vars(kind):
            for name, slot in list(vars(kind).items()):
                if type(slot) is MemberDescriptorType:
                    try:
                        found.append((name, slot.__get__(value)))
                    except AttributeError:
                        continue
    if type(value).__dictoffset__:
        try:
            found += islice(object.__getattribute__(value, "__dict__").items(), MOST_ATTRIBUTES)
        except (AttributeError, TypeError):
            return found
    return found


def _parts(name: str, value: Any, user_code: UserCode) -> list[Named]:
    kind = type(value)
    if issubclass(kind, dict):
        entries = list(islice(dict.items(value), _FEW))
        return [
            (f"{name}[{key!r:.30}]" if type(key) in (str, int) else f"{name}[...]", each)
            for key, each in entries
        ]
    if kind in _SEQUENCES:
        entries = list(enumerate(islice(value, _FEW)))
        return [(f"{name}[{index}]", each) for index, each in entries]
    if kind is FunctionType:
        if value.__code__.co_filename not in user_code:
            return []
        defaults = enumerate(value.__defaults__ or ())
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return [
            *((f"{name}.__defaults__[{index}]", each) for index, each in defaults),
            *((free, each) for free, cell in cells for each in gc.get_referents(cell)),
            *((f"{name}.{key}", each) for key, each in _attributes(value)),
        ]
    if issubclass(kind, ModuleType) and not _is_users_module(value, user_code):
        return []
    if issubclass(kind, type):
        if not _is_users_class(value, user_code):
            return []
        return [(f"{name}.{key}", each) for key, each in list(vars(value).items())]
    return [(f"{name}.{key}", each) for key, each in _attributes(value) if type(key) is str]


def named_objects(user_code: UserCode) -> Iterator[tuple[str, object, bool]]:
    """Each object once, under its shortest name, nearest first; and whether it is internal.

    An internal object is behind a private attribute of a library's class. Those come last, so that
    an object that also has a public name goes by that.
    """
    queue = deque((name, value, 0) for name, value in _roots(user_code) if type(name) is str)
    internals: deque[tuple[str, object, int]] = deque()
    seen: dict[int, object] = {}  # holding each keeps its id from being used again
    while (queue or internals) and len(seen) < _MOST_OBJECTS:
        is_internal = not queue
        name, value, depth = (queue or internals).popleft()
        kind = type(value)
        if kind in _ATOMS or id(value) in seen or _is_special(name, kind):
            continue
        if type(value) is dict and "__builtins__" in value:  # a notebook's namespace
            continue
        seen[id(value)] = value
        yield name, value, is_internal
        if depth < _DEEPEST and len(queue) < _MOST_OBJECTS:
            # The only modules, classes and functions that have parts are the user's.
            is_own = issubclass(kind, (ModuleType, type, FunctionType))
            is_own = is_own or _is_users_class(kind, user_code)
            for part, each in _parts(name, value, user_code):
                if is_own or not (is_internal or part.startswith("._", len(name))):
                    queue.append((part, each, depth + 1))
                elif len(internals) < _MOST_OBJECTS:
                    internals.append((part, each, depth + 1))


def _is_special(name: str, kind: type) -> bool:
    return name.endswith("__") or str(kind.__module__).startswith("flopline.")


def contents(value: Any) -> tuple[int, int | None, list[object]] | None:
    """A container's length, its capacity if it has one, and some of its items, newest first."""
    kind = type(value)
    if is_a(value, "functools", "_lru_cache_wrapper"):
        info = value.cache_info()
        parts = gc.get_referents(value)[-8 * _FEW :]
        entries = [part for part in reversed(parts) if not callable(part)]
        return info.currsize, info.maxsize, entries
    if issubclass(kind, dict):
        newest = list(islice(reversed(dict.items(value)), _FEW))
        return dict.__len__(value), None, [each for key, item in newest for each in (item, key)]
    if issubclass(kind, set):  # it has no order, so the newest can only be met by chance
        return set.__len__(value), None, list(islice(set.__iter__(value), 256))
    if issubclass(kind, deque):
        ends = [*islice(deque.__reversed__(value), _FEW), *islice(deque.__iter__(value), 2)]
        return deque.__len__(value), value.maxlen, ends
    if kind in (list, tuple):
        return len(value), None, [*value[: -_FEW - 1 : -1], *value[:: len(value) // _FEW + 1]]
    return None


def reachable(value: object, most: int = 40, widest: int = _FEW) -> Iterator[object]:
    """The value and the nearest of the objects that it refers to, short of code and modules."""
    queue, seen = deque([value]), {id(value)}
    while queue:
        each = queue.popleft()
        yield each
        if type(each) is dict:  # it may be vast
            parts = list(islice(reversed(each.values()), widest))
        elif type(each) in _SEQUENCES:
            parts = list(islice(reversed(each), widest))  # type: ignore[call-overload]
        elif type(each) is FunctionType:
            parts = [*(each.__closure__ or ()), *(each.__defaults__ or ())]
        else:
            parts = gc.get_referents(each)[:most]
        for part in parts:
            if len(seen) < most and id(part) not in seen:
                seen.add(id(part))
                if not issubclass(type(part), (type, ModuleType)):
                    queue.append(part)


def young_garbage() -> list[object]:
    """The collector's own test: whatever is referred to only from within the set is garbage."""
    young = _unreachable((gc.get_objects(1) + gc.get_objects(0))[-8 * _MOST_OBJECTS :])
    # Arrays and strings are not the collector's concern, but go when their last owner does.
    young += {
        id(each): each for each in gc.get_referents(*young) if not gc.is_tracked(each)
    }.values()
    return _unreachable(young)[-_MOST_OBJECTS:]


def _unreachable(objects: list[object]) -> list[object]:
    """Those that only others of them refer to. The caller must hold no other reference."""
    objects.append([])  # nothing else refers to this, which shows what counting itself adds
    *counts, own = map(sys.getrefcount, objects)
    objects.pop()
    inside = Counter(map(id, gc.get_referents(*objects)))
    doubtful = dict(zip(map(id, objects), objects, strict=True))
    alive = [key for key, count in zip(doubtful, counts, strict=True) if count - own > inside[key]]
    while alive:
        referents = gc.get_referents(*map(doubtful.pop, alive))
        alive = list(doubtful.keys() & map(id, referents))
    return list(doubtful.values())
