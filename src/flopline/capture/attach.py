"""Samples a process that is already running."""

import os
import resource
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flopline.capture import procfs
from flopline.capture.compiled.reader import CodeReader
from flopline.capture.kernel_names import name_kernels
from flopline.capture.sampling import java, results
from flopline.capture.sampling.sampler import Sampler
from flopline.capture.user_code import UserCode, keep_sources
from flopline.errors import FloplineError
from flopline.hardware.host import describe_host
from flopline.libraries.survey import survey
from flopline.profile.builder import Builder
from flopline.profile.model import Profile


def attach(pid: int, duration: float, user_code: UserCode) -> Profile:
    """Watches for `duration` seconds, or until the process ends or the user interrupts."""
    pid = _checked(pid)
    profile = Profile(
        kind="attach",
        command=procfs.command(pid),
        host=describe_host(),
        engine="sample",
        time_basis="native",
    )
    environment = procfs.environment(pid)
    builder = Builder(profile)
    with suppress(OSError, ValueError):  # each thread takes a descriptor for each CPU
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Sampler(builder, user_code) as sampler, java.PerfMaps() as maps:
        sampler.listeners.append(maps)
        sampler.attach(pid)
        process = sampler.tree.everyone[0]
        with _interruption() as interrupted:
            sampler.watch(pid, lambda: interrupted.is_set() or _has_ended(pid), duration)
        sampler.source.close()
        profile.seconds = sampler.now - sampler.started
        if _has_ended(pid):
            process.ended = sampler.now
            profile.notes.append(f"Process {pid} ended while it was being watched.")
        profile.notes += maps.finish(sampler.tree.everyone)
        results.record(sampler, builder, reader=CodeReader(builder, user_code))
    if profile.sampling and all(sample.state == "waiting" for sample in profile.sampling.samples):
        profile.notes.append(f"Process {pid} used next to no CPU time while it was being watched.")
    keep_sources(profile)
    name_kernels(profile)
    survey(profile, environment)
    return profile


def _checked(pid: int) -> int:
    """The process that `pid` is, or is a thread of, if it can be watched."""
    status = procfs.status(pid) if pid > 0 else {}
    if "Tgid" not in status:
        raise FloplineError(
            f"there is no process {pid}; find the right number with `pgrep -a NAME`, "
            "on the host or in the container where flopline runs"
        )
    pid = int(status["Tgid"][0])
    if pid == os.getpid():
        raise FloplineError(f"process {pid} is flopline itself; give the number of another")
    if _has_ended(pid):
        raise FloplineError(f"process {pid} has ended; give the number of a running process")
    try:
        with open(f"/proc/{pid}/maps", "rb") as maps:
            has_memory = bool(maps.read(1))
    except OSError:
        owner = int(status["Uid"][0])
        cause = (
            f"it belongs to user {owner}; run flopline as that user, or with sudo"
            if owner != os.getuid()
            else "it is protected from inspection; run flopline with sudo, or in Docker add "
            "`--cap-add SYS_PTRACE`, or start the program with `flopline run`"
        )
        raise FloplineError(f"permission to watch process {pid} is denied: {cause}") from None
    if not has_memory:
        raise FloplineError(f"process {pid} runs no user code; give the number of a program")
    return pid


def _has_ended(pid: int) -> bool:
    return not procfs.is_alive(pid) and len(procfs.threads(pid)) <= 1


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C ends the watch between two ticks, and what was seen is reported."""
    interrupted = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    previous = [signal.signal(number, lambda *_: interrupted.set()) for number in numbers]
    try:
        yield interrupted
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
