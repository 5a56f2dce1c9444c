"""`recompiling`: a line that keeps compiling the same function or operation."""

from collections import Counter

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.operation_costs import Group, line_of
from flopline.profile.model import Profile
from flopline.profile.operations import Compilation

_FEWEST = 5  # a few shapes, such as a last short batch, are normal
_SHARE_OF_CALLS = 0.02
_SHARE_OF_WORK = 0.2  # of all the time in operations and compiling
_SHARE_OF_RUN = 0.02

_REMEDIES = {
    "jax": "Keep shapes, dtypes and static arguments the same from call to call (pad to a few "
    "sizes), and make each jitted function once, outside the loop.",
    "torch": "Keep shapes and Python scalars the same from call to call, or pass dynamic=True; "
    "TORCH_LOGS=recompiles names the guard that fails.",
}
_KERNEL_REMEDY = "Build the kernel once, outside the loop, and pass what changes as an argument."


def find(profile: Profile) -> list[Finding]:
    if profile.operations is None:
        return []
    rows, compilations = profile.operations.rows, profile.operations.compilations
    calls: Counter[tuple[str, int | None]] = Counter()
    for row in rows:
        calls[row.name, row.stack] += row.calls
    # Every process of a job compiles for itself.
    fewest = _FEWEST * max(1, len(profile.processes))
    by_line: dict[int | None, list[Compilation]] = {}
    for each in compilations:
        if each.count >= max(fewest, _SHARE_OF_CALLS * calls[each.name, each.stack]):
            by_line.setdefault(each.stack, []).append(each)

    work = Group(rows).cost + sum(each.seconds for each in compilations)
    least = max(_SHARE_OF_WORK * work, _SHARE_OF_RUN * (profile.seconds or 0.0))
    findings = []
    for stack, repeated in by_line.items():
        seconds = sum(each.seconds for each in repeated)
        if seconds >= least:
            worst = max(repeated, key=lambda each: each.seconds)
            count = sum(each.count for each in repeated)
            subject = "a program" if worst.name == "build" else worst.name
            others = " and other operations" * (len(repeated) > 1)
            findings.append(
                Finding(
                    "recompiling",
                    f"This line compiled {subject}{others} {count:,} times, which took "
                    f"{units.seconds(seconds)}.",
                    _REMEDIES.get(worst.library, _KERNEL_REMEDY),
                    *line_of(profile, stack),
                    {"name": worst.name, "compilations": count, "seconds": seconds},
                )
            )
    return findings
