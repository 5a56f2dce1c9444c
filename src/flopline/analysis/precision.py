"""Where a model's f32 products are at this CPU's peak, and a lower precision has a higher one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flopline.analysis.diagnosis.causes import CauseId, FunctionWork
from flopline.analysis.roofs import Roofs
from flopline.profile.code import JIT

if TYPE_CHECKING:
    from flopline.analysis import Analysis

_FRAMEWORKS = re.compile(r"/(libtorch_cpu|onnxruntime|libonnxruntime|libtensorflow)[^/]*$")
_NUMBA = "/libllvmlite"
_CLEARLY_HIGHER = 1.5
_LEAST_SHARE = 0.25  # of the run without start-up


@dataclass
class LowerPrecision:
    seconds: float  # that the f32 products took
    peak_ratios: dict[str, float]  # each precision's peak over that of f32, if clearly higher


def lower_precision(analysis: Analysis) -> LowerPrecision | None:
    profile = analysis.profile
    if not profile.ceilings or not profile.sampling:
        return None
    roofs, loaded = Roofs(profile.ceilings, 1), profile.sampling.libraries
    peaks = {"bf16": roofs.peak("bf16"), "int8": roofs.integer_peak(tiles=True)}
    ratios = {name: (peak or 0) / (roofs.peak("f32") or 1e30) for name, peak in peaks.items()}
    ratios = {name: ratio for name, ratio in ratios.items() if ratio >= _CLEARLY_HIGHER}
    # Generated code is the framework's, unless Numba may have made it.
    generates = any(map(_FRAMEWORKS.search, loaded)) and not any(_NUMBA in path for path in loaded)

    def is_product(work: FunctionWork) -> bool:
        library, measures = work.function.library if work.function else "", work.measures
        in_f32 = 2 * (measures.by_precision or {}).get("f32", 0) > (measures.flops or 0)
        at_the_peak = any("share_of_peak" in cause.evidence for cause in work.causes)
        in_framework = bool(_FRAMEWORKS.search(library)) or (library == JIT and generates)
        return in_f32 and at_the_peak and in_framework and not measures.real_integer_operations

    works = (work for row in analysis.diagnoses for work in row.work)
    seconds = sum(work.cpu_seconds / work.threads for work in works if is_product(work))
    causes = (cause for row in analysis.diagnoses for cause in row.causes)
    whole = sum(cause.seconds for cause in causes if cause.id is not CauseId.START_UP)
    return LowerPrecision(seconds, ratios) if ratios and seconds > _LEAST_SHARE * whole else None
