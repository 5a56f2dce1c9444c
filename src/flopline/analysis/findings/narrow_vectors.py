"""Hot code that memory does not hold back runs on scalars or narrow vectors."""

from flopline import units
from flopline.analysis.bounds import function_points
from flopline.analysis.fallbacks import fallback_products
from flopline.analysis.finding import Finding
from flopline.analysis.library_use import Use, hot_uses
from flopline.analysis.selection import Selection
from flopline.analysis.switches import restrictions
from flopline.analysis.verdict import FULL_WIDTHS, newest_vectors
from flopline.instructions.sets import title
from flopline.profile.code import Function, is_installed
from flopline.profile.model import Profile

_LEAST_FLOPS = 10_000_000
_NARROW_SHARE = 0.8
# At this many FLOPs a byte, scalar code cannot keep up with even the slowest memory.
_COMPUTE_INTENSITY = 0.5
_OPENCL_KERNEL = "_pocl_kernel_"


def find(profile: Profile) -> list[Finding]:
    newest = newest_vectors(profile.host.supported if profile.host else ()) or ""
    if newest not in FULL_WIDTHS or profile.engine != "exact":
        return []
    explained = {id(count) for each in restrictions(profile) for count in each.use.part.counts}
    findings = []
    for use in hot_uses(profile):
        if use.part.flops_share < 0.2 or use.is_interpreter:
            continue
        narrow = Selection(profile)
        for function, part in use.part.by_function().items():
            if _is_narrow(profile, use, function, part) and id(part.counts[0]) not in explained:
                narrow.counts += part.counts
                narrow.samples += part.samples
        # A user can change little in an installed library, so there it must be most of the run.
        least = 0.5 if _is_installed(use) else 0.2
        for (file, line), part in narrow.by_line().items():
            slow = profile.sampling is None or part.time_share >= least
            if slow and part.flops_share >= least and (part.measures.flops or 0) >= _LEAST_FLOPS:
                findings.append(_finding(use, part, newest, file, line))
    return findings


def _is_installed(use: Use) -> bool:
    return not use.is_generated and is_installed(use.library.files[0])


def _is_narrow(profile: Profile, use: Use, function: Function, part: Selection) -> bool:
    measures, installed = part.measures, _is_installed(use)
    if not measures.flops or function in fallback_products(profile):
        return False
    widths = measures.by_width or {}
    narrow = widths.get("scalar", 0) + (0 if installed else widths.get("128", 0))
    if narrow < _NARROW_SHARE * measures.flops:
        return False
    point = function_points(profile).get((function.name, function.library))
    if point and point.bound == "compute":
        return True
    # In a library, waiting for latency is a sparse or indexed access, which vectors do not help.
    if point and point.bound == "latency" and not installed:
        return True
    return measures.flops >= _COMPUTE_INTENSITY * (measures.bytes or 0)


def _finding(use: Use, part: Selection, newest: str, file: str | None, line: int | None) -> Finding:
    functions = part.by_function()
    function = max(functions, key=lambda each: functions[each].measures.flops or 0)
    widths = part.measures.by_width or {}
    width = max(widths, key=widths.__getitem__)
    name = "Generated code" if function.name.startswith("[") else function.name[:80]
    message = (
        f"{name} does {units.share(part.flops_share)} of the FLOPs "
        f"{'one at a time' if width == 'scalar' else f'in {width}-bit vectors'}, and memory does "
        f"not hold it back; this CPU has {FULL_WIDTHS[newest]}-bit {title(newest)}."
    )
    evidence: dict[str, object] = {
        "function": function.name,
        "library": use.library.name,
        "by_width": widths,
        "intensity": part.measures.intensity,
        "cpu_seconds": part.measures.seconds,
    }
    return Finding("narrow-vectors", message, _remedy(use, function, newest), file, line, evidence)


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
