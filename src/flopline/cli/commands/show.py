"""Why does this statement or function take its time?

Shows every cause with its evidence, the source, and what each native function
and its hot loops did. It reads a saved profile, and runs nothing.
"""

import argparse
import sys

from flopline.analysis import Analysis
from flopline.cli.commands.report import latest_profile, open_profile
from flopline.cli.options import add_views
from flopline.errors import FloplineError
from flopline.profile.store import write_whole
from flopline.report import outputs, text
from flopline.report.close_up import close_up_sections

EXAMPLE = """\
flopline show solver.py:12
flopline show dgemm_kernel before.flopline"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "place",
        metavar="FILE:LINE|FUNCTION",
        help="any line of a statement; a Python function of yours; or a native function, "
        "or a part of its name",
    )
    parser.add_argument(
        "profile",
        nargs="?",
        metavar="PROFILE",
        help="a .flopline file; if none, the latest capture",
    )
    add_views(parser, (".html", *outputs.PLAIN))


def execute(args: argparse.Namespace) -> int:
    if args.place.endswith(".flopline"):
        raise FloplineError(f"name a place first, as in `flopline show FILE:LINE {args.place}`")
    profile = latest_profile() if args.profile is None else open_profile(args.profile)
    sections = close_up_sections(Analysis(profile), args.place)
    for path in args.outputs:
        if render := outputs.PLAIN.get(outputs.suffix_of(path)):
            write_whole(path, render(sections, everything=args.all).encode())
        else:
            from flopline.report.html.page import page

            write_whole(path, page(f"flopline show {args.place}", sections).encode())
    if sys.stdout:
        text.show(sections, sys.stdout, everything=args.all)
    return 0
