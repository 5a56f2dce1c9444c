"""How long does each statement take, and which is faster?

Warms up, waits for any device, and runs the statements in turn. A difference
needs 99% confidence and at least 2%.
"""

import argparse
import os
import sys
import traceback
from types import TracebackType
from typing import Any

from flopline.capture.timed_calls import DEFAULT_BUDGET, time_candidates
from flopline.cli.deliver import deliver
from flopline.cli.options import add_outputs
from flopline.errors import FloplineError
from flopline.timing.rounds import Candidate, from_statement, run_setup

EXAMPLE = """\
flopline timeit -s 'import numpy as np; a = np.ones(10_000)' 'a * a' 'a ** 2'
flopline timeit --sizes 10,100,1e3 -s 'import numpy as np; a = np.ones(n)' \\
    'a.sum()' 'sum(a)'"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "statements",
        metavar="STATEMENT",
        nargs="+",
        help="one candidate; speedups are over the first",
    )
    parser.add_argument(
        "-s", "--setup", action="append", default=[], help="code to run first, untimed; may repeat"
    )
    parser.add_argument(
        "--sizes",
        type=_sizes,
        metavar="N,N,...",
        help="run the setup and the statements with `n` set to each, and find the crossover",
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=DEFAULT_BUDGET,
        metavar="SECONDS",
        help="time to spend on each statement and size (default: %(default)s)",
    )
    parser.add_argument(
        "--no-count", action="store_true", help="leave out the extra call that counts FLOPs"
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="let results differ by this share of the first's largest value, such as 0.01",
    )
    add_outputs(parser)


def _sizes(text: str) -> list[float]:
    try:
        return [float(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 10,100,1e3") from None


def execute(args: argparse.Namespace) -> int:
    for statement in args.statements:
        if statement.endswith(".py") and os.path.isfile(statement):
            raise FloplineError(
                f"{statement} is a script, but timeit takes statements; import its function with "
                f"-s and time a call, or use `flopline run --time native {statement}`"
            )
    folder = os.getcwd()
    sys.path.insert(0, folder)

    def candidates_at(size: int | None) -> list[Candidate]:
        namespace: dict[str, Any] = {"__name__": "__timeit__"} | ({"n": size} if size else {})
        run_setup("\n".join(args.setup), namespace)
        return [
            from_statement(statement, f"<statement {number}>", namespace)
            for number, statement in enumerate(args.statements, 1)
        ]

    try:
        profile = time_candidates(
            candidates_at, args.sizes, args.budget, not args.no_count, args.tolerance
        )
    except FloplineError:
        raise
    except Exception as error:
        own = _users_part(error.__traceback__)
        if own is None and not isinstance(error, SyntaxError):
            raise
        traceback.print_exception(error.with_traceback(own))
        return 1
    # The outputs and flopline's remaining imports must not depend on what the setup did.
    os.chdir(folder)
    sys.path[:] = [entry for entry in sys.path if entry is not folder]
    profile.command = ["timeit", *args.statements]
    if args.tags:  # tagged timings are for `flopline p3`, whose efficiencies need the ceilings
        from flopline.capture.ceilings import add_ceilings

        add_ceilings(profile)
    return deliver(profile, args)


def _users_part(trace: TracebackType | None) -> TracebackType | None:
    while trace and not trace.tb_frame.f_code.co_filename.startswith(("<setup", "<statement")):
        trace = trace.tb_next
    return trace
