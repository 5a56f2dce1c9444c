"""The launcher's side of recording which lines ran."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from flopline.capture.startup_hook import StartupHook
from flopline.capture.user_code import OWN_FOLDER, UserCode, copy_sources
from flopline.profile.code import LIBRARY_PATHS
from flopline.profile.model import Profile


@dataclass(frozen=True)
class CoverageRun:
    _inside: StartupHook

    def variables(self) -> dict[str, str]:
        return self._inside.variables()

    def collect(self, profile: Profile) -> None:
        path = self._inside.folder / "lines"
        if not path.exists():
            profile.notes.append(
                "No lines were recorded: --coverage needs CPython 3.11 or later, without -I, -E or "
                "-S. A free-threaded one needs flopline installed in it."
            )
            return
        lines: dict[str, set[int]] = defaultdict(set)
        for record in path.read_bytes().split(b"\0")[:-1]:
            line, _, file = record.partition(b" ")
            lines[os.path.normpath(os.fsdecode(file))].add(int(line))
        # Libraries run code that they generate under labels such as "<string>", as -c does.
        files = [file for file in lines if os.path.isfile(file)] or list(lines)
        profile.coverage = {file: sorted(lines[file]) for file in sorted(files)}
        copy_sources(profile, files)
        if (self._inside.folder / "traced").exists():
            profile.notes.append(
                "On Python 3.11, --coverage slows the interpreter down, and adds to its bytes. "
                "FLOPs, and the time in native code, stay as they are."
            )


@contextmanager
def recording(user_code: UserCode) -> Iterator[CoverageRun]:
    settings = {"included": user_code.included_paths, "excluded": [*LIBRARY_PATHS, OWN_FOLDER]}
    with StartupHook("flopline.capture.coverage_in_target:start", settings, children=True) as hook:
        yield CoverageRun(hook)
