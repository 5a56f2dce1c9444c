import pickle
import threading

import pytest

import flopline
from flopline.libraries.adapters.pytorch import TorchHooks
from flopline.libraries.adapters.pytorch_operators import TorchRecipe, formula_of
from flopline.libraries.hooks import Reporter

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def train(device="cpu"):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(8, 1)]
    model = torch.nn.Sequential(*layers).to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(3):
        optimiser.zero_grad()
        loss = model(torch.randn(4, 8, device=device)).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses, torch.get_rng_state().tolist()


def test_counts_equal_arithmetic(stencil, rows):
    field = torch.linspace(0, 1, 50)
    expected = stencil(field.clone(), torch.minimum, 7)
    with flopline.ops() as block:
        stencil(field, torch.minimum, 7)
    assert rows(block).calls() == stencil.calls(7)
    assert torch.equal(field, expected)
    assert torch._C._len_torch_dispatch_stack() == 0


def test_one_index_expression_is_one_call(rows):
    grid = torch.ones(4, 4)
    with flopline.ops() as block:
        grid[1:, :-1][0, None]
    assert rows(block).calls() == {"getitem": 2}
    assert [row["bytes"] for row in rows(block)] == [0, 0]


def test_the_backward_pass_and_reads_have_their_lines(rows, here):
    weights = torch.ones(4, 4, requires_grad=True)
    loss = (weights @ weights).sum()
    with flopline.ops() as block:
        _, backward = loss.backward(), here()
        _, read = loss.item(), here()
    assert rows(block).calls(line=backward)["matmul"] == 2
    assert rows(block).calls(line=read) == {"to_host": 1}


def test_new_threads_and_inference_mode_are_seen(rows):
    def work():
        with torch.inference_mode():
            (torch.ones(2, 2) @ torch.ones(2, 2)).sum().item()

    with flopline.ops() as block:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert rows(block).calls() == {"ones": 2, "matmul": 1, "sum": 1, "to_host": 1}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_still_works_and_is_one_kernel(rows):
    def affine(x):
        return x[1:] * 2 + 1

    x = torch.arange(3.0)
    with flopline.ops() as block:
        traced = torch.jit.trace(affine, x)
        results = [traced(x).tolist() for _ in range(3)]
    assert results == [[3, 5]] * 3
    assert max(row["calls"] for row in rows(block).where(name="affine")) == 3


def test_an_error_keeps_its_traceback():
    with flopline.ops(), pytest.raises(RuntimeError, match="must match") as raised:
        torch.ones(2) + torch.ones(3)
    assert len(raised.traceback) == 1


def test_replay_changes_neither_data_nor_random_state(rows):
    expected = train()
    with flopline.ops(replay="cpu", replay_seconds=250) as block:
        assert train() == expected
    products = rows(block).where(name="matmul")
    assert products and all(row["cpu_seconds"] > 0 for row in products)
    assert {row["not_replayed"] for row in rows(block)} == {None}
    assert block.profile.summary()["findings"] == []


def test_compile_still_compiles_and_its_time_is_apart(rows, here):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    function = torch.compile(lambda x: x[1:].sin() + 1, backend=backend, dynamic=False)
    inputs = [torch.ones(size) for size in range(2, 8)]
    with flopline.ops() as block:
        for x in inputs:
            _, line = function(x), here()
    assert len(graphs) == 6
    assert rows(block).calls() == {"getitem": 6, "sin": 6, "add": 6}
    [finding] = block.profile.summary()["findings"]
    assert (finding["id"], finding["line"]) == ("recompiling", line)
    assert finding["evidence"]["compilations"] == 6


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("expression", "size"),
    [
        ("wide.contiguous()", 4800),  # a copy counts once
        ("wide.reshape(-1)", 4800),
        ("wide.flatten()", 4800),
        ("tall[[0, 1, 1]]", 3 * 120),
        ("tall[numpy.arange(3)]", 3 * 120),
        ("functional.embedding(ids, tall)", 16 + 2 * 2 * 120),
        ("tall.index_select(0, ids)", 16 + 2 * 2 * 120),
        ("tall.index_add_(0, ids, two)", 16 + 2 * 2 * 120),
        ("torch.zeros_like(tall)", 4800),
        ("tall.add_(1)", 2 * 4800),
        ("tall[:2] = 0", 2 * 120),
        ("sparse.neg()", 2 * 40 * (4 + 2 * 8)),
        ("tall.contiguous()", 0),
        ("tall.reshape(-1)", 0),
        ("tall.to(torch.float32)", 0),
        ("tall.split(10)", 0),
        ("tall.unsqueeze_(0)", 0),
        ("functional.dropout(tall, training=False)", 0),
        ("functional.dropout(tall, training=False, inplace=True)", 0),
    ],
)
def test_bytes_are_of_what_is_touched(expression, size, mode, rows):
    names = {"torch": torch, "numpy": pytest.importorskip("numpy"), "functional": functional}
    names |= {"tall": torch.ones(40, 30), "wide": torch.ones(40, 30).t(), "two": torch.ones(2, 30)}
    names |= {"ids": torch.tensor([3, 5]), "sparse": torch.eye(40).to_sparse()}
    with mode(), flopline.ops() as block:
        exec(expression, names)
    moved = sum(row["bytes"] for row in rows(block).where(library="torch"))
    assert moved == size


def test_any_accelerator_is_a_device():
    hooks = TorchHooks(torch, Reporter())
    devices = ["cpu", "xpu:1", "mps", "cuda:2"]
    assert list(map(hooks._label, devices)) == ["cpu", "xpu:1", "mps:0", "cuda:2"]


def formula_flops(rows, block):
    return sum(row["formula_flops"] or 0 for row in rows(block))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: torch.nn.Linear(6, 5), (2, 3, 6)),
        (lambda: torch.nn.Conv1d(4, 6, 3, dilation=2), (2, 4, 11)),
        (lambda: torch.nn.Conv2d(4, 6, 3, stride=2, padding=1), (2, 4, 9, 8)),
        (lambda: torch.nn.ConvTranspose2d(4, 6, 3, stride=2), (2, 4, 5, 5)),
    ],
)
def test_formulas_equal_pytorchs_own_counter(layer, shape, rows):
    from torch.utils.flop_counter import FlopCounterMode

    layer, x = layer(), torch.ones(shape, requires_grad=True)
    with FlopCounterMode(display=False) as forward:
        layer(x)
    with FlopCounterMode(display=False) as both:
        layer(x).sum().backward()
    with flopline.ops() as block:
        layer(x).sum().backward()
    assert formula_flops(rows, block) == both.get_total_flops() > 0
    with torch.inference_mode(), flopline.ops() as block:
        layer(x)
    assert formula_flops(rows, block) == forward.get_total_flops()


@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (3, 7), (7, 3)])
@pytest.mark.parametrize("causal", [False, True])
def test_attention_has_two_products_for_each_visible_pair(queries, keys, causal, rows):
    visible = torch.ones(queries, keys)
    pairs = int((visible.tril() if causal else visible).sum())
    query, key = torch.ones(2, 3, queries, 8), torch.ones(2, 3, keys, 8)
    with flopline.ops() as block:
        functional.scaled_dot_product_attention(query, key, key, is_causal=causal)
    assert formula_flops(rows, block) == 2 * 3 * pairs * 2 * (2 * 8)


def test_fused_layers_of_inference_have_the_flops_of_their_parts(rows):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 12, batch_first=True).eval()
    x, tokens = torch.rand(3, 5, 8), 3 * 5
    attention = 2 * tokens * (4 * 8 * 8 + 2 * 5 * 8)  # four projections, the scores and the sum
    with torch.no_grad(), flopline.ops() as block:
        layer(x), layer.self_attn(x, x, x)
    assert {row["name"]: row["formula_flops"] for row in rows(block) if row["formula_flops"]} == {
        "transformer_encoder_layer_fwd": attention + 2 * tokens * 2 * 8 * 12,
        "native_multi_head_attention": attention,
    }


def test_a_sum_of_batched_products_counts_each_of_them(rows):
    total, left, right = torch.ones(2, 4), torch.ones(5, 2, 3), torch.ones(5, 3, 4)
    with flopline.ops() as block:
        torch.addbmm(total, left, right)
    assert formula_flops(rows, block) == 5 * 2 * (2 * 3 * 4)


def replayed(operator, **given):
    """The result of replaying a CUDA-only operator on the CPU."""
    saved = pickle.dumps(TorchRecipe(f"aten.{operator}.default", (), given))
    return pickle.loads(saved).prepare()()()


@pytest.mark.parametrize("kind", ["flash", "efficient", "cudnn"])
def test_fused_attention_is_replayed_with_the_same_result(kind):
    query, key, value = (torch.rand(1, 2, 5, 4, requires_grad=True) for _ in range(3))
    scores = (query @ key.mT / 2).masked_fill(torch.ones(5, 5).triu(1).bool(), -torch.inf)
    expected = scores.softmax(-1) @ value
    given = {"query": query.detach(), "key": key.detach(), "value": value.detach()}
    name = f"_scaled_dot_product_{kind}_attention"
    torch.testing.assert_close(replayed(name, is_causal=True, **given), expected)
    given["philox_seed"] = torch.zeros(2, dtype=torch.uint64)
    gradients = torch.autograd.grad(expected.sum(), (query, key, value))
    torch.testing.assert_close(replayed(f"{name}_backward", is_causal=True, **given), gradients)


def test_cudnn_layers_are_replayed_with_the_same_result():
    x, lstm, zeros = torch.rand(5, 3, 4), torch.nn.LSTM(4, 6, 2), torch.zeros(2, 3, 6)
    given = {"input": x, "weight": [each.detach() for each in lstm.parameters()], "mode": 2}
    given |= {"hx": zeros, "cx": zeros, "num_layers": 2, "dropout": 0.0, "train": True}
    given |= {"bidirectional": False, "batch_first": False, "batch_sizes": []}
    torch.testing.assert_close(replayed("_cudnn_rnn", **given), lstm(x)[0])
    assert len(replayed("_cudnn_rnn_backward", **given)) == 1 + 8
    given = {"input": x, "weight": torch.ones(3), "running_mean": None, "running_var": None}
    normal = replayed("cudnn_batch_norm", bias=None, epsilon=1e-5, **given)
    torch.testing.assert_close(normal, torch.nn.BatchNorm1d(3)(x))
    assert replayed("cudnn_batch_norm_backward", epsilon=1e-5, **given)[2].tolist() == [20] * 3


def test_the_programs_own_profiler_works_and_brings_no_word_of_gpus():
    x = torch.ones(4, 4)
    with flopline.ops() as block, torch.autograd.profiler.profile() as profiler:
        x @ x
    assert "aten::mm" in [event.name for event in profiler.function_events]
    assert "GPU" not in repr(block)


def test_formulas_of_operators_that_only_cuda_has():
    aten, query = torch.ops.aten, torch.empty(2, 4, 16, 8, dtype=torch.half)
    forward = formula_of(aten._scaled_dot_product_flash_attention.default, [query] * 3, {}, None)
    assert forward == (2 * 4 * 16 * 16 * 2 * (2 * 8), "f16")
    backward = aten._scaled_dot_product_cudnn_attention_backward.default
    assert formula_of(backward, [query] * 4, {}, None).flops == 2.5 * forward.flops
    weights = list(torch.nn.GRU(4, 6).parameters())
    rnn = formula_of(aten._cudnn_rnn.default, (torch.empty(5, 3, 4), weights), {}, None)
    assert rnn.flops == 5 * 3 * 2 * 3 * 6 * (4 + 6)
