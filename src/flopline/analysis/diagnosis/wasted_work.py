"""Library calls that a small change makes much cheaper, and costly calls on unchanged input.

A row of the table applies only if the statement's samples and operands show what it describes.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from flopline import units
from flopline.analysis.diagnosis.causes import CauseId, Diagnosis
from flopline.analysis.finding import Finding
from flopline.analysis.roofs import Roofs
from flopline.profile.operands import Operand

if TYPE_CHECKING:
    from flopline.analysis import Analysis
    from flopline.analysis.diagnosis.ledger import Statement

_LEAST_SHARE = 0.3  # of the statement's samples
_LEAST_SECONDS = 0.02
_USUAL_GAIN = 0.85
_CLEARLY_MORE = 1.3


@dataclass
class _Seen:
    """One statement, as the rows of the table ask about it."""

    analysis: Analysis
    statement: Statement
    diagnosis: Diagnosis

    @cached_property
    def text(self) -> str:
        return ast.unparse(self.statement.node) if self.statement.node else ""

    @cached_property
    def calls(self) -> list[ast.Call]:
        nodes = ast.walk(self.statement.node) if self.statement.node else ()
        return [node for node in nodes if isinstance(node, ast.Call)]

    def call(self, pattern: str) -> ast.Call | None:
        """The first with arguments whose dotted name ends in that pattern."""
        named = (each for each in self.calls if re.search(rf"\b({pattern})$", _text(each.func)))
        return next((each for each in named if each.args), None)

    def argument(self, pattern: str, position: int = 0) -> Operand | None:
        call = self.call(pattern)
        name = _text(call.args[position]) if call and position < len(call.args) else None
        return next((each for each in self.statement.arrays if each.name == name), None)

    def share_in(self, pattern: str) -> float:
        """Of its samples, in such a native function or under such a "file:function" frame."""
        profile, samples = self.analysis.profile, self.statement.samples

        def matches(stack: int | None, function: int | None) -> bool:
            native = profile.functions[function] if function is not None else None
            names = [f"{native.library}:{native.name}"] if native else []
            while stack is not None:
                each = profile.frames[profile.stacks[stack].frame]
                if not each.user:
                    names.append(f"{each.file}:{each.function}")
                elif not each.function.endswith("<lambda>"):  # which is part of the statement
                    break
                stack = profile.stacks[stack].parent
            return any(re.search(pattern, name) for name in names)

        inside = sum(each.seconds for each in samples if matches(each.stack, each.function))
        # Known work, such as a sort, has been charged with the small functions that it calls.
        with_helpers = sum(
            cause.seconds
            for work in self.diagnosis.work
            if work.function and re.search(pattern, f"{work.function.library}:{work.function.name}")
            for cause in work.causes
        )
        return min(max(inside, with_helpers) / (sum(each.seconds for each in samples) or 1), 1)


def _text(node: ast.AST) -> str:
    return ast.unparse(node)


class SlowPath(NamedTuple):
    source: str  # a pattern that the statement's text has
    inside: str  # and one of where its samples are; see `share_in`
    what: str | Callable[[_Seen], str | None]  # a function also checks the operands
    remedy: str
    gain: float = _USUAL_GAIN  # an estimate of the share of those samples that the remedy saves


_FFT = r"i?[rh]?fft[2n]?"


def _awkward_length(seen: _Seen) -> str | None:
    call, array = seen.call(_FFT), seen.argument(_FFT)
    if not call or not array or call.args[1:] or {"n", "s"} & {each.arg for each in call.keywords}:
        return None
    axis = next((_text(each.value) for each in call.keywords if each.arg == "axis"), "-1")
    lengths = {"2": array.shape[-2:], "n": array.shape}.get(_text(call.func)[-1])
    if not lengths and re.fullmatch(r"-?\d", axis):
        lengths = array.shape[int(axis) :][:1]
    for length in lengths or ():
        rest = length
        for factor in range(2, 50):
            while rest and rest % factor == 0:
                rest //= factor
        if rest > 1:
            return f"`{array.name}` has a length of {length:,}, with a large prime factor"
    return None


def _converted_table(seen: _Seen) -> str:
    table = seen.argument("searchsorted") or next(iter(seen.statement.arrays), None)
    named = f"`{table.name}` ({table.type_name})" if table else "the table"
    return f"searchsorted converts all of {named} to the key's type at each call"


def _promoted(seen: _Seen) -> str | None:
    array = seen.argument(r"linalg\.\w+")
    flops = [work.measures.by_precision or {} for work in seen.diagnosis.work]
    double, single = (sum(each.get(name, 0) for each in flops) for name in ("f64", "f32"))
    if array and array.dtype in ("float32", "complex64") and double > single:
        return f"`{array.name}` is {array.dtype}, but numpy.linalg computes in double precision"
    return None


def _long_kernel(seen: _Seen) -> str | None:
    arrays = [seen.argument(r"(convolve|correlate)(2d)?", position) for position in (0, 1)]
    size, source = min(each.size if each else 0 for each in arrays), seen.statement.source
    if not size and arrays[0] and source and not source.is_repeated:  # the kernel has no name
        flops = sum(work.measures.flops or 0 for work in seen.diagnosis.work)
        size = flops // (2 * arrays[0].size or 1)
    least = 50 if seen.call(r"(convolve|correlate)2d") else 500  # those are not vectorised
    return (
        f"It convolves directly, with {size:,} products for each result" if size > least else None
    )


def _full_basis(seen: _Seen) -> str | None:
    array = seen.argument("svd")
    if array and max(array.shape[-2:]) > 3 * min(array.shape[-2:]):
        return f"svd builds a square basis for the long side of `{array.name}`, {array.shape}"
    return None


# Functions that run for the products and convolutions of each 16-bit type. PyTorch's own dot
# products serve a single row of bf16 too, which loses nothing, unless the CPU has no oneDNN kernel.
_HALF_PRODUCTS = {
    "bf16": r"gemm_kernel<dnnl::impl::bfloat16_t|_bf16_\w*convolution_\w+.*::execute",
    "f16": r"fp16_dot_with_fp32_arith",
}
_WELL_BELOW_PEAK = 0.45


def _emulated(seen: _Seen) -> str | None:
    profile, works = seen.analysis.profile, seen.diagnosis.work
    names = "\n".join(work.function.name for work in works if work.function)
    patterns = dict(_HALF_PRODUCTS)
    if profile.host and "avx512" not in profile.host.supported:
        patterns["bf16"] = "bf16_dot_with_fp32_arith"
    flops = sum((Counter(work.measures.by_precision) for work in works), Counter[str]())
    peak = profile.ceilings and Roofs(profile.ceilings, 1).peak("f32")
    share = flops["f32"] / (sum(work.cpu_seconds for work in works) or 1) / (peak or 1)
    from_afar = seen.diagnosis.causes[0].evidence.get("level") in ("L3", "DRAM")
    if not peak or share > _WELL_BELOW_PEAK or from_afar or "16_gemv_trans" in names:
        return None
    for precision, pattern in patterns.items():
        if re.search(pattern, names) and flops[precision] < flops["f32"]:
            return (
                f"Its {precision} is emulated: the products are converted and computed in f32, at "
                f"{units.share(share)} of the peak of f32"
            )
    return None


_LAPACK = r"blas|lapack|mkl|/linalg/"
_FIRST_FEW = r"sort\(.*\[(:, )?(:-?\w+|-\w+:)\]"
_SORTED_FOR_FEW = "Everything is sorted to take the first or last few"
_TABLE = (
    SlowPath(
        r"",
        r"^\[jit\]|16_dot_with_fp32_arith",
        _emulated,
        "Use float32 on this CPU, which takes twice the memory and rounds less.",
        0.7,
    ),
    SlowPath(
        r"fft",
        r"fft",
        _awkward_length,
        "Pad it with `n=scipy.fft.next_fast_len(...)`, which gives other frequencies.",
    ),
    SlowPath(
        r"searchsorted",
        r"_cast_|_to_[A-Z]+$",
        _converted_table,
        "Give the key the table's dtype.",
    ),
    SlowPath(
        r"\*\* ?-?[3-9](\.0)?(?![\w.])|pow(er)?\(.+, -?[2-9](\.0)?\)",
        r":\w*pow",
        "A small whole power goes through the general `pow`",
        "Write it as a product, which rounds differently.",
    ),
    SlowPath(
        r"linalg\.",
        _LAPACK,
        _promoted,
        "Use scipy.linalg, which stays in single precision and is less accurate.",
        0.4,
    ),
    SlowPath(
        r"\binv\([^()]*\)( @|\.dot\()",
        _LAPACK,
        "A whole inverse is built to multiply by it once",
        "Use `solve`, which rounds differently.",
        0.6,
    ),
    SlowPath(
        r"\bsvd\((?!.*(full_matrices|compute_uv))",
        _LAPACK,
        _full_basis,
        "Pass `full_matrices=False`.",
    ),
    SlowPath(
        r"\b(diag|diagonal|trace)\([^,]*( @ |\.dot\()",
        r"gemm",
        "A whole product is computed for its diagonal",
        "Use `einsum('ij,ji->i', a, b)`.",
    ),
    SlowPath(
        r"\b(convolve|correlate)(2d)?\(",
        r"correlate|convolve|dot|onemultadd",
        _long_kernel,
        "Use scipy.signal.fftconvolve, which rounds differently.",
    ),
    SlowPath(
        _FIRST_FEW,
        r"libtorch.*sort",
        _SORTED_FOR_FEW,
        "Use `topk`.",
        0.75,
    ),
    SlowPath(
        r"sort_values\(.*\.(head|tail)\(",
        r"sort",
        _SORTED_FOR_FEW,
        "Use `nsmallest` or `nlargest`.",
        0.75,
    ),
    SlowPath(
        _FIRST_FEW,
        r"sort",
        _SORTED_FOR_FEW,
        "Use `partition` or `argpartition`, and sort only those.",
        0.75,
    ),
    SlowPath(
        r"sort|unique",
        r"VOID_compare|:(quick|merge|tim|heap)?sort_?$|npy_a?(quick|merge|tim)sort$",
        "Rows or records are sorted through a general comparison",
        "Sort by one plain key: `argsort` a field, or pack each row into an integer.",
    ),
    SlowPath(
        r"random\.choice\(.*False",
        r"/numpy/random/",
        "This `choice` shuffles the whole population at each call",
        "Use `default_rng().choice`, which draws other numbers.",
    ),
    SlowPath(
        r"^([\w.]+) = \w+\.(append|concat|concatenate|[hv]stack|cat)\([\[(]*\1,",
        r"",
        "Everything so far is copied to add to its end",
        "Collect the parts in a list, and join them once.",
    ),
    SlowPath(
        r"\badd\.at\(",
        r"ufunc_at|MapIter",
        "`add.at` takes one element at a time",
        "Use `bincount` with weights, or `reduceat` on sorted indices.",
        0.7,
    ),
    SlowPath(
        r"",
        r"numpy/lib/.*:(vectorize\.|apply_along_axis)|pandas/core/(apply.py|frame.py:.*iterrows)",
        "The library runs a Python loop over rows or elements",
        "Write it with operations on whole arrays or columns.",
    ),
    SlowPath(
        r"",
        r"pandas/core/indexing.py:_i?LocIndexer._setitem_with_indexer_missing",
        "Each new row copies the whole frame",
        "Collect the rows in a list, and build the frame once.",
    ),
    SlowPath(
        r"to_datetime|read_csv",
        r"/dateutil/parser/",
        "Each date's format is guessed anew",
        "Pass the dates' format.",
    ),
    SlowPath(
        r"",
        r"scipy/sparse/.*:.*_insert_many",
        "Each new entry rebuilds the compressed matrix",
        "Collect rows, columns and values, and build a `coo_array` once.",
    ),
    SlowPath(
        r"",
        r"scipy/stats/.*:(rv_continuous|rv_discrete|rv_generic)\.(__init__|freeze)",
        "Freezing a distribution builds its docstrings again",
        "Call the distribution's method with its parameters, on whole arrays.",
    ),
    SlowPath(
        r"\.step\(",
        r"torch/optim/(adamw?|sgd|adagrad).py:_single_tensor",
        "The optimiser makes several passes over each parameter",
        "Create it with `fused=True`, which rounds differently.",
        0.65,
    ),
)

_FACTORISE = "Factorise it once, before the loop, with {}; then only solve."
# Calls whose cost lies in their first argument, with a remedy if there are others that change.
_COSTLY = {
    r"spsolve": _FACTORISE.format("scipy.sparse.linalg.splu"),
    r"solve": _FACTORISE.format("scipy.linalg.lu_factor or cho_factor"),
    r"lstsq": "Compute its `pinv` once, before the loop, and multiply by that.",
    r"p?inv|(slog)?det|cholesky|(lu|cho)_factor|splu|factorized|qr|svd|eig(vals)?h?|expm|sqrtm"
    rf"|(arg)?sort|unique|median|cov|corrcoef|pdist|c?KDTree|BallTree|Delaunay|{_FFT}": None,
}


def find_wasted_work(analysis: Analysis) -> list[Finding]:
    """Products without BLAS have a finding of their own."""
    return [each for row in analysis.diagnoses for each in row.waste if each.id != "no-blas"]


def find_in(analysis: Analysis, statement: Statement, diagnosis: Diagnosis) -> list[Finding]:
    """The remedy and gain of the first go to the statement's largest cause.

    In doubt a slow path comes first, since the loop around it may repeat the call only to time it.
    """
    causes = [each for each in diagnosis.causes if each.id is not CauseId.START_UP]
    seconds = sum(cause.seconds for cause in causes)
    if not statement.node or seconds < _LEAST_SECONDS:
        return []
    seen, findings = _Seen(analysis, statement, diagnosis), list[Finding]()
    cause = next((each for each in causes if each.id is not CauseId.UNEXPLAINED), None)
    found = list(filter(None, [_slow_path(seen) or _product(seen), _repeated(seen)]))
    if found and found[-1][3] > _CLEARLY_MORE * found[0][3]:
        found.reverse()
    for kind, what, remedy, share in found:
        if cause and not findings:
            cause.remedy, cause.gain_seconds, cause.at_limit = remedy, share * seconds, False
            cause.explanation = f"{what}."
            cause.evidence["finding"] = kind
        evidence: dict[str, object] = {"seconds": seconds, "gain_seconds": share * seconds}
        message = f"{what}. The cure should save about {units.seconds(share * seconds)}."
        findings.append(Finding(kind, message, remedy, statement.file, statement.line, evidence))
    return findings


_Found = tuple[str, str, str, float]  # the finding's id, what was seen, the remedy, the share saved


def _slow_path(seen: _Seen) -> _Found | None:
    for row in _TABLE:
        share = seen.share_in(row.inside) if re.search(row.source, seen.text) else 0
        if share > _LEAST_SHARE and (what := row.what(seen) if callable(row.what) else row.what):
            return "slow-path", what, row.remedy, row.gain * share
    return None


def _product(seen: _Seen) -> _Found | None:
    for finding in seen.analysis.products_without_blas:
        if (finding.file, finding.line) == (seen.statement.file, seen.statement.line):
            what = f"A matrix product runs in a plain loop: {finding.evidence['reason']}"
            return finding.id, what, finding.remedy, _USUAL_GAIN
    return None


def _repeated(seen: _Seen) -> _Found | None:
    for pattern, remedy in _COSTLY.items():
        call = seen.call(pattern)
        if not call or not (remedy or _has_fixed_options(call)):
            continue
        name, function = _text(call.args[0]), _text(call.func).rpartition(".")[2]
        watched = seen.statement.operands
        executions = min((each.executions for each in watched), default=0)
        if executions < 2 or not all(name in each.unchanged for each in watched):
            continue
        share = seen.share_in(
            rf"(?i)\.py:(\w+\.)?{function}$|\.so[\d.]*:.*{function}|_{function}\."
        )
        if share > _LEAST_SHARE:
            what = f"`{function}` got the same `{name}` in all {executions} calls that were checked"
            remedy = remedy or "Make that call once, before the loop, and keep its result."
            return "repeated-work", what, remedy, 0.9 * share
    return None


def _has_fixed_options(call: ast.Call) -> bool:
    options = (*call.args[1:], *(each.value for each in call.keywords))
    return not any(isinstance(node, ast.Name) for each in options for node in ast.walk(each))
