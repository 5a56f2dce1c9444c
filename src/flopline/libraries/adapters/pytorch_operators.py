"""For the PyTorch adapter: the FLOPs of its operators, and how to replay them on the CPU."""

import io
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from flopline.libraries.formulas import (
    Formula,
    attention_terms,
    convolution_terms,
    formula_for,
    product_terms,
)
from flopline.libraries.recipes import Recipe, Run

Arguments = dict[str, Any]  # by their names in the operator's schema

# For each kind of matrix product, the position of its left operand.
_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "matmul", "linear"), 0),
    **dict.fromkeys(("scaled_mm", "scaled_mm_v2"), 0),
    **dict.fromkeys(("addmm", "addmv", "addbmm", "baddbmm", "addmm_activation"), 1),
}
_CONVOLUTIONS = ("convolution", "conv1d", "conv2d", "conv3d", "conv_transpose")
# What `MultiheadAttention` and `TransformerEncoderLayer` become when they only infer.
_FUSED_LAYERS = ("native_multi_head_attention", "transformer_encoder_layer_fwd")
_RNN_MODES = ("rnn_relu", "rnn_tanh", "lstm", "gru")  # in cuDNN's order


def short_name(operation: Any) -> str:
    """As "add" for aten.add_.Tensor."""
    return str(operation.__name__).partition(".")[0].strip("_")


def named(operation: Any, args: Any, kwargs: Arguments) -> Arguments:
    names = (argument.name for argument in operation._schema.arguments)
    return dict(zip(names, args, strict=False)) | kwargs


def _is_attention(name: str) -> bool:
    return name.startswith("scaled_dot_product")


def formula_of(operation: Any, args: Any, kwargs: Arguments, result: Any) -> Formula | None:
    name = short_name(operation)
    is_backward, kind = "_backward" in name, "matmul"
    if name in _PRODUCTS:
        first, right = args[_PRODUCTS[name] :][:2]
        if not (is_dense(first) and is_dense(right)):
            return None
        terms = product_terms(first.shape, result.shape) * (len(first) if name == "addbmm" else 1)
    elif name in _FUSED_LAYERS:
        given, first = named(operation, args, kwargs), args[0]
        if not is_dense(first):
            return None
        terms = _fused_layer_terms(first, given)
    elif name.startswith(_CONVOLUTIONS) and "double_backward" not in name:
        given, kind = named(operation, args, kwargs), "conv"
        first, transposed = given["input"], given.get("transposed", "transpose" in name)
        output = given.get("grad_output", result)
        terms = convolution_terms(first.shape, given["weight"].shape, output.shape, transposed)
        if is_backward:  # one more for the input's gradient and one for the weight's, if wanted
            terms *= sum(given["output_mask"][:2])
    elif _is_attention(name):
        given = named(operation, args, kwargs)
        first, causal = given["query"], given.get("is_causal", False)
        if not is_dense(first):
            return None
        terms = attention_terms(first.shape, given["value"].shape, causal, is_backward)
    elif name in ("cudnn_rnn", "cudnn_rnn_backward"):
        first, kind = args[0], "rnn"
        weights = sum(each.numel() for each in args[1] if each.ndim == 2)
        terms = prod(first.shape[:-1]) * weights * (2 if is_backward else 1)
    else:
        return None
    # Fused attention in float32 uses the matrix units whatever the settings say.
    tf32 = first.is_cuda and (_is_attention(name) or _allows_tf32(kind))
    return formula_for(terms, first.dtype, tf32=tf32)


def _fused_layer_terms(source: Any, given: Arguments) -> int:
    """Queries, keys and values all have the shape of `source`."""
    names = ("qkv_weight", "proj_weight", "ffn_weight_1", "ffn_weight_2")
    weights: int = sum(given[name].numel() for name in names if name in given)
    attention = attention_terms(source.shape, source.shape, causal=False, backward=False)
    return prod(source.shape[:-1]) * weights + attention


def is_dense(tensor: Any) -> bool:
    import torch

    return bool(tensor.layout == torch.strided and not tensor.is_nested)


def _allows_tf32(kind: str) -> bool:
    from torch import backends

    flags = (
        backends.cuda.matmul if kind == "matmul" else getattr(backends.cudnn, kind, backends.cudnn)
    )
    # PyTorch 2.9 brought the first setting, and reading the second then fails if both were set.
    return bool(
        flags.fp32_precision == "tf32" if hasattr(flags, "fp32_precision") else flags.allow_tf32
    )


@dataclass(frozen=True)
class Constant:
    """Such as torch.contiguous_format, which pickle would look for in the program's modules."""

    name: str


@dataclass
class TorchRecipe(Recipe):
    operation: str  # as in "aten.add.Tensor"; or "getitem" or "setitem"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    through = "torch"

    def __getstate__(self) -> bytes:
        """Plain pickle cannot load the newer dtypes, such as the uint64 of attention's seeds."""
        import torch

        saved = io.BytesIO()
        torch.save(vars(self), saved)
        return saved.getvalue()

    def __setstate__(self, saved: bytes) -> None:
        import torch

        vars(self).update(torch.load(io.BytesIO(saved), weights_only=False))

    def prepare(self) -> Callable[[], Run]:
        import torch
        from torch.utils._pytree import tree_map_only

        inputs, keywords = tree_map_only(
            Constant, lambda each: getattr(torch, each.name), (self.args, self.kwargs)
        )
        if "." in self.operation:
            overload = operator.attrgetter(self.operation)(torch.ops)
            if run := _cpu_form(overload, inputs, keywords):
                return lambda: run
            function, changes_inputs = overload._op, overload._schema.is_mutable
        else:
            function, changes_inputs = getattr(operator, self.operation), False

        def ready() -> Run:
            args = tree_map_only(torch.Tensor, torch.clone, inputs) if changes_inputs else inputs
            return partial(function, *args, **keywords)

        return ready


def _attention(given: Arguments) -> tuple[Run, list[Any]]:
    import torch

    inputs = query, key, _ = [given[name] for name in ("query", "key", "value")]
    run = partial(
        torch.nn.functional.scaled_dot_product_attention,
        *inputs,
        attn_mask=given.get("attn_bias"),
        dropout_p=given.get("dropout_p", 0.0),
        is_causal=given.get("is_causal", False),
        scale=given.get("scale"),
        enable_gqa=query.shape[-3] != key.shape[-3],
    )
    return run, inputs


def _batch_norm(given: Arguments) -> tuple[Run, list[Any]]:
    import torch

    bias = given.get("bias", given["weight"].clone())  # the backward pass is not given it
    inputs = [given["input"], given["weight"], bias]
    statistics = given["running_mean"], given["running_var"]
    settings = given.get("training", True), given.get("exponential_average_factor", 0.1)
    return lambda: torch.native_batch_norm(*inputs, *statistics, *settings, given["epsilon"])[
        0
    ], inputs


def _rnn(given: Arguments) -> tuple[Run, list[Any]]:
    import torch

    mode, weights, data = _RNN_MODES[given["mode"]], given["weight"], given["input"]
    state = (given["hx"], given["cx"]) if mode == "lstm" else given["hx"]
    has_biases = any(each.ndim == 1 for each in weights)
    names = ("num_layers", "dropout", "train", "bidirectional")
    common = (state, weights, has_biases, *(given[name] for name in names))
    if given["batch_sizes"]:  # a packed sequence
        args = (data, torch.tensor(given["batch_sizes"]), *common)
    else:
        args = (data, *common, given["batch_first"])
    return lambda: getattr(torch, mode)(*args)[0], [data, *weights]


# Operators that exist only for CUDA. Each function gives the same forward pass on the CPU, and the
# inputs that the backward pass differentiates by.
_CPU_FORMS = {
    "scaled_dot_product_cudnn_attention": _attention,
    "scaled_dot_product_efficient_attention": _attention,
    "scaled_dot_product_flash_attention": _attention,
    "cudnn_batch_norm": _batch_norm,
    "cudnn_rnn": _rnn,
}


def _cpu_form(operation: Any, args: Any, kwargs: Arguments) -> Run | None:
    import torch

    name = short_name(operation)
    form = _CPU_FORMS.get(name.removesuffix("_backward"))
    if form is None:
        return None
    forward, inputs = form(named(operation, args, kwargs))
    if name in _CPU_FORMS:
        return forward
    for tensor in inputs:
        tensor.requires_grad_()
    output = forward()
    return partial(torch.autograd.grad, output, inputs, torch.ones_like(output), retain_graph=True)
