"""A matrix product ran in a fallback loop."""

import re
from itertools import combinations

from flopline import units
from flopline.analysis.attribution import source_at
from flopline.analysis.fallbacks import fallback_products
from flopline.analysis.finding import Finding
from flopline.analysis.selection import Selection
from flopline.profile.model import Profile

_LEAST_WEIGHT = 0.1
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


def find(profile: Profile) -> list[Finding]:
    products = fallback_products(profile).values()
    counts = [count for part in products for count in part.counts]
    samples = [sample for part in products for sample in part.samples]
    findings = []
    for (file, line), part in Selection(profile, counts, samples).by_line().items():
        loops = part.by_function()
        loop = max(loops, key=lambda function: loops[function].weight)
        if part.weight < _LEAST_WEIGHT or not _is_product(
            loop.name, source_at(profile, file, line)
        ):
            continue
        cause, remedy = next(rest for name, *rest in _CAUSES if re.search(name, loop.name))
        share = f"{units.share(part.time_share)} of the CPU time"
        if part.flops_share > part.time_share:
            share = f"{units.share(part.flops_share)} of the FLOPs"
        message = f"A matrix product runs in a plain loop, with {share}: {cause}."
        evidence: dict[str, object] = {
            "function": loop.name,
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
