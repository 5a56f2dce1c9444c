"""The line of the user's own code that each stack's work is charged to."""

import os
from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from flopline.profile.code import Frame
from flopline.profile.model import Profile

Location = tuple[str | None, int | None]  # a file and a line
NO_LINE: Location = (None, None)
ELSEWHERE = "(elsewhere)"  # what reports call it
FileNames = Mapping[str, str]  # by path, for the files that their last part does not tell apart


def label_of(file: str | None, line: int | None, names: FileNames) -> str:
    """As in "solver.py:12"."""
    if file is None:
        return ELSEWHERE
    return (names.get(file) or os.path.basename(file)) + (f":{line}" if line else "")


def file_names(profile: Profile) -> FileNames:
    """A library's file makes way for the user's file of the same name, which stays short."""
    own = {frame.file for frame in profile.frames if frame.user}
    own |= {site.file for site in profile.sites if site.file}
    own |= {each.file for routine in profile.routines for each in routine.instructions if each.file}
    others = {frame.file for frame in profile.frames} - own
    of_all = _shortest_ends(own | others)
    return {file: of_all[file] for file in others & of_all.keys()} | _shortest_ends(own)


def _shortest_ends(files: set[str]) -> dict[str, str]:
    """For each path that shares its last part, the fewest parts that no other path ends in."""
    names, depth = dict[str, str](), 1
    while files:
        ends = {file: "/".join(file.split("/")[-depth:]) for file in files}
        uses = Counter(ends.values())
        files = {file for file, end in ends.items() if uses[end] > 1}
        if depth > 1:
            names |= ends
        depth += 1
    return names


def user_lines(profile: Profile) -> dict[int | None, Location]:
    """For each stack, and for None, the innermost line of the user's own code."""
    own = [(frame.file, frame.line) if frame.user else None for frame in profile.frames]
    found: dict[int | None, Location] = {None: NO_LINE}
    for index, stack in enumerate(profile.stacks):
        found[index] = own[stack.frame] or found[stack.parent]
    return found


def frames_called(profile: Profile, stack: int | None) -> list[Frame] | None:
    """Those above the innermost line of the user's, innermost first; None if there is no line."""
    called: list[Frame] = []
    while stack is not None:
        if (frame := profile.frames[profile.stacks[stack].frame]).user:
            return called
        called.append(frame)
        stack = profile.stacks[stack].parent
    return None


def is_called_back(profile: Profile, stack: int | None) -> bool:
    """Whether a library that the user's code called has called the innermost line of the user's."""
    owners = []
    while stack is not None:
        owners.append(profile.frames[profile.stacks[stack].frame].user)
        stack = profile.stacks[stack].parent
    return sum(user for user, _ in groupby(owners)) > 1


def set_up_stacks(profile: Profile) -> set[int]:
    """Those whose innermost work is importing or compiling."""
    marked = [frame.sets_up for frame in profile.frames]
    found: set[int] = set()
    for index, stack in enumerate(profile.stacks):
        if marked[stack.frame] or (stack.parent in found and not profile.frames[stack.frame].user):
            found.add(index)
    return found
