"""The correction: a linear term that can only lower the window network's logit for a person.

It reads two of the network's feature maps, in float at every precision. No other weight changes,
so a window that is unlike the dismissed ones keeps its score exactly.
"""

import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_perception.errors import UserError
from edge_perception.imaging.labels import PERSON, class_of
from edge_perception.inference.backends.onnxruntime import plain_session
from edge_perception.inference.bundle import Bundle, write_bundle
from edge_perception.inference.graphs.editing import NodeBuilder
from edge_perception.rollout.signing import SIGNATURE
from edge_perception.tools.training.architecture import BOX_CHANNELS

MAX_DROP = 3.0  # of the logit
_PREFIX = "site_correction/"
_WEIGHTS, _UNCORRECTED = f"{_PREFIX}weights", f"{_PREFIX}before"
_BATCH = 16
# The inputs of this convolution and of the last are read. The last has already mistaken the
# dismissed objects for people, while this one still shows their texture.
_MIDDLE_CONVOLUTION = 5
# A map is pooled over its corners, edges and middle, which a turned window keeps.
_RINGS = np.eye(3, dtype=np.float32)[[0, 1, 1, 0, 1, 2, 2, 1, 1, 2, 2, 1, 0, 1, 1, 0]]
_POOLING = _RINGS / np.sqrt(_RINGS.sum(axis=0))


class WindowEncoder:
    """Gives the features that a correction reads, and the model's logits for a person."""

    def __init__(self, bundle: Bundle) -> None:
        self._column = _person_column(bundle)
        assert bundle.windows
        self.spec = bundle.windows
        model = onnx.load(bundle.verified_file(self.spec, "fp32"))
        new = NodeBuilder("features/")
        self._features = _add_features(model.graph, new)
        model.graph.node.extend(new.nodes)
        model.graph.initializer.extend(new.constants)
        port = helper.make_tensor_value_info(self._features, TensorProto.FLOAT, None)
        model.graph.output.append(port)
        self._session = plain_session(model.SerializeToString())
        self.feature_count = self.encode(np.zeros((1, *self.spec.shape[1:]), np.uint8))[0].shape[1]

    def encode(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns a row of features and a logit for each of at least one window."""
        features, logits = [], []
        for start in range(0, len(windows), _BATCH):
            outputs = self._session.run({self.spec.input: windows[start : start + _BATCH]})
            features.append(outputs[self._features][:, 0])
            logits.append(outputs[self.spec.output][:, 0, self._column])
        return np.concatenate(features), np.concatenate(logits)


def write_corrected(base: Bundle, weights: np.ndarray, name: str, folder: Path) -> Bundle:
    """Copies a bundle, with a correction of `weights`. Of several, the strongest applies."""
    assert base.windows
    base.verify_files()
    # The base's signature and model card don't hold for the copy.
    ignore = shutil.ignore_patterns(SIGNATURE, "*.md", "*.png", *base.windows.files.values())
    shutil.copytree(base.folder, folder, ignore=ignore, copy_function=shutil.copyfile)
    for file in base.windows.files.values():
        model = onnx.load(base.folder / file)
        _add_correction(model.graph, base, weights[:, None].astype(np.float32))
        onnx.save(model, folder / file)
    return write_bundle(folder, {**base.manifest, "name": name})


def has_correction(bundle: Bundle) -> bool:
    if not bundle.windows:
        return False
    graph = onnx.load(bundle.verified_file(bundle.windows, "fp32")).graph
    return any(tensor.name == _WEIGHTS for tensor in graph.initializer)


def _person_column(bundle: Bundle) -> int:
    people = [index for index, label in enumerate(bundle.labels) if class_of(label) == PERSON]
    if not bundle.windows or len(people) != 1:
        raise UserError(
            f"{bundle.name} needs a window network and one class for people, as person-aerial has; "
            "`distill --window-steps 1000` makes such a model"
        )
    return BOX_CHANNELS + people[0]


def _add_features(graph: onnx.GraphProto, new: NodeBuilder) -> str:
    """Adds the nodes that pool the feature maps into one row for each window, and names it."""
    inputs = [node.input[0] for node in graph.node if node.op_type == "Conv"]
    # The middle map has 8x8 cells, and the last 4x4.
    middle = new.op("AveragePool", inputs[_MIDDLE_CONVOLUTION], kernel_shape=[2, 2], strides=[2, 2])
    maps = new.op("Concat", middle, inputs[-1], axis=1)
    cells = new.op("Reshape", maps, new.constant([0, 0, -1], np.int64))
    rings = new.op("MatMul", cells, new.constant(_POOLING))
    return new.op("Reshape", rings, new.constant([0, 1, -1], np.int64))


def _add_correction(graph: onnx.GraphProto, base: Bundle, column: np.ndarray) -> None:
    for tensor in graph.initializer:
        if tensor.name == _WEIGHTS:
            columns = np.hstack([numpy_helper.to_array(tensor), column])
            tensor.CopyFrom(numpy_helper.from_array(columns, _WEIGHTS))
            return
    output, new = graph.output[0].name, NodeBuilder(_PREFIX)
    graph.node[-1].output[0] = _UNCORRECTED
    new.constants.append(numpy_helper.from_array(column, _WEIGHTS))
    row = _add_features(graph, new)
    strongest = new.op("ReduceMin", new.op("MatMul", row, _WEIGHTS), axes=[2])
    change = new.op("Clip", strongest, new.constant(-MAX_DROP), new.constant(0))
    is_person = np.arange(BOX_CHANNELS + len(base.labels)) == _person_column(base)
    new.op("Add", _UNCORRECTED, new.op("Mul", change, new.constant(is_person)), name=output)
    graph.node.extend(new.nodes)
    graph.initializer.extend(new.constants)
