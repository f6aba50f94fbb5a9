"""Converts a graph between FP32 and FP16."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from edge_perception.inference.graphs.editing import WEIGHTED, NodeBuilder, subgraphs

_MAX_FP16 = float(np.finfo(np.float16).max)
# The first two overflow in a layer norm made of separate nodes. The others have no FP16 form.
_FP32_ONLY = ("Pow", "ReduceMean", "NonMaxSuppression", "Range", "If", "Loop", "Scan")


def to_fp16(model: onnx.ModelProto) -> None:
    """Converts the layers, and what lies between them. The inputs and outputs keep their types.

    Arithmetic on the picture's size stays FP32, as TensorRT demands and ONNX Runtime's converter
    doesn't know. So does the decoding of boxes, which would lose whole pixels.
    """
    graph, new = model.graph, NodeBuilder("fp16/")
    types, body = _tensor_types(model), _between_layers(graph)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    halves: dict[str, str] = {}

    def half(name: str) -> str:
        if name in constants and name not in halves:
            values = numpy_helper.to_array(constants[name]).clip(-_MAX_FP16, _MAX_FP16)
            halves[name] = new.constant(values, np.float16)
        elif name not in halves:
            halves[name] = new.op("Cast", name, to=TensorProto.FLOAT16)
        return halves[name]

    for node in graph.node:
        if not _suits_fp16(node, types, body):
            new.keep(node)
            continue
        for index, name in enumerate(node.input[: 1 if node.op_type == "Resize" else None]):
            if types.get(name) == TensorProto.FLOAT:
                node.input[index] = half(name)
        for attribute in node.attribute:
            if (attribute.name, attribute.i) == ("to", TensorProto.FLOAT):
                attribute.i = TensorProto.FLOAT16
        floats = [name for name in node.output if types.get(name) == TensorProto.FLOAT]
        halves |= {name: f"fp16/of/{name}" for name in floats}
        node.output[:] = [halves.get(name, name) for name in node.output]
        new.keep(node)
        for name in floats:  # for whatever still wants FP32; dropped if nothing does
            new.op("Cast", halves[name], name=name, to=TensorProto.FLOAT)
    del graph.value_info[:]
    new.replace_nodes_of(graph)


def fp32_results(model: onnx.ModelProto) -> dict[str, bool]:
    """For each tensor that isn't constant, whether `to_fp16` leaves its node as it is."""
    types, body = _tensor_types(model), _between_layers(model.graph)
    varying, results = {port.name for port in model.graph.input}, dict[str, bool]()
    for node in model.graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
            results |= dict.fromkeys(node.output, not _suits_fp16(node, types, body))
    return results


def _tensor_types(model: onnx.ModelProto) -> dict[str, int]:
    typed = onnx.shape_inference.infer_shapes(model).graph
    ports = (*typed.input, *typed.output, *typed.value_info)
    types = {port.name: port.type.tensor_type.elem_type for port in ports}
    return types | {tensor.name: tensor.data_type for tensor in model.graph.initializer}


def _suits_fp16(node: onnx.NodeProto, types: dict[str, int], body: set[str]) -> bool:
    types_known = all(types.get(name) for name in (*node.input, *node.output) if name)
    has_fp16_form = node.op_type not in _FP32_ONLY and not node.domain
    return types_known and has_fp16_form and not body.isdisjoint(node.output)


def _between_layers(graph: onnx.GraphProto) -> set[str]:
    """The tensors that depend on the input's values, and that a layer makes or depends on."""
    from_input = {port.name for port in graph.input}
    to_layer: set[str] = set()
    for node in graph.node:
        if from_input.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            from_input.update(node.output)
    for node in reversed(graph.node):
        if node.op_type in WEIGHTED or to_layer.intersection(node.output):
            to_layer.update(node.input, node.output)
    return from_input & to_layer


def to_fp32(model: onnx.ModelProto) -> None:
    """Converts all FP16 to FP32, since CPUs are slow in FP16 or lack it."""
    top = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    inner = [graph for node in top for graph in subgraphs(node)]
    for graph in (model.graph, *inner):
        for tensor in graph.initializer:
            _widen(tensor)
        for port in (*graph.input, *graph.output, *graph.value_info):
            if port.type.tensor_type.elem_type == TensorProto.FLOAT16:
                port.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in (*top, *(node for graph in inner for node in graph.node)):
        for attribute in node.attribute:
            if attribute.HasField("t"):
                _widen(attribute.t)
            elif attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT


def _widen(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT16:
        values = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
