"""The models that come with the package, on real footage."""

import numpy as np
import onnx
import pytest

from edge_perception.inference.backends import CPU_BACKENDS, Engine
from edge_perception.inference.bundle import write_bundle
from edge_perception.inference.runner import StagedRunner
from edge_perception.tools.bench.accuracy import as_detections
from edge_perception.tools.bench.clips import Clip, crowded
from edge_perception.tools.evaluation.annotations import Annotation
from support.commands import json_lines, run
from support.scenes import FIRST_WALKERS, frame_of, overlaps, scene


@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize("variant", ["fp32", "int8", "uint8"])
def test_both_exits_find_the_walkers_and_nobody_on_bare_ground(
    shipped, footage, tmp_path, backend, variant
):
    stages = []
    for stage, entry in zip(shipped.stages, shipped.manifest["stages"], strict=True):
        path = shipped.verified_file(stage, variant)
        (tmp_path / path.name).symlink_to(path)
        stages.append({**entry, "files": {variant: path.name}})
    bundle = write_bundle(tmp_path, {**shipped.manifest, "stages": stages})
    runner = StagedRunner(bundle, Engine(backend, variant.lstrip("u")), 1, cache=False)
    early, final = runner.exits(frame_of(footage[0]))
    for result in (early, final):
        assert overlaps(FIRST_WALKERS, result.detections.boxes).min() > 0.6
        assert len(result.detections) <= 4
    assert not len(runner.detect(frame_of(scene(size=(640, 480)))))


def test_it_finds_people_in_grey_and_on_their_side(shipped, footage):
    runner = StagedRunner(shipped, Engine("onnxruntime", "int8"), 1, cache=False)
    grey = footage[0].mean(axis=2, keepdims=True).repeat(3, axis=2).astype(np.uint8)
    assert overlaps(FIRST_WALKERS, runner.detect(frame_of(grey)).boxes).min() > 0.5
    lying = runner.detect(frame_of(footage[0], rotation_deg=90), 0.15)  # it is less sure of them
    assert (overlaps(FIRST_WALKERS, lying.boxes) > 0.5).sum() >= 2


@pytest.mark.parametrize("variant", ["int8", "uint8"])
def test_the_stages_hand_over_eight_bits(shipped, variant):
    inputs = onnx.load(shipped.verified_file(shipped.stages[1], variant)).graph.input
    kinds = {
        onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type) for port in inputs
    }
    assert kinds == {np.dtype(variant)}


def test_each_is_small(shipped, aerial):
    for bundle in (shipped, aerial):
        assert sum(path.stat().st_size for path in bundle.folder.iterdir()) <= 10**7


def test_the_default_needs_no_download(footage_bag, empty_cache):
    done = run("detect", footage_bag)
    assert "person-aerial runs on" in done.stderr
    assert all(len(line["detections"]) >= 3 for line in json_lines(done.stdout))
    assert not (empty_cache / "models").exists()


def test_a_crowd_gives_one_box_for_each_person(shipped, footage):
    walkers = [
        Annotation("person", (x, y, right - x, bottom - y)) for x, y, right, bottom in FIRST_WALKERS
    ]
    crowd = crowded(Clip(footage[:1], [walkers], 10), 200)
    runner = StagedRunner(shipped, Engine("onnxruntime", "int8"), 1, cache=False)
    found = runner.detect(next(crowd.frames()), 0.1)
    assert (overlaps(as_detections(crowd.people[0]).boxes, found.boxes) > 0.5).sum() > 180
    assert len(found.filtered(shipped.threshold)) < 220
