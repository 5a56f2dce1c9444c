"""The Java stacks from which a JVM called its native libraries. See native/jvm/agent.h."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from flopline.capture.exact.contexts import Contexts
from flopline.capture.exact.live import Area, LiveRecords, read_at
from flopline.capture.exact.records import Record
from flopline.capture.exact.tally import Stacks
from flopline.capture.sampling.process_tree import WatchedProcess
from flopline.capture.sampling.threads import JniCall
from flopline.capture.user_code import UserCode
from flopline.profile.code import Frame
from flopline.profile.model import Gap, Profile

_END, _BETWEEN = b"\xff", b"\0"  # of the log's entries and their fields
_SOURCE_ROOTS = (".", "src", "src/*/*", "*/src/*/*")  # the last two as in Maven and Gradle
_JAVA_IS_UNCOUNTED = Gap(
    "Java code was timed but not counted: the FLOPs are those of the native libraries that the JVM "
    "called through JNI.",
    "`flopline isa` shows the instruction sets of JIT code too. --engine exact counts the whole "
    "JVM, several times more slowly.",
)
_MISSED = Gap(
    "The JVM had too many native methods or nested calls to follow, so some ran uncounted.",
    "Use --engine exact, which counts the whole JVM.",
)


def keep_only_samples_of_plain_java(profile: Profile) -> None:
    """If the libraries did no arithmetic, counts would only hide what samples tell of JIT code."""
    computed = any(each.work.flops and each.stack is not None for each in profile.counts or ())
    if computed or profile.gaps != [_JAVA_IS_UNCOUNTED]:
        return
    profile.engine, profile.time_basis, profile.counts = "sample", "native", None
    profile.gaps, profile.traces, profile.denormals = [], [], []
    profile.frames = [replace(frame, user=False) for frame in profile.frames]
    for process in profile.processes:
        process.flops = None
    profile.notes.append(
        "The JVM was only sampled, because it called no native library that does arithmetic. "
        "--engine exact counts Java code too, several times more slowly."
    )


class _Call(NamedTuple):
    caller: int
    line: int
    first_line: int
    package: str  # as a path
    method: str  # with its class
    file: str


class JavaLog:
    """What the agent in one process has written so far."""

    @classmethod
    def of(cls, folder: Path, pid: int) -> "JavaLog | None":
        return cls(path) if (path := folder / f"java-{pid}").exists() else None

    def __init__(self, path: Path) -> None:
        self._path, self._read = path, 0
        self.calls: dict[int, _Call] = {}
        self.main_packages: set[str] = set()
        self.generated = range(0)  # the addresses of the JVM's own generated code
        self._missed = False
        self.refresh()

    def refresh(self) -> None:
        with suppress(OSError):
            added = read_at(self._path, self._read, self._path.stat().st_size - self._read)
            for entry in added.split(_END)[:-1]:
                self._read += len(entry) + len(_END)
                with suppress(ValueError):  # the disk was full
                    self._take(*(each.decode(errors="replace") for each in entry.split(_BETWEEN)))

    def _take(self, kind: str, *fields: str) -> None:
        if kind == "code":
            self.generated = range(*map(int, fields))
        elif kind == "missed":
            self._missed = True
        else:
            context, caller, line, first_line, signature, name, file = fields
            package, _, owner = signature[1:-1].rpartition("/")
            file = file or f"{owner}.class"
            call = _Call(int(caller), int(line), int(first_line), package, f"{owner}.{name}", file)
            self.calls[int(context)] = call
            if name == "main" and not package.startswith(("jdk/", "com/sun/tools/")):
                self.main_packages.add(_organisation(package))

    @property
    def gaps(self) -> list[Gap]:
        """None if the agent never took over, so that the whole JVM was counted."""
        return [_JAVA_IS_UNCOUNTED] * bool(self.generated) + [_MISSED] * self._missed


def _organisation(package: str) -> str:
    return "/".join(package.split("/")[:2])


class JavaContexts(Contexts):
    """A class is the user's if its source lies in the working folder, or if its package begins
    as that of `main` does."""

    def __init__(self, log: JavaLog, record: Record, user_code: UserCode, folder: str) -> None:
        super().__init__(record, user_code, folder)
        self.log = log
        self._roots = [root for each in _SOURCE_ROOTS for root in _folders(folder, each)]
        self._source = cache(self._find_source)

    def refresh(self) -> None:
        self.log.refresh()

    def innermost(self, context: int) -> tuple[Frame, int] | None:
        if not (call := self.log.calls.get(context)):
            return None
        path = os.path.join(call.package, call.file)
        source = self._source(path)
        own = source or _organisation(call.package) in self.log.main_packages
        included = any(part in f"/{path}" for part in self._user_code.included_paths)
        # A native method has no lines, so its work goes to the line that called it.
        user = bool((own or included) and call.line)
        return Frame(source or path, call.line, call.method, call.first_line, user), call.caller

    def _find_source(self, path: str) -> str | None:
        return next((str(root / path) for root in self._roots if os.path.isfile(root / path)), None)


def _folders(folder: str, pattern: str) -> Iterable[Path]:
    with suppress(OSError):
        return [Path(folder)] if pattern == "." else sorted(Path(folder).glob(pattern))
    return []


class JniWatch:
    """Tells the sampler, at each tick, for which Java stack each thread is in the engine."""

    def __init__(self, live: LiveRecords, stacks: Stacks, contexts: JavaContexts) -> None:
        self._live, self._stacks, self._contexts = live, stacks, contexts
        self._areas: dict[int, Area] = {}
        self._started = 0  # how many threads the engine had seen when they were listed
        self._callers: set[int] = set()
        self._latest: int | None = None

    def read_calls(self, process: WatchedProcess) -> None:
        known = next(iter(self._areas.values()), None)
        if not known or known.threads_started() != self._started:
            self._areas = self._live.areas_by_thread(process.pid)
            self._started = max((a.header.threads_started for a in self._areas.values()), default=0)
        threads = {process.threads[t]: a for t, a in self._areas.items() if t in process.threads}
        in_calls = {}
        for thread, area in threads.items():
            if context := area.origin():
                if context not in self._contexts.log.calls:
                    self._contexts.refresh()
                self._callers.add(thread.tid)
                # Its entry may be yet to come, and `stacks` would remember that it had none.
                stack = self._stacks[context] if context in self._contexts.log.calls else None
                in_calls[thread] = self._latest = stack
        for thread, area in threads.items():
            code = process.space.find(area.header.cache_start)
            if thread in in_calls:
                thread.jni = JniCall(in_calls[thread], code, active=True)
            elif thread.tid not in self._callers:
                thread.jni = JniCall(self._latest, code, active=False)
            elif thread.jni:
                thread.jni = thread.jni._replace(active=False)
