"""Builds one stage's engine, by the calls that TensorRT 8.6, 10 and 11 share.

It runs as a process, which takes BUNDLE STAGE PRECISION BATCH OUT and ends with its parent.
"""

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import tensorrt as trt

from edge_perception.errors import ModelRejectedError, UserError
from edge_perception.inference.backends import GPU_BACKEND, Engine
from edge_perception.inference.backends.onnxruntime import plain_session
from edge_perception.inference.backends.tensorrt.logger import LOGGER
from edge_perception.inference.backends.tensorrt.plans import REJECTED_STATUS
from edge_perception.inference.bundle import Bundle, read_bundle
from edge_perception.inference.graphs.precision import fp32_results, to_fp16
from edge_perception.inference.preprocessing import size_range

Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]  # by tensor
_WORKSPACE_BYTES = 2 << 30  # a Jetson's GPU shares its memory with everything else
_NICENESS = 15


def is_strongly_typed() -> bool:
    """Whether the ONNX file alone can decide each layer's precision, as from TensorRT 10 on."""
    return "STRONGLY_TYPED" in trt.NetworkDefinitionCreationFlag.__members__


def network_flags() -> int:
    name = "STRONGLY_TYPED" if is_strongly_typed() else "EXPLICIT_BATCH"
    return 1 << int(trt.NetworkDefinitionCreationFlag.__members__[name])


def builder_flags(precision: str) -> list[trt.BuilderFlag]:
    # With INT8, the layers that were left in float stay FP32, as in a strongly typed network.
    names = {"fp32": [], "fp16": ["FP16", "PREFER_PRECISION_CONSTRAINTS"], "int8": ["INT8"]}
    flags = trt.BuilderFlag.__members__
    return [] if is_strongly_typed() else [flags[name] for name in names[precision]]


def fp32_layers(network: trt.INetworkDefinition, in_fp32: Mapping[str, bool]) -> list[trt.ILayer]:
    """Finds the float layers that make the ONNX tensors for which `in_fp32` is true.

    Constants, and the layers that the parser adds for broadcasts, follow their readers.
    """
    found, read_in_fp32 = [], set[str]()
    for layer in map(network.get_layer, reversed(range(network.num_layers))):
        outputs = [layer.get_output(index) for index in range(layer.num_outputs)]
        inputs = list(filter(None, map(layer.get_input, range(layer.num_inputs))))
        if any(in_fp32.get(tensor.name, tensor.name in read_in_fp32) for tensor in outputs):
            read_in_fp32.update(tensor.name for tensor in inputs)
            is_float = all(t.dtype == trt.DataType.FLOAT for t in (*inputs[:1], *outputs))
            if is_float and not any(tensor.is_shape_tensor for tensor in outputs):
                found.append(layer)
    return found


def build_stage(bundle: Bundle, depth: int, precision: str, batch: int) -> memoryview:
    variant = Engine(GPU_BACKEND, precision).variant(bundle)
    path = bundle.verified_file(bundle.parts[depth], variant)
    if precision == "fp16" and is_strongly_typed():
        to_fp16(graph := onnx.load(path))
        model = graph.SerializeToString()
    else:
        model = path.read_bytes()
    smallest, largest = size_range(bundle.input)
    optimal = bundle.input.width, bundle.input.height
    profile = [
        _input_shapes(bundle, variant, depth, (count, height, width, 3))
        for count, (width, height) in ((1, smallest), (batch, optimal), (batch, largest))
    ]
    return _build(model, precision, profile, path.name)


def _build(model: bytes, precision: str, profile: list[Shapes], name: str) -> memoryview:
    builder = trt.Builder(LOGGER)
    network = builder.create_network(network_flags())
    parser = trt.OnnxParser(network, LOGGER)
    if not parser.parse(model):
        faults = [parser.get_error(index).desc() for index in range(parser.num_errors)]
        reason = " ".join("; ".join(faults[:3]).split())
        raise ModelRejectedError(f"TensorRT can't take {name}: {reason:.600}")
    if precision == "fp16" and not is_strongly_typed():
        _keep_in_fp32(fp32_layers(network, fp32_results(onnx.load_from_string(model))))
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    for flag in builder_flags(precision):
        config.set_flag(flag)
    shapes = builder.create_optimization_profile()
    for index in range(network.num_inputs):
        tensor = network.get_input(index).name
        smallest, optimal, largest = (trt.Dims(list(point[tensor])) for point in profile)
        shapes.set_shape(tensor, smallest, optimal, largest)
    if config.add_optimization_profile(shapes) < 0:
        raise ModelRejectedError(LOGGER.explain(f"TensorRT refuses the input sizes of {name}"))
    plan = builder.build_serialized_network(network, config)
    if plan is None:  # perhaps only for lack of memory
        raise UserError(LOGGER.explain(f"TensorRT can't build {name} in {precision}"))
    return memoryview(cast(bytes, plan))


def _keep_in_fp32(layers: list[Any]) -> None:  # TensorRT 11's layers lack these two members
    for layer in layers:
        layer.precision = trt.DataType.FLOAT
        for index in range(layer.num_outputs):
            layer.set_output_type(index, trt.DataType.FLOAT)


def _input_shapes(bundle: Bundle, variant: str | None, depth: int, pictures: Shape) -> Shapes:
    """Finds the shapes of a stage's inputs, by running the earlier stages on one picture."""
    if bundle.windows and depth == len(bundle.stages):
        return {bundle.windows.input: bundle.windows.shape}
    tensors = {bundle.input.name: np.zeros((1, *pictures[1:]), np.uint8)}
    for stage in bundle.stages[:depth]:
        tensors |= plain_session(bundle.verified_file(stage, variant).read_bytes()).run(tensors)
    return {name: (pictures[0], *tensor.shape[1:]) for name, tensor in tensors.items()}


def main(folder: str, depth: str, precision: str, batch: str, out: str) -> int:
    try:
        plan = build_stage(read_bundle(Path(folder)), int(depth), precision, int(batch))
        Path(out).write_bytes(plan)
    except (UserError, OSError) as error:
        print(f"\n{error}", file=sys.stderr, flush=True)  # the last line, whatever TensorRT printed
        return REJECTED_STATUS if isinstance(error, ModelRejectedError) else 1
    return 0


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    with suppress(OSError):  # it may have inherited a real-time priority
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        os.nice(_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os._exit(main(*sys.argv[1:]))
