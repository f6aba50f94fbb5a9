"""Builds DETR-R50 as an ONNX graph straight from its weights, so that no torch is needed."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from edge_perception.inference.graphs.transformer import TransformerGraph, Weights
from edge_perception.inference.known_models import DETR

_RESNET = "model.backbone.conv_encoder.model"
_BLOCKS_PER_LAYER = (3, 4, 6, 3)
_LAYERS = 6
_HEADS = 8
_WIDTH = 256
_QUERIES = 100


def build_detr(weights: Weights) -> onnx.ModelProto:
    """Builds the graph from `image` (uint8 BGR, NHWC, of any size) to `logits` and `boxes`."""
    graph = _Graph(weights, _WIDTH, _HEADS, epsilon=1e-5)
    features = _backbone(graph, "image")
    position = _position_encoding(graph, features)
    memory = _encoder(graph, features, position)
    _heads(graph, _decoder(graph, memory, position))
    classes = len(weights["class_labels_classifier.bias"])
    tensor = helper.make_tensor_value_info
    image = tensor("image", TensorProto.UINT8, ["batch", "height", "width", 3])
    logits = tensor("logits", TensorProto.FLOAT, ["batch", _QUERIES, classes])
    boxes = tensor("boxes", TensorProto.FLOAT, ["batch", _QUERIES, 4])
    return graph.model(DETR, image, logits, boxes)


class _Graph(TransformerGraph):
    def conv(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        """Adds a convolution, with its batch norm folded in."""
        gamma, beta, mean, variance = (
            self.weights[f"{_RESNET}.{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + 1e-5)
        kernel = self.weights[f"{_RESNET}.{conv}.weight"] * gain[:, None, None, None]
        if conv == "conv1":
            kernel = kernel[:, ::-1]  # trained on RGB, fed BGR
        inputs = self.constant(kernel), self.constant(beta - mean * gain)
        pads = [kernel.shape[-1] // 2] * 4
        return self.op("Conv", x, *inputs, name=conv, strides=[stride] * 2, pads=pads)


def _backbone(g: _Graph, image: str) -> str:
    """Adds ResNet-50. The names of its activations are the keys of activation_ranges.json."""
    x = g.normalised(image)
    x = g.op("Relu", g.conv(x, "conv1", "bn1", stride=2), name="relu1")
    x = g.op("MaxPool", x, name="stem", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer, blocks in enumerate(_BLOCKS_PER_LAYER, start=1):
        for index in range(blocks):
            x = _bottleneck(g, x, f"layer{layer}.{index}", 2 if layer > 1 and index == 0 else 1)
    return x


def _bottleneck(g: _Graph, x: str, block: str, stride: int) -> str:
    y = g.op("Relu", g.conv(x, f"{block}.conv1", f"{block}.bn1"), name=f"{block}.relu1")
    y = g.op("Relu", g.conv(y, f"{block}.conv2", f"{block}.bn2", stride), name=f"{block}.relu2")
    y = g.conv(y, f"{block}.conv3", f"{block}.bn3")
    if block.endswith(".0"):
        x = g.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
    return g.op("Relu", g.op("Add", y, x), name=block)


def _position_encoding(g: _Graph, features: str) -> str:
    """Adds the sine position encoding: rows in half of the channels, and then columns."""
    half = _WIDTH // 2
    frequencies = 2 * np.pi / 10000 ** (np.arange(half) // 2 * 2 / half)
    phases = g.constant(np.arange(_WIDTH) % 2 * np.pi / 2)  # odd channels are cosines
    shape = g.op("Cast", g.op("Shape", features), to=TensorProto.FLOAT)

    def angles(axis: int, layout: tuple[int, ...], rates: np.ndarray) -> str:
        count, one = g.op("Gather", shape, g.constant(axis, np.int64)), g.constant(1)
        coordinates = g.op("Div", g.op("Range", one, g.op("Add", count, one), one), count)
        return g.op("Mul", g.reshape(coordinates, *layout), g.constant(rates))

    down = angles(2, (-1, 1, 1), np.pad(frequencies, (0, half)))
    across = angles(3, (1, -1, 1), np.pad(frequencies, (half, 0)))
    code = g.op("Sin", g.op("Add", g.op("Add", down, across), phases))
    return g.reshape(code, 1, -1, _WIDTH)


def _attend(g: _Graph, x: str, name: str, query: str, key: str, value: str) -> str:
    """Adds multi-head attention, with its residual `x` and its layer norm."""
    merged = g.attention((query, key, value), [f"{name}.{part}_proj" for part in "qkv"])
    return g.norm(g.op("Add", x, g.linear(merged, f"{name}.out_proj")), f"{name}_layer_norm")


def _feed_forward(g: _Graph, x: str, layer: str) -> str:
    y = g.linear(g.op("Relu", g.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
    return g.norm(g.op("Add", x, y), f"{layer}.final_layer_norm")


def _encoder(g: _Graph, features: str, position: str) -> str:
    tokens = g.op("Transpose", g.reshape(features, 0, 0, -1), perm=[0, 2, 1])
    x = g.linear(tokens, "model.input_projection")
    for index in range(_LAYERS):
        layer = f"model.encoder.layers.{index}"
        keys = g.op("Add", x, position)
        x = _feed_forward(g, _attend(g, x, f"{layer}.self_attn", keys, keys, x), layer)
    return x


def _decoder(g: _Graph, memory: str, position: str) -> str:
    queries = g.constant(g.weights["model.query_position_embeddings.weight"][None])
    memory_keys = g.op("Add", memory, position)
    x = g.constant(np.zeros((1, _QUERIES, _WIDTH)))  # attending to the memory gives it a batch
    for index in range(_LAYERS):
        layer = f"model.decoder.layers.{index}"
        keys = g.op("Add", x, queries)
        x = _attend(g, x, f"{layer}.self_attn", keys, keys, x)
        x = _attend(g, x, f"{layer}.encoder_attn", g.op("Add", x, queries), memory_keys, memory)
        x = _feed_forward(g, x, layer)
    return g.norm(x, "model.decoder.layernorm")


def _heads(g: _Graph, x: str) -> None:
    g.op("Identity", g.linear(x, "class_labels_classifier"), name="logits")
    for index in range(2):
        x = g.op("Relu", g.linear(x, f"bbox_predictor.layers.{index}"))
    g.op("Sigmoid", g.linear(x, "bbox_predictor.layers.2"), name="boxes")
