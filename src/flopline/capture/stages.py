"""Lets the work that follows a target's end show its progress, and stop when a signal asks.

Within `deferring_signals`, a signal only takes effect in a `stage`: a long piece of work that can
be abandoned, because what it starts from has been saved.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

# A terminal sends the first two, and batch schedulers the others.
_SIGNALS = (
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGTERM,
    signal.SIGXCPU,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
_QUIET_ON_TERMINAL, _QUIET_IN_LOG = 0.7, 5.0  # seconds before a stage announces itself


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class _State:
    deferring = False
    in_stage = False
    pending: int | None = None


def _handle(number: int, frame: FrameType | None) -> None:
    insists = number == _State.pending == signal.SIGINT
    _State.pending = number
    if _State.in_stage or insists:
        _State.in_stage = False  # so that a second signal cannot break into the saving
        raise Stopped(number)


@contextmanager
def deferring_signals() -> Iterator[None]:
    """A second Ctrl-C is not deferred."""
    heeded = [each for each in _SIGNALS if signal.getsignal(each) not in (signal.SIG_IGN, None)]
    previous = {number: signal.signal(number, _handle) for number in heeded}
    _State.deferring, _State.pending = True, None
    try:
        yield
    finally:
        _State.deferring, _State.pending = False, None
        for number, handler in previous.items():
            signal.signal(number, handler)


def stop_requested() -> bool:
    return _State.pending is not None


def stop_if_requested() -> None:
    if _State.pending is not None:
        raise Stopped(_State.pending)


@contextmanager
def stoppable() -> Iterator[None]:
    """A stage that shows nothing, for work that writes to the terminal itself."""
    outer = _State.in_stage
    try:
        _State.in_stage = True
        stop_if_requested()
        yield
    finally:
        _State.in_stage = outer


@contextmanager
def stage(doing: str, steps: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of steps that have just been done."""
    progress = _Progress(doing, steps)
    try:
        with stoppable():
            if _State.deferring and sys.stderr:
                progress.start()
            yield progress.advance
    finally:
        progress.finish()


class _Progress(threading.Thread):
    """A bar on a terminal, and one line in a log. A stage that ends soon shows neither."""

    def __init__(self, doing: str, steps: int | None) -> None:
        super().__init__(daemon=True)
        self._doing, self._steps, self._done = f"flopline: {doing}", steps, 0
        self._finished = threading.Event()

    def start(self) -> None:
        """With signals blocked: one that this thread took would not wake the main thread."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
            super().start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def advance(self, steps: int) -> None:
        self._done += steps

    def finish(self) -> None:
        self._finished.set()
        if self.is_alive():
            self.join()

    def run(self) -> None:
        terminal = sys.stderr.isatty()
        if self._finished.wait(_QUIET_ON_TERMINAL if terminal else _QUIET_IN_LOG):
            return
        with suppress(OSError):
            if terminal:
                self._draw()
            else:
                print(f"{self._doing}...", file=sys.stderr)

    def _draw(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        columns = self._doing, BarColumn(20), TaskProgressColumn(), TimeElapsedColumn()
        with Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task("", total=self._steps)
            while not self._finished.wait(0.2):
                bar.update(task, completed=self._done, refresh=True)
