import time

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def run_for_a_while(node, weights, x):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape)] for name in "xy"]
    graph = helper.make_graph([node], "graph", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        session.run(None, {"x": x})


x = np.ones((512, 512), "float32")
run_for_a_while(helper.make_node("MatMul", ["x", "w"], ["y"]), [numpy_helper.from_array(x, "w")], x)
run_for_a_while(helper.make_node("Erf", ["x"], ["y"]), [], x)
