"""Explains a statement's time in the kernel: page faults, and other system calls."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.diagnosis.causes import Cause, CauseId
from flopline.analysis.diagnosis.remedies import Author, author_of
from flopline.profile.code import KERNEL
from flopline.profile.hardware import SMALLEST_PAGE
from flopline.profile.samples import Sample

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_LEAST_RECYCLED = 0.3  # of the fresh bytes; they are an estimate, and so is the growth
_KEEP_FREED = (
    "let malloc keep freed memory: set MALLOC_MMAP_MAX_=0 and MALLOC_TRIM_THRESHOLD_=8000000000."
)


def is_in_kernel(analysis: Analysis, sample: Sample) -> bool:
    function = None if sample.function is None else analysis.profile.functions[sample.function]
    return sample.doing in ("faults", "system") or bool(function and function.library == KERNEL)


def explain(
    analysis: Analysis, samples: list[Sample], wall_seconds: Callable[[list[Sample]], float]
) -> list[Cause]:
    faulting = [each for each in samples if each.doing == "faults"]
    causes = []
    if seconds := wall_seconds(faulting):
        causes.append(_page_faults(analysis, faulting, seconds))
    calling = [each for each in samples if each.doing != "faults"]
    if seconds := wall_seconds(calling):
        causes.append(_system_calls(calling, seconds))
    return causes


def _system_calls(samples: list[Sample], seconds: float) -> Cause:
    if not any(each.doing for each in samples):
        explanation = f"{units.seconds(seconds)} went to the kernel; this profile does not say why."
        return Cause(CauseId.UNEXPLAINED, seconds, explanation)
    return Cause(
        CauseId.OTHER_WORK,
        seconds,
        f"The kernel ran system calls for {units.seconds(seconds)}, apart from page faults.",
        {"kind": "system calls", "kernel_seconds": sum(each.seconds for each in samples)},
        "Make fewer, larger system calls; `strace -c` shows which they are. For files: buffer "
        "reads and writes, and read data once.",
        seconds / 2,  # between calls that copy much, and calls that do next to nothing
    )


def _page_faults(analysis: Analysis, samples: list[Sample], seconds: float) -> Cause:
    faults, cpu_seconds = sum(s.faults for s in samples), sum(s.seconds for s in samples)
    sizes = [each.fresh_bytes for each in samples if each.fresh_bytes is not None]
    fresh = sum(sizes) if sizes else None
    growth = sum(each.growth_bytes for each in samples)
    if fresh and growth > 2 * fresh:  # huge pages that no sampled fault showed
        fresh = None
    # With no sizes, each fault stands for a small page at least.
    host = analysis.profile.host
    least = fresh or faults * (host.page_bytes if host else SMALLEST_PAGE)
    recycled = 1 - min(growth / max(least, 1), 1)
    mapped = f" for about {units.size(fresh)} of fresh memory" if fresh else ""
    explanation = (
        f"The kernel took {units.seconds(cpu_seconds)} over {faults:,} page faults{mapped}"
    )
    evidence: dict[str, object] = {
        "faults": faults,
        "fresh_bytes": fresh,
        "growth_bytes": growth,
        "kernel_seconds": cpu_seconds,
    }
    if not faults:
        explanation = f"The kernel took {units.seconds(cpu_seconds)} to take memory back."
        return Cause(CauseId.PAGE_FAULTS, seconds, explanation, evidence)
    if growth > 2 * least:  # so it is unknown how much was freed
        return Cause(CauseId.PAGE_FAULTS, seconds, f"{explanation}.", evidence)
    if recycled < _LEAST_RECYCLED:
        explanation += ", which the program keeps: only using less would help."
        return Cause(CauseId.PAGE_FAULTS, seconds, explanation, evidence)
    explanation += ", freed and fetched again."
    remedy = _reuse(analysis, max(samples, key=lambda each: each.seconds))
    return Cause(CauseId.PAGE_FAULTS, seconds, explanation, evidence, remedy, recycled * seconds)


def _reuse(analysis: Analysis, sample: Sample) -> str:
    """The remedy, in the terms of the code that took the most faults."""
    profile = analysis.profile
    libraries = profile.sampling.libraries if profile.sampling else []
    function = None if sample.function is None else profile.functions[sample.function]
    author = author_of(function, libraries) if function else Author.LIBRARY
    source = source_at(analysis, *analysis.stack_lines[sample.stack])
    if author is Author.NUMBA:
        own = "Allocate the arrays once, outside the Numba function, and pass them in to be filled"
    elif author is Author.COMPILED or sample.stack is None:
        own = "Allocate the buffer once, outside the loop, and use it again"
        if any("/libgfortran" in each for each in libraries):
            own = "Allocate the array once, outside the loop, and avoid array temporaries"
    elif sample.state == "interpreter":
        return "Build fewer or smaller Python objects at a time: use a generator, or an array."
    elif re.search(r"\bout\s*=", source):
        own = "Give the temporaries inside this call arrays that are kept too"
    elif re.search(r"\]\s*[-+*/]?=(?!=)", source):
        own = "Keep the array that it fills, and its temporaries, from one turn to the next"
    else:
        own = "Write into an array that is kept, with `out=`, `a[...] = b` or `+=`"
    return f"{own}; or {_KEEP_FREED}"
