"""Runs a target as a shell would: same streams, descriptors, environment and signals."""

import ctypes
import errno
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import FrameType

from flopline.capture import procfs
from flopline.capture.stages import stop_if_requested
from flopline.errors import FloplineError

# The signals that come from outside and would end this process.
_NAMES = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM XCPU VTALRM PROF IO PWR"
_RELAYED = [
    number
    for number in signal.valid_signals()
    if getattr(number, "name", "")[3:] in _NAMES.split() or number > signal.SIGSYS
]
_PR_SET_PDEATHSIG = 1
_WITNESS_PATIENCE = 0.05  # seconds: `timeout` signals its child first, and then the group


class Child:
    """A running target. `status` is negative for a fatal signal."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        ignored: Sequence[int],
        before_exec: Callable[[], None] | None,
    ) -> None:
        self.status: int | None = None
        self.seconds: float | None = None  # wall time, once it has ended
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            # SIGKILL cannot be relayed, and must not leave the target running.
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)
            if before_exec:
                before_exec()

        self._started = time.perf_counter()
        try:
            self._process = subprocess.Popen(
                command, env=environment, close_fds=False, preexec_fn=prepare
            )
        except OSError as error:
            remedy = "give an executable's name or path"
            if error.errno == errno.ENOEXEC:
                remedy = "if it is a script, give it a #! line or put its interpreter before it"
            raise FloplineError(f"cannot run {command[0]}: {error.strerror}; {remedy}") from None
        self.pid = self._process.pid

    def poll(self) -> int | None:
        return None if self._process.poll() is None else self.wait()

    def wait(self) -> int:
        if self.status is None:
            self.status = self._process.wait()
            self.seconds = time.perf_counter() - self._started
        return self.status


class _Relay:
    """Passes on the signals that were sent to the launcher alone.

    Ctrl-C and `killpg` reach the target by themselves, and nothing in a signal says whether it was
    sent to a group. So an idle witness waits in the group: if it dies too, the target has its copy.
    """

    def __init__(self) -> None:
        self.child: Child | None = None
        self.early: list[int] = []
        self._witness = self._start_witness()

    @staticmethod
    def _start_witness() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def handle(self, number: int, frame: FrameType | None) -> None:
        if self.child is None:
            self.early.append(number)
        elif self.child.status is None and not self._group_got(number, self.child):
            with suppress(ProcessLookupError):
                os.kill(self.child.pid, number)

    def _group_got(self, number: int, child: Child) -> bool:
        try:
            time.sleep(_WITNESS_PATIENCE)
            # On a busy machine, a witness can wait long for the CPU that it needs to die on.
            while procfs.state(self._witness.pid) in (b"R", b"D"):
                time.sleep(0.005)
            if (end := self._witness.poll()) is None:
                return False
            self.stop_witness()
            self._witness = self._start_witness()
            return end == -number and os.getpgid(child.pid) == os.getpgrp()
        except OSError:
            return False

    def stop_witness(self) -> None:
        with self._witness:
            self._witness.kill()


@contextmanager
def launch(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    before_exec: Callable[[], None] | None = None,
) -> Iterator[Child]:
    """Starts `command`, and waits for it when the block ends."""
    stop_if_requested()
    relay = _Relay()
    previous, ignored = {}, []
    if threading.current_thread() is threading.main_thread():
        # A signal that the caller ignores, as `nohup` does, must be ignored in the target too.
        # A handler that Python did not install reads as None, and could not be put back.
        heeded = [each for each in _RELAYED if signal.getsignal(each) not in (signal.SIG_IGN, None)]
        previous = {number: signal.signal(number, relay.handle) for number in heeded}
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # it would discard the exit status
            previous[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            ignored.append(signal.SIGCHLD)
    try:
        given = _as_given(os.environ if environment is None else environment)
        child = Child(command, given, ignored, before_exec)
        relay.child = child
        for early in relay.early:
            os.kill(child.pid, early)
        try:
            yield child
        finally:
            # A failure of the measurement is no reason to cut the user's program short.
            child.wait()
    finally:
        relay.stop_witness()
        for number, handler in previous.items():
            signal.signal(number, handler)


def _as_given(environment: Mapping[str, str]) -> dict[str, str]:
    """Undoes the LC_CTYPE that Python gives itself when it starts in the C locale."""
    given = dict(environment)
    if given.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        del given["LC_CTYPE"]
        if (first := procfs.environment(os.getpid()).get("LC_CTYPE")) is not None:
            given["LC_CTYPE"] = first
    return given


def pass_on(status: int) -> int:
    """The exit status to end with. If the target died of a signal, this process dies of it too."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the target's core file is the useful one
    with suppress(OSError, ValueError):  # SIGKILL has no disposition to set
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    os.kill(os.getpid(), -status)
    return 128 - status
