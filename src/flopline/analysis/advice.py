"""Says what would make a line faster, given what holds it back."""

from dataclasses import dataclass

from flopline.analysis.activity import Activity
from flopline.analysis.placement import Placement
from flopline.analysis.statements import ArrayOperations
from flopline.profile.code import JIT, is_installed

_AT_THE_LIMIT = 0.7
_COMPILERS = "(Numba, numexpr, jax.jit or torch.compile)"


@dataclass(frozen=True)
class Advice:
    action: str  # a few words for a table
    sentence: str


def advise(activity: Activity, placement: Placement, statement: ArrayOperations) -> Advice | None:
    if placement.fraction is None or activity.set_up:
        return None
    if placement.bound == "interpreter":
        return Advice(
            "vectorise",
            "Vectorise the Python loop: work on whole arrays in a few large calls, or compile "
            "it with Numba. The time goes to the interpreter, not to arithmetic.",
        )
    if placement.bound in ("memory", "latency") and _has_temporaries(activity, statement):
        return Advice(
            "fuse temporaries",
            "Fuse temporaries: each array operation writes a result that the next reads back. "
            f"One loop {_COMPILERS} would keep them in registers.",
        )
    if placement.bound == "latency":
        return _for_latency(activity, placement)
    if placement.bound == "memory":
        return _for_memory(activity, placement, statement)
    if placement.fraction >= _AT_THE_LIMIT:
        return _at_the_limit("the CPU's peak", activity, "would double that peak")
    if activity.in_math_library:
        return Advice(
            "fewer exp, pow",
            "Call exp, log, sin or pow less often, or in a vectorised form: NumPy has one for f32, "
            "and so has PyTorch. The time goes to the C library's, one number at a time.",
        )
    if placement.narrow and activity.in_solver:
        return Advice(
            "other routine",
            "Try another library's routine, or do many at once: this one runs on narrower vectors "
            "than this CPU has. `flopline isa` shows whether a switch changes that.",
        )
    if placement.narrow:
        return Advice(
            "wider vectors",
            "Use wider vectors: the arithmetic runs on narrower ones than this CPU has. Give the "
            "loop unit strides and no branches, let the compiler reorder it (in Numba, `fastmath="
            'True, error_model="numpy"`), and check its build with `flopline isa`.',
        )
    if activity.precision == "f64":
        return Advice("use f32", "Use f32 if its precision is enough: that doubles the peak.")
    return Advice(
        "less arithmetic",
        "Do less arithmetic: the CPU is busy issuing instructions, and only multiply-adds count "
        "fully towards its peak.",
    )


def _is_compiled(activity: Activity) -> bool:
    return bool(activity.loops) and all(loop.library == JIT for loop in activity.loops)


def _has_temporaries(activity: Activity, statement: ArrayOperations) -> bool:
    fusible = not (_is_compiled(activity) or activity.in_solver)
    return fusible and activity.stored_share >= 0.1 and statement.operations > 1


def _for_latency(activity: Activity, placement: Placement) -> Advice:
    installed = activity.loops and all(is_installed(loop.library) for loop in activity.loops)
    if activity.in_solver or installed:
        return Advice(
            "other routine",
            "Recast it for another routine, such as a matrix product, or make the long axis the "
            "contiguous one: this library loop waits for its own steps, such as a running sum, a "
            "square root or a very short row.",
        )
    if activity.flops_per_element < 2 and not placement.cached:
        return Advice(
            "read in order",
            "Make the innermost loop walk through memory in order. If it does, interleave "
            "independent chains (several accumulators, or fastmath for a sum).",
        )
    return Advice(
        "break the chain",
        "Interleave independent chains (several accumulators, or fastmath for a sum) and "
        "read memory in order: each operation waits for the last, or for a scattered load.",
    )


def _for_memory(activity: Activity, placement: Placement, statement: ArrayOperations) -> Advice:
    if activity.stored_share < 0.15 and placement.level in ("L2", "L3"):
        return Advice(
            "stop reloading",
            f"Stop reloading the same data: it streams in from {placement.level} again and "
            "again. Do more with each pass, or work on blocks that fit a nearer cache.",
        )
    if (placement.fraction or 0) >= _AT_THE_LIMIT:
        return _at_the_limit(f"{placement.level} bandwidth", activity, "would halve the bytes")
    allocates = not (_is_compiled(activity) or activity.in_solver or statement.in_place)
    if allocates and activity.stored_share >= 0.15:
        return Advice(
            "reuse arrays",
            "Write into arrays that already exist, where the call takes `out=`, since fresh pages "
            "are slow; and read them in order.",
        )
    if _in_f64(activity):
        return Advice("use f32", "Use f32 if its precision is enough: that halves the bytes.")
    return Advice("read in order", "Walk through memory in order, and through few arrays at once.")


def _at_the_limit(limit: str, activity: Activity, gain: str) -> Advice:
    if _in_f64(activity):
        return Advice(
            "nothing, or f32",
            f"Nothing to tune: it is at the limit of {limit}. If its precision is enough, "
            f"f32 {gain}.",
        )
    return Advice("nothing", f"Nothing to tune: it is at the limit of {limit}.")


def _in_f64(activity: Activity) -> bool:
    return activity.precision == "f64" and activity.flops_per_element > 0.01
