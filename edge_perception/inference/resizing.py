"""Adapts a bundle to a smaller input size."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from edge_perception.inference.bundle import Bundle, write_bundle
from edge_perception.inference.catalog import cached_bundle

if TYPE_CHECKING:
    import onnx

_COARSEST_STRIDE = 32


def resize_bundle(bundle: Bundle, scale: float) -> Bundle | None:
    """Scales a bundle's input size. Returns None if the size is built into the model's layers."""
    spec = bundle.input
    step = spec.multiple if spec.multiple > 1 else _COARSEST_STRIDE
    sides = spec.width, spec.height
    width, height = (max(1, round(side * scale / step)) * step for side in sides)
    if spec.multiple > 1:
        return replace(bundle, input=replace(spec, width=width, height=height))
    return with_fixed_size(bundle, width, height)


def with_fixed_size(bundle: Bundle, width: int, height: int) -> Bundle | None:
    """Rewrites a model like `distill`'s for another input size. Returns None for other kinds."""
    spec = bundle.input
    if spec.multiple > 1 or any(stage.exit.decoder != "grid_logits" for stage in bundle.stages):
        return None

    def write(folder: Path) -> None:
        import onnx  # slow to import, and not needed once the bundle is cached

        folder.mkdir()
        for stage in bundle.stages:
            for variant, name in stage.files.items():
                model = onnx.load(bundle.verified_file(stage, variant))
                _scale_shapes(model.graph, height / spec.height, width / spec.width)
                onnx.save(model, folder / name)
        bundle.copy_windows_to(folder)
        picture = {**bundle.manifest["input"], "width": width, "height": height}
        write_bundle(folder, {**bundle.manifest, "input": picture})

    return cached_bundle(f"{bundle.hash} {width} {height}", write)


def _scale_shapes(graph: "onnx.GraphProto", y_scale: float, x_scale: float) -> None:
    """Scales the axes between batch and channels: in `distill`'s models, two sides or an area."""
    from onnx import numpy_helper

    def scaled(sides: list[int]) -> list[int]:
        factors = (y_scale, x_scale) if len(sides) == 2 else (y_scale * x_scale,)
        return [round(side * factor) for side, factor in zip(sides, factors, strict=False)]

    for port in (*graph.input, *graph.output):
        sides = port.type.tensor_type.shape.dim[1:-1]
        for side, value in zip(sides, scaled([side.dim_value for side in sides]), strict=False):
            side.dim_value = value
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for constant in (tensor for tensor in graph.initializer if tensor.name in shapes):
        batch, *middle, channels = numpy_helper.to_array(constant).tolist()
        shape = np.array([batch, *scaled(middle), channels], np.int64)
        constant.CopyFrom(numpy_helper.from_array(shape, constant.name))
