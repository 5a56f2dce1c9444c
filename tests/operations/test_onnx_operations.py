import numpy as np
import pytest

import flopline

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
FEED = {"x": np.ones((8, 32), "float32")}


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, kind = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [
        make.make_node("MatMul", ["x", "w"], ["p"]),
        make.make_node("Erf", ["p"], ["y"], 'a"b'),
    ]
    ends = [[make.make_tensor_value_info(name, kind, [None, None])] for name in "xy"]
    weights = onnx.numpy_helper.from_array(np.ones((32, 16), "float32"), "w")
    graph = make.make_graph(nodes, "graph", *ends, [weights])
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9)
    return lambda *options: onnxruntime.InferenceSession(model.SerializeToString(), *options)


def test_a_run_is_divided_among_its_operators(session, rows, here, tmp_path):
    options = onnxruntime.SessionOptions()
    with flopline.ops() as block:
        kept = session(options)
        first, _ = here(), [kept.run(None, FEED) for _ in range(3)]
        with pytest.raises(Exception, match="dimension"):
            kept.run(None, {"x": np.ones((8, 5), "float32")})
        second, _ = here(), session().run(None, FEED)  # which is freed before the block ends
    found = rows(block).where(library="onnxruntime")
    assert found.calls(line=first) == {"MatMul": 3, "Erf": 3}
    assert found.calls(line=second) == {"MatMul": 1, "Erf": 1}
    assert found.one(name="MatMul", line=first)["formula_flops"] == 3 * 2 * 8 * 32 * 16
    erf = found.one(name="Erf", line=second)
    assert (erf["shapes"], erf["bytes"]) == (["float32[8,16]"], 2 * 8 * 16 * 4)
    assert not options.enable_profiling and not list(tmp_path.iterdir())


def test_sessions_that_cannot_be_divided_show_as_runs(session, rows, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    earlier = session()
    with flopline.ops() as block:
        own = session(options)
        earlier.run(None, FEED), own.run(None, FEED)
    assert rows(block).calls(library="onnxruntime") == {"run": 2}
    assert "MatMul" in (tmp_path / own.end_profiling()).read_text()


def test_the_profiler_is_ended_before_it_fills_memory(session, rows, monkeypatch):
    monkeypatch.setattr("flopline.libraries.adapters.onnx_runtime._LEAST_NANOSECONDS", 0)
    with flopline.ops() as block:
        model = session()
        for _ in range(25):
            model.run(None, FEED)
        assert model.end_profiling() == ""
    assert rows(block).calls(library="onnxruntime") == {"MatMul": 20, "Erf": 20, "run": 5}
