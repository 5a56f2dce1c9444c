"""What to do about each cause in computing, in the terms of the code that has it."""

import re
from enum import Enum, auto

from flopline.analysis.diagnosis.causes import CauseId
from flopline.profile.code import Function, is_installed

_NUMBAS = re.compile(r"<Numba |[\w<>]+\.[^\d]")  # its functions have their Python names, with dots


class Author(Enum):
    """Of a native loop. Only its author can change it."""

    LIBRARY = auto()
    NUMBA = auto()
    COMPILED = auto()  # the user's C, C++ or Fortran


def author_of(function: Function, libraries: list[str]) -> Author:
    if function.library.startswith("/"):
        return Author.LIBRARY if is_installed(function.library) else Author.COMPILED
    has_numba = any("/llvmlite/" in each for each in libraries)
    return Author.NUMBA if has_numba and _NUMBAS.match(function.name) else Author.LIBRARY


# The share of a cause's seconds that its remedy is taken to save where no model says more.
# benchmarks/diagnosis.py checks these against timed cures.
USUAL_GAIN = {
    CauseId.INTERPRETER: 0.95,
    CauseId.CALL_OVERHEAD: 0.9,
    CauseId.CONVERSION: 0.9,
    CauseId.MATH_FUNCTION: 0.8,
    CauseId.OTHER_WORK: 0.7,
}
_OWN_LOOP = {
    CauseId.CALL_OVERHEAD: "Make the long loop the innermost one, and let small functions "
    "be inlined.",
    CauseId.DIVISION: "Divide less: multiply by a reciprocal worked out before the loop, or share "
    "one division or root among its uses. Results round differently.",
    CauseId.DEPENDENCY: "Work on several independent chains in one loop, such as partial sums or "
    "neighbouring points. Partial sums round differently.",
    CauseId.BRANCHES: "Replace the `if` by arithmetic on its condition, such as min, max or a "
    "cursor that advances by 0 or 1; or sort the data first.",
    CauseId.STRIDE: "Swap the loops, so that the innermost one walks along memory; or keep what "
    "it reads in an array of its own.",
    CauseId.RANDOM_ACCESS: "Store the data in the order in which it is visited, or sort the "
    "indices first.",
    CauseId.DENORMALS: "Set values to zero once they are negligible, which changes results by "
    "less than 1e-38.",
    CauseId.MATH_FUNCTION: "Call it less: move it out of the inner loop, use a recurrence, or "
    "multiply for a whole power. Results round differently.",
    CauseId.CONVERSION: "Keep the data in the type that the arithmetic uses.",
}
_LIBRARY_CALL = {
    CauseId.CALL_OVERHEAD: "Its inner loops are short, as along a short last axis. Keep the long "
    "axis last in memory, take the columns one by one, or write a sum as `@`.",
    CauseId.SCALAR_CODE: "This routine is not vectorised for these operands. Express the work with "
    "one that is, such as a product of floats, or in a Numba loop.",
    CauseId.DIVISION: "Divide less: multiply by a reciprocal, compare squares instead of roots, or "
    "mask instead of `%` by a power of two. A reciprocal rounds differently.",
    CauseId.DEPENDENCY: "Each element waits for the one before. Use a routine that need not keep "
    "every step, or run several rows at once along the other axis.",
    CauseId.BRANCHES: "Replace the selection by arithmetic, such as `maximum`, `clip` or a product "
    "with the mask; or sort the data first.",
    CauseId.STRIDE: "Keep the data contiguous along the axis that is walked. If rows are a "
    "power of two long, pad them.",
    CauseId.RANDOM_ACCESS: "Sort the indices, or renumber the data so that neighbours lie "
    "together.",
    CauseId.DENORMALS: "Set negligible values to zero first, or add a tiny offset. Results change "
    "by as little.",
    CauseId.MATH_FUNCTION: "Call it on fewer numbers: before broadcasting, or once for a product; "
    "and write a whole power as a product. Results round differently.",
    CauseId.CONVERSION: "Convert once, before the loop, so that all operands have one dtype, byte "
    "order and format.",
}

IN_PYTHON = {
    CauseId.INTERPRETER: "Work on whole arrays of a numeric dtype, in a few large calls, "
    "or compile the loop with Numba.",
    CauseId.CALL_OVERHEAD: "Make fewer, larger calls: stack the small inputs, and treat them at "
    "once.",
}
OBJECTS = (
    "Convert the arrays or columns of dtype `object` to numbers once, as with `astype(float)`."
)
INSIDE_ALGORITHM = (
    "This is inside {}'s own algorithm. Only less data, other options or another routine can help."
)
OTHER_WORK = {
    "sorting": "Sort less: once for all queries, only the part that is needed, or by a small "
    "integer key.",
    "random numbers": "Draw fewer numbers, or draw them once and use them again. Results change.",
    "hashing": "Hash each key once: keep integer codes, as a categorical column does.",
    "compression": "Use a lower level or a faster codec, or store the data uncompressed.",
    "dates": "Convert the dates once, and keep them as datetime64.",
    "text": "Keep the numbers in a binary format, such as .npy or Parquet.",
}
FUSING = (
    "Fuse the passes: compute it all on one cache-sized block at a time, or in one compiled loop "
    "(from Python: Numba, numexpr or torch.compile)."
)
SHARING = (
    "All of `{}` is read again for each item. Treat all the items at once, as one matrix product "
    "does, or on one cache-sized block of it at a time."
)


# A line that calls these says what is done to its arrays. Other packages decide that themselves.
_ARRAY_LIBRARIES = re.compile(
    r"/(numpy|pandas|torch|jax|numexpr|xarray|scipy/(special|_lib|sparse(?!/(linalg|csgraph))))/"
)
_PACKAGE = re.compile(r"-packages/(scipy/\w+|\w+)")


def algorithm_in(file: str) -> str | None:
    """The package of a called function, if the caller has no say in how its loops go."""
    package = None if _ARRAY_LIBRARIES.search(file) else _PACKAGE.search(file)
    return package[1].replace("/", ".") if package else None


def remedy_for(cause: CauseId, author: Author, sources: str) -> str | None:
    """`sources` is the user's Python, so that no option is advised which is there already."""
    if author is Author.LIBRARY:
        return _LIBRARY_CALL.get(cause)
    reorders = "fastmath" in sources
    if author is Author.NUMBA and cause is CauseId.SCALAR_CODE:
        options = [] if reorders else ["`fastmath=True`, which rounds differently"]
        options += [] if "error_model" in sources else ['`error_model="numpy"`']
        return "Let Numba vectorise: use contiguous arrays (`[::1]`) and no branch in the loop" + (
            f", and try {' or '.join(options)}." if options else "."
        )
    if cause is CauseId.SCALAR_CODE:
        return (
            "Get the loop vectorised for this CPU. The compiler's report says what stops it "
            "(gcc: -fopt-info-vec-missed); often arrays that may overlap."
        )
    if author is Author.NUMBA and cause is CauseId.DEPENDENCY and not reorders:
        return "For a sum, pass `fastmath=True`. Otherwise: " + _OWN_LOOP[cause]
    return _OWN_LOOP.get(cause)
