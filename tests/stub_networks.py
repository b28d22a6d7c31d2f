"""Small ONNX networks with the interfaces of the real ones, and far lower accuracy."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_network(path, input_shape, output_shape, nodes, **weights):
    graph = helper.make_graph(
        [
            helper.make_node(op, inputs, [output], **options)
            for op, inputs, output, options in nodes
        ],
        "stub",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, output_shape)],
        [numpy_helper.from_array(np.float32(values), name) for name, values in weights.items()],
    )
    path.parent.mkdir(exist_ok=True)
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def write_speaker_network(path, scale=1.0, offset=0.0):
    """It outputs the mean absolute difference between adjacent bands."""
    nodes = [
        ("MatMul", ["x", "slopes"], "a", {}),
        ("Abs", ["a"], "b", {}),
        ("ReduceMean", ["b"], "c", {"axes": [1], "keepdims": 0}),
        ("Gemm", ["c", "weight", "bias"], "y", {}),
    ]
    weights = {"slopes": np.diff(np.eye(80)), "weight": scale * np.eye(79)}
    return write_network(path, [1, "T", 80], [1, 79], nodes, bias=np.full(79, offset), **weights)


def write_face_network(path):
    """It outputs a thumbnail with its mean subtracted."""
    nodes = [
        ("AveragePool", ["x"], "a", {"kernel_shape": [14, 14], "strides": [14, 14]}),
        ("Flatten", ["a"], "b", {}),
        ("Gemm", ["b", "weight", "bias"], "y", {}),
    ]
    weights = {"weight": np.eye(192) - 1 / 192, "bias": np.zeros(192)}
    return write_network(path, [1, 3, 112, 112], [1, 192], nodes, **weights)
