"""NumPy's names for operations, and which of an operation's arrays it reads or writes."""

from enum import IntEnum

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "divmod": "divmod",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_OTHER_OPERATORS = {
    "neg": "negative",
    "pos": "positive",
    "abs": "absolute",
    "invert": "invert",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "getitem": "getitem",
    "setitem": "setitem",
}
OPERATORS = {
    **{f"__{form}{stem}__": name for stem, name in _ARITHMETIC.items() for form in ("", "r", "i")},
    **{f"__{stem}__": name for stem, name in _OTHER_OPERATORS.items()},
}

# The ways in which Python reads a device's array without the program saying so.
READS = (
    *("__array__", "__bool__", "__complex__", "__float__", "__index__", "__int__"),
    *("__format__", "__repr__", "__str__", "item", "tobytes", "tolist"),
)

_SYNONYMS = {
    **_ARITHMETIC,
    **_OTHER_OPERATORS,
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "amax": "max",
    "amin": "min",
    "cat": "concatenate",
    "concat": "concatenate",
    "conj": "conjugate",
    "copyto": "copy",
    "div": "divide",
    "true_divide": "divide",
}


def numpy_name(name: str) -> str:
    return OPERATORS.get(name) or _SYNONYMS.get(name, name)


class SizeRule(IntEnum):
    """As `size_rule` in native/numpy_hooks/hooks.h."""

    ALL_ARRAYS = 0
    RESULT_ONLY = 1
    ALL_BUT_FIRST = 2  # the first is indexed or overwritten, not read as a whole
    NO_BYTES = 3
    FIRST_ONLY = 4
    ASSIGNMENT = 5  # as ALL_BUT_FIRST, but a scalar has the size of the slice that it fills
    GATHER = 6  # reads as much of the first as it returns; not used from C


_NO_BYTES = ("empty", "empty_like", "empty_strided", "shape", "ndim", "size", "item", "wait")
_LIKE = ("zeros", "ones", "full", "rand", "randn", "randint")  # the operand gives only a shape
_RESULT_ONLY = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "copy")
_SIZE_RULES = {
    **dict.fromkeys(_NO_BYTES, SizeRule.NO_BYTES),
    **dict.fromkeys(_RESULT_ONLY, SizeRule.RESULT_ONLY),
    **dict.fromkeys(("new_empty", "new_empty_strided"), SizeRule.NO_BYTES),
    **dict.fromkeys((f"{name}_like" for name in _LIKE), SizeRule.RESULT_ONLY),
    **dict.fromkeys((f"new_{name}" for name in _LIKE), SizeRule.RESULT_ONLY),
    **dict.fromkeys(("embedding", "gather", "index_select", "take_along_dim"), SizeRule.GATHER),
    **dict.fromkeys(("nll_loss", "nll_loss_forward", "nll_loss_nd"), SizeRule.ALL_BUT_FIRST),
    **dict.fromkeys(
        ("getitem", "setitem", "take", "take_along_axis", "put"), SizeRule.ALL_BUT_FIRST
    ),
    **dict.fromkeys(("copyto", "fill", "zero"), SizeRule.FIRST_ONLY),
}


def size_rule(name: str) -> SizeRule:
    return _SIZE_RULES.get(name, SizeRule.ALL_ARRAYS)
