"""Waits for the devices of whichever libraries the program has imported, and imports none."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class WaitedDevice:
    name: str
    is_cpu: bool  # its work runs on this process's own threads, where it can be counted


class Waiter:
    """One kind of device that the program has started. `undo` holds what `close` takes back."""

    def __init__(self) -> None:
        self.undo = ExitStack()

    def refresh(self) -> None:
        """Finds the queues that the program has made so far, and drains them. May be slow."""

    def used(self, result: object) -> WaitedDevice | None:
        """The device that got work since the last wait. Ask as soon as the call has returned."""
        raise NotImplementedError

    def wait(self, result: object) -> None:
        """Blocks until the work launched so far is done. Runs inside timed loops."""
        raise NotImplementedError

    def clock(self, call: Callable[[], object]) -> float | None:
        """Calls and waits. The seconds by the device's own clock, if it has one."""
        self.wait(call())
        return None

    def close(self) -> None:
        self.undo.close()

    def replace(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute until `close`."""
        self.undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


class Waiters:
    """A context manager: some libraries are hooked for as long as it is open.

    Each of `starters` gives a waiter, or None while the program has not started such a device.
    """

    def __init__(self, starters: Iterable[Callable[[], Waiter | None]]) -> None:
        self._starters = list(starters)
        self._started: dict[object, Waiter] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for waiter in reversed(self._started.values()):
            waiter.close()

    @property
    def started(self) -> bool:
        """Whether the program has imported anything that may need waiting for."""
        return bool(self._started)

    def refresh(self) -> None:
        """Takes in the libraries and queues that have appeared, and drains them all."""
        for start in self._starters:
            if start not in self._started and (waiter := start()):
                self._started[start] = waiter
        for waiter in self._started.values():
            waiter.refresh()

    def used(self, result: object) -> dict[Waiter, WaitedDevice]:
        """The devices that got work since the last wait."""
        found = {waiter: waiter.used(result) for waiter in self._started.values()}
        return {waiter: device for waiter, device in found.items() if device}

    def wait(self, result: object = None) -> None:
        for waiter in self._started.values():
            waiter.wait(result)
