"""Finds what keeps the tracked blocks alive: a container, an autograd graph, or a cycle.

It walks the objects that the program can name, and its garbage. That runs none of the program's
code, and does not run the collector.
"""

import gc
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from inspect import CO_OPTIMIZED
from itertools import islice
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from flopline.capture.loops.allocations import LARGE_BLOCK, AllocationTracker, Block, frames_here
from flopline.capture.loops.array_memory import Extent, extent_of, is_a
from flopline.capture.startup.loan import ALIAS
from flopline.capture.user_code import UserCode
from flopline.profile.loops import OPEN_FIGURES, Holder, HolderKind

Named = tuple[str, object]

_MOST_OBJECTS = 4000
_DEEPEST = 5
_MOST_ATTRIBUTES = 200
_FEW = 12  # the items of a container that are looked into
_SEQUENCES = (list, tuple, deque)
_ATOMS = (int, float, bool, complex, type(None))
_FEWEST_ITEMS = 6
_SMALL_VIEW = 0.5  # of its base
_LONGEST_WALK = 12_000  # objects of a figure, or nodes of an autograd graph
_LEAF_NODE = 2**63  # gradient accumulators are numbered above this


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
            found += islice(object.__getattribute__(value, "__dict__").items(), _MOST_ATTRIBUTES)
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


def _named_objects(user_code: UserCode) -> Iterator[tuple[str, object, bool]]:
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
    return name.endswith("__") or str(kind.__module__).startswith(("flopline.", f"{ALIAS}."))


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
    if issubclass(kind, set):  # it has no order, so more items are taken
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


def _young_garbage() -> list[object]:
    """The collector's own test: whatever is referred to only from within the set is garbage."""
    young = _unreachable((gc.get_objects(1) + gc.get_objects(0))[-8 * _MOST_OBJECTS :])
    # The collector does not track arrays and strings, but they are freed with their last owner.
    young += {
        id(each): each for each in gc.get_referents(*young) if not gc.is_tracked(each)
    }.values()
    return _unreachable(young)[-_MOST_OBJECTS:]


def _unreachable(objects: list[object]) -> list[object]:
    """Those that only others of them refer to. The caller must hold no other reference."""
    objects.append([])  # nothing refers to this, so its count is what measuring adds
    *counts, own = map(sys.getrefcount, objects)
    objects.pop()
    inside = Counter(map(id, gc.get_referents(*objects)))
    doubtful = dict(zip(map(id, objects), objects, strict=True))
    alive = [key for key, count in zip(doubtful, counts, strict=True) if count - own > inside[key]]
    while alive:
        referents = gc.get_referents(*map(doubtful.pop, alive))
        alive = list(doubtful.keys() & map(id, referents))
    return list(doubtful.values())


def autograd_nodes_made() -> int:
    """By this thread. PyTorch numbers the nodes in that order."""
    autograd = getattr(getattr(sys.modules.get("torch"), "_C", None), "_autograd", None)
    return int(getattr(autograd, "_get_sequence_nr", int)())


def _graph_of(value: Any) -> Any:
    return value.grad_fn if is_a(value, "torch", "Tensor") else None


def _reaches_into(node: Any, past: range, dead_ends: set[int]) -> bool:
    """Whether a new autograd graph leads back to a node whose number is in `past`.

    If not, its nodes are added to `dead_ends`, so that the same graph is not walked again.
    """
    if node._sequence_nr() < past.stop:
        return False
    pending, seen = [node], set[int]()
    while pending and len(seen) < _LONGEST_WALK:
        inputs = {each._sequence_nr(): each for each, _ in pending.pop().next_functions if each}
        for number in sorted(inputs, reverse=True):  # the oldest is followed first
            if number in past:
                return True
            if past.stop <= number < _LEAF_NODE and number not in seen and number not in dead_ends:
                seen.add(number)
                pending.append(inputs[number])
    dead_ends |= seen
    return False


def _blocks(
    objects: Iterable[object], tracker: AllocationTracker
) -> Iterator[tuple[Block, object, Extent | None]]:
    """The tracked blocks of these objects and of their buffers."""
    for each in objects:
        extent = extent_of(each)
        if extent and (block := tracker.block_at(extent.address)):
            yield block, each, extent
        if block := tracker.block_at(id(each)):
            yield block, each, None


def _holders_in(name: str, value: object, tracker: AllocationTracker) -> Iterator[Holder]:
    length, capacity, items = contents(value) or (0, None, [])
    if length < min(_FEWEST_ITEMS, capacity or _FEWEST_ITEMS):
        return
    kind_name = "lru_cache" if type(value).__module__ == "functools" else type(value).__name__
    objects = [each for item in items for each in reachable(item)]
    graphs = False
    for block, held, extent in _blocks(objects, tracker):
        kind: HolderKind = "bounded" if capacity else "container"
        holder = Holder(block.stack, kind, name, kind_name, length, capacity)
        if capacity is None and extent and extent.used <= _SMALL_VIEW * extent.size:
            holder.kind, holder.view_bytes, holder.base_bytes = "view", extent.used, extent.size
        elif capacity is None and _graph_of(held) is not None:
            graphs = True
            continue
        yield holder
    if graphs:
        yield Holder(None, "graph", name, kind_name, length)


def _open_figures() -> tuple[int, dict[int, object]]:
    """How many figures pyplot keeps; and, if they are many, the parts of the newest by id."""
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    managers = list(getattr(registry, "figs", {}).values())
    newest = managers[-2:] if len(managers) >= _FEWEST_ITEMS else []  # the last may be blank yet
    parts = reachable(newest, _LONGEST_WALK, _MOST_ATTRIBUTES)
    return len(managers), {id(part): part for part in parts}


def _growing_buffer(
    name: str, value: object, tracker: AllocationTracker, live: list[int]
) -> list[Holder]:
    """One array, string or pandas table that is most of what its stack has allocated."""
    if is_a(value, "pandas.core.generic", "NDFrame"):
        parts = list(reachable(value))
    elif extent := extent_of(value):
        parts = [value] if extent.used > _SMALL_VIEW * extent.size else []
    elif type(value) in (str, bytes):
        parts = [value]
    else:
        return []
    sizes: Counter[int] = Counter()
    for block in {block for block, _, _ in _blocks(parts, tracker)}:
        sizes[block.stack] += block.size
    return [
        Holder(stack, "container", name, type(value).__name__)
        for stack, size in sizes.items()
        if size >= LARGE_BLOCK and 2 * size > _at(live, stack)
    ]


def _at(sizes: list[int], stack: int) -> int:
    return sizes[stack] if stack < len(sizes) else 0


def _garbage_makers(tracker: AllocationTracker, before: list[int], live: list[int]) -> list[int]:
    """The stacks whose garbage is most of what they have gained since `before`."""
    garbage: Counter[int] = Counter()
    for block in {block for block, _, _ in _blocks(_young_garbage(), tracker)}:
        garbage[block.stack] += block.size
    gains = {stack: _at(live, stack) - _at(before, stack) for stack in garbage}
    return [stack for stack, size in garbage.items() if 2 * size > gains[stack]]


def find_holders(
    tracker: AllocationTracker, user_code: UserCode, past: range, before: list[int]
) -> dict[int | None, Holder]:
    """Called as a window closes. The result is keyed by the tracker's number for a stack.

    `past` has the numbers of the autograd nodes that earlier iterations made, and `before` each
    stack's live bytes when the window opened.
    """
    enabled = gc.isenabled()
    loose: HolderKind = "garbage" if enabled and gc.get_threshold()[0] else "uncollected"
    gc.disable()  # or this work would set off collections, which take far longer
    try:
        live = tracker.live_bytes()
        found = [Holder(stack, loose) for stack in _garbage_makers(tracker, before, live)]
        dead_ends: set[int] = set()
        figures, figure_parts = _open_figures()
        for name, value, is_internal in _named_objects(user_code):
            if is_internal or id(value) in figure_parts:
                # The user cannot change it, but if it has a capacity its growth is no leak.
                found += [each for each in _holders_in(name, value, tracker) if each.capacity]
                continue
            if (node := _graph_of(value)) is not None and _reaches_into(node, past, dead_ends):
                found.append(Holder(None, "graph", name, type(value).__name__))
            found += _holders_in(name, value, tracker)
            found += _growing_buffer(name, value, tracker, live)
        drawn = {block.stack for block, _, _ in _blocks(figure_parts.values(), tracker)}
        found += [Holder(stack, "container", OPEN_FIGURES, "dict", figures) for stack in drawn]
    finally:
        if enabled:
            gc.enable()
    return {holder.stack: holder for holder in sorted(found, key=lambda each: each.rank)}
