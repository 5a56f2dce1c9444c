"""Find the line that makes a long loop leak, slow down, or transfer on every step."""

import argparse
import sys
from contextlib import closing

from flopline.capture.loops.watched_run import watch_target
from flopline.cli.deliver import deliver
from flopline.cli.options import add_target, target_from
from flopline.report.live import LiveView
from flopline.report.text import is_terminal

EXAMPLE = "flopline watch -o loops.svg solver.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)


def execute(args: argparse.Namespace) -> int:
    target = target_from(args)
    with closing(LiveView(sys.stderr)) as live:
        on_progress = live.update if is_terminal(sys.stderr) else None
        profile = watch_target(target, args.include, on_progress)
    return deliver(profile, args, has_target=True)
