"""What changed between two profiles?

Shows which causes of slowness changed, and FLOPs, time and operation counts by
function, line and operation. Rows are matched by name and text, so edits that
move lines do not disturb it.
"""

import argparse
import math
import sys
from fractions import Fraction

from flopline.analysis.changes import Diff, diff, known, summary_of_diff
from flopline.analysis.finding import gaps_of
from flopline.cli.messages import tell
from flopline.cli.options import add_views
from flopline.errors import FloplineError
from flopline.profile import store
from flopline.profile.store import write_whole
from flopline.report import outputs, text
from flopline.report.diff_sections import percent, sections_of_diff

EXAMPLE = """\
flopline diff before.flopline after.flopline
flopline diff --fail-above 1 main.flopline branch.flopline"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a .flopline file")
    parser.add_argument("new", metavar="NEW", help="a .flopline file")
    parser.add_argument(
        "--fail-above",
        type=_percentage,
        metavar="PERCENT",
        help="exit with 1 if the total FLOPs grew by more than this",
    )
    add_views(parser, (".json", ".html", *outputs.PLAIN))


def _percentage(word: str) -> float:
    try:
        if math.isfinite(value := float(word.removesuffix("%"))):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{word!r} is not a percentage such as 2.5")


def execute(args: argparse.Namespace) -> int:
    changes = diff(store.load(args.old), store.load(args.new))
    failure = None if args.fail_above is None else _failure(changes, args.fail_above)
    for path in args.outputs:
        write_whole(path, _render(changes, outputs.suffix_of(path), args))
    text.show(sections_of_diff(changes), sys.stdout, everything=args.all)
    if failure:
        tell(failure)
    return 1 if failure else 0


def _failure(changes: Diff, limit: float) -> str | None:
    pair = known(changes.totals, "flops")
    if pair is None:
        raise FloplineError(
            "--fail-above needs FLOPs in both profiles, and at least one has none; "
            "make both with `flopline run --engine exact`"
        )
    old, new = pair
    # In exact arithmetic, so that growth of exactly the limit passes.
    if Fraction(new - old) * 100 <= Fraction(str(limit)) * Fraction(old):
        if gaps := gaps_of(changes.analyses[1].profile):  # so its FLOPs are a lower bound
            raise FloplineError(
                f"--fail-above needs a complete count in the new profile. {gaps[0].message} "
                f"{gaps[0].remedy}"
            )
        return None
    return f"FLOPs went from {old:,} to {new:,} ({percent(old, new)}); the limit is {limit:+g}%"


def _render(changes: Diff, suffix: str, args: argparse.Namespace) -> bytes:
    if suffix == ".json":
        return outputs.json_bytes(summary_of_diff(changes))
    if suffix in outputs.PLAIN:
        return outputs.PLAIN[suffix](sections_of_diff(changes), everything=args.all).encode()
    from flopline.report.html.page import diff_page

    return diff_page(f"{args.old} → {args.new}", changes).encode()
