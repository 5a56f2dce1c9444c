"""`flopline.watch`: wraps one loop by hand."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import length_hint
from pathlib import Path
from typing import Generic, TypeVar

from flopline.analysis import Analysis
from flopline.api.cells import name_cells
from flopline.api.results import Result
from flopline.capture.loops.in_target import WrappedLoop
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.profile import cache
from flopline.profile.loops import Loops
from flopline.profile.model import Gap, Profile
from flopline.report import text
from flopline.report.contents import sections_of
from flopline.report.live import LiveView
from flopline.report.text import is_terminal

Item = TypeVar("Item")

_UNFINISHED = Gap(
    "The loop had not ended when this was saved; the figures cover what ran until then.",
    "Let it run to its end for complete figures.",
)


class Watch(Generic[Item]):
    """Yields the items of an iterable unchanged. `profile` is the latest pass over it."""

    def __init__(self, iterable: Iterable[Item], total: int | None, quiet: bool) -> None:
        self._iterable, self._total, self._quiet = iterable, total, quiet
        self._running: WrappedLoop | None = None
        self._kept: Path | None = None
        self._profile = Profile(kind="watch", loops=Loops())

    def __iter__(self) -> Iterator[Item]:
        items = iter(self._iterable)
        live = LiveView(sys.stderr) if not self._quiet and is_terminal(sys.stderr) else None

        def on_progress(profile: Profile) -> None:
            profile = self._described(profile)
            if live:
                live.update(profile)
            profile.gaps.append(_UNFINISHED)  # this is what a kill leaves
            self._keep(profile)

        self._running = loop = WrappedLoop(self._total, on_progress)
        tick = loop.counter.tick
        try:
            for item in items:
                tick()
                yield item
        finally:
            self._running = None
            if live:
                live.close()
            if not sys.is_finalizing():
                self._profile = self._described(loop.end())
                if self._kept:
                    self._keep(self._profile)
                self._kept = None
                self._announce()

    def _keep(self, profile: Profile) -> None:
        """One capture in the cache stands for the loop, however often it is saved."""
        earlier, self._kept = self._kept, cache.keep(profile)
        if earlier and self._kept:
            with suppress(OSError):
                earlier.unlink()

    @staticmethod
    def _described(profile: Profile) -> Profile:
        profile.host, profile.command = describe_host(), list(sys.orig_argv)
        name_cells(profile)
        return profile

    def _announce(self) -> None:
        analysis = Analysis(self._profile)
        if not self._quiet and sys.stderr and analysis.findings:
            with suppress(OSError):
                text.show(sections_of(analysis), sys.stderr)

    @property
    def profile(self) -> Result:
        """While the loop runs, what is known so far."""
        return Result(self._described(self._running.profile()) if self._running else self._profile)

    def __repr__(self) -> str:
        return repr(self.profile)

    def _repr_html_(self) -> str:
        return self.profile._repr_html_()


def watch(
    iterable: Iterable[Item], total: int | None = None, *, quiet: bool = False
) -> Watch[Item]:
    """Watches the loop over `iterable` for leaks, slowdowns, transfers and copies.

    `total` is the number of items, for an iterable that has no length. On a terminal a live line
    shows progress, and findings go to standard error when the loop ends; `quiet` stops both.
    """
    if not (isinstance(iterable, Iterable) or hasattr(iterable, "__getitem__")):
        raise FloplineError(
            f"watch() needs an iterable, and got {type(iterable).__name__}; "
            "write `for step in flopline.watch(range(steps))`"
        )
    if total is None:
        with suppress(OverflowError):
            total = length_hint(iterable) or None
    elif not hasattr(total, "__index__") or total < 0:
        raise FloplineError(f"watch() needs a whole number of items as `total`, and got {total!r}")
    return Watch(iterable, None if total is None else int(total), quiet)
