"""Show a saved profile in any form, or merge several, such as one per MPI rank."""

import argparse
import os
import shlex
import socket
import time
from contextlib import suppress
from pathlib import Path

from flopline.capture.drafts import Draft
from flopline.capture.stages import deferring_signals
from flopline.cli.deliver import finishing, keep, present, write_outputs
from flopline.cli.messages import tell
from flopline.cli.options import add_outputs
from flopline.errors import FloplineError
from flopline.profile import cache, store
from flopline.profile.merge import Merger
from flopline.profile.model import Profile

EXAMPLE = """\
flopline report --all -o latest.html
flopline report app-*.flopline"""
_LONGEST_COMMAND = 100  # characters
_NOTHING_SAVED = "flopline was killed before it had saved anything"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "profiles",
        nargs="*",
        metavar="PROFILE",
        help=".flopline files; if none, the latest capture, which is finished if it was stopped",
    )
    add_outputs(parser)


def execute(args: argparse.Namespace) -> int:
    paths = list({os.path.realpath(path): path for path in args.profiles}.values())
    if len(paths) < len(args.profiles):
        tell("a profile that is named more than once is read once")
    if not paths:
        profile = latest_profile()
    elif len(paths) == 1:
        profile = open_profile(paths[0])
    else:
        merger = Merger()
        for path in paths:
            merger.add(open_profile(path), path)
        profile = merger.result()
    profile.tags.update(args.tags)
    present(profile, args.outputs, everything=args.all)
    return 0


def open_profile(path: str) -> Profile:
    draft = None
    with suppress(OSError):
        draft = Draft.claim(Path(path), wait=True)
    if draft and not draft.has_measurements:
        draft.discard(_NOTHING_SAVED)
        raise FloplineError(f"{path} cannot be finished: {_NOTHING_SAVED}; run the program again")
    return _finish(draft) if draft else store.load(path)


def latest_profile() -> Profile:
    """Says what became of each newer capture that cannot be shown."""
    which = "the latest capture"
    if cache.is_read_only():
        which = "the last capture before the cache became read-only"
    for entry in cache.newest_first():
        made = cache.time_of(entry)
        if entry.suffix == ".flopline":
            profile = store.load(entry)
            tell(f"showing {which}: {_label(profile.command or [profile.kind], made)}")
            return profile
        if unkept := cache.read_note(entry):
            label, found = _label(unkept.command, made), _claim(unkept)
            if isinstance(found, Draft):
                tell(f"finishing {which}: {label}")
                _finish_other_ranks(found)
                return _finish(found)
            tell(f"{which}, {label}, {found}")
            which = "an earlier capture"
    raise FloplineError(
        f"there is no capture in {cache.folder()}; make one with `flopline run`, or name a profile"
    )


def _label(command: list[str], made: float) -> str:
    words = shlex.join([*map(os.path.basename, command[:1]), *command[1:]]) or "?"
    words = words if len(words) <= _LONGEST_COMMAND else words[: _LONGEST_COMMAND - 1] + "…"
    return f"`{words}` at {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(made))}"


def _claim(unkept: cache.Unkept) -> Draft | str:
    """Its draft, or what became of it."""
    if not unkept.draft:
        return f"could not be kept: {unkept.loss}"
    try:
        draft = Draft.claim(Path(unkept.draft))
    except OSError:
        if unkept.host != socket.gethostname():
            return f"is unfinished, in {unkept.draft} on {unkept.host}; run `flopline report` there"
        return f"was stopped, and its folder {unkept.draft} has been deleted since"
    if draft and not draft.has_measurements:
        draft.discard(_NOTHING_SAVED)
        return f"could not be kept: {_NOTHING_SAVED}"
    return draft or "is still running"


def _finish_other_ranks(latest: Draft) -> None:
    """A job that is stopped leaves a draft for each rank, all of the same command."""
    for _, unkept in list(cache.notes()):
        if unkept.command == latest.request.command and unkept.draft != str(latest.folder):
            other = _claim(unkept)
            if isinstance(other, Draft) and set(_owed(other)) - set(latest.request.outputs):
                _finish(other)


def _owed(draft: Draft) -> list[str]:
    """The outputs that it was to write, unless something has been written there since it began."""
    paths, started = draft.request.outputs, draft.request.started
    return [path for path in paths if not os.path.exists(path) or os.path.getmtime(path) < started]


def _finish(draft: Draft) -> Profile:
    from flopline.capture.engines import finish

    with deferring_signals(), finishing(draft):
        profile, paths = finish(draft), _owed(draft)
        if paths:
            _, failure = write_outputs(profile, paths, everything=draft.request.everything)
            tell(str(failure) if failure else f"wrote {', '.join(paths)}")
        keep(profile, draft.last_heard_of)
    return profile
