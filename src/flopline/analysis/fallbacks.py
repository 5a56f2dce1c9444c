"""Finds the matrix products that ran in a library's own loops."""

import re

from flopline.analysis.library_use import hot_uses
from flopline.analysis.once import once
from flopline.analysis.part import Part
from flopline.profile.code import Function
from flopline.profile.model import Profile


@once
def fallback_products(profile: Profile) -> dict[Function, Part]:
    return {
        function: part
        for use in hot_uses(profile)
        if use.adapter and (pattern := use.adapter.fallback_products)
        for function, part in use.part.by_function().items()
        if re.search(pattern, function.name)
    }
