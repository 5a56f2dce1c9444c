"""Runs a command under caps on time, memory, processes and disk, to protect the host."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil

MOST_BYTES, MOST_PROCESSES = 6e9, 1200
_IN_TMPFS = 'mount -t tmpfs -o size="$0"m none "$TMPDIR" && exec "$@"'


class Failure(Exception):
    pass


def _check(leader, deadline):
    if time.monotonic() > deadline:
        raise Failure("it hung")
    family, used = [leader, *leader.children(recursive=True)], 0
    if len(family) > MOST_PROCESSES:
        raise Failure(f"it started {len(family):,} processes")
    for each in family:
        with suppress(psutil.Error):
            used += each.memory_full_info().pss
    if used > MOST_BYTES:
        raise Failure(f"it took {used / 1e9:.1f} GB")


def run_capped(command, folder, seconds, disk_megabytes):
    """Gives its output. Its TMPDIR is a file system of that size, which needs user namespaces."""
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", _IN_TMPFS, str(disk_megabytes)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    deadline = time.monotonic() + seconds
    with (
        tempfile.TemporaryDirectory() as disk,
        psutil.Popen(
            [*inside, *command],
            cwd=folder,
            env={**os.environ, "TMPDIR": disk},
            start_new_session=True,
            **pipes,
        ) as process,
    ):
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed, errors = process.communicate(timeout=0.5)
                    break
                _check(process, deadline)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise Failure(f"exit status {process.returncode}\n{errors[-2000:]}")
    return printed
