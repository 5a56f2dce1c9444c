"""Finds the records that refer to a profile's tables, and checks that they can be true.

In every part of a profile, an integer field named `stack`, `function`, `site` or `scope` is
such an index.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from msgspec import Struct, inspect

from flopline.profile.model import Profile


def referrers(profile: Profile, field: str) -> Iterator[Any]:
    pending: list[object] = [profile]
    while pending:
        value = pending.pop()
        if isinstance(value, Struct):
            refers, leads = _plan(type(value), field)
            if refers:
                yield value
            if leads:
                pending += [getattr(value, name) for name in leads]
        elif isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()


@cache
def _plan(kind: type[Struct], field: str) -> tuple[bool, list[str]]:
    """Whether this kind of record has the index, and which of its fields may lead to one."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    refers = any(_is_index(entry, field) for entry in info.fields)
    return refers, [entry.name for entry in info.fields if _leads(entry.type, field)]


def _is_index(entry: inspect.Field, field: str) -> bool:
    choices = entry.type.types if isinstance(entry.type, inspect.UnionType) else (entry.type,)
    return entry.name == field and any(isinstance(kind, inspect.IntType) for kind in choices)


def _leads(info: inspect.Type, field: str) -> bool:
    match info:
        case inspect.StructType(fields=fields):
            return any(_is_index(entry, field) or _leads(entry.type, field) for entry in fields)
        case inspect.UnionType(types=types) | inspect.TupleType(item_types=types):
            return any(_leads(inner, field) for inner in types)
        case inspect.CollectionType(item_type=inner) | inspect.DictType(value_type=inner):
            return _leads(inner, field)
    return False


_MOST_WORK = 10**30
_MOST_SECONDS = 1e15


def validate(profile: Profile) -> None:
    """Raises ValueError at the first fault."""
    for name, nodes in (("stack", profile.stacks), ("site", profile.sites)):
        for index, parent in enumerate(node.parent for node in nodes):
            if parent is not None and not 0 <= parent < index:
                raise ValueError(f"{name} {index} does not stand after its parent")
    _check("frame", (stack.frame for stack in profile.stacks), len(profile.frames))
    stacks, functions = len(profile.stacks), len(profile.functions)
    sizes = {"stack": stacks, "holder": stacks, "function": functions, "site": len(profile.sites)}
    sizes["scope"] = len(profile.scopes)
    for field, size in sizes.items():
        _check(field, (getattr(entry, field) for entry in referrers(profile, field)), size)
    if operations := profile.operations:
        _check("operation", (span.operation for span in operations.spans), len(operations.rows))
    if not all(0 <= amount <= _MOST_WORK for amount in _amounts(profile)):
        raise ValueError("a count is negative or beyond belief")
    if not all(0 <= (time or 0) <= _MOST_SECONDS for time in _times(profile)):
        raise ValueError("a time is negative or beyond belief")


def _amounts(profile: Profile) -> Iterator[int]:
    for count in profile.counts or []:
        work = count.work
        yield from work.flops.values()
        yield from work.instructions.values()
        yield from (work.bytes or 0, work.stored_bytes, work.integer_operations, count.threads)
    yield from profile.regions.values()
    yield from (module.calls for module in profile.modules.values())
    for process in profile.processes:
        yield from (process.flops or 0, process.threads or 0, process.rank or 0)
    for sample in profile.sampling.samples if profile.sampling else []:
        yield from (sample.faults, sample.fresh_bytes or 0, sample.growth_bytes)
        yield from (sample.waiters - 1, sample.beside)


def _times(profile: Profile) -> Iterator[float | None]:
    yield profile.seconds
    yield from (each.seconds for each in profile.forward_times)
    yield from (process.seconds for process in profile.processes)
    if profile.sampling:
        for sample in profile.sampling.samples:
            yield from (sample.seconds, *sample.threads.values())


def _check(table: str, indices: Iterable[int | None], size: int) -> None:
    for index in indices:
        if index is not None and not 0 <= index < size:
            raise ValueError(f"it refers to {table} {index} but has {size}")
