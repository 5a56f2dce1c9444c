"""Follows the scopes of a target through the passes of a capture."""

from pathlib import Path

from flopline.capture.sampling.sampler import Sampler
from flopline.capture.scopes.journal import Entries, forget_words
from flopline.capture.scopes.settling import OriginStacks, Settler
from flopline.capture.scopes.watch import Origins, ScopeWatch
from flopline.profile.builder import Builder


class ScopedRun:
    """Without a `folder` for the journal, there are no regions or modules."""

    def __init__(self, builder: Builder, folder: Path | None, only: str | None = None) -> None:
        self._builder, self._folder = builder, folder
        self.settler = Settler(builder, only)
        self.ended = 0  # when the last pass did, by `time.monotonic_ns`

    def watch(self, sampler: Sampler, origins: Origins | None) -> None:
        """Call it before each pass."""
        if self._folder:
            forget_words(self._folder)
            sampler.read_stacks = ScopeWatch(self._builder, self._folder, origins).read_stacks

    def take(self, origins: OriginStacks | None = None) -> None:
        """Call it after each pass, before its counts are read."""
        self.settler.take(Entries.read(self._folder, self.ended), origins)
