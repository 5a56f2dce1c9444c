"""Sample a running process: its hot spots and the instruction sets that it executes."""

import argparse

from flopline.capture.attach import attach
from flopline.capture.user_code import UserCode
from flopline.cli.deliver import deliver
from flopline.cli.options import add_include, add_outputs
from flopline.errors import FloplineError

EXAMPLE = "flopline attach 4321 --duration 5"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", metavar="PID", type=int, help="the process; its children come too")
    parser.add_argument(
        "--duration",
        metavar="SECONDS",
        type=float,
        default=10.0,
        help="how long to watch (default 10; inf for as long as it runs); Ctrl-C ends it early",
    )
    add_include(parser)
    add_outputs(parser)


def execute(args: argparse.Namespace) -> int:
    if not args.duration > 0:
        raise FloplineError(f"--duration is {args.duration:g}; give a positive number of seconds")
    return deliver(attach(args.pid, args.duration, UserCode(args.include)), args)
