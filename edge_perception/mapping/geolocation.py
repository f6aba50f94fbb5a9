"""Projects boxes on to the ground, which is flat unless there is terrain."""

import math
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import OPTICAL_TO_BODY, CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.navigation import Viewpoint
from edge_perception.mapping.terrain.rays import Hits, meet_flat_ground, meet_terrain

_FOOT_FROM_DEG = 15, 35  # off the vertical: the box's centre, and its foot
_BOX_ERROR, _MIN_ERROR_PIXELS, _CUT_BOX_ERROR = 0.03, 1.0, 0.4
_EDGE_PIXELS = 2
_BODY_RADIUS_M = 0.25
_MIN_CLOSING = 0.05  # metres nearer to the ground for each along the ray, since slopes are noisy


class Sighting(NamedTuple):
    """One detection's position on the ground."""

    track: int
    label: str
    score: float
    latitude: float
    longitude: float
    error: float  # one standard deviation in the worst direction, in metres
    jitter: float  # the part of it that changes from frame to frame
    elevation: float = math.nan  # on the terrain's scale, which is usually above sea level


def geolocate(found: Detections, camera: CameraCalibration, view: Viewpoint) -> list[Sighting]:
    """Returns where the detections stand, without those whose rays meet no ground."""
    if not len(found):
        return []
    to_world = view.rotation @ OPTICAL_TO_BODY
    halves = (found.boxes[:, 2:] - found.boxes[:, :2]) / 2
    centres = found.boxes[:, :2] + halves
    rays, down = camera.rays(centres), -to_world[2]
    off_vertical = np.degrees(np.arccos((rays @ down / np.linalg.norm(rays, axis=1)).clip(-1, 1)))
    # The foot is where "down" leaves the box, whichever way the camera is rotated.
    downwards = down[:2] - rays[:, :2] * down[2]
    reach = (halves / np.maximum(np.abs(downwards), 1e-9)).min(axis=1)
    towards_foot = np.interp(off_vertical, _FOOT_FROM_DEG, (0, 1))
    points = centres + downwards * (reach * towards_foot)[:, None]

    rays = camera.rays(points) @ to_world.T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    hits = meet_ground(view, rays, view.angle_error)
    place = offset_places(view.latitude, view.longitude, *rays[:, :2].T * hits.distance)

    cut = (np.minimum(points, camera.size - points) < _EDGE_PIXELS).any(axis=1)
    pixels = 2 * halves.max(axis=1, initial=0) * np.where(cut, _CUT_BOX_ERROR, _BOX_ERROR)
    box_error = np.maximum(pixels, _MIN_ERROR_PIXELS) / camera.matrix[1, 1]
    error, jitter = _errors(view, rays, hits, box_error)
    columns = found.track_ids, found.labels, found.scores, *place, error, jitter, hits.elevation
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Sighting(*row) for row in rows if math.isfinite(row[3] + row[5])]


def meet_ground(view: Viewpoint, rays: np.ndarray, tilt: float = 0.0) -> Hits:
    """Follows unit vectors of east, north and up from the camera. May raise NoPositionError."""
    if view.ground:
        return meet_terrain(view.ground, rays, tilt)
    return meet_flat_ground(view.height, rays)


def _errors(
    view: Viewpoint, rays: np.ndarray, hits: Hits, box_error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns Sighting's error and jitter. `box_error` is an angle."""
    closing = np.maximum((hits.gradient * rays[:, :2]).sum(axis=1) - rays[:, 2], _MIN_CLOSING)
    # How a hit moves over the ground when its ray is lifted by a metre, or shifted east or north.
    lifted = (rays[:, :2] / closing[:, None])[..., None]
    shifted = np.eye(2) - lifted * hits.gradient[:, None]
    vertical, horizontal = lifted @ lifted.swapaxes(1, 2), shifted @ shifted.swapaxes(1, 2)
    per_radian = hits.distance * np.sqrt(_largest_variance(vertical + horizontal))
    jitter = np.hypot(per_radian * box_error, _BODY_RADIUS_M)
    # Near a ridge's crest, a slightly higher ray lands far beyond it.
    by_angle = np.maximum(per_radian * view.angle_error, hits.spread)
    height_variance = (view.height_error**2 + hits.height_error**2)[:, None, None]
    by_place = _largest_variance(height_variance * vertical + view.position_error**2 * horizontal)
    return np.sqrt(jitter**2 + by_angle**2 + by_place), jitter


def _largest_variance(covariances: np.ndarray) -> np.ndarray:
    east, both, _, north = covariances.reshape(-1, 4).T
    return (east + north) / 2 + np.hypot((east - north) / 2, both)
