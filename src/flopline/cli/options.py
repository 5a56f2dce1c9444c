"""The options that commands share."""

import argparse
import atexit
import errno
import hashlib
import os
import re
import socket
from collections.abc import Sequence

from flopline.capture.environment import active_python
from flopline.capture.mpi import rank_in
from flopline.capture.target import Target, TargetKind
from flopline.cli.messages import check_target, tell
from flopline.errors import FloplineError
from flopline.report import outputs

_TARGET_FORMS = "`script.py ARGS`, `-m module ARGS`, `-c code` or `-- program ARGS`"
_claims: dict[str, socket.socket] = {}  # by real path; held until this process ends


def add_target(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """The target, and the options of every command that runs one. Call it last."""
    add_include(parser)
    add_outputs(parser)
    rest = argparse.REMAINDER
    parser.usage = "%(prog)s [options] " + ("TARGET" if required else "[TARGET]")
    parser.add_argument("-m", dest="target_module", nargs=rest, help=argparse.SUPPRESS)
    parser.add_argument("-c", dest="target_code", nargs=rest, help=argparse.SUPPRESS)
    parser.add_argument(
        "target", metavar="TARGET", nargs=rest, help=f"{_TARGET_FORMS}; options come before it"
    )


def target_from(args: argparse.Namespace) -> Target:
    if target := optional_target_from(args):
        return target
    raise FloplineError(f"there is nothing to run: give {_TARGET_FORMS}")


def optional_target_from(args: argparse.Namespace) -> Target | None:
    if args.target_module is not None:
        return _target("module", [*args.target_module, *args.target], "-m")
    if args.target_code is not None:
        return _target("code", [*args.target_code, *args.target], "-c")
    if args.target[:1] == ["--"]:
        return _target("program", args.target[1:], "--")
    return _target("script", args.target, "") if args.target else None


def _target(kind: TargetKind, words: list[str], flag: str) -> Target:
    if not words:
        raise FloplineError(f"nothing follows {flag}: give {_TARGET_FORMS}")
    target = Target(kind, words[0], tuple(words[1:]), (active_python(),))
    check_target(target)
    return target


def add_include(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="treat this installed package's lines as your own; may repeat",
    )


def add_outputs(parser: argparse.ArgumentParser) -> None:
    """The options of a command whose result is a profile."""
    add_views(parser, outputs.SUFFIXES)
    parser.add_argument(
        "--tag",
        dest="tags",
        action="append",
        default=[],
        type=_tag,
        metavar="KEY=VALUE",
        help="label the profile; may repeat",
    )


def add_views(parser: argparse.ArgumentParser, suffixes: Sequence[str]) -> None:
    """`-o` and `--all`. Parsing refuses a bad path, so that no work is lost to it."""

    def output(path: str) -> str:
        outputs.check(path.replace("{rank}", str(rank_in(os.environ) or 0)), suffixes)
        return _own_path(path)

    parser.add_argument(
        "-o",
        "--output",
        dest="outputs",
        action="append",
        default=[],
        type=output,
        metavar="FILE",
        help=f"also write FILE, in the form that its suffix picks ({', '.join(suffixes)}); "
        "{rank} stands for the rank in a parallel job; may repeat",
    )
    parser.add_argument("--all", action="store_true", help="show every section and every row")


def _own_path(pattern: str) -> str:
    """Fills in `{rank}`, and changes a name that another process would write too."""
    rank = rank_in(os.environ) or 0
    path = wanted = pattern.replace("{rank}", str(rank))
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        return path
    cut = len(path) - len(outputs.suffix_of(path))
    stem, suffix = path[:cut], path[cut:]
    # A name with the rank's number in it is the rank's own, as from `-o out-$RANK.json`.
    if rank and not re.search(rf"(?<!\d)0*{rank}(?!\d)", stem):
        path = f"{stem}-{rank}{suffix}"
    if not _claim(path):
        path = f"{stem}-pid{os.getpid()}{suffix}"
    if path != wanted:
        tell(f"another process writes {wanted}, so this one writes {path}")
    return path


def _claim(path: str) -> bool:
    """False if a living process on this machine has claimed that file.

    The lock is a name in Linux's abstract namespace of sockets, which leaves no file behind.
    """
    real = os.path.realpath(path)
    try:
        if real not in _claims:
            with socket.socket(socket.AF_UNIX) as lock:
                lock.bind(b"\0flopline-" + hashlib.sha256(os.fsencode(real)).digest())
                _claims[real] = lock.dup()
                atexit.register(_claims[real].close)
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True


def _tag(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
