"""The FLOPs of matrix products, convolutions and attention, from their shapes.

These are the textbook numbers: a multiplication and an addition for each term of each sum. A
library may execute more, by padding, or fewer, as Winograd's convolution does.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from flopline.profile.operations import PRECISIONS, Precision

Shape = Sequence[int]


class Formula(NamedTuple):
    flops: int  # of one call
    precision: Precision | None  # of the multiplications; None if mixed, or one with no ceiling


def formula_for(terms: int, dtype: object, *, tf32: bool = False) -> Formula | None:
    """For that many multiply-adds in `dtype`. `tf32` says whether float32 may be rounded to it."""
    name = str(dtype).removeprefix("torch.")
    if not name.startswith(("float", "bfloat", "complex")):
        return None
    precision = PRECISIONS.get(name)
    flops = terms * (8 if name.startswith("complex") else 2)
    return Formula(flops, "tf32" if tf32 and precision == "f32" else precision)


def product_terms(left: Shape, result: Shape) -> int:
    """Each element of the result sums over the last axis of the left operand."""
    return prod(result) * (left[-1] if left else 1)


def convolution_terms(source: Shape, weight: Shape, result: Shape, transposed: bool) -> int:
    """One filter, `weight[0]`, goes into each output, or if transposed comes from each input."""
    return prod(source if transposed else result) * prod(weight[1:])


def attention_terms(query: Shape, value: Shape, causal: bool, backward: bool) -> int:
    """Shapes end in (positions, features). The softmax is left out.

    The forward pass has a product with the keys and one with the values. The backward pass repeats
    the first, and has two more for each.
    """
    queries, keys = query[-2], value[-2]
    pairs = queries * keys
    if causal:  # query i sees keys 0 to i
        triangle = min(queries, keys)
        pairs = triangle * (triangle + 1) // 2 + (queries - triangle) * keys
    features = 3 * query[-1] + 2 * value[-1] if backward else query[-1] + value[-1]
    return prod(query[:-2]) * pairs * features
