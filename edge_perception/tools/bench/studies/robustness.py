"""How much accuracy is lost to blur, haze, darkness and an adversarial perturbation."""

import dataclasses
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import cv2
import numpy as np

from edge_perception.errors import UserError
from edge_perception.inference.preprocessing import layout_of
from edge_perception.perception.loading import load_model
from edge_perception.perception.offline import OfflineDetector
from edge_perception.recordings.base import frame_of
from edge_perception.system.terminal import say, warn, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench.accuracy import as_detections
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.evaluation.annotations import Annotation
from edge_perception.tools.evaluation.scoring import person_ap50
from edge_perception.tools.training.architecture import EXITS, only_stages
from edge_perception.tools.training.export import read_weights

Change = Callable[[np.ndarray, Sequence[Annotation]], np.ndarray]
_MIN_SCORE = 0.08
_ADVERSARIAL_LEVELS = 2


def run(setup: Setup, report: Report) -> None:
    settings = dataclasses.replace(setup.settings, score_threshold=_MIN_SCORE, classes=("person",))
    detector = OfflineDetector(load_model(settings, usable_cpus(), say), settings, track=False)
    clip, random = setup.clip, np.random.default_rng(0)
    assert clip.people
    changes: dict[str, Change] = {
        "none": lambda picture, _: picture,
        "blur, with a sigma of 1.5 pixels": lambda picture, _: cv2.GaussianBlur(
            picture, (0, 0), 1.5
        ),
        "haze, which halves the contrast": lambda picture, _: picture * 0.5 + 100,
        "a quarter of the light, with noise of 3 levels": lambda picture, _: random.normal(
            picture / 4, 3
        ),
    }
    try:
        changes[f"adversarial, by {_ADVERSARIAL_LEVELS} levels of 255"] = _attack(setup)
    except UserError as error:
        warn(f"no adversarial perturbation: {error}")
    rows = []
    for name, change in changes.items():
        pairs = with_progress(zip(clip.pictures, clip.people, strict=True), name, len(clip.people))
        changed = (change(*pair).round().clip(0, 255).astype(np.uint8) for pair in pairs)
        found = [detector.detect(frame_of(picture)) for picture in changed]
        rows.append({"change": name, "AP50": person_ap50(found, clip.people)})
    report.table("Accuracy on changed pictures", rows, f"Boxes are ranked down to {_MIN_SCORE}.")


def _attack(setup: Setup) -> Change:
    if not find_spec("torch"):
        raise UserError("it needs the `train` extra")
    from edge_perception.tools.training.adversarial import perturbed

    weights, settings = only_stages(read_weights(setup.bundle), EXITS), setup.settings

    def change(picture: np.ndarray, people: Sequence[Annotation]) -> np.ndarray:
        whole = layout_of(setup.bundle.input, frame_of(picture)).rows / len(picture)
        zoom = 1 / settings.tile_scale if settings.tiles else whole
        return perturbed(weights, picture, as_detections(people).boxes, zoom, _ADVERSARIAL_LEVELS)

    return change
