"""`edge-perception model recall`."""

import cv2
import numpy as np
import pytest

from edge_perception.inference.bundle import read_bundle
from support.commands import run
from support.scenes import texture


@pytest.fixture
def meadow(tmp_path):
    pixels = texture(1300, 500, 0, 90, 120)[..., None] * np.array([0.7, 1.2, 1])
    cv2.imwrite(str(path := tmp_path / "meadow.png"), pixels.astype(np.uint8))
    return path


def test_the_measured_recall_goes_into_a_copy(shipped, meadow, tmp_path):
    done = run("model", "recall", shipped.name, meadow, "--scenes", 3, "--out", tmp_path / "copy")
    copy = read_bundle(tmp_path / "copy")
    assert copy.sha256 == shipped.sha256
    assert copy.recall.overall[0] + 0.2 < max(copy.recall.overall)
    assert f"{copy.recall.overall[-1]:.0%}" in done.stdout
    assert "0 false boxes in 2 frames of 640x480" in done.stdout
    assert "% at 96 px" in run("model", "inspect", copy.folder).stdout


def test_ground_that_is_smaller_than_the_models_input_is_refused(shipped, meadow):
    cv2.imwrite(str(meadow), cv2.imread(str(meadow))[:300])
    assert "is smaller than" in run("model", "recall", shipped.name, meadow, status=1).stderr
