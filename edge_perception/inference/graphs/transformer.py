"""The layers that transformers share, as ONNX nodes made straight from named weights."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from edge_perception.inference.graphs.editing import NodeBuilder

Weights = Mapping[str, np.ndarray]

RGB_MEAN = np.array([0.485, 0.456, 0.406]) * 255  # of ImageNet
RGB_STD = np.array([0.229, 0.224, 0.225]) * 255
_OPSET, _IR_VERSION = 17, 8


class TransformerGraph(NodeBuilder):
    def __init__(self, weights: Weights, width: int, heads: int, epsilon: float) -> None:
        super().__init__("t")
        self.weights = weights
        self._width, self._heads, self._epsilon = width, heads, epsilon

    def normalised(self, image: str) -> str:
        """Turns uint8 BGR in NHWC into standardised BGR in NCHW."""
        x = self.op("Transpose", self.op("Cast", image, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        x = self.op("Sub", x, self.constant(RGB_MEAN[::-1].reshape(1, 3, 1, 1)))
        scales = self.constant(1 / RGB_STD[::-1].reshape(1, 3, 1, 1))
        return self.op("Mul", x, scales, name="normalised")

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape, np.int64))

    def linear(self, x: str, name: str, gain: float | np.ndarray = 1.0) -> str:
        matrix = self.weights[f"{name}.weight"]
        product = self.op("MatMul", x, self.constant(matrix.reshape(len(matrix), -1).T * gain))
        return self.op("Add", product, self.constant(self.weights[f"{name}.bias"] * gain))

    def norm(self, x: str, name: str) -> str:
        gamma, beta = (self.constant(self.weights[f"{name}.{p}"]) for p in ("weight", "bias"))
        return self.op("LayerNormalization", x, gamma, beta, axis=-1, epsilon=self._epsilon)

    def attention(self, inputs: Sequence[str], projections: Sequence[str]) -> str:
        """Adds multi-head attention, up to its last projection. Both go query, key, value."""
        head_width = self._width // self._heads

        def heads(part: int, order: list[int], gain: float = 1.0) -> str:
            projected = self.linear(inputs[part], projections[part], gain)
            split = self.reshape(projected, 0, 0, self._heads, head_width)
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", heads(0, [0, 2, 1, 3], head_width**-0.5), heads(1, [0, 2, 3, 1]))
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), heads(2, [0, 2, 1, 3]))
        return self.reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), 0, 0, self._width)

    def model(
        self, name: str, image: onnx.ValueInfoProto, *outputs: onnx.ValueInfoProto
    ) -> onnx.ModelProto:
        body = helper.make_graph(self.nodes, name, [image], list(outputs), self.constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION)
