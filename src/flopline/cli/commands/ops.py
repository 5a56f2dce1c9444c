"""Time and count every array operation, and compare a device's with the CPU's."""

import argparse

from flopline.capture.operations.replay import DEFAULT_MEGABYTES, DEFAULT_SECONDS, Budget
from flopline.cli.deliver import run_and_deliver
from flopline.cli.options import add_target, target_from
from flopline.errors import FloplineError

EXAMPLE = "flopline ops examples/chan_vese.py\nflopline ops --replay cpu examples/small_kernels.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--flops",
        action="store_true",
        help="run the target a second time, to count the FLOPs of each operation on the CPU",
    )
    parser.add_argument(
        "--replay",
        choices=["cpu"],
        help="afterwards, run each distinct device operation on the CPU, on copies of its inputs",
    )
    parser.add_argument(
        "--replay-seconds",
        type=float,
        default=DEFAULT_SECONDS,
        metavar="SECONDS",
        help="the most time to spend replaying (default: %(default)g)",
    )
    parser.add_argument(
        "--replay-memory",
        type=float,
        default=DEFAULT_MEGABYTES,
        metavar="MB",
        help="the most input to copy for replaying, per process (default: %(default)g)",
    )
    add_target(parser)


def execute(args: argparse.Namespace) -> int:
    from flopline.capture.operations.collect import capture_operations

    target = target_from(args)
    budget = Budget(args.replay_seconds, args.replay_memory)
    if budget != Budget(DEFAULT_SECONDS, DEFAULT_MEGABYTES) and not args.replay:
        raise FloplineError("a budget for replays was given, but no replay; add `--replay cpu`")
    replay = budget if args.replay else None
    return run_and_deliver(
        "ops", target, args, lambda _: capture_operations(target, args.include, replay, args.flops)
    )
