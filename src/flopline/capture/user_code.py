"""Tells the user's own Python files from libraries, and keeps their text."""

import linecache
import os
import re
import stat
import time
from collections.abc import Iterable

from flopline.capture.generated_code import COMMAND, code_in, disown_generated_code, holds
from flopline.profile.code import Frame, is_installed
from flopline.profile.model import Profile

# Modules that libraries write outside their own folders, which the user can move.
_GENERATED = re.compile(
    r"/[a-z2-7]{2}/c[a-z2-7]{51}\.py$"  # torch.compile's wrappers and Triton kernels
    r"|/_remote_module_\w+\.py$"  # torch.distributed
    r"|/__autograph_generated_file\w+\.py$"  # TensorFlow
    r"|^<generated"  # PyOpenCL's and PyCUDA's launchers
)
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LARGEST_SOURCE = 2_000_000
_SLACK = 30  # seconds between the end of a run and the reading of its sources


class UserCode:
    """`include` names installed packages that count as the user's own."""

    def __init__(self, include: Iterable[str] = ()) -> None:
        self._marks = {
            package: ["/" + package.replace(".", "/") + end for end in ("/", ".py")]
            for package in include
        }
        self.included_marks = [mark for marks in self._marks.values() for mark in marks]
        self._known: dict[str, bool] = {}

    def __contains__(self, file: str) -> bool:
        if file not in self._known:
            self._known[file] = any(mark in file for mark in self.included_marks) or not (
                file.startswith(OWN_FOLDER) or is_installed(file) or _GENERATED.search(file)
            )
        return self._known[file]

    def unseen(self, frames: Iterable[Frame]) -> list[str]:
        """The included packages that none of these frames is in."""
        files = {frame.file for frame in frames}
        return [
            package
            for package, marks in self._marks.items()
            if not any(mark in file for mark in marks for file in files)
        ]

    def frame(self, file: str, line: int, function: str, first_line: int, folder: str) -> Frame:
        """A frame of a process whose working directory was `folder`."""
        if not file.startswith("<"):
            file = os.path.normpath(os.path.join(folder, file))
        return Frame(file, line, function, first_line, file in self)


def keep_sources(profile: Profile, since: float | None = None) -> None:
    """Call it after the last frame has been added, when generated code can be told apart."""
    copy_sources(profile, since=since)
    disown_generated_code(profile)


def copy_sources(profile: Profile, files: Iterable[str] = (), since: float | None = None) -> None:
    """Copies into the profile the text of `files`, and of the user's files in its frames.

    A text that is already there stays, so a script can be kept before it runs. `since` is when the
    run began, if that was long ago.
    """
    frames: dict[str, list[Frame]] = {file: [] for file in files}
    for frame in profile.frames:
        if frame.user:
            frames.setdefault(frame.file, []).append(frame)
    if COMMAND in frames and (code := code_in(profile.command)):
        profile.sources.setdefault(COMMAND, code)
    for file in sorted(frames.keys() - profile.sources.keys()):
        text = _text_of(file)
        if text and _may_have_changed(profile, file, since) and not holds(text, frames[file]):
            note = f"{file} has changed since it was loaded, so it is not quoted."
            profile.notes += [note] * (note not in profile.notes)
        elif text:
            profile.sources[file] = text


def _text_of(file: str) -> str:
    if not file.startswith("<"):
        try:
            status = os.stat(file)
            # Reading a script that came through a pipe would wait for ever.
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_SOURCE:
                return ""
        except ValueError:  # code can carry any string as its file name
            return ""
        except OSError:
            pass  # a notebook's cell is in linecache alone
        linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def _may_have_changed(profile: Profile, file: str, since: float | None) -> bool:
    if not os.path.isfile(file):
        return False
    # Twice the run, for a second pass. An attached process may have loaded it at any time.
    since = since or time.time() - 2 * (profile.seconds or 0) - _SLACK
    return profile.kind == "attach" or os.path.getctime(file) > since
