"""The chance of detecting a person, from the pixels on them and from earlier passes."""

import numpy as np

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.ipc import ModelLooks

PERSON_M = 1.7
MIN_PIXELS = 2.0  # ground on which a person would be smaller counts as unseen
# The dozens of frames of a pass mostly miss the same people. docs/simulator.md measures the gain.
_PASS_ODDS = 3.0
# What hid a person from one pass, such as foliage or their colour, mostly hides them from the next.
_LATER_PASS_WORTH, _MAX_PASSES_WORTH = 0.25, 2.0


def person_pixels(optical: np.ndarray, camera: CameraCalibration, model: ModelLooks) -> np.ndarray:
    """A person's length in the model's input, at each point of the optical frame."""
    distance = np.linalg.norm(optical, axis=-1) if camera.fisheye else optical[..., 2]
    focal = min(camera.matrix[0, 0], camera.matrix[1, 1])
    # Enlarging a frame for the model adds no detail.
    return PERSON_M * focal * min(model.scale, 1) / distance


def recall_at(pixels: np.ndarray | float, model: ModelLooks) -> np.ndarray:
    """Interpolates the model's recall. It falls to 0 at half of the smallest measured size."""
    return np.asarray(np.interp(pixels, (model.sizes[0] / 2, *model.sizes), (0, *model.recall)))


def combined_chance(before: np.ndarray, recall: np.ndarray, is_pass: np.ndarray) -> np.ndarray:
    """Adds a pass to the chance from earlier ones. `recall` is that of a single picture."""
    earlier, present = _odds(before), _odds(recall) * np.where(is_pass, _PASS_ODDS, 1)
    odds = np.maximum(earlier, present) + _LATER_PASS_WORTH * np.minimum(earlier, present)
    odds = np.minimum(odds, np.maximum(earlier, _MAX_PASSES_WORTH * present))
    return odds / (1 + odds)


def _odds(chance: np.ndarray) -> np.ndarray:
    return chance / np.maximum(1 - chance, 0.01)
