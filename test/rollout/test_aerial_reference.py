"""The default reference, with the shipped models."""

from functools import partial

import cv2
import pytest

from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.loading import load_model
from edge_perception.rollout.manifest import RolloutManifest
from edge_perception.rollout.reference import check_accuracy, check_false_boxes, count_boxes
from edge_perception.tools.evaluation.aerial_reference import empty_frames, frames_with_people
from edge_perception.tools.evaluation.reference_frames import reference_files
from support.scenes import texture

LIMITS = RolloutManifest(0, "", "", min_recall=0.5, min_precision=0.5)


def test_the_shipped_model_passes_and_neither_a_ground_level_nor_a_noisy_one_does(tmp_path):
    aerial, small = (
        load_model(DetectorSettings(name, backend="onnxruntime", precision="int8"), [0], print)
        for name in ("person-aerial", "person-small")
    )
    bundle, folder = aerial.bundle, tmp_path / "reference"
    frames = [*frames_with_people("", "", 12, bundle), *empty_frames("", "", 24, bundle)]
    folder.mkdir()
    for name, data in reference_files(frames, bundle).items():
        (tmp_path / name).write_bytes(data)
    shipped, ground_level = (count_boxes(runner, folder, True) for runner in (aerial, small))
    aerial.detect = partial(aerial.detect, threshold=0.25)
    noisy = count_boxes(aerial, folder, True)
    print(shipped, ground_level, noisy)
    assert check_accuracy(shipped, LIMITS)[0] == "pass"
    assert check_accuracy(ground_level, LIMITS)[0] == "fail"
    assert check_false_boxes(shipped, shipped, 1)[0] == "pass"
    assert check_false_boxes(shipped, ground_level, 1)[0] == "pass"
    assert check_false_boxes(noisy, shipped, 1)[0] == "fail"


@pytest.mark.parametrize(
    ("images", "size", "frames"), [(1, (500, 250), 6), (3, (500, 250), 8), (20, (100, 90), 8)]
)
def test_ground_of_any_size_gives_different_frames(spotter, tmp_path, images, size, frames):
    for number in range(images):
        cv2.imwrite(str(tmp_path / f"{number}.png"), texture(*size, number))
    cut = [frame.picture.full_bgr() for frame, _ in empty_frames(str(tmp_path), "", 8, spotter)]
    assert len({pixels.tobytes() for pixels in cut}) == len(cut) == frames
    assert {pixels.shape for pixels in cut} == {(min(size[1], 120), min(size[0], 160), 3)}
