"""Show a saved profile in any form, or merge several, such as one per MPI rank."""

import argparse
import os

from flopline.cli.deliver import present
from flopline.cli.messages import tell
from flopline.cli.options import add_outputs
from flopline.profile import cache, store
from flopline.profile.merge import Merger

EXAMPLE = """\
flopline report --all -o latest.html
flopline report app-*.flopline"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "profiles", nargs="*", metavar="PROFILE", help=".flopline files; the latest capture if none"
    )
    add_outputs(parser)


def execute(args: argparse.Namespace) -> int:
    named = args.profiles or [str(cache.latest())]
    paths = list({os.path.realpath(path): path for path in named}.values())
    if len(paths) < len(named):
        tell("a profile that is named more than once is read once")
    if len(paths) == 1:
        profile = store.load(paths[0])
    else:
        merger = Merger()
        for path in paths:
            merger.add(store.load(path), path)
        profile = merger.result()
    profile.tags.update(args.tags)
    present(profile, args, has_target=False)
    return 0
