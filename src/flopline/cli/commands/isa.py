"""Show which instruction sets are supported, compiled in, selected and executed."""

import argparse
import sys
from functools import partial

from flopline.analysis import Analysis
from flopline.capture.drafts import Draft
from flopline.capture.engines import ENGINES
from flopline.capture.environment import active_python
from flopline.capture.target import Target
from flopline.capture.user_code import UserCode
from flopline.cli.deliver import deliver, run_and_deliver
from flopline.cli.messages import tell
from flopline.cli.options import add_target, optional_target_from
from flopline.errors import FloplineError
from flopline.profile.libraries import Trial
from flopline.profile.model import Profile

EXAMPLE = "flopline isa script.py\nflopline isa --try -- java -jar app.jar\nflopline isa"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default="auto",
        help="auto (the default) is exact, except on a JVM, with no target, "
        "or where that engine cannot run",
    )
    parser.add_argument(
        "--try",
        dest="try_switches",
        action="store_true",
        help="rerun the target under each instruction-set switch of its libraries, and time it",
    )
    add_target(parser, required=False)


def execute(args: argparse.Namespace) -> int:
    from flopline.capture.isa_runs import examine_installed

    target = optional_target_from(args)
    if target is None and args.try_switches:
        raise FloplineError("--try has nothing to rerun: give it a target, as in `--try script.py`")
    if target is None:
        return deliver(examine_installed(args.engine, active_python()), args)
    return run_and_deliver("isa", target, args, partial(_examine, args, target))


def _examine(args: argparse.Namespace, target: Target, draft: Draft | None) -> Profile:
    from flopline.capture.isa_runs import examine

    profile = examine(target, args.engine, UserCode(args.include), draft)
    if draft:
        draft.save(profile)
    if args.try_switches:
        _try_switches(target, profile)
        if draft:
            draft.save(profile)
    return profile


def _try_switches(target: Target, profile: Profile) -> None:
    from flopline.analysis.switches import switchable
    from flopline.capture.isa_runs import plan, run_trials

    assert profile.libraries is not None and profile.host is not None
    trials = plan(switchable(Analysis(profile)), profile.libraries, profile.host.supported)
    if profile.exit_status:
        profile.notes.append("No switch was tried, because the program failed.")
    elif len(trials) == 1:
        profile.notes.append("No switch was tried: no library that did the work has one.")
    else:
        run_trials(target, trials, lambda trial: Analysis(trial).executed_by_library, _announce)
        profile.libraries.trials = [each for each in trials if each.seconds]


def _announce(trial: Trial) -> None:
    if sys.stderr and sys.stderr.isatty():
        what = f"{trial.library} at {trial.asked}" if trial.library else "no switch"
        tell(f"running with {what}")
