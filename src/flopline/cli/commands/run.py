"""Count a program's FLOPs and time its lines and native functions."""

import argparse
from functools import partial

from flopline.capture.ceilings import add_ceilings
from flopline.capture.drafts import Draft
from flopline.capture.engines import ENGINES, capture
from flopline.capture.stages import stoppable
from flopline.capture.target import Target
from flopline.capture.user_code import UserCode
from flopline.cli.deliver import run_and_deliver
from flopline.cli.options import add_target, target_from
from flopline.profile.model import Profile

EXAMPLE = "flopline run -o report.html script.py --its --arguments"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default="auto",
        help="auto (the default) is exact, except on a JVM or where that engine cannot run",
    )
    parser.add_argument(
        "--time",
        choices=("counting", "native"),
        default="counting",
        help="native runs the target a second time, uninstrumented, for true times and rates",
    )
    parser.add_argument(
        "--coverage",
        action="store_true",
        help="record which lines of your code ran, for `flopline p3`'s divergence",
    )
    parser.add_argument(
        "--only",
        metavar="REGION",
        help="report only the work inside this flopline.region or torch.profiler.record_function",
    )
    add_target(parser)


def execute(args: argparse.Namespace) -> int:
    target = target_from(args)
    return run_and_deliver("run", target, args, partial(_run, args, target))


def _run(args: argparse.Namespace, target: Target, draft: Draft | None) -> Profile:
    user_code = UserCode(args.include)
    run = partial(
        capture,
        target,
        args.engine,
        user_code=user_code,
        native_time=args.time == "native",
        draft=draft,
        only=args.only,
    )
    if args.coverage:
        from flopline.capture.coverage_run import recording

        with recording(user_code) as recorder:
            profile = run(first_pass_environment=recorder.variables())
            recorder.collect(profile)
        if draft:
            draft.save(profile)
    else:
        profile = run()
    with stoppable():
        add_ceilings(profile, measure=(profile.exit_status or 0) >= 0)
    return profile
