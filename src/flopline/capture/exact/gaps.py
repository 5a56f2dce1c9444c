"""Puts into words why something ran uncounted."""

import errno
import os
import resource
import shutil
import stat
from collections.abc import Sequence

from flopline import units
from flopline.capture.exact.injection import is_static
from flopline.capture.exact.records import Header, Limits, Stream
from flopline.instructions import decoder_package
from flopline.profile.lines import ELSEWHERE
from flopline.profile.model import Gap

_SAMPLE = "Use --engine sample for this program."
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

_NO_LIMIT = 2**64 - 1
# Below these, the engine cannot start: a thread's part of the record takes 4 MB by itself.
_LEAST_FILE_SIZE, _LEAST_ADDRESS_SPACE = 8 * 2**20, 128 * 2**20
_FREE_SPACE = "Set TMPDIR to a folder with more free space."
_RAISE_FILE_SIZE = "Raise the limit on file size (ulimit -f)."
_RAISE_ADDRESS_SPACE = "Raise the limit on address space (ulimit -v)."
_CONTENTS = {
    Stream.BYTES: "machine code and names",
    Stream.MAPPINGS: "libraries and generated code",
    Stream.PLACES: "places in translated code",
    Stream.BLOCKS: "blocks of counted code",
    Stream.COUNTERS: "loop counters",
    Stream.CODES: "Python functions",
    Stream.NODES: "Python calls",
    Stream.EXECS: "started programs",
    Stream.SYMBOLS: "generated functions",
    Stream.TOTALS: "counts by line",
}

# `enum Gap` in native/engine/records.h starts with these limits, and goes on with `_OTHER_GAPS`.
_CACHE, _STREAM, _DISK, _FILE_SIZE, _REFUSED, _MEMORY, _THREADS, _LIMITS = range(8)
_OTHER_GAPS = (
    Gap(
        "The engine could not read or did not know the instruction at {address:#x}, so what "
        "followed in {who} ran uncounted.",
        _SAMPLE,
    ),
    Gap(
        "The instruction at {address:#x} uses the GS register, which the engine needs, so the rest "
        "of {who} ran uncounted.",
        "If the program calls flopline from another install, make the two the same version. "
        "Otherwise use --engine sample.",
    ),
    Gap(
        "Arm's matrix unit (SME) was turned on at {address:#x}. The engine cannot follow it, so "
        "the rest of {who} ran uncounted.",
        "Keep the library to NEON or SVE, as OPENBLAS_CORETYPE=NEOVERSEN1 does, or use --engine "
        "sample.",
    ),
    Gap(
        "A thread changed its SVE vector length, so the rest of {who} ran uncounted.",
        "Set the length before the program starts, in /proc/sys/abi/sve_default_vector_length.",
    ),
    Gap(
        "A thread of {who} could not be reached, and ran uncounted.",
        "Use `flopline run`, which sees every thread start.",
    ),
)
_CHILD_UNRECORDED = _LIMITS + len(_OTHER_GAPS)
CHILD_PROCESS = _CHILD_UNRECORDED + 1  # no gap for a launcher, which has the child's record


def engine_gaps(
    header: Header, flags: Sequence[int], who: str, started: int | None, line: str | None
) -> list[Gap]:
    """`flags` has a number for each kind of gap. `line` is where the engine gave up."""
    found, stop = [], header.stop
    if any(flags[:_LIMITS]):  # the first brings on the others
        why = stop.why if stop.time and stop.why < _LIMITS else [*map(bool, flags)].index(True)
        what, remedy = _limit(why, stop.detail, header.limits)
        if started and stop.time > started:
            what += f" after {units.seconds((stop.time - started) / 1e9)}"
        what += f", in {line}" if line else ""
        found.append(Gap(f"{what}, so the rest of {who} ran uncounted.", remedy))
    found += (
        Gap(gap.message.format(who=who, address=header.gap_address), gap.remedy)
        for gap, flag in zip(_OTHER_GAPS, flags[_LIMITS:], strict=False)
        if flag
    )
    if flags[_CHILD_UNRECORDED]:
        what, remedy = _limit(header.lost_child.why, header.lost_child.detail, header.limits)
        found.append(Gap(f"{what}, so a child that {who} forked ran uncounted.", remedy))
    return found + [STARTED_CHILD] * any(flags[CHILD_PROCESS:])


def _limit(why: int, detail: int, limits: Limits) -> tuple[str, str]:
    """What ran out, and the remedy."""
    if why == _DISK:
        return "TMPDIR had no space left for the engine's records", _FREE_SPACE
    if why == _FILE_SIZE:
        return "The engine's records reached the limit on file size", _RAISE_FILE_SIZE
    if why == _REFUSED and detail in (errno.EMFILE, errno.ENFILE):
        return (
            "No file descriptor was free for the engine's records",
            "Raise the limit on open files (ulimit -n).",
        )
    if why == _REFUSED:
        return (
            f"The engine could not open its records ({os.strerror(detail)})",
            "A program that changes its user or root folder loses access to them: start it as "
            "that user. It must also leave flopline's folder in TMPDIR alone.",
        )
    if why == _MEMORY:
        return "The engine could get no more memory", _RAISE_ADDRESS_SPACE
    if why == _THREADS:
        return "The engine's limit of 4,096 threads at one time was reached", _SAMPLE
    contents = {stream.place: text for stream, text in _CONTENTS.items()}.get(detail, "code")
    table = "cache of translated code" if why == _CACHE else f"table of {contents}"
    return f"The engine's {table} filled up", _more_capacity(limits, in_file=why == _STREAM)


def _more_capacity(limits: Limits, *, in_file: bool) -> str:
    """Mirrors `open_engine` in native/engine/control.c."""
    causes = {
        "the limit on address space (ulimit -v)": limits.address_space < 8 * 2**30,
        "the limit on file size (ulimit -f)": in_file and limits.file_size < 2**30,
        "FLOPLINE_SHRINK": os.environ.get("FLOPLINE_SHRINK", "").strip("0"),
    }
    if shrunk_by := [cause for cause, applies in causes.items() if applies]:
        return f"It was made smaller by {' and '.join(shrunk_by)}: lift that."
    return "Count a part of the program at a time, or use --engine sample."


def uncounted_program(program: str, limits: Limits | None = None) -> Gap:
    """For a program that started without the engine in it. By default it had our own limits."""
    path = shutil.which(program) or program
    if os.path.isfile(path) and os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID):
        return Gap(
            f"{program} is setuid or setgid, so it ran uncounted.",
            "Run a copy of it that has neither bit.",
        )
    own = (resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE))
    limits = limits or Limits(*(each & _NO_LIMIT for each in own))
    for kind, limit, least, remedy in (
        ("file size", limits.file_size, _LEAST_FILE_SIZE, _RAISE_FILE_SIZE),
        ("address space", limits.address_space, _LEAST_ADDRESS_SPACE, _RAISE_ADDRESS_SPACE),
    ):
        if limit < least:
            return Gap(
                f"The engine could not start in {program} under a limit on {kind} of "
                f"{limit:,} bytes, so it ran uncounted.",
                remedy,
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
        "TMPDIR. Otherwise use --engine sample. If it was killed as it loaded, nothing is missing.",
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
    if decoder_package() == "capstone" and os.uname().machine == "x86_64":
        remedy = "Use the flopline of a Python with the GIL, installed with pipx or `uv tool`"
    else:
        remedy = "Upgrade flopline and its decoder (iced-x86, or Capstone on Arm)"
    return Gap(
        f"{executed:,} executed vector instructions are unknown to the decoder, most of them in "
        f"{function}; their FLOPs or integer operations are missing.",
        f"{remedy}, or limit that library to an older instruction set.",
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
