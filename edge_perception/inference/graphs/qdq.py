"""Makes convolutions INT8, by putting QuantizeLinear and DequantizeLinear around them.

A layer is a convolution, and goes by the name of its output. There are two variants:

- `int8` is symmetric with a float bias, the only form that TensorRT builds. Every backend runs it.
- `uint8` also rounds each layer's output, without which ONNX Runtime computes in float.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_perception.inference.graphs.editing import WEIGHTED, NodeBuilder

VARIANTS = ("int8", "uint8")
MIN_OPSET = 13  # the first that can quantise each channel
Ranges = Mapping[str, Sequence[float]]  # each activation's lowest and highest value
# Seven bits for CPUs: without VNNI, x86 adds pairs of products in 16 bits, which would overflow.
_WEIGHT_LEVELS = {"int8": 127, "uint8": 63}
_MAX_SAFE_WEIGHT = 64  # the largest weight that can't overflow
_MIN_SCALE = 1e-6  # keeps a dead channel's bias within 32 bits
_INT32_LIMIT = 2**31 - 1
_VECTOR_BYTES = 32  # of AVX2


def layers_of(model: onnx.ModelProto) -> list[str]:
    """The convolutions to quantise: all but the last, whose errors go straight into the boxes."""
    constants = {tensor.name for tensor in model.graph.initializer}
    feeding: set[str] = set()
    layers = []
    for node in reversed(model.graph.node):
        is_layer = node.op_type == "Conv" and constants.issuperset(filter(None, node.input[1:]))
        feeds = bool(feeding.intersection(node.output))
        # A softmax over bins, with the convolution after it, only decodes a box's sides.
        if node.op_type in WEIGHTED or (feeds and node.op_type != "Softmax"):
            feeding.update(node.input)
        if is_layer and feeds:
            layers.append(node.output[0])
    return layers[::-1]


def probe_ranges(model: onnx.ModelProto) -> tuple[bytes, dict[str, tuple[str, str]]]:
    """Adds outputs for each quantisable activation's extremes. Returns the model and the names."""
    probed, new = onnx.ModelProto(), NodeBuilder("range/")
    probed.CopyFrom(model)
    layers = set(layers_of(model))
    ports = {
        name: (new.op("ReduceMin", name, keepdims=0), new.op("ReduceMax", name, keepdims=0))
        for name in sorted(_inputs(model, layers) | _outputs(model, layers))
    }
    probed.graph.node.extend(new.nodes)
    for name in (name for pair in ports.values() for name in pair):
        probed.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, []))
    return probed.SerializeToString(), ports


def quantise(
    model: onnx.ModelProto, ranges: Ranges, layers: Collection[str], variant: str
) -> onnx.ModelProto:
    result, new = onnx.ModelProto(), QdqBuilder("qdq/", ranges, variant)
    result.CopyFrom(model)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    wanted = _inputs(model, layers) | (set() if new.signed else _outputs(model, layers))
    for node in result.graph.node:
        is_layer, sources = node.output[0] in layers, list(node.input)
        if is_layer or node.op_type == "Add" or not new.signed:
            node.input[:] = [new.activation(name) if name in wanted else name for name in sources]
        if is_layer:
            weights = [numpy_helper.to_array(constants[name]) for name in sources[1:] if name]
            for index, name in enumerate(new.weights(sources[0], *weights), start=1):
                node.input[index] = name
        new.keep(node)
    new.replace_nodes_of(result.graph)
    return result


def shift_to_unsigned(model: onnx.ModelProto) -> bool:
    """Stores signed activations as unsigned ones of the same value. False if there are none."""
    graph, new = model.graph, NodeBuilder("unsigned/")
    constants, readers = _constants(model), _readers(model)
    for node in graph.node:
        if node.op_type != "QuantizeLinear" or len(node.input) < 3 or node.input[0] in constants:
            continue
        zero, dequantisers = constants.get(node.input[2]), readers[node.output[0]]
        pairs = dequantisers and all(n.op_type == "DequantizeLinear" for n in dequantisers)
        if pairs and zero and zero.data_type == TensorProto.INT8:
            shifted = new.constant(numpy_helper.to_array(zero).astype(int) + 128, np.uint8)
            for paired in (node, *dequantisers):
                paired.input[2:] = [shifted]
    graph.initializer.extend(new.constants)
    return bool(new.constants)


def narrow_weights(model: onnx.ModelProto) -> bool:
    """Rounds symmetric 8-bit weights to seven bits. False if none has more."""
    graph, new, constants = model.graph, NodeBuilder("narrow/"), _constants(model)
    weights = {node.input[1] for node in graph.node if node.op_type in WEIGHTED}
    rounding = {node.output[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    for node in graph.node:
        if node.op_type != "DequantizeLinear" or node.output[0] not in weights:
            continue
        # Some exporters store float weights, and round them in the graph.
        names = rounding.get(node.input[0], node).input
        if not all(name in constants for name in filter(None, names)):
            continue
        steps, scale, *zero = (numpy_helper.to_array(constants[name]) for name in names if name)
        if (zero or [steps])[0].dtype != np.int8 or np.any(zero) or scale.ndim > 1:
            continue
        if steps.dtype != np.int8:
            axis = next((a.i for a in node.attribute if a.name == "axis"), 1)
            per_step = scale.reshape(-1, *[1] * (steps.ndim - 1 - axis % steps.ndim))
            steps = np.round(steps / per_step).clip(-128, 127)
        if (excess := np.abs(steps.astype(int)).max() / _MAX_SAFE_WEIGHT) > 1:
            node.input[0] = new.constant(np.round(steps / excess), np.int8)
            node.input[1] = new.constant(scale * excess, scale.dtype)
    if new.constants:
        new.keep(*graph.node)
        new.replace_nodes_of(graph)
    return bool(new.constants)


def expand_input_dequantise(model: onnx.ModelProto) -> bool:
    """Replaces a transposed input's DequantizeLinear by arithmetic. False if there is none."""
    graph, new = model.graph, NodeBuilder("picture/")
    inputs = {port.name for port in graph.input}
    scalars = {tensor.name: tensor for tensor in graph.initializer if not tensor.dims}
    transposes = (node for node in graph.node if node.op_type == "Transpose")
    transposed = {node.output[0] for node in transposes if node.input[0] in inputs}
    for node in graph.node:
        x, scale, zero = [*node.input, "", "", ""][:3]
        if node.op_type == "DequantizeLinear" and x in transposed and zero in scalars:
            x = new.op("Cast", x, to=TensorProto.FLOAT)
            zero = new.constant(numpy_helper.to_array(scalars[zero]))
            new.op("Mul", new.op("Sub", x, zero), scale, name=node.output[0])
        else:
            new.keep(node)
    if changed := len(new.nodes) > len(graph.node):
        new.replace_nodes_of(graph)
    return changed


def replace_identity_pools(model: onnx.ModelProto) -> bool:
    """Turns each quantised 1x1 MaxPool, which only copies, into a depthwise Conv that does so.

    Only a pool whose channels don't fill whole vectors is replaced. False if there is none.
    """
    graph, new = model.graph, NodeBuilder("copy/")
    dequantised = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    pools = {n.output[0] for n in graph.node if _is_identity_pool(n) and n.input[0] in dequantised}
    tensors = onnx.shape_inference.infer_shapes(model).graph.value_info if pools else ()
    shapes = {each.name: each.type.tensor_type.shape.dim for each in tensors if each.name in pools}
    channels = {name: shape[1].dim_value for name, shape in shapes.items() if shape}
    for node in graph.node:
        if (count := channels.get(node.output[0], 0)) % _VECTOR_BYTES:
            ones = new.constant(np.ones((count, 1, 1, 1)), np.int8)
            kernel = new.op("DequantizeLinear", ones, new.constant(1), new.constant(0, np.int8))
            new.op("Conv", node.input[0], kernel, name=node.output[0], group=count)
        else:
            new.keep(node)
    if new.constants:
        new.replace_nodes_of(graph)
    return bool(new.constants)


def _is_identity_pool(node: onnx.NodeProto) -> bool:
    attributes = {each.name: list(each.ints) for each in node.attribute}
    is_pool = node.op_type == "MaxPool" and len(node.output) == 1
    return is_pool and attributes == {"kernel_shape": [1, 1]}


class QdqBuilder(NodeBuilder):
    """Makes the nodes that quantise activations and weights."""

    def __init__(self, prefix: str, ranges: Ranges, variant: str) -> None:
        super().__init__(prefix)
        self.signed = variant == "int8"
        self._ranges = ranges
        self._variant = variant
        self._rounded: dict[str, str] = {}

    def parameters_of(self, name: str) -> tuple[str, str]:
        """Adds the constants for an activation's scale and zero point."""
        scale, zero = self._scale_and_zero(name)
        return self.constant(scale), self.constant(zero, self._variant)

    def activation(self, name: str, like: str = "") -> str:
        """Quantises and dequantises an activation, over its own range or that of `like`."""
        if name not in self._rounded:
            parameters = self.parameters_of(like or name)
            steps = self.op("QuantizeLinear", name, *parameters)
            self._rounded[name] = self.op("DequantizeLinear", steps, *parameters)
        return self._rounded[name]

    def weights(self, source: str, kernel: np.ndarray, bias: np.ndarray | None = None) -> list[str]:
        scale = self._scales(kernel)
        names = [self._by_channel(kernel, scale, np.int8)]
        if bias is not None and not self.signed:
            bias_scale = scale * np.float32(self._scale_and_zero(source)[0])
            names.append(self._by_channel(bias, bias_scale, np.int32))
        return names

    def matrix(self, values: np.ndarray) -> str:
        return self._by_channel(values, self._scales(values.T), np.int8, axis=1)

    def _scales(self, kernel: np.ndarray) -> np.ndarray:
        peaks = np.abs(kernel).reshape(len(kernel), -1).max(axis=1)
        return np.maximum(peaks / _WEIGHT_LEVELS[self._variant], _MIN_SCALE)

    def _scale_and_zero(self, name: str) -> tuple[float, int]:
        low, high = min(self._ranges[name][0], 0), max(self._ranges[name][1], 0)
        if self.signed:
            return max(-low, high, _MIN_SCALE) / 127, 0
        scale = max(high - low, _MIN_SCALE) / 255
        return scale, round(-low / scale)

    def _by_channel(self, values: np.ndarray, scale: np.ndarray, dtype: type, axis: int = 0) -> str:
        per_channel = scale.reshape(-1, *[1] * (values.ndim - 1 - axis))
        steps = np.round(values / per_channel).astype(np.float64).clip(-_INT32_LIMIT, _INT32_LIMIT)
        integers = self.constant(steps, dtype)
        parameters = self.constant(scale), self.constant(np.zeros(len(scale)), dtype)
        return self.op("DequantizeLinear", integers, *parameters, axis=axis)


def _inputs(model: onnx.ModelProto, layers: Collection[str]) -> set[str]:
    return {node.input[0] for node in model.graph.node if node.output[0] in layers}


def _outputs(model: onnx.ModelProto, layers: Collection[str]) -> set[str]:
    """The layers' outputs, after any ReLU: an unsigned number can't go below zero anyway."""
    readers = _readers(model)
    return {
        readers[name][0].output[0] if [n.op_type for n in readers[name]] == ["Relu"] else name
        for name in layers
    }


def _constants(model: onnx.ModelProto) -> dict[str, TensorProto]:
    made = {n.output[0]: n.attribute[0].t for n in model.graph.node if n.op_type == "Constant"}
    return {tensor.name: tensor for tensor in model.graph.initializer} | made


def _readers(model: onnx.ModelProto) -> Mapping[str, list[onnx.NodeProto]]:
    readers = defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            readers[name].append(node)
    return readers
