"""Work that ran on slower instructions than it could have: subnormal numbers, a matrix product
without BLAS, narrow vectors, or a library held to an old instruction set.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import combinations
from typing import TYPE_CHECKING

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.diagnosis.causes import CauseId
from flopline.analysis.finding import Finding
from flopline.analysis.library_use import Use, libraries_of
from flopline.analysis.selection import Selection
from flopline.analysis.switches import Restriction, vectors_on_offer
from flopline.instructions.sets import describe, title
from flopline.profile.code import Function, is_installed
from flopline.profile.counts import InstructionKind
from flopline.profile.cxx_names import brief
from flopline.profile.lines import Location

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.vectorisation import HotLoop


_LEAST_WEIGHT = 0.1
_DENORMALS_REMEDY = (
    "Many CPUs slow down sharply on these. Scale the data, set values below finfo(dtype).tiny to "
    "zero, or flush them in hardware, as torch.set_flush_denormal(True) and -ffast-math do."
)


def find_denormals(analysis: Analysis) -> list[Finding]:
    line_of = analysis.stack_lines
    probes: Counter[Location] = Counter()
    hits: Counter[Location] = Counter()
    for probe in analysis.profile.denormals:
        probes[line_of[probe.stack]] += probe.probes
        hits[line_of[probe.stack]] += probe.hits
    suspects = [line for line in hits if _often(hits[line], probes[line])]
    parts = analysis.whole.by_line() if suspects else {}
    return [
        Finding(
            "denormals",
            f"Arithmetic met denormal numbers in {hits[line]:,} of {probes[line]:,} probed loops.",
            _DENORMALS_REMEDY,
            *line,
            {"probes": probes[line], "hits": hits[line]},
        )
        for line in suspects
        if line in parts and parts[line].weight >= _LEAST_WEIGHT
    ]


def _often(hits: int, probes: int) -> bool:
    """A line may run several loops of which one is affected, or one loop only once."""
    return hits > 0 and hits >= (0.2 if hits >= 5 else 0.5) * probes


_SUBSCRIPTS = re.compile(r"""einsum\(\s*["']([^"']+)["']""")

# By the name of the loop: why BLAS was not used, and the remedy.
_CAUSES = (
    (
        r"sum_of_products",
        "einsum does not call BLAS by default",
        "Pass optimize=True, or write the product with @; give it float32 or float64 arrays.",
    ),
    (
        r"HALF_|Half|BFloat16",
        "BLAS has no 16-bit products here",
        "Convert the operands to float32, and the result back.",
    ),
    (
        r"^C?(FLOAT|DOUBLE)_|<(float|double)\b",
        "BLAS cannot take arrays with these strides or shapes",
        "Make the operands contiguous first, as numpy.ascontiguousarray does.",
    ),
    (
        r"^(U?(BYTE|SHORT|INT|LONG|LONGLONG)|BOOL)_|<(\w+ )?(char|short|int|long)\b|i64",
        "BLAS has no integer products",
        "Convert the operands to float64, which is exact while sums stay below 2**53.",
    ),
    (
        r"",
        "BLAS has no products of this type",
        "Convert the operands to float32 or float64, and the result back.",
    ),
)


def find_products_without_blas(analysis: Analysis) -> list[Finding]:
    products = analysis.fallback_products.values()
    counts = [count for part in products for count in part.counts]
    samples = [sample for part in products for sample in part.samples]
    findings = []
    for (file, line), part in Selection(analysis, counts, samples).by_line().items():
        loops = part.by_function()
        loop = max(loops, key=lambda function: loops[function].weight)
        if part.weight < _LEAST_WEIGHT or not _is_product(
            loop.name, source_at(analysis, file, line)
        ):
            continue
        cause, remedy = next(rest for name, *rest in _CAUSES if re.search(name, loop.name))
        share = f"{units.share(part.time_share)} of the CPU time"
        if part.flops_share > part.time_share:
            share = f"{units.share(part.flops_share)} of the FLOPs"
        message = f"A matrix product runs in a plain loop, with {share}: {cause}."
        evidence: dict[str, object] = {
            "function": loop.name,
            "reason": cause,
            "cpu_seconds": part.measures.seconds,
            "flops": part.measures.flops,
        }
        findings.append(Finding("no-blas", message, remedy, file, line, evidence))
    return findings


def _is_product(loop: str, source: str) -> bool:
    """einsum's loops also serve traces, sums and row-wise dots, which BLAS would not speed up."""
    if "sum_of_products" not in loop:
        return True
    written = _SUBSCRIPTS.search(source)
    if written is None:
        return "_one" not in loop
    inputs, arrow, output = written[1].partition("->")
    operands = [set(re.findall("[a-zA-Z]", operand)) for operand in inputs.split(",")]
    summed = {index for index in inputs if index not in output} if arrow else set(inputs)
    return any(a & b & summed and (a - b and b - a) for a, b in combinations(operands, 2))


_LEAST_FLOPS = 10_000_000
_NEARLY_ALL = 0.95
_NARROW_SHARE = 0.8
# At this many FLOPs a byte, scalar code cannot keep up with even the slowest memory.
_COMPUTE_INTENSITY = 0.5
_NOT_THE_WIDTH = (CauseId.BANDWIDTH, CauseId.STRIDE, CauseId.RANDOM_ACCESS, CauseId.CALL_OVERHEAD)
_OPENCL_KERNEL = "_pocl_kernel_"


def find_narrow_vectors(analysis: Analysis) -> list[Finding]:
    profile = analysis.profile
    offered = vectors_on_offer(profile)
    if not offered or profile.engine != "exact":
        return []
    explained = {id(count) for each in analysis.restrictions for count in each.use.part.counts}
    findings = []
    for use in analysis.hot_library_uses:
        if use.part.flops_share < 0.2 or use.is_interpreter:
            continue
        narrow = Selection(analysis)
        for function, part in use.part.by_function().items():
            is_narrow = _is_narrow(analysis, use, function, part, offered)
            if is_narrow and id(part.counts[0]) not in explained:
                narrow.counts += part.counts
                narrow.samples += part.samples
        # A user can change little in an installed library, so there it must be most of the run.
        least = 0.5 if _is_installed(use) else 0.2
        for (file, line), part in narrow.by_line().items():
            slow = profile.sampling is None or part.time_share >= least
            if slow and part.flops_share >= least and (part.measures.flops or 0) >= _LEAST_FLOPS:
                findings.append(_narrow(use, part, offered, file, line))
    return findings


def _is_installed(use: Use) -> bool:
    return not use.is_generated and is_installed(use.library.files[0])


def _is_narrow(
    analysis: Analysis, use: Use, function: Function, part: Selection, offered: InstructionKind
) -> bool:
    measures, installed = part.measures, _is_installed(use)
    if not measures.flops or function in analysis.fallback_products:
        return False
    widths = measures.by_width or {}
    too_short = () if installed else ("64",) if offered.width == "128" else ("64", "128")
    narrow = sum(widths.get(each, 0) for each in ("scalar", *too_short))
    if narrow < _NARROW_SHARE * measures.flops:
        return False
    if _has_another_cause(analysis, function):
        return False
    point = analysis.function_points.get((function.name, function.library))
    if point and point.bound == "compute":
        return True
    # In a library, waiting for latency is a sparse or indexed access, which vectors do not help.
    if point and point.bound == "latency" and not installed:
        return True
    return measures.flops >= _COMPUTE_INTENSITY * (measures.bytes or 0)


def _has_another_cause(analysis: Analysis, function: Function) -> bool:
    """Wider vectors would not cure it, or the call itself can be left out."""
    spent, other = 0.0, 0.0
    for row in analysis.diagnoses:
        for cause in (c for work in row.work if work.function == function for c in work.causes):
            spent += cause.seconds
            other += cause.seconds * (cause.id in _NOT_THE_WIDTH or bool(row.waste))
    return 2 * other > spent


def _narrow(
    use: Use, part: Selection, offered: InstructionKind, file: str | None, line: int | None
) -> Finding:
    functions = part.by_function()
    function = max(functions, key=lambda each: functions[each].measures.flops or 0)
    widths = part.measures.by_width or {}
    width = max(widths, key=widths.__getitem__)
    name = "Generated code" if function.name.startswith("[") else brief(function.name)[:80]
    others = sum(bool(each.measures.flops) for each in functions.values()) - 1
    subject = f"{name} and {others:,} more do" if others else f"{name} does"
    mostly = ", mostly" * (widths[width] < _NEARLY_ALL * sum(widths.values()))
    message = (
        f"{subject} {units.share(part.flops_share)} of the FLOPs{mostly} "
        f"{'one at a time' if width == 'scalar' else f'in {width}-bit vectors'}, and memory does "
        f"not hold {'them' if others else 'it'} back; "
        f"this CPU has {offered.width}-bit {title(offered.instruction_set)}."
    )
    evidence: dict[str, object] = {
        "function": function.name,
        "library": use.library.name,
        "by_width": widths,
        "intensity": part.measures.intensity,
        "cpu_seconds": part.measures.seconds,
    }
    loops = [each for each in part.analysis.hot_loops if each.function == function]
    remedy = _remedy_in(loops) or _remedy(use, function, offered.instruction_set)
    return Finding("narrow-vectors", message, remedy, file, line, evidence)


def _remedy_in(loops: list[HotLoop]) -> str | None:
    """General advice could name a flag that is set already."""
    if loop := next((each for each in loops if each.remedy), None):
        return f"For the loop at {loop.label}: {loop.remedy}"
    if loop := next((each for each in loops if each.tools.flags), None):
        return f"`flopline show {loop.label.partition('+')[0]}` has its instructions and flags."
    return None


def _remedy(use: Use, function: Function, newest: str) -> str:
    if function.name.startswith(_OPENCL_KERNEL):  # the driver built its file, not the user
        return (
            "The OpenCL driver did not vectorise this kernel. Give each work-item several "
            "elements in a vector type such as float8."
        )
    if use.adapter and use.adapter.widen:
        return use.adapter.widen
    if use.is_unclaimed_jit:
        return "Give the loop unit strides, no calls or branches, and fast-math for sums."
    flags = "-O3 -march=native" + " -mprefer-vector-width=512" * (newest == "avx512")
    return f"Build {use.library.name} with {flags}; a sum also needs -ffast-math or `omp simd`."


def find_restricted_sets(analysis: Analysis) -> list[Finding]:
    settings = libraries_of(analysis.profile).settings
    return [_restricted(restriction, settings) for restriction in analysis.restrictions]


def _restricted(restriction: Restriction, settings: dict[str, str]) -> Finding:
    library, part, switch = restriction.use.library, restriction.use.part, restriction.switch
    ran = restriction.use.dispatched.leading
    selected = title(restriction.selected) + (f" ({library.kernel})" if library.kernel else "")
    if switch:
        cause = f"{switch.name}={settings[switch.name]} holds {library.name} to {selected}"
    else:
        cause = f"{library.name} uses {selected}"
    message = (
        f"{cause}, though this CPU supports {title(restriction.offered)}. "
        f"It ran {describe(ran) if ran else 'no vector code'}."
    )
    evidence: dict[str, object] = {
        "library": library.name,
        "switch": switch and switch.name,
        "value": switch and settings[switch.name],
        "selected": restriction.selected,
        "offered": restriction.offered,
        "executed": part.mix.sets,
    }
    return Finding("isa-restricted", message, restriction.remedy, *part.main_line(), evidence)
