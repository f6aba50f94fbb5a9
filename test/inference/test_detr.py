import numpy as np
import pytest

from edge_perception.inference.backends import CPU_BACKENDS, Engine
from edge_perception.inference.backends.onnxruntime import plain_session
from edge_perception.inference.detr.conversion import SOURCE
from edge_perception.inference.runner import StagedRunner
from edge_perception.inference.selection import available_engines
from support.scenes import FIRST_WALKERS, frame_of, overlaps


def people(runner, bgr, rotation=0):
    (result,) = runner.exits(frame_of(bgr, rotation_deg=rotation), 0.9, ["person"])
    return result.detections.boxes


def test_every_engine_finds_the_walkers(detr, footage):
    for engine in available_engines(detr, CPU_BACKENDS):
        found = people(StagedRunner(detr, engine, 2, cache=False), footage[0])
        assert len(found) == 3, engine
        assert overlaps(FIRST_WALKERS, found).min() > 0.6, engine


def test_a_camera_that_is_mounted_sideways(detr, footage):
    runner = StagedRunner(detr, Engine("onnxruntime", "int8"), 2, cache=False)
    sideways = np.ascontiguousarray(np.rot90(footage[0]))
    expected = [
        (top, 640 - right, bottom, 640 - left) for left, top, right, bottom in FIRST_WALKERS
    ]
    assert overlaps(expected, people(runner, sideways, rotation=90)).min() > 0.6


@pytest.mark.parametrize("rows", [480, 352])
def test_it_matches_transformers(request, detr, footage, rows):
    if not request.config.getoption("--makers"):
        pytest.skip("opt in with --makers")
    import torch
    from transformers import DetrForObjectDetection

    bgr = np.ascontiguousarray(footage[0][None, :rows])
    normalised = (bgr[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    reference = DetrForObjectDetection.from_pretrained(
        SOURCE.repository, revision=SOURCE.revision
    ).eval()
    with torch.no_grad():
        expected = reference(torch.tensor(normalised).float().permute(0, 3, 1, 2))
    path = detr.verified_file(detr.stages[0], "fp32")
    ours = plain_session(path.read_bytes()).run({"image": bgr})
    np.testing.assert_allclose(ours["logits"], expected.logits, atol=5e-3)
    np.testing.assert_allclose(ours["boxes"], expected.pred_boxes, atol=5e-4)
