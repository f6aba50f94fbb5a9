"""Projects boxes on to flat ground."""

import math
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import OPTICAL_TO_BODY, CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.navigation import Viewpoint

MIN_DEPRESSION_DEG = 5
_FOOT_FROM_DEG = 15, 35  # off the vertical: the box's centre, and its foot
_BOX_ERROR, _MIN_ERROR_PIXELS, _CUT_BOX_ERROR = 0.03, 1.0, 0.4
_EDGE_PIXELS = 2
_BODY_RADIUS_M = 0.25


class Sighting(NamedTuple):
    """One detection's position on the ground."""

    track: int
    label: str
    score: float
    latitude: float
    longitude: float
    error: float  # one standard deviation in the worst direction, in metres
    jitter: float  # the part of it that changes from frame to frame


def geolocate(found: Detections, camera: CameraCalibration, view: Viewpoint) -> list[Sighting]:
    """Returns where the detections stand, without those near the horizon or above it."""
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
    sine = -rays[:, 2] / np.linalg.norm(rays, axis=1)
    usable = sine > math.sin(math.radians(MIN_DEPRESSION_DEG))
    if not len(found := found[usable]):
        return []
    points, halves, rays, sine = points[usable], halves[usable], rays[usable], sine[usable]
    east, north = rays[:, :2].T * view.height / -rays[:, 2]
    place = offset_places(view.latitude, view.longitude, east, north)

    cut = (np.minimum(points, camera.size - points) < _EDGE_PIXELS).any(axis=1)
    pixels = 2 * halves.max(axis=1, initial=0) * np.where(cut, _CUT_BOX_ERROR, _BOX_ERROR)
    per_radian = view.height / sine**2
    box_error = per_radian * np.maximum(pixels, _MIN_ERROR_PIXELS) / camera.matrix[1, 1]
    jitter = np.hypot(box_error, _BODY_RADIUS_M)
    slope = np.hypot(east, north) / view.height
    errors = jitter, per_radian * view.angle_error, slope * view.height_error, view.position_error
    error = np.sqrt(sum(map(np.square, errors)))
    columns = found.track_ids, found.labels, found.scores, *place, error, jitter
    rows = zip(*(np.atleast_1d(column).tolist() for column in columns), strict=True)
    return [Sighting(*row) for row in rows]
