"""The crop classifier with its real backbone, alone and in `detect`."""

import cv2
import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.inference.crop_classifier import HEAD_FILE, CropClassifier
from edge_perception.tools.training.crop_head import logistic_regression
from support.commands import json_lines, run
from support.scenes import FIRST_WALKERS


def test_it_tells_people_from_the_ground_beside_them(crop_classifier, footage):
    people = np.array(FIRST_WALKERS, float)
    ground = people + np.array([0, 170, 0, 170])
    scores = crop_classifier.score(footage[0], np.vstack([people, ground]))
    assert scores[: len(people)].min() > 0.6
    assert scores[len(people) :].max() < 0.3
    assert crop_classifier.score(footage[0], np.zeros((0, 4))).shape == (0,)


@pytest.mark.usefixtures("crop_classifier")
def test_detect_reranks_its_boxes_and_drops_none(footage, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "first.png"), footage[0])
    options = photo, "--model", "person-small", "--threshold", 0.1
    alone, checked = (
        {tuple(found["box"]): found["score"] for found in json_lines(done.stdout)[0]["detections"]}
        for done in (run("detect", *options), run("detect", *options, "--second-opinion"))
    )
    assert checked.keys() == alone.keys()
    assert list(checked.values()) == sorted(checked.values(), reverse=True)
    assert all(checked[box] > alone[box] for box in list(alone)[: len(FIRST_WALKERS)])
    assert min(checked.values()) < 0.1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_head_that_an_editor_has_saved_scores_the_same(
    crop_classifier, aerial, footage, tmp_path, encoding
):
    (tmp_path / HEAD_FILE).write_text((aerial.folder / HEAD_FILE).read_text(), encoding)
    saved, boxes = CropClassifier.load(tmp_path), np.array(FIRST_WALKERS)
    assert saved.score(footage[0], boxes) == pytest.approx(crop_classifier.score(footage[0], boxes))


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"format_version": 2}', b'{"format_version": 1, "weights": [1]}']
)
def test_a_wrong_head_is_named(tmp_path, content):
    (path := tmp_path / "head.json").write_bytes(content)
    with pytest.raises(UserError, match=r"head\.json is not a crop classifier's head"):
        CropClassifier.load(path)


def test_the_regression_recovers_the_odds_that_made_the_labels():
    random = np.random.default_rng(0)
    features = random.normal(size=(500_000, 3))
    labels = random.random(len(features)) < 1 / (1 + np.exp(-(features @ (1, -0.5, 0) + 0.3)))
    np.testing.assert_allclose(logistic_regression(features, labels), (1, -0.5, 0, 0.3), atol=0.04)
