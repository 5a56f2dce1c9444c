"""Finds the matrix products that ran in a library's own loops."""

import re

from flopline.analysis.library_use import hot_uses
from flopline.analysis.once import once
from flopline.analysis.selection import Selection
from flopline.profile.code import Function
from flopline.profile.model import Profile


@once
def fallback_products(profile: Profile) -> dict[Function, Selection]:
    return {
        function: part
        for use in hot_uses(profile)
        if use.adapter and (pattern := use.adapter.fallback_products)
        for function, part in use.part.by_function().items()
        if re.search(pattern, function.name) or _is_inlined_fallback(function, part)
    }


def _is_inlined_fallback(function: Function, part: Selection) -> bool:
    """NumPy's `DOUBLE_matmul` calls BLAS or the plain loop, which some builds inline into it.

    It does arithmetic of its own only then. Without counts, most of the run must be in it.
    """
    if not re.fullmatch(r"C?(FLOAT|DOUBLE)_matmul", function.name):
        return False
    return bool(part.measures.flops) if part.profile.engine == "exact" else part.time_share > 0.5
