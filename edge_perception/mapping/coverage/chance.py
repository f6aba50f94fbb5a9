"""The chance of detecting a person, from the pixels on them and from earlier passes."""

import numpy as np

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.ipc import ModelLooks

PERSON_M = 1.7
MIN_PIXELS = 2.0  # ground on which a person would be smaller counts as unseen
# What hid a person from one pass, such as foliage or their colour, mostly hides them from the next.
_LATER_PASS_WORTH = 0.25


def person_pixels(optical: np.ndarray, camera: CameraCalibration, model: ModelLooks) -> np.ndarray:
    """A person's length in the model's input, at each point of the optical frame."""
    distance = np.linalg.norm(optical, axis=-1) if camera.fisheye else optical[..., 2]
    focal = min(camera.matrix[0, 0], camera.matrix[1, 1])
    # Enlarging a frame for the model adds no detail.
    return PERSON_M * focal * min(model.scale, 1) / distance


def recall_at(pixels: np.ndarray | float, model: ModelLooks) -> np.ndarray:
    """Interpolates the model's recall. It falls to 0 at half of the smallest measured size."""
    return np.asarray(np.interp(pixels, (model.sizes[0] / 2, *model.sizes), (0, *model.recall)))


def after_another_pass(before: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Combines two chances. No number of passes is worth more than two independent looks."""
    better, worse = np.maximum(before, chance), np.minimum(before, chance)
    combined = 1 - (1 - better) * (1 - _LATER_PASS_WORTH * worse)
    return np.maximum(better, np.minimum(combined, np.maximum(1 - (1 - chance) ** 2, before)))
