"""NVIDIA's TensorRT-RTX builds real engines without a GPU, though it can't load them."""

import onnx
import pytest

from edge_perception.inference.bundle import write_bundle
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.graphs.qdq import VARIANTS
from edge_perception.inference.quantization import Quantizer
from support.exports import LAYOUTS, Export
from support.nvidia import BuildError, build_with_rtx, fp32_layers_with_rtx
from support.scenes import RED, frame_of, scene


@pytest.mark.parametrize(("precision", "batch"), [("fp16", 1), ("int8", 8)])
def test_detr(detr, tmp_path, precision, batch):
    build_with_rtx(tmp_path, detr, precision, batch=batch)


def test_two_stages_in_batches(spotter, tmp_path):
    build_with_rtx(tmp_path, spotter, "fp16", batch=4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_is_imported_and_quantised(tmp_path, empty_cache, layout):
    dynamic = layout in ("yolov5", "rtdetr-lists")
    path = Export(layout, 256, "batch" if dynamic else 1, dynamic).save(tmp_path / "best.onnx")
    frames = [frame_of(scene(((80, 60, 200, 210), RED)))]
    quantizer = Quantizer(find_bundle(str(path), print), frames, print)
    (tmp_path / "int8").mkdir()
    bundle = quantizer.write(tmp_path / "int8", dict.fromkeys(VARIANTS, quantizer.layers))
    precisions = ("fp32", "fp16", "int8") if dynamic else ("fp16", "int8")
    build_with_rtx(tmp_path, bundle, *precisions, batch=4 if dynamic else 1)


def test_the_unsigned_variant_is_rejected(detr, tmp_path):
    (folder := tmp_path / "bundle").mkdir()
    onnx.save(onnx.load(detr.verified_file(detr.stages[0], "uint8")), folder / "unsigned.onnx")
    stage = {**detr.manifest["stages"][0], "files": {"int8": "unsigned.onnx"}}
    bundle = write_bundle(folder, {**detr.manifest, "stages": [stage]})
    with pytest.raises(BuildError, match=r"(?s)status 3.*can't take unsigned\.onnx"):
        build_with_rtx(tmp_path, bundle, "int8")


@pytest.mark.parametrize(("precision", "batch"), [("fp16", 1), ("int8", 4)])
def test_the_default_model(aerial, tmp_path, precision, batch):
    build_with_rtx(tmp_path, aerial, precision, batch=batch)


def test_the_real_parsers_layers_that_decode_boxes_are_found(aerial, tmp_path):
    stage = aerial.stages[0]
    kinds = fp32_layers_with_rtx(tmp_path, aerial.verified_file(stage, "fp32"))
    assert kinds.keys() >= set(stage.exit.outputs)
    assert "CONSTANT" in kinds.values()  # the grid that boxes are counted from
    assert "CONVOLUTION" not in kinds.values()
