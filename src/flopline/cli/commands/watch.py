"""Find the line that makes a long loop leak, slow down, or transfer on every step."""

import argparse
import sys
from contextlib import closing

from flopline.cli.deliver import run_and_deliver
from flopline.cli.options import add_target, target_from
from flopline.profile.model import Profile
from flopline.report.text import is_terminal

EXAMPLE = "flopline watch -o loops.svg solver.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)


def execute(args: argparse.Namespace) -> int:
    from flopline.capture.loops.watched_run import watch_target
    from flopline.report.live import LiveView

    target = target_from(args)

    def watch(_: object) -> Profile:
        with closing(LiveView(sys.stderr)) as live:
            on_progress = live.update if is_terminal(sys.stderr) else None
            return watch_target(target, args.include, on_progress)

    return run_and_deliver("watch", target, args, watch)
