"""Performance portability, from tables or saved profiles.

A long table has a row for each result. A wide one has a row for each device and a
column for each implementation, and needs no flags.
"""

import argparse
from pathlib import Path

from flopline.cli.deliver import deliver
from flopline.cli.options import add_outputs
from flopline.errors import FloplineError
from flopline.profile.model import Profile
from flopline.report.plots.portability_plots import write_charts

EXAMPLE = """\
flopline p3 -o report.html numpy.flopline numba.flopline
flopline p3 --application language --platform arch,compiler --foms higher results.csv"""

_RATES = ("flops_per_second", "arch eff")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="a .flopline, CSV or xlsx file")
    for role in ("problem", "application", "platform"):
        parser.add_argument(
            f"--{role}",
            action="extend",
            type=lambda text: [name.strip() for name in text.split(",")],
            default=[],
            metavar="COLUMNS",
            help=f"the columns or tags that name the {role}, with commas between them",
        )
    parser.add_argument("--fom", metavar="COLUMN", help="the column with the figure of merit")
    parser.add_argument(
        "--foms", choices=("lower", "higher"), help="which figures are better (default: lower)"
    )
    parser.add_argument("--coverage", metavar="FILE", help="a table of coverage_key and coverage")
    parser.add_argument(
        "--charts", metavar="FOLDER", type=Path, help="write each problem's charts there, as SVG"
    )
    add_outputs(parser)


def execute(args: argparse.Namespace) -> int:
    try:
        from flopline.p3._study import Request, study
    except ModuleNotFoundError as error:
        raise FloplineError(str(error)) from None

    inputs = {Path(path).resolve() for path in [*args.files, args.coverage] if path}
    for path in args.outputs:
        if Path(path).resolve() in inputs:
            raise FloplineError(f"{path} is one of the files to read; give -o another name")
    request = Request(args.problem, args.application, args.platform, args.fom)
    request.foms = args.foms or ("higher" if args.fom in _RATES else "lower")
    results = study(args.files, request, args.coverage)
    if args.charts:
        write_charts(results.problems, args.charts)
    profile = Profile(kind="p3", portability=results, notes=list(dict.fromkeys(request.notes)))
    return deliver(profile, args)
