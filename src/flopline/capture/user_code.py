"""Tells the user's own Python code from libraries' and generated code, and keeps its text."""

import linecache
import os
import re
import stat
import time
import warnings
from collections.abc import Iterable
from itertools import pairwise
from types import CodeType

from msgspec.structs import replace

from flopline.capture.cpython import is_shim
from flopline.errors import FloplineError
from flopline.profile.code import SYSTEM_FOLDERS, Frame, Stack, is_importer, is_installed
from flopline.profile.model import Profile

# Modules that libraries write outside their own folders, which the user can move.
_GENERATED = re.compile(
    r"/[a-z2-7]{2}/c[a-z2-7]{51}\.py$"  # torch.compile's wrappers and Triton kernels
    r"|/_remote_module_\w+\.py$"  # torch.distributed
    r"|/__autograph_generated_file\w+\.py$"  # TensorFlow
    r"|^<generated"  # PyOpenCL's and PyCUDA's launchers
)
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
# For the engine, in which ? is any character: each file that is not the user's has one of these in
# its path, or one of LIBRARY_PATHS, or starts with "<".
DOUBTFUL_PATHS = (
    f"/??/c{'?' * 51}.py",
    "/_remote_module_",
    "/__autograph_generated_file",
    *SYSTEM_FOLDERS,
    OWN_FOLDER,
)
_LARGEST_SOURCE = 2_000_000
_SLACK = 30  # seconds between the end of a run and the reading of its sources


class UserCode:
    """`include` names installed packages that count as the user's own."""

    def __init__(self, include: Iterable[str] = ()) -> None:
        self._parts = {
            package: ["/" + package.replace(".", "/") + end for end in ("/", ".py")]
            for package in include
        }
        self.included_paths = [part for parts in self._parts.values() for part in parts]
        self._known: dict[str, bool] = {}

    def __contains__(self, file: str) -> bool:
        if file not in self._known:
            self._known[file] = any(part in file for part in self.included_paths) or not (
                file.startswith(OWN_FOLDER) or is_installed(file) or _GENERATED.search(file)
            )
        return self._known[file]

    def unseen(self, frames: Iterable[Frame]) -> list[str]:
        """The included packages that none of these frames is in."""
        files = {frame.file for frame in frames}
        return [
            package
            for package, parts in self._parts.items()
            if not any(part in file for part in parts for file in files)
        ]

    def frame(self, file: str, line: int, function: str, first_line: int, folder: str) -> Frame:
        """A frame of a process whose working directory was `folder`."""
        if is_shim(file, function):
            return Frame(file, line, function, first_line, user=False)
        if not file.startswith("<"):
            file = os.path.normpath(os.path.join(folder, file))
        return Frame(file, line, function, first_line, file in self)


def package_names(include: object) -> list[str]:
    """The `include` of a public function: one name, or several."""
    names = (
        [include] if isinstance(include, str) or not isinstance(include, Iterable) else [*include]
    )
    if not all(isinstance(name, str) and name for name in names):
        raise FloplineError(f'include is {include!r:.60}; give names of packages, as in ["scipy"]')
    return [str(name) for name in names]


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


COMMAND = "<string>"  # Python's label for the code of -c, and of exec() and eval()
_TYPED_IN = (COMMAND, "<stdin>", "<console>", "<python-input", "<ipython-input", "<timeit-src>")


def code_in(command: list[str]) -> str | None:
    """The code of a `python -c CODE`, which may follow a launcher such as `mpiexec`."""
    in_python = False
    for previous, word in pairwise(["", *command]):
        if in_python and re.fullmatch("-[bBdEiIOPqsSuvx]*c", previous):
            return word
        is_option = (word.startswith("-") and word != "-m") or previous in ("-W", "-X")
        in_python = (in_python and is_option) or os.path.basename(word).startswith("python")
    return None


def _definitions(text: str) -> set[tuple[str, int]] | None:
    """The name and first line of each function and class; None if this Python cannot parse it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pending = [compile(text, "<source>", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for code in pending:
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return {(code.co_name, code.co_firstlineno) for code in pending}


def holds(text: str, frames: Iterable[Frame]) -> bool:
    """Whether these frames could have come from this text."""
    defined, last_line = _definitions(text), text.count("\n") + 1
    return all(frame.line <= last_line and _is_among(frame, defined) for frame in frames)


def _is_among(frame: Frame, defined: set[tuple[str, int]] | None) -> bool:
    name = frame.function.rpartition(".")[2]
    # Whether a comprehension has a frame of its own depends on the target's Python.
    unsure = name in ("<module>", "<listcomp>", "<dictcomp>", "<setcomp>")
    return defined is None or unsure or (name, frame.first_line) in defined


def disown_generated_code(profile: Profile) -> None:
    """Makes generated code a library's, so that its work goes to the line that called it."""
    if not any(frame.user and frame.file.startswith("<") for frame in profile.frames):
        return
    command = profile.sources.get(COMMAND)
    defined = _definitions(command) if command else None
    no_command = command is None and _user_gave_no_code(profile)
    indices = {frame: index for index, frame in enumerate(profile.frames)}
    # For each stack, the file of the nearest frame that generated code could be charged to.
    callers: dict[int | None, str | None] = {None: None}
    for index, stack in enumerate(profile.stacks):
        frame, caller = profile.frames[stack.frame], callers[stack.parent]
        if not frame.user or not frame.file.startswith("<"):
            generated = False
        elif frame.file == COMMAND and command:
            nested = frame.function == "<module>" and caller is not None
            generated = nested or not _is_among(frame, defined)
        elif frame.file == COMMAND and no_command:
            generated = True
        elif frame.file in profile.sources:
            generated = False
        elif caller is None:  # as in a library's function that a pool runs directly
            generated = stack.parent is not None and not frame.file.startswith(_TYPED_IN)
        else:
            generated = caller != frame.file
        if generated:
            frame = replace(frame, user=False)
            if indices.setdefault(frame, len(profile.frames)) == len(profile.frames):
                profile.frames.append(frame)
            profile.stacks[index] = Stack(stack.parent, indices[frame])
        importing = is_importer(frame.file)
        callers[index] = frame.file if frame.user or importing else caller


def _user_gave_no_code(profile: Profile) -> bool:
    """multiprocessing and joblib start their own processes with `python -c`."""
    commands = [profile.command, *(process.command for process in profile.processes)]
    codes = filter(None, map(code_in, commands))
    return any(commands) and all("from multiprocessing." in c or ".loky." in c for c in codes)
