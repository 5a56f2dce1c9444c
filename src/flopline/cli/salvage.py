"""Writes an MPI rank's outputs even if flopline is killed, as mpiexec does when any rank fails.

An idle shell waits outside the rank's process group. If flopline ends without dismissing it, it
runs this module on the engine's records.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from flopline.capture.engines import salvage
from flopline.capture.user_code import UserCode
from flopline.cli.deliver import present


class Guardian:
    def __init__(self, args: argparse.Namespace, command: list[str]) -> None:
        names = ("outputs", "all", "tags", "include")
        self._request = {"command": command} | {name: getattr(args, name) for name in names}
        self._temporary: TemporaryDirectory[str] | None = None
        self._shell: subprocess.Popen[bytes] | None = None

    def keep(self, temporary: TemporaryDirectory[str]) -> None:
        self._temporary, folder = temporary, Path(temporary.name)
        with suppress(OSError):  # the run can go on without it
            (folder / "request").write_text(json.dumps(self._request))
            self._shell = subprocess.Popen(
                [
                    "/bin/sh",
                    "-c",
                    'read _; exec "$0" "$@"',
                    sys.executable,
                    "-Pm",
                    __name__,
                    folder,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def dismiss(self) -> None:
        if self._shell:
            with self._shell:
                self._shell.kill()
        if self._temporary:
            self._temporary.cleanup()


def _write_missing(folder: Path) -> None:
    request = json.loads((folder / "request").read_text())
    began = (folder / "request").stat().st_mtime
    paths = [p for p in request["outputs"] if not os.path.exists(p) or os.path.getmtime(p) < began]
    if paths:
        profile = salvage(folder, request["command"], UserCode(request["include"]))
        profile.tags.update(request["tags"])
        present(profile, argparse.Namespace(outputs=paths, all=request["all"]), has_target=True)


if __name__ == "__main__":
    try:
        _write_missing(Path(sys.argv[1]))
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
