"""`recompiling`: a line that keeps compiling the same function or operation."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.finding import Finding
from flopline.analysis.operation_costs import Group, line_of
from flopline.profile.lines import NO_LINE
from flopline.profile.model import Profile
from flopline.profile.operations import Compilation

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_FEWEST = 5  # a few shapes, such as a last short batch, are normal
_SHARE_OF_CALLS = 0.02
_SHARE_OF_WORK = 0.2  # of all the time in operations and compiling
_SHARE_OF_RUN = 0.02
_SAMPLED_SHARE_OF_RUN = 0.1  # where the time in operations is not known

# The files under which each library compiles.
_COMPILERS = {
    "numba": ("Numba", "/numba/core/dispatcher.py"),
    "jax": ("JAX", "/jax/_src/compiler.py"),
}
_REMEDIES = {
    "jax": "Keep shapes, dtypes and static arguments the same from call to call (pad to a few "
    "sizes), and make each jitted function once, outside the loop.",
    "numba": "Make each jitted function once, outside the loop, and pass what changes as an "
    "argument of the same type each time.",
    "torch": "Keep shapes and Python scalars the same from call to call, or pass dynamic=True; "
    "TORCH_LOGS=recompiles names the guard that fails.",
}
_KERNEL_REMEDY = "Build the kernel once, outside the loop, and pass what changes as an argument."


def find_recompiling(analysis: Analysis) -> list[Finding]:
    profile = analysis.profile
    if profile.operations is None:
        return _sampled(analysis)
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


def _sampled(analysis: Analysis) -> list[Finding]:
    """From the starts of a compiler that the sampler saw under one and the same stack."""
    profile = analysis.profile
    line_at = analysis.stack_lines
    rows = profile.sampling.compilations if profile.sampling else []
    most = {line_at[each.stack]: each for each in sorted(rows, key=lambda each: each.count)}
    findings = []
    for line, worst in most.items():
        if worst.count < _FEWEST or line == NO_LINE or worst.library not in _COMPILERS:
            continue
        name, file = _COMPILERS[worst.library]
        inside = _stacks_through(profile, file)
        seconds = sum(
            each.seconds
            for each in analysis.samples
            if each.stack in inside and line_at[each.stack] == line
            if not each.worker and each.doing != "counting"
        )
        if seconds >= _SAMPLED_SHARE_OF_RUN * (analysis.working_wall_seconds or math.inf):
            message = (
                f"This line made {name} compile at least {worst.count:,} times, which took "
                f"{units.seconds(seconds)}."
            )
            evidence: dict[str, object] = {
                "name": None,
                "compilations": worst.count,
                "seconds": seconds,
            }
            findings.append(
                Finding("recompiling", message, _REMEDIES[worst.library], *line, evidence)
            )
    return findings


def _stacks_through(profile: Profile, file: str) -> set[int]:
    found: set[int] = set()
    for index, stack in enumerate(profile.stacks):
        if stack.parent in found or profile.frames[stack.frame].file.endswith(file):
            found.add(index)
    return found
