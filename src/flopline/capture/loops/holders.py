"""Says what keeps alive the blocks that the tracker knows."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from flopline.capture.loops.allocations import LARGE_BLOCK, AllocationTracker, Block
from flopline.capture.loops.array_memory import Extent, extent_of, is_a
from flopline.capture.loops.object_graph import (
    MOST_ATTRIBUTES,
    contents,
    named_objects,
    reachable,
    young_garbage,
)
from flopline.capture.user_code import UserCode
from flopline.profile.loops import OPEN_FIGURES, Holder, HolderKind

_FEWEST_ITEMS = 6
_SMALL_VIEW = 0.5  # of its base
_LONGEST_WALK = 12_000  # objects of a figure, or nodes of an autograd graph
_LEAF_NODE = 2**63  # gradient accumulators are numbered above this


def autograd_nodes_made() -> int:
    """By this thread. PyTorch numbers the nodes in that order."""
    autograd = getattr(getattr(sys.modules.get("torch"), "_C", None), "_autograd", None)
    return int(getattr(autograd, "_get_sequence_nr", int)())


def _graph_of(value: Any) -> Any:
    return value.grad_fn if is_a(value, "torch", "Tensor") else None


def _reaches_into(node: Any, past: range, dead_ends: set[int]) -> bool:
    """Whether an autograd graph newer than `past` has a node from then. If not, its nodes' numbers
    join `dead_ends`, so that tensors of one graph do not each walk it."""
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
    parts = reachable(newest, _LONGEST_WALK, MOST_ATTRIBUTES)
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
    for block in {block for block, _, _ in _blocks(young_garbage(), tracker)}:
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
        for name, value, is_internal in named_objects(user_code):
            if is_internal or id(value) in figure_parts:
                # The user cannot change it, but its bound still excuses growth.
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
