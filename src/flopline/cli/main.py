"""Picks the command, runs it, and turns expected failures into one line."""

import argparse
import errno
import os
import signal
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from flopline.capture.launch import pass_on
from flopline.capture.stages import Stopped
from flopline.cli.messages import tell
from flopline.errors import FloplineError
from flopline.report.document import printable

# Each is a module in commands/, with a docstring and an `EXAMPLE` for its help, `add_arguments` and
# `execute`. Only the one that is used is imported.
COMMANDS = (
    "run", "show", "isa", "attach", "machine", "timeit", "ops", "watch", "p3", "report", "diff",
)  # fmt: skip
_REFUSED = 2  # the exit status of a usage error, and of any input that flopline cannot take
_EXAMPLE = """\
flopline run script.py
flopline run --help"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, program: str, description: str, example: str) -> None:
        super().__init__(
            prog=program,
            description=description,
            epilog="example:\n" + textwrap.indent(textwrap.dedent(example).strip(), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # or a target's own options could be taken for ambiguous ones
        )

    def error(self, message: str) -> NoReturn:
        self.exit(_REFUSED, f"{self.prog}: {printable(message)} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        if not arguments or arguments[0] not in COMMANDS:
            _explain(arguments)
        status = _execute(arguments[0], arguments[1:])
        if sys.stdout:
            sys.stdout.flush()
        return status
    except FloplineError as error:
        tell(str(error))
        return _REFUSED
    except Stopped as stop:
        return pass_on(-stop.signal)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:  # the reader has left, as `head` does
            return 128 + signal.SIGPIPE
        tell(f"cannot write: {error.strerror}; free some space")
        return _REFUSED


def _command(name: str) -> ModuleType:
    return import_module(f"flopline.cli.commands.{name}")


def _execute(name: str, arguments: list[str]) -> int:
    command = _command(name)
    parser = _Parser(f"flopline {name}", command.__doc__ or "", command.EXAMPLE)
    command.add_arguments(parser)
    status: int = command.execute(parser.parse_args(arguments))
    return status


def _explain(arguments: list[str]) -> NoReturn:
    """Ends with the help, the version or a usage error."""
    from importlib.metadata import version

    listing = [
        textwrap.fill(
            (_command(name).__doc__ or "").partition("\n")[0],
            width=80,
            initial_indent=f"  {name:<9}",
            subsequent_indent=" " * 11,
        )
        for name in COMMANDS
    ]
    question = "Is my code really using the hardware, and if not, why?"
    parser = _Parser("flopline", "\n".join([question, "", "commands:", *listing]), _EXAMPLE)
    parser.add_argument("--version", action="version", version=f"flopline {version('flopline')}")
    parser.add_argument("command", metavar="COMMAND", choices=COMMANDS, help="one of those above")
    if arguments and (arguments[0].endswith(".py") or arguments[0] in ("-m", "-c", "--")):
        parser.error(f"a command must come first, as in `flopline run {arguments[0]} ...`")
    if arguments:
        parser.parse_args(arguments[:1])
    parser.exit(_REFUSED, parser.format_help())
