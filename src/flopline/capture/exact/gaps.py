"""Puts into words why something ran uncounted."""

import os
import shutil
import stat
from collections.abc import Sequence

from flopline.capture.exact.injection import is_static
from flopline.profile.lines import ELSEWHERE
from flopline.profile.model import Gap

_SAMPLE = "Use --engine sample for this program."
_SMALLER = "Count a smaller part of the program, and lift any limit on its address space."
_FOLLOW = "Use `flopline run`, which follows child processes."

STARTED_CHILD = Gap("The block started a child process, whose work is not in the count.", _FOLLOW)
BUSY_CHILD = Gap("A child process ran during the block, and its work is not in the count.", _FOLLOW)
INTERRUPTED = Gap(
    "A signal's handler interrupted flopline while it read the counts, so some may be wrong.",
    "Run the block again.",
)
LAUNCHER_KILLED = Gap(
    "flopline was killed before it had saved the times, as happens at a job's time limit or when "
    "another rank fails; the counts cover what ran until then.",
    "Let the job run to its end for complete figures.",
)
RECORDS_DELETED = Gap(
    "The folder with the engine's records was deleted while the program ran.",
    "Start flopline with TMPDIR set to a folder that the program leaves alone.",
)

# In the order of `enum Gap` in native/engine/records.h.
_ENGINE_GAPS = (
    Gap("The engine's code cache filled up, so the rest of {who} ran uncounted.", _SMALLER),
    Gap(
        "The engine could not add to its records, so the rest of {who} ran uncounted.",
        "Set TMPDIR to a folder with more free space, and lift any limit on file size or open "
        "files; or count a smaller part of the program. A program that changes its user or root "
        "folder loses access to them: start it as that user.",
    ),
    Gap("The engine ran out of memory or threads, so the rest of {who} ran uncounted.", _SMALLER),
    Gap(
        "The engine could not read or did not know the instruction at {address:#x}, so what "
        "followed in {who} ran uncounted.",
        _SAMPLE,
    ),
    Gap(
        "The instruction at {address:#x} uses the GS register, which the engine needs, so the rest "
        "of {who} ran uncounted.",
        _SAMPLE,
    ),
    Gap(
        "A thread of {who} could not be reached, and ran uncounted.",
        "Use `flopline run`, which sees every thread start.",
    ),
    STARTED_CHILD,
)
CHILD_PROCESS = len(_ENGINE_GAPS) - 1  # no gap for a launcher, which has the child's record


def engine_gaps(flags: Sequence[int], address: int, who: str) -> list[Gap]:
    return [
        Gap(gap.message.format(who=who, address=address), gap.remedy)
        for gap, flag in zip(_ENGINE_GAPS, flags, strict=False)
        if flag
    ]


def uncounted_program(program: str) -> Gap:
    """For a program that started without the engine in it."""
    path = shutil.which(program) or program
    if os.path.isfile(path) and os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID):
        return Gap(
            f"{program} is setuid or setgid, so it ran uncounted.",
            "Run a copy of it that has neither bit.",
        )
    if is_static(path):
        return Gap(
            f"{program} is statically linked and could not be traced, so it ran uncounted.",
            "The engine gets into such a program with ptrace: allow that, or link the program "
            "dynamically.",
        )
    return Gap(
        f"The engine could not start in {program}, so it ran uncounted.",
        "It needs a 64-bit program run by the same user, executable memory, and free space in "
        "TMPDIR. Otherwise use --engine sample.",
    )


def still_running(who: str) -> Gap:
    return Gap(
        f"{who[0].upper()}{who[1:]} was still running when the target ended; its later work is "
        "not counted.",
        "Make the program wait for it.",
    )


def unreadable_record(who: str, error: OSError | MemoryError) -> Gap:
    cause = error.strerror if isinstance(error, OSError) else "out of memory"
    return Gap(
        f"The engine counted {who}, but flopline could not read its record ({cause}).",
        "Give flopline more memory, and leave its folder in TMPDIR alone until it has ended.",
    )


def unknown_instructions(executed: int, function: str) -> Gap:
    return Gap(
        f"{executed:,} executed vector instructions are unknown to the decoder, most of them in "
        f"{function}; their FLOPs are missing.",
        "Upgrade flopline and iced-x86, or limit that library to an older instruction set.",
    )


def negative_sum(amount: str, function: str) -> Gap:
    return Gap(
        f"Counts in {function} add up to {amount}, which cannot be, so they are left out.",
        "This is a bug in flopline: please report it, with the program.",
    )


def device_work(lines: list[str]) -> Gap:
    """`lines` launched the kernels, the busiest first."""
    own = [line for line in lines if line != ELSEWHERE]
    where = ", ".join(own[:3]) + (f" and {len(own) - 3} more lines" if own[3:] else "")
    return Gap(
        f"Kernels were sent to a GPU{f' from {where}' if own else ''}, and their work is not "
        "counted: the figures are the CPU's alone.",
        "Use `flopline ops`, which times each operation on the device.",
    )
