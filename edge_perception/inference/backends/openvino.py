"""OpenVINO on the CPU."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from edge_perception.errors import UserError
from edge_perception.inference.compiled_cache import CompiledCache
from edge_perception.system.cpu import int8_sums_overflow

VERSION = ov.__version__.split("-")[0]


@cache
def _core() -> ov.Core:
    return ov.Core()


def precisions() -> Sequence[str]:
    capabilities = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ("bf16", "int8", "fp32") if "BF16" in capabilities else ("int8", "fp32")


class _Session:
    def __init__(self, model: ov.CompiledModel) -> None:
        self.inputs: Sequence[str] = [port.any_name for port in model.inputs]
        self._outputs = [port.get_names() for port in model.outputs]
        self._request = model.create_infer_request()

    def run(self, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        inputs = {name: tensors[name] for name in self.inputs}
        results = self._request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        outputs = zip(self._outputs, results, strict=True)
        return {name: tensor for names, tensor in outputs for name in names}


def open_session(precision: str, threads: int, path: Path, cache_key: str | None) -> _Session:
    # Unless told, OpenVINO computes an FP32 model in bf16 wherever it can.
    use_bf16 = precision != "fp32" and "bf16" in precisions()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if use_bf16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # it would undo cpu_affinity
    }
    if cache_key is None:
        return _Session(_compile(path, config))
    compiled = CompiledCache(cache_key, "openvino", VERSION, precision, str(threads))
    if blob := compiled.find():
        with suppress(RuntimeError):
            return _Session(_core().import_model(blob.read_bytes(), "CPU", config))
    model = _compile(path, config)
    with suppress(OSError, RuntimeError), compiled.store() as draft:
        exported = model.export_model()
        draft.write_bytes(exported if isinstance(exported, bytes) else exported.getvalue())
    return _Session(model)


def _read(path: Path) -> ov.Model:
    import onnx  # slow to import, and not needed once the compiled model is cached

    from edge_perception.inference.graphs import qdq

    graph = onnx.load(path)
    _check_qlinear_convolutions(graph.graph)
    # OpenVINO 2026.5 gives wrong results for signed activations that pass through Concat.
    changed = qdq.shift_to_unsigned(graph)
    # It would copy a picture three times to dequantise it, but folds the arithmetic away.
    changed |= qdq.expand_input_dequantise(graph)
    # Its pooling stores a part of a vector with an instruction that is very slow on AMD's CPUs.
    changed |= qdq.replace_identity_pools(graph)
    if int8_sums_overflow():
        changed |= qdq.narrow_weights(graph)
    return _core().read_model(graph.SerializeToString() if changed else path)


def _check_qlinear_convolutions(graph: Any) -> None:
    """Refuses QLinearConv where OpenVINO 2026.5 misapplies per-channel scales, or overflows."""
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    scales = [node.input[4] for node in graph.node if node.op_type == "QLinearConv"]
    if any(int8_sums_overflow() or sizes.get(scale) != 1 for scale in scales):
        raise UserError(
            "openvino would give wrong results for this model's QLinearConv; "
            "run it on onnxruntime, or quantise it in the QDQ form"
        )


def _compile(path: Path, config: Mapping[str, object]) -> ov.CompiledModel:
    model = _read(path)
    shapes = {port.any_name: port.partial_shape for port in model.inputs}
    for shape in shapes.values():
        if shape[0].is_dynamic:
            shape[0] = 1
    model.reshape(shapes)
    return _core().compile_model(model, "CPU", dict(config))
