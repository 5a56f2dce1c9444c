"""Finds an older profile's files, functions and libraries in a newer one, under any name."""

import re
from collections import defaultdict
from itertools import product, takewhile
from os.path import basename

from flopline.profile.model import Profile

_MODULE = "<module>"
UNNAMED = "(unnamed code)"
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_CLONE = re.compile(r"( \[clone [^\]]*\]|\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)*)+$")


def new_files(old: Profile, new: Profile) -> dict[tuple[str, str], str]:
    """The file that holds each old (file, function) now, or would if it still ran."""
    pairs = file_pairs(old, new)
    files_now = {(f.file, f.function): pairs.get(f.file, f.file) for f in old.frames}
    kept = {(file, function) for (_, function), file in files_now.items()}
    present = {(frame.file, frame.function) for frame in new.frames if frame.user}
    arrived = defaultdict(list)
    for file, function in present - kept:
        arrived[function].append(file)
    for key in {(frame.file, frame.function) for frame in old.frames if frame.user}:
        if (files_now[key], key[1]) not in present and len(arrived[key[1]]) == 1:
            files_now[key] = arrived[key[1]][0]
    old_script, new_script = _script(old), _script(new)
    if old_script and new_script:
        files_now[old_script, _MODULE] = new_script
    return files_now


def _script(profile: Profile) -> str | None:
    """The file at the bottom of the main thread's stacks."""
    roots = (profile.frames[stack.frame] for stack in profile.stacks if stack.parent is None)
    files = {frame.file for frame in roots if frame.user and frame.function == _MODULE}
    return files.pop() if len(files) == 1 else None


def file_pairs(old: Profile, new: Profile) -> dict[str, str]:
    """Old paths to new ones: the same path, else the same name, else the same functions."""
    old_names, new_names = _functions_by_file(old), _functions_by_file(new)
    pairs = {file: file for file in old_names if file in new_names}
    free = set(new_names) - set(pairs)

    def take(scored: list[tuple[float, str, str]]) -> None:
        for _, old_file, new_file in sorted(scored, reverse=True):
            if old_file not in pairs and new_file in free:
                pairs[old_file] = new_file
                free.remove(new_file)

    by_name = defaultdict(list)
    for file in free:
        by_name[basename(file)].append(file)
    take([(_shared_end(a, b), a, b) for a in old_names for b in by_name[basename(a)]])

    # What is left of the user's own may have been renamed, or copied to try a change.
    left = {frame.file for frame in old.frames if frame.user} - set(pairs)
    right = {frame.file for frame in new.frames if frame.user} & free
    only_choice = len(left) == len(right) == 1
    scored: list[tuple[float, str, str]] = []
    for a, b in product(left, right):
        shared = old_names[a] & new_names[b]
        if only_choice or any(not name.startswith("<") for name in shared):
            scored.append((len(shared) / len(old_names[a] | new_names[b]), a, b))
    take(scored)
    return pairs


def _functions_by_file(profile: Profile) -> dict[str, set[str]]:
    functions = defaultdict(set)
    for frame in profile.frames:
        functions[frame.file].add(frame.function)
    return functions


def _shared_end(a: str, b: str) -> int:
    """How many folders, from the innermost, two paths have in common."""
    parts = zip(reversed(a.split("/")), reversed(b.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))


def lasting_name(name: str) -> str:
    """A native function's name without what changes from build to build."""
    return UNNAMED if _OFFSET.search(name) else _CLONE.sub("", name)


def library_pairs(old: Profile, new: Profile) -> dict[str, str]:
    """Old file names to new ones, for programs and libraries that only one profile has.

    Those with most functions in common are a pair, and so are the two programs themselves.
    """
    before, after = _functions_by_library(old), _functions_by_library(new)
    gone, arrived = before.keys() - after.keys(), after.keys() - before.keys()
    programs = [basename(each.command[0]) if each.command else None for each in (old, new)]
    scored = [
        ([a, b] == programs, len(before[a] & after[b]) / (len(before[a] | after[b]) or 1), a, b)
        for a, b in product(gone, arrived)
    ]
    pairs: dict[str, str] = {}
    for are_programs, shared, a, b in sorted(scored, reverse=True):
        if (are_programs or shared) and a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _functions_by_library(profile: Profile) -> dict[str, set[str]]:
    names: dict[str, set[str]] = defaultdict(set)
    for function in profile.functions:
        names[basename(function.library)] |= {lasting_name(function.name)} - {UNNAMED}
    return names
