"""Measure this machine's compute and bandwidth ceilings."""

import argparse

from flopline.capture.ceilings import machine_profile
from flopline.cli.deliver import deliver
from flopline.cli.options import add_outputs

EXAMPLE = "flopline machine -o machine.svg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--refresh", action="store_true", help="measure again, even if a result is cached"
    )
    add_outputs(parser)


def execute(args: argparse.Namespace) -> int:
    return deliver(machine_profile(refresh=args.refresh), args)
