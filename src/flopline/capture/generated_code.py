"""Tells the user's code from what libraries generate under the same labels, such as "<string>"."""

import os
import re
import warnings
from collections.abc import Iterable
from itertools import pairwise
from types import CodeType

from msgspec.structs import replace

from flopline.profile.code import Frame, Stack, is_importer
from flopline.profile.model import Profile

COMMAND = "<string>"  # Python's label for the code of -c, and of exec() and eval()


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
        else:
            generated = (frame.file == COMMAND and no_command) or (
                frame.file not in profile.sources and caller not in (None, frame.file)
            )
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
