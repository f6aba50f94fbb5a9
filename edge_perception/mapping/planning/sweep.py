"""Chooses the height to search from, and finds the strip of ground that the camera then sweeps."""

from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import OPTICAL_TO_BODY, CameraCalibration
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.coverage.chance import person_pixels, recall_at
from edge_perception.parameters.search import PlannerSettings

_SHARE_OF_BEST_RECALL = 0.9
_MIN_SINE = 0.25  # ground that is seen at a flatter angle is easily hidden
_SAMPLES = 25


class Sweep(NamedTuple):
    height: float  # above the ground
    width: float  # of the strip
    centre: tuple[float, float]  # of the view, forward and left of the drone, for each metre up
    chance: float  # of detecting a person in the strip, at the least
    warning: str


def plan_sweep(
    camera: CameraCalibration, mount: np.ndarray, model: ModelLooks, settings: PlannerSettings
) -> Sweep | None:
    """Finds the height with the widest strip of large enough people. None if it sees no ground."""
    steps = np.linspace((0, 0), camera.size, _SAMPLES).T
    rays = camera.rays(np.dstack(np.meshgrid(*steps)).reshape(-1, 2))
    in_body = rays @ (mount @ OPTICAL_TO_BODY).T
    down = -in_body[:, 2] > _MIN_SINE * np.linalg.norm(in_body, axis=1)
    if not down.any():
        return None
    # All for a height of 1 m.
    ground = in_body[down, :2] / -in_body[down, 2:]
    pixels = person_pixels(rays[down] / -in_body[down, 2:], camera, model)

    wanted, warning = settings.person_pixels or _enough_pixels(model), ""
    if (reached := float(np.median(pixels)) / settings.min_height_m) < wanted:
        warning = (
            f"from min_height_m a person has {reached:.0f} pixels, and should have {wanted:.0f}; "
            "use tiles or a longer lens"
        )
        wanted = reached
    heights = np.unique((pixels / wanted).clip(settings.min_height_m, settings.max_height_m))
    usable = pixels >= heights[:, None] * wanted * (1 - 1e-6)
    lefts = np.ma.masked_array(np.broadcast_to(ground[:, 1], usable.shape), ~usable)
    widths = ((lefts.max(axis=1) - lefts.min(axis=1)) * heights).filled(0)
    best = int(widths.argmax())
    forward, left = ground[usable[best]].mean(axis=0).tolist()
    chance = float(recall_at(pixels[usable[best]] / heights[best], model).min())
    return Sweep(float(heights[best]), float(widths[best]), (forward, left), chance, warning)


def _enough_pixels(model: ModelLooks) -> float:
    """The smallest size at which the model finds nearly as many people as it ever does."""
    sizes = np.arange(model.sizes[0], model.sizes[-1] + 1)
    recall = recall_at(sizes, model)
    return float(sizes[np.argmax(recall >= _SHARE_OF_BEST_RECALL * recall.max())])
