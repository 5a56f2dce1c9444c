"""What every command does with its profile: write it, keep it, show it."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from flopline.analysis import Analysis
from flopline.capture.drafts import Draft, Request
from flopline.capture.launch import pass_on
from flopline.capture.mpi import rank_in
from flopline.capture.stages import Stopped, deferring_signals, stage, stoppable
from flopline.capture.target import Target
from flopline.cli.messages import misplaced_output, tell
from flopline.errors import FloplineError
from flopline.profile import cache
from flopline.profile.builder import no_collections, skip_last_collections
from flopline.profile.model import Kind, Profile
from flopline.report import outputs, text
from flopline.report.contents import sections_of
from flopline.report.document import Section


def run_and_deliver(
    kind: Kind, target: Target, args: argparse.Namespace, run: Callable[[Draft | None], Profile]
) -> int:
    """Once the target has run, no signal loses what was measured.

    Gives the target's exit status, or dies of its fatal signal.
    """
    skip_last_collections()
    paths = [os.path.abspath(path) for path in args.outputs]
    request = Request(kind, target.command, args.include, dict(args.tags), paths, args.all)
    request.only = getattr(args, "only", None)
    with deferring_signals():
        with ExitStack() as stack:
            draft = None
            with suppress(OSError):  # an engine that needs a folder will say so
                draft = stack.enter_context(finishing(Draft.begin(request)))
            if draft and paths and rank_in(os.environ) is not None:
                stack.enter_context(_finished_if_killed(draft))
            profile = run(draft)
            profile.tags.update(args.tags)
            if draft and not draft.has_measurements:
                draft.save(profile)
            sections, failure = write_outputs(profile, args.outputs, everything=args.all)
            keep(profile)
        if sys.stderr:
            with suppress(OSError), stoppable():  # a closed pipe must not hide the exit status
                print(file=sys.stderr)
                text.show(sections, sys.stderr, everything=args.all)
    if not args.outputs and (advice := misplaced_output(profile.command)):
        tell(advice)
    if request.only and not profile.only:
        failure = _never_entered(request.only, profile)
    if failure and not profile.exit_status:
        raise failure
    if failure:
        tell(str(failure))
    return pass_on(profile.exit_status or 0)


def _never_entered(name: str, profile: Profile) -> FloplineError:
    seen = ", ".join(map(repr, list(profile.regions)[:10]))
    remedy = (
        f"its regions are {seen}" if seen else f"mark it with `with flopline.region({name!r}):`"
    )
    return FloplineError(
        f"the program entered no region {name!r}, so the report is of the whole run; {remedy}"
    )


def deliver(profile: Profile, args: argparse.Namespace) -> int:
    """For a command that has no target, and so has standard output to itself."""
    skip_last_collections()
    profile.tags.update(args.tags)
    keep(profile)
    present(profile, args.outputs, everything=args.all)
    return 0


def keep(profile: Profile, made: float | None = None) -> None:
    if not cache.keep(profile, made) and cache.newest_first():
        tell("this capture could not be cached, so a bare `flopline report` cannot show it")


def present(profile: Profile, paths: Sequence[str], *, everything: bool) -> None:
    sections, failure = write_outputs(profile, paths, everything=everything)
    if sys.stdout:
        text.show(sections, sys.stdout, everything=everything)
    if failure:
        raise failure


def write_outputs(
    profile: Profile, paths: Sequence[str], *, everything: bool
) -> tuple[list[Section], FloplineError | None]:
    """Writes every output that can be written. Gives the text report, and what went wrong."""
    failures, analysis = [], Analysis(profile)
    with stage("preparing the report"), no_collections():
        for path in paths:
            try:
                outputs.write(analysis, path, everything=everything)
            except FloplineError as error:
                failures.append(str(error))
        return sections_of(analysis), FloplineError("; ".join(failures)) if failures else None


@contextmanager
def finishing(draft: Draft) -> Iterator[Draft]:
    """The draft is deleted if the block ends well, and is otherwise kept for another try."""
    try:
        yield draft
    except BaseException as error:
        if draft.has_measurements:
            command = "flopline report" if draft.put_aside() else f"flopline report {draft.folder}"
            cause = f"stopped by {error.signal.name}" if isinstance(error, Stopped) else "failed"
            tell(f"{cause}, but the measurements are kept; `{command}` finishes the work")
        else:
            draft.discard()
        raise
    draft.discard()


@contextmanager
def _finished_if_killed(draft: Draft) -> Iterator[None]:
    """mpiexec kills every rank when one fails. A shell outside the rank's process group waits for
    that, and then has the draft's outputs written."""
    report = [sys.executable, "-Pm", "flopline", "report", str(draft.folder)]
    with ExitStack() as stack:
        with suppress(OSError):  # the run can go on without it
            shell = subprocess.Popen(
                ["/bin/sh", "-c", 'read _; exec "$0" "$@"', *report],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.enter_context(shell)
            stack.callback(shell.kill)
        yield
