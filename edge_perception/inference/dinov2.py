"""Builds DINOv2-small as an ONNX graph that describes a crop, so that no torch is needed."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper

from edge_perception.inference.graphs.transformer import TransformerGraph, Weights

_PATCH, _WIDTH, _HEADS, _LAYERS = 14, 384, 6, 12


def build_dinov2(weights: Weights, side: int) -> onnx.ModelProto:
    """Builds the graph from `crop` (uint8 BGR, NHWC) to `features`.

    Those are the class token, and the mean of the nine patches in the middle.
    """
    g, cells = TransformerGraph(weights, _WIDTH, _HEADS, epsilon=1e-6), side // _PATCH
    x = _embedding(g, cells)
    for index in range(_LAYERS):
        x = _block(g, x, f"encoder.layer.{index}")
    middle = np.zeros((cells, cells))
    middle[cells // 2 - 1 : cells // 2 + 2, cells // 2 - 1 : cells // 2 + 2] = 1 / 9
    pooling = np.stack([np.eye(1 + cells**2)[0], np.append(0, middle)])
    g.op("Flatten", g.op("MatMul", g.constant(pooling), g.norm(x, "layernorm")), name="features")
    crop = helper.make_tensor_value_info("crop", TensorProto.UINT8, ["batch", side, side, 3])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", 2 * _WIDTH])
    return g.model("dinov2", crop, features)


def _embedding(g: TransformerGraph, cells: int) -> str:
    name = "embeddings.patch_embeddings.projection"
    kernel, bias = g.weights[f"{name}.weight"][:, ::-1], g.weights[f"{name}.bias"]  # fed BGR
    x = g.op("Conv", g.normalised("crop"), *map(g.constant, (kernel, bias)), strides=[_PATCH] * 2)
    tokens = g.op("Transpose", g.reshape(x, 0, 0, -1), perm=[0, 2, 1])
    tokens = g.op("Pad", tokens, g.constant([0, 1, 0, 0, 0, 0], np.int64))  # for the class token
    positions = g.weights["embeddings.position_embeddings"][0]
    grid = positions[1:].T.reshape(_WIDTH, round((len(positions) - 1) ** 0.5), -1)
    resized = [cv2.resize(plane, (cells, cells), interpolation=cv2.INTER_CUBIC) for plane in grid]
    first = positions[0] + g.weights["embeddings.cls_token"].ravel()
    return g.op("Add", tokens, g.constant(np.vstack([first, np.reshape(resized, (_WIDTH, -1)).T])))


def _block(g: TransformerGraph, x: str, name: str) -> str:
    gains = [g.weights[f"{name}.layer_scale{number}.lambda1"] for number in (1, 2)]
    projections = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
    y = g.attention([g.norm(x, f"{name}.norm1")] * 3, projections)
    x = g.op("Add", x, g.linear(y, f"{name}.attention.output.dense", gains[0]))
    y = _gelu(g, g.linear(g.norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
    return g.op("Add", x, g.linear(y, f"{name}.mlp.fc2", gains[1]))


def _gelu(g: TransformerGraph, x: str) -> str:
    doubled = g.op("Add", g.op("Erf", g.op("Div", x, g.constant(2**0.5))), g.constant(1))
    return g.op("Mul", g.op("Mul", x, doubled), g.constant(0.5))
