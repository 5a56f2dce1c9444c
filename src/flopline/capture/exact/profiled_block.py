"""Counts a stretch of this process's own run, while a helper process samples it.

The helper (`block_helper.py`) stands where `flopline run` would, and also makes the profile.
"""

import ctypes
import linecache
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from flopline._native import library_path
from flopline.capture.exact import unavailable
from flopline.capture.exact.control import engine
from flopline.capture.exact.inprocess import Counter, unobserved
from flopline.capture.exact.records import Stream, Total
from flopline.capture.scopes import in_target
from flopline.capture.scopes.journal import Entries
from flopline.capture.user_code import keep_sources
from flopline.errors import FloplineError
from flopline.profile.folding import fold
from flopline.profile.model import Gap, Profile

_SET_PTRACER = 0x59616D61
_HELPER = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from flopline.capture.exact.block_helper import serve; serve()"
)


# The messages to the helper, in order. It answers each but `Started`.
class Attach(NamedTuple):
    pid: int
    folder: str  # of the journal
    counted: bool
    cells: dict[str, Any]  # the entries of `linecache` that have no file


class Started(NamedTuple):
    record: int  # the addresses of the engine's header, and of its list of threads
    threads: int
    first_burst: int


class Stop(NamedTuple):
    pass


class Ended(NamedTuple):
    seconds: float
    totals: list[Total]
    gaps: list[Gap]
    earlier: Entries  # what the journal had before the block


def send(pipe: int, message: object) -> None:
    content = pickle.dumps(message)
    data = memoryview(len(content).to_bytes(8) + content)
    while data:
        data = data[os.write(pipe, data) :]


def receive(pipe: int) -> Any:
    """It reads nothing of the next message, so `select` can tell when that has come."""

    def read(size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := os.read(pipe, size - len(data))):
                raise EOFError
            data += more
        return data

    return pickle.loads(read(int.from_bytes(read(8))))


class ProfiledBlock:
    """A context manager. `profile` is there once the block has ended."""

    def __init__(self) -> None:
        self.profile: Profile | None = None
        self._counter = None if unavailable() else Counter()
        self._stack = ExitStack()
        self._pid = 0
        self._quietly = unobserved if self._counter else lambda function: function

    def __enter__(self) -> None:
        if self._pid:
            raise FloplineError("this block has been used; call flopline.profile() for a new one")
        self._pid = os.getpid()
        try:
            self._quietly(self._prepare)()
            if self._counter:
                self._counter.__enter__()
                self._stack.callback(self._counter.leave)
            self._quietly(self._start)()
        except BaseException:
            self._stack.close()
            raise

    def __exit__(self, *_: object) -> None:
        ended = time.perf_counter_ns()
        if os.getpid() != self._pid:  # a forked child has no helper
            if self._counter:
                self._counter.leave()
            return
        with self._stack:
            self._quietly(self._finish)(ended)

    def _prepare(self) -> None:
        in_target.join_launcher()
        self._is_outermost = not in_target.current()
        try:
            folder = self._open_journal()
            self._helper = self._stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", _HELPER, *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,  # Ctrl-C is for the block
                )
            )
        except OSError as error:
            raise FloplineError(
                f"flopline.profile() needs a temporary folder and a helper process ({error}); "
                "check TMPDIR and `ulimit`, or use flopline.count()"
            ) from None
        self._stack.callback(self._helper.kill)
        self._stack.callback(in_target.TorchWatch().undo)
        self._earlier = Entries.read(Path(folder), pid=self._pid)
        # With Yama, a process may otherwise look only into its own descendants.
        ctypes.CDLL(None).prctl(_SET_PTRACER, ctypes.c_ulong(self._helper.pid), 0, 0, 0)
        if self._counter:
            self._counter.helper = self._helper.pid
        cached = list(linecache.cache.items())
        cells = {file: entry for file, entry in cached if len(entry) > 1 and entry[1] is None}
        self._ask(Attach(self._pid, folder, bool(self._counter), cells))

    def _open_journal(self) -> str:
        if journal := in_target.current():
            return journal.folder
        folder = tempfile.mkdtemp(prefix="flopline-")  # which a forked child must not delete
        self._stack.callback(shutil.rmtree, folder, ignore_errors=True)
        in_target.begin(folder, os.fspath(library_path("engine")) if self._counter else None)
        self._stack.callback(in_target.end)
        return folder

    def _start(self) -> None:
        if self._counter:
            record = engine().start()
            for stream in (Stream.BURSTS, Stream.STEPS) if self._is_outermost else ():
                record.rewind(stream)  # or a notebook would soon have used them up
            first_burst = record.own_range(Stream.BURSTS).stop
            self._tell(Started(*engine().addresses(), first_burst))
        self._started = time.perf_counter_ns()

    def _finish(self, ended: int) -> None:
        counter = self._counter
        self._tell(Stop())
        if counter:
            counter.end()
        totals, gaps = counter.findings() if counter else ([], [])
        self._hear()  # no burst may begin while the engine stops
        if counter:
            counter.leave()
        seconds = (ended - self._started) / 1e9
        profile = self._ask(Ended(seconds, totals, gaps, self._earlier))
        if not isinstance(profile, Profile):
            cause = f"The block was not sampled, so it has no times: {profile}."
            if not counter:
                raise FloplineError(cause)
            profile = counter.profile()
            profile.notes.append(cause)
        profile.command = list(sys.orig_argv)
        keep_sources(profile)
        fold(profile)
        self.profile = profile

    def _tell(self, message: object) -> None:
        assert self._helper.stdin
        with suppress(OSError):  # `_hear` says so
            send(self._helper.stdin.fileno(), message)

    def _hear(self) -> object:
        assert self._helper.stdout
        try:
            return receive(self._helper.stdout.fileno())
        except EOFError:
            return "its helper process ended early"

    def _ask(self, message: object) -> object:
        self._tell(message)
        return self._hear()
