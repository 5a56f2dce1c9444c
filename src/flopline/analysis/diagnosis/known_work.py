"""Native functions whose purpose says what their time goes to, whatever their instructions are."""

import re
from functools import cache
from typing import NamedTuple

from flopline.analysis.diagnosis.causes import CauseId
from flopline.profile.code import Function, is_installed


class KnownWork(NamedTuple):
    cause: CauseId
    kind: str  # in a few words
    pattern: str  # of "library name"


_FUNCTIONS = r"exp(2|m1)?|log(2|10|1p)?|pow(er)?|a?(sin|cos|tan)h?|sincos|arc\w+|erfc?|cbrt|hypot"
_TYPES = r"U?(BYTE|SHORT|INT|LONG|LONGLONG)|C?(FLOAT|DOUBLE)|HALF|BOOL"
OBJECT_LOOPS = r"OBJECT_|PyUFunc_O(O?_O|n_Om)|(clear|fill_zero)_object_strided"  # NumPy's

# The first that matches stands.
_TABLE = (
    KnownWork(
        CauseId.INTERPRETER,
        "Python objects in arrays",
        rf" ({OBJECT_LOOPS}|\w*_to_OBJECT|\w+_(get|set)item$|array_item|array_subscript"
        r"|\w+_(any_to_object|object_to_any|references)$|PyArray_SetObjectsToNone"
        r"|array_assign_subscript|PyArray_Scalar|PyArray_Pack|\w+_arrtype_|scalar_value"
        r"|(double|float|long|int|longlong|cdouble)_(add|subtract|multiply|true_divide|richcompare)$"
        r"|convert_to_(double|float|long)$|arrayiter_next|prepare_index|get_item_pointer"
        r"|gentype_(alloc|dealloc|free)|\w+_copyswap$)",
    ),
    KnownWork(
        CauseId.MATH_FUNCTION,
        "exp, pow, sin and their like",
        rf"/libm(vec)?[.-]\S* (?!_*fe)|/scipy/special/| __svml_| Sleef_| npy_({_FUNCTIONS})f?$"
        rf"| ({_TYPES})_({_FUNCTIONS})(_|$)|simd_(exp|log|sincos|tanh)|(exp|log)_(FLOAT|DOUBLE)"
        rf"| (mkl_vml_kernel_|vm[sd])\w*(Exp|Ln|Log|Sin|Cos|Tan|Erf|Pow)",
    ),
    KnownWork(
        CauseId.CONVERSION,
        "casts",
        rf" _(aligned_)?(contig_)?cast_| ({_TYPES})_to_({_TYPES})"
        r"|npy_half_to_|_to_half|Half\w*Bits",
    ),
    KnownWork(CauseId.CONVERSION, "byte swaps", r" _(aligned_)?swap_|byte_swap"),
    KnownWork(
        CauseId.CONVERSION,
        "changes of layout",
        r"\b(cs[rc]|coo|bsr|dia)_to(cs[rc]|coo|bsr|dense)|linearize_\w*matrix|dnnl.*reorder",
    ),
    KnownWork(
        CauseId.OTHER_WORK,
        "sorting",
        r"(?<!search)sort(?!ed)|introselect|partition|qselect|_compare$|\bmergesort",
    ),
    KnownWork(
        CauseId.OTHER_WORK,
        "random numbers",
        r"/numpy/random/|mt19937|CPUGeneratorImpl|numba.*(random|rnd)"
        r"| (random|rand|[dejlmn]rand48)(_r)?$|drand48_iterate|_gfortran_a?random",
    ),
    KnownWork(
        CauseId.OTHER_WORK, "hashing", r"/pandas/_libs/hashtable|/libcrypto|/_(sha\d*|md5|blake2)\."
    ),
    KnownWork(CauseId.OTHER_WORK, "compression", r"/lib(z|zstd|lzma|bz2|lz4|snappy|blosc\d?)[.-]"),
    KnownWork(
        CauseId.OTHER_WORK,
        "dates",
        r"/pandas/_libs/(pandas_datetime|tslibs/(strptime|parsing))|iso_8601|strptime|strftime",
    ),
    KnownWork(
        CauseId.OTHER_WORK,
        "text",
        r"/pandas/_libs/(pandas_)?parser|/_(json|csv|pickle)\.|strto[dfl]|printf|[Dd]ragon4",
    ),
)


@cache
def known_work(function: Function) -> KnownWork | None:
    """The user's own functions are judged by what they did, not by what they are called."""
    if not is_installed(function.library) and not function.name.startswith("numba."):
        return None
    text = f"{function.library} {function.name}"
    return next((row for row in _TABLE if re.search(row.pattern, text)), None)
