"""Writes the student's ONNX files, and reads its weights back from them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace
from onnx import TensorProto, helper, numpy_helper

from edge_perception.errors import UserError
from edge_perception.inference.bundle import Bundle, write_bundle
from edge_perception.inference.graphs.qdq import VARIANTS, QdqBuilder, Ranges
from edge_perception.inference.graphs.storage import halve_kernels, with_whole_kernels
from edge_perception.tools.training import architecture
from edge_perception.tools.training.architecture import (
    EXITS,
    INPUTS,
    LAYERS,
    PICTURE,
    STAGES,
    WINDOW_DOUBT,
    WINDOWS,
    Layer,
    Weights,
    layers_in,
    only_stages,
)
from edge_perception.tools.training.recipe import Recipe

_OPSET, _IR_VERSION = 17, 8
_TO_NCHW, _TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
_NMS_IOU = 0.5
_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_TYPES = {"fp32": TensorProto.FLOAT, "int8": TensorProto.INT8, "uint8": TensorProto.UINT8}


def write_student(
    folder: Path,
    recipe: Recipe,
    weights: Weights,
    ranges: Ranges | None,
    threshold: float = 0.5,
    doubt: tuple[float, float] = WINDOW_DOUBT,
) -> Bundle:
    """Writes a bundle of the stages in `weights`. With activation `ranges`, it has INT8 too."""
    folder.mkdir(parents=True, exist_ok=True)
    has_windows = bool(only_stages(weights, ["windows"]))

    def write_files(stage: str, size: tuple[int, int]) -> dict[str, str]:
        files = {v: f"{stage}.{v}.onnx" for v in ("fp32", *(VARIANTS if ranges else ()))}
        for variant, name in files.items():
            model = StudentGraph(weights, ranges or {}, size, variant).model([stage], [stage])
            if has_windows:  # or the bundle would take half as much again, also in a rollout
                halve_kernels(model.graph)
            onnx.save(model, folder / name)
        return files

    stages = []
    for stage in (stage for stage in EXITS if only_stages(weights, [stage])):
        exit_spec = {"decoder": "grid_logits", "outputs": [stage], "nms_iou": _NMS_IOU}
        exit_spec["threshold"] = threshold
        if stage == "early":
            exit_spec["doubt"] = doubt
        stages.append({"name": stage, "files": write_files(stage, recipe.size), "exit": exit_spec})
    metadata = {"name": recipe.name, "licence": recipe.licence, "labels": recipe.classes}
    picture = {"name": PICTURE, "width": recipe.size[0], "height": recipe.size[1]}
    picture |= {"resize": "letterbox", "batched": True}
    manifest: dict[str, object] = {**metadata, "input": picture, "stages": stages}
    if has_windows:
        files = write_files("windows", (WINDOWS.size, WINDOWS.size))
        manifest["windows"] = replace(WINDOWS, files=files)
    return write_bundle(folder, manifest)


def read_weights(bundle: Bundle) -> Weights:
    constants = {
        tensor.name: numpy_helper.to_array(tensor)
        for part in bundle.parts
        for tensor in with_whole_kernels(
            onnx.load(bundle.verified_file(part, "fp32"))
        ).graph.initializer
    }
    weights = {}
    for name, layer in LAYERS.items():
        if layer in STAGES["windows"] and not bundle.windows:
            continue
        if f"{name}.kernel" not in constants:
            raise UserError(f"{bundle.name} wasn't made by `distill`, so it can only be a teacher")
        kernel, bias = constants[f"{name}.kernel"], constants[f"{name}.bias"]
        weights[name] = kernel.T[..., None, None] if layer.is_head else kernel, bias
    return weights


class StudentGraph:
    """Builds one ONNX model. Stages exchange NHWC in the variant's type, as CPUs store it."""

    def __init__(
        self, weights: Weights, ranges: Ranges, size: tuple[int, int], variant: str
    ) -> None:
        self._weights = weights
        self._size = size
        self._variant = variant
        pixels = [(level - architecture.PIXEL_ZERO) * architecture.PIXEL_STEP for level in (0, 255)]
        self._nodes = QdqBuilder("int8/", {**ranges, **dict.fromkeys(INPUTS, pixels)}, variant)
        self._tensors: dict[str, str] = {}
        self._inputs: list[onnx.ValueInfoProto] = []

    def model(self, stages: Sequence[str], exits: Sequence[str]) -> onnx.ModelProto:
        """Builds `stages`. The outputs are `exits`, and whatever other stages take as input."""
        layers = [layer for stage in stages for layer in STAGES[stage]]
        for layer in layers:
            self._tensors[layer.name] = self._head(layer) if layer.is_head else self._layer(layer)
        outputs = []
        for name in exits:
            heads = architecture.heads_of(name)
            self._nodes.op("Concat", *(self._tensors[head] for head in heads), axis=1, name=name)
            shape = sum(map(self._cells, heads)), len(self._weights[heads[0]][1])
            outputs.append(_batched_port(name, TensorProto.FLOAT, *shape))
        others = (layer for layer in layers_in(self._weights).values() if layer not in layers)
        used_elsewhere = {layer.source for layer in others}
        for name in sorted(used_elsewhere & {layer.name for layer in layers}):
            self._nodes.op("Identity", self._stage_output(name), name=name)
            outputs.append(self._port(name))
        graph = helper.make_graph([], stages[-1], self._inputs, outputs)
        self._nodes.replace_nodes_of(graph)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _layer(self, layer: Layer) -> str:
        nodes, (kernel, bias) = self._nodes, self._weights[layer.name]
        constants = self._constants(layer, kernel, bias)
        if self._variant != "fp32":
            quantised = nodes.weights(layer.source, kernel, bias)
            constants[: len(quantised)] = quantised
        strides, pads = [layer.stride] * 2, [layer.padding] * 4
        x = nodes.op("Conv", self._tensor(layer.source), *constants, strides=strides, pads=pads)
        if layer.skip:
            other = self._tensor(layer.skip)
            if layer.upsampled:
                scales = nodes.constant([1, 1, 2, 2])
                resized = nodes.op("Resize", other, "", scales, **_NEAREST)
                other = self._quantised(resized, layer.skip)
            # TensorRT fuses the sum only if this is left out, and the CPU's runtimes only with it.
            if self._variant == "uint8":
                x = self._quantised(x, f"{layer.name}.alone")
            x = nodes.op("Add", x, other)
        x = self._quantised(x if layer.linear else nodes.op("Relu", x), layer.name)
        if layer.pooled:
            x = nodes.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
            x = self._quantised(x, layer.name)
        return x

    def _head(self, layer: Layer) -> str:
        """Adds a head as a MatMul, which ONNX Runtime can do in INT8 with a result in float."""
        nodes, (kernel, bias) = self._nodes, self._weights[layer.name]
        matrix, offsets = self._constants(layer, kernel[..., 0, 0].T, bias)
        if self._variant != "fp32":
            matrix = nodes.matrix(kernel[..., 0, 0].T)
        x = self._quantised(self._rows(self._tensor(layer.source), layer.source), layer.source)
        return nodes.op("Add", nodes.op("MatMul", x, matrix), offsets)

    def _tensor(self, name: str) -> str:
        """Returns a layer's output, which becomes an input if this stage doesn't compute it."""
        if name not in self._tensors:
            x = self._picture_input(name) if name in INPUTS else self._stage_input(name)
            self._tensors[name] = self._quantised(x, name)
        return self._tensors[name]

    def _picture_input(self, name: str) -> str:
        nodes = self._nodes
        self._inputs.append(_batched_port(name, TensorProto.UINT8, *self._size[::-1], 3))
        if self._variant == "uint8":  # its bytes are the first layer's input as they are
            x = nodes.op("Transpose", name, perm=_TO_NCHW)
            return nodes.op("DequantizeLinear", x, *nodes.parameters_of(name))
        # TensorRT can do nothing with bytes but cast them.
        x = nodes.op("Transpose", nodes.op("Cast", name, to=TensorProto.FLOAT), perm=_TO_NCHW)
        x = nodes.op("Sub", x, nodes.constant(architecture.PIXEL_ZERO))
        return nodes.op("Mul", x, nodes.constant(architecture.PIXEL_STEP))

    def _stage_input(self, name: str) -> str:
        nodes, x = self._nodes, name
        width, height = (side // architecture.stride_of(name) for side in self._size)
        self._inputs.append(self._port(name))
        if self._variant != "fp32":
            x = nodes.op("DequantizeLinear", x, *nodes.parameters_of(name))
        x = nodes.op("Reshape", x, nodes.constant([0, height, width, -1], np.int64))
        return nodes.op("Transpose", x, perm=_TO_NCHW)

    def _rows(self, x: str, name: str) -> str:
        """Reshapes a layer's output to a row for each cell."""
        x = self._nodes.op("Transpose", x, perm=_TO_NHWC)
        shape = self._nodes.constant([0, self._cells(name), -1], np.int64)
        return self._nodes.op("Reshape", x, shape)

    def _stage_output(self, name: str) -> str:
        nodes, x = self._nodes, self._tensor(name)
        if self._variant == "uint8":
            # It changes no value. Straight after a sum, OpenVINO would transpose there and back.
            x = self._quantised(nodes.op("MaxPool", x, kernel_shape=[1, 1]), name)
        x = self._rows(x, name)
        if self._variant != "fp32":
            x = nodes.op("QuantizeLinear", x, *nodes.parameters_of(name))
        return x

    def _port(self, name: str) -> onnx.ValueInfoProto:
        channels = len(self._weights[name][1])
        return _batched_port(name, _TYPES[self._variant], self._cells(name), channels)

    def _quantised(self, x: str, like: str) -> str:
        return x if self._variant == "fp32" else self._nodes.activation(x, like)

    def _constants(self, layer: Layer, kernel: np.ndarray, bias: np.ndarray) -> list[str]:
        names = [f"{layer.name}.kernel", f"{layer.name}.bias"]
        self._nodes.constants += map(numpy_helper.from_array, (kernel, bias), names)
        return names

    def _cells(self, name: str) -> int:
        return self._size[0] * self._size[1] // architecture.stride_of(name) ** 2


def _batched_port(name: str, kind: int, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])
