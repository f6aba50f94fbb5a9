"""Stores a float model's kernels in FP16, which halves its file. It still computes in FP32."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_perception.inference.graphs.editing import replace_items

_STORED = ".fp16"


def halve_kernels(graph: onnx.GraphProto) -> None:
    """Adds a cast before each kernel, which every backend folds away as it loads the file."""
    for tensor in graph.initializer:
        if tensor.name.endswith(".kernel"):
            stored, values = f"{tensor.name}{_STORED}", numpy_helper.to_array(tensor)
            cast = helper.make_node("Cast", [stored], [tensor.name], to=TensorProto.FLOAT)
            graph.node.insert(0, cast)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored))


def with_whole_kernels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Undoes `halve_kernels`, in place."""
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.name.endswith(f".kernel{_STORED}"):
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name.removesuffix(_STORED)))
    constants = {tensor.name for tensor in graph.initializer}
    replace_items(graph.node, [node for node in graph.node if node.output[0] not in constants])
    return model
