"""Fills a profile's tables of frames, stacks and functions without repeating an entry."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from flopline.profile.code import SCOPE_FILE, Frame, Function, Stack
from flopline.profile.compiled import Site
from flopline.profile.model import Profile
from flopline.profile.scopes import Scope

Entry = TypeVar("Entry")


class _Table(Generic[Entry]):
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._indices = {entry: index for index, entry in enumerate(entries)}

    def index(self, entry: Entry) -> int:
        index = self._indices.setdefault(entry, len(self._entries))
        if index == len(self._entries):
            self._entries.append(entry)
        return index


class Builder:
    """Use one builder at a time on a profile: it does not see another's additions."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._frames = _Table(profile.frames)
        self._stacks = _Table(profile.stacks)
        self._functions = _Table(profile.functions)
        self._sites = _Table(profile.sites)
        self._scopes = _Table(profile.scopes)

    def stack(self, parent: int | None, frame: Frame) -> int:
        """The index of the stack that has `frame` on top of the stack `parent`."""
        return self._stacks.index(Stack(parent, self._frames.index(frame)))

    def outline(self, parent: int | None, frame: Frame) -> int | None:
        """Like `stack`, but keeps only the user's frames and the start of each import or compiling.

        That is all that a report asks of work with no FLOPs. Nearly every Python call copies a few
        bytes, so whole stacks for it would make up most of a profile.
        """
        stacks, frames = self.profile.stacks, self.profile.frames
        in_set_up = parent is not None and frames[stacks[parent].frame].sets_up
        keep = frame.user or frame.file == SCOPE_FILE or (not in_set_up and frame.sets_up)
        return self.stack(parent, frame) if keep else parent

    def function(self, function: Function) -> int:
        return self._functions.index(function)

    def site(self, site: Site) -> int:
        return self._sites.index(site)

    def scope(self, scope: Scope) -> int:
        return self._scopes.index(scope)


@contextmanager
def no_collections() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some takes a quarter of a large report's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def skip_last_collections() -> None:
    """Python searches everything for cycles as it ends. Only for flopline's own process."""
    atexit.register(gc.freeze)
