"""What /proc says about a process. One that has ended, or is hidden, reads as empty."""

import os
from contextlib import suppress

_STACK_START = 25  # in /proc/PID/stat, counting from the state


def read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def command(pid: int) -> list[str]:
    text = os.fsdecode(read(pid, "cmdline"))
    return text.removesuffix("\0").split("\0") if text else []


def environment(pid: int) -> dict[str, str]:
    entries = (entry.partition("=") for entry in os.fsdecode(read(pid, "environ")).split("\0"))
    return {name: value for name, equals, value in entries if equals}


def status(tid: int) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in os.fsdecode(read(tid, "status")).split("\n"))
    return {name: value.split() for name, _, value in lines}


def state(tid: int) -> bytes:
    return state_in(read(tid, "stat"))


def is_alive(tid: int) -> bool:
    """Of one thread: a process goes on after its first thread has ended."""
    return state(tid) not in (b"", b"Z", b"X")


def state_in(stat: bytes) -> bytes:
    """The scheduler's letter for a thread: R if running or runnable; none if it has gone."""
    return stat.rpartition(b") ")[2][:1]


def stack_start(pid: int) -> int:
    """It changes with each exec. 0 for a process that has no program, or hides it."""
    fields = read(pid, "stat").rpartition(b") ")[2].split()
    return int(fields[_STACK_START]) if fields else 0


def inner_id(tid: int) -> int:
    """The number by which a thread knows itself, which differs inside a container."""
    return int(status(tid).get("NSpid", [tid])[-1])


def shares_namespace(pid: int, kind: str) -> bool:
    return link(pid, f"ns/{kind}") in ("", link(os.getpid(), f"ns/{kind}"))


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def children(pid: int, tids: list[int]) -> list[int]:
    return [int(word) for tid in tids for word in read(pid, f"task/{tid}/children").split()]


class OpenFile:
    """A file that is read on every tick, and so is kept open."""

    _MOST_OPEN = 384  # the usual limit on descriptors is 1024
    _open = 0

    def __init__(self, pid: int, name: str) -> None:
        self._pid, self._name = pid, name
        self._descriptor: int | None = None

    def read(self) -> bytes:
        if self._descriptor is None and OpenFile._open < OpenFile._MOST_OPEN:
            with suppress(OSError):
                self._descriptor = os.open(f"/proc/{self._pid}/{self._name}", os.O_RDONLY)
                OpenFile._open += 1
        if self._descriptor is None:
            return read(self._pid, self._name)
        try:
            return os.pread(self._descriptor, 1024, 0)
        except OSError:
            return b""

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            OpenFile._open -= 1
