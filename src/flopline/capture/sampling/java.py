"""Has a HotSpot JVM write the perf map that names its compiled methods.

The request goes through the JVM's attach socket, as from `jcmd`. That tool is itself a JVM, whose
start the target would feel, and many servers lack it.
"""

import os
import re
import shutil
import signal
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Self

from flopline._native import library_path
from flopline.capture import procfs
from flopline.capture.sampling.process_tree import Charge, WatchedProcess

AGENT = library_path("jvmagent").absolute()
_FIRST_VERSION = 17
_PATIENCE = 15.0  # seconds


def writes_perf_maps(launcher: Path) -> bool:
    """Whether the JDK that this executable belongs to is a recent enough HotSpot."""
    with suppress(OSError):
        release = (launcher.parent.parent / "release").read_text(errors="replace")
        version = re.search(r'JAVA_VERSION="(\d+)', release)
        return bool(version and int(version[1]) >= _FIRST_VERSION and "j9" not in release.lower())
    return False


def request_perf_map(process: WatchedProcess) -> None:
    """Does nothing to a JVM that might take it badly."""
    listener = Path(f"{process.root}/tmp/.java_pid{process.inner_pid}")
    if not writes_perf_maps(Path(process.root + procfs.link(process.pid, "exe"))):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        if not listener.exists() and _can_start_listener(process):
            _start_listener(process, listener)
        connection.settimeout(_PATIENCE)
        connection.connect(str(listener))
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
        if peer == process.pid:
            # The protocol's version, an operation, and its three arguments.
            connection.sendall(b"1\0jcmd\0Compiler.perfmap\0\0\0")
            while connection.recv(4096):
                pass


def _can_start_listener(process: WatchedProcess) -> bool:
    """SIGQUIT starts it, but kills a JVM with no handler, and prints if attaching is off."""
    status = procfs.status(process.pid)
    caught = int(status.get("SigCgt", ["0"])[0], 16) >> (signal.SIGQUIT - 1) & 1
    names = [procfs.read(process.pid, f"task/{tid}/comm") for tid in process.threads]
    if not caught or b"Signal Dispatch\n" not in names or status["State"][0] in "Tt":
        return False
    options = [*process.command, *procfs.environment(process.pid).values()]
    published = glob(f"{process.root}/tmp/hsperfdata_*/{process.inner_pid}")
    return not any("+DisableAttachMechanism" in option for option in options) and not any(
        b"sun.rt.jvmCapabilities\0" + b"0" in Path(path).read_bytes() for path in published
    )


def _start_listener(process: WatchedProcess, listener: Path) -> None:
    trigger = listener.with_name(f".attach_pid{process.inner_pid}")
    trigger.touch(exist_ok=False)
    try:
        os.kill(process.pid, signal.SIGQUIT)
        deadline = time.monotonic() + _PATIENCE
        while (
            not listener.exists()
            and procfs.link(process.pid, "exe")
            and time.monotonic() < deadline
        ):
            time.sleep(0.005)
    finally:
        trigger.unlink()


_LAUNCHERS = {
    "java",
    "groovy",
    "kotlin",
    "scala",
    "mvn",
    "mvnw",
    "gradle",
    "gradlew",
    "sbt",
    "spark-submit",
}
_MAP_AT_EXIT = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
_FIRST_REQUEST = 1.0  # seconds after a process is first seen; the gaps then grow


def _resolved(program: str) -> Path:
    return Path(os.path.realpath(shutil.which(program) or program))


def starts_jvm(command: list[str]) -> bool:
    program = _resolved(command[0])
    in_jdk = (program.parent.parent / "lib/libjli.so").exists()
    return in_jdk or not _LAUNCHERS.isdisjoint((program.name, os.path.basename(command[0])))


def no_agent(command: list[str], environment: Mapping[str, str]) -> str | None:
    """Why the engine cannot count this JVM's native libraries apart from the rest of it."""
    program = _resolved(command[0])
    options = [*command, *(value for name, value in environment.items() if "JAVA_" in name)]
    if program.name != "java":
        return "that is not started by `java` itself"
    if not writes_perf_maps(program):
        return f"other than HotSpot {_FIRST_VERSION} or later"
    if any("-Xcheck:jni" in option or "+CheckJNICalls" in option for option in options):
        return "that checks JNI, and would complain of the engine's signal handlers"
    if not AGENT.exists() or "=" in str(AGENT):
        return "for which this installation has no usable agent"
    return None


def with_map_at_exit(command: list[str]) -> list[str]:
    """The same command, and if it is `java`, with the options that make it write its map."""
    program = _resolved(command[0])
    if program.name == "java" and _MAP_AT_EXIT[1] not in command and writes_perf_maps(program):
        return [command[0], *_MAP_AT_EXIT, *command[1:]]
    return command


def _map_path(process: WatchedProcess) -> Path:
    return Path(f"{process.root}/tmp/perf-{process.inner_pid}.map")


class PerfMaps:
    """Listens to the sampler and asks each JVM now and then, since one may end at any time.

    On leaving, it removes the maps that it caused.
    """

    def __init__(self, options_added: bool = False) -> None:
        self._options_added = options_added
        self._due: dict[WatchedProcess, float] = {}
        self._caused: set[WatchedProcess] = set()
        self._next_look = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._caused:
            wanted = process.ended and _MAP_AT_EXIT[1] in process.command
            if self._options_added or not wanted:
                with suppress(OSError):
                    _map_path(process).unlink()

    def __call__(self, charges: list[tuple[WatchedProcess, list[Charge]]]) -> None:
        now = time.monotonic()
        if now < self._next_look:
            return
        self._next_look = now + 0.25
        for process, _ in charges:
            due = self._due.get(process, process.started + _FIRST_REQUEST)
            if now > due and is_jvm(process):
                self._due[process] = now + 2 * (now - process.started)
                self._request(process)

    def finish(self, everyone: list[WatchedProcess]) -> list[str]:
        """Gets the final maps, and returns a note if one is missing."""
        jvms = list(filter(is_jvm, everyone))
        for process in jvms:
            if process.ended is None:
                self._request(process)
        if self._options_added and everyone[0] in jvms:
            self._caused.add(everyone[0])
        if all(_map_path(process).exists() for process in jvms):
            return []
        return [
            "Java methods are unnamed, because the JVM wrote no perf map. That needs JDK 17 or "
            f"later, and a JVM that allows attaching or has the options `{' '.join(_MAP_AT_EXIT)}`."
        ]

    def _request(self, process: WatchedProcess) -> None:
        if not (self._options_added and _MAP_AT_EXIT[1] in process.command):
            if not _map_path(process).exists():
                self._caused.add(process)
            request_perf_map(process)


def is_jvm(process: WatchedProcess) -> bool:
    return any(path.endswith("/libjvm.so") for path in process.libraries)
