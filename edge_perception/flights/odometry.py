"""Measures a camera's heading and height, from how the ground moves through its pictures.

Matched spots give the camera's path as the pictures see it. The turn and the scale that lay this
path on the GPS track are the errors of the recorded heading and height. Points on the ground are
complex numbers, east + north * 1j, so that one factor both turns and scales.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.flights.poses import CameraPose
from edge_perception.flights.telemetry import GPS_ERROR_M
from edge_perception.imaging.camera import OPTICAL_TO_BODY
from edge_perception.mapping.plane import Plane

_MIN_DEPRESSION_SINE, _MIN_POINTS = math.sin(math.radians(15)), 6
_GPS_NOISE_M = 0.7  # between neighbouring pictures; most of a fix's error changes slowly
_BASE_ERROR, _DRIFT_PER_LINK = 0.03, 0.004
_GOOD_ERROR, _MAX_ERROR = 0.06, 0.25
_MAX_SCALE, _MAX_DRIFT = 6.0, 1e3
_MAX_FITTED, _STILL_PIXELS = 32, 1.0


class Correction(NamedTuple):
    turn: float  # anticlockwise, in radians
    scale: float  # of the height
    error: float  # a standard deviation, of the turn and of the scale's logarithm


class Link(NamedTuple):
    """Takes a picture's ground to that of the one before it, as `factor * point + shift`."""

    factor: complex
    shift: complex
    misfit: float  # of the matched spots, in metres


def measure_corrections(
    poses: Sequence[CameraPose], matches: Sequence[np.ndarray]
) -> list[Correction | None]:
    """Takes one camera's poses, and each picture's matches with the one before it."""
    corrections: list[Correction | None] = [None] * len(poses)
    for first, factors, path in _chains(poses, matches):
        views = [pose.view for pose in poses[first : first + len(path)] if pose.view]
        latitudes, longitudes = np.array([view[:2] for view in views]).T
        east, north = Plane(views[0][:2]).to_metres(latitudes, longitudes)
        track, seen = east + 1j * north, np.array(path)
        for index, factor in enumerate(factors):
            # What exceeds a good fix's error, such as the rounding in subtitles, changes quickly.
            excess = math.sqrt(max(views[index].position_error ** 2 - GPS_ERROR_M**2, 0))
            fit, error = _fit_around(seen, track, index, math.hypot(_GPS_NOISE_M, excess))
            turn, scale = cmath.phase(fit * factor), abs(fit * factor)
            if error < _MAX_ERROR and 1 / _MAX_SCALE < scale < _MAX_SCALE:
                corrections[first + index] = Correction(turn, scale, error)
    return corrections


def _chains(
    poses: Sequence[CameraPose], matches: Sequence[np.ndarray]
) -> Iterator[tuple[int, list[complex], list[complex]]]:
    """Yields runs of linked pictures: the first's index, and each one's factor and position."""
    first, factors, path = 0, [1 + 0j], [0j]
    for index in range(1, len(poses) + 1):
        link = index < len(poses) and link_between(poses[index - 1], poses[index], matches[index])
        if link and 1 / _MAX_DRIFT < abs(factors[-1] * link.factor) < _MAX_DRIFT:
            path.append(path[-1] + factors[-1] * link.shift)
            factors.append(factors[-1] * link.factor)
            continue
        if len(path) > 1:
            yield first, factors, path
        first, factors, path = index, [1 + 0j], [0j]


def link_between(earlier: CameraPose, later: CameraPose, matches: np.ndarray) -> Link | None:
    """Returns None if the matches don't show how the ground has moved."""
    if not (earlier.view and later.view and len(matches)):
        return None
    has_moved = math.hypot(*Plane(earlier.view[:2]).to_metres(*later.view[:2])) > 3 * _GPS_NOISE_M
    if has_moved and np.abs(matches[:, :2] - matches[:, 2:]).mean() < _STILL_PIXELS:
        return None  # such as an overlay, or the landing gear
    before, after = on_ground(earlier, matches[:, :2]), on_ground(later, matches[:, 2:])
    usable = np.isfinite(before + after)
    if usable.sum() < _MIN_POINTS:
        return None
    factor, shift = _similarity(after[usable], before[usable])
    return Link(factor, shift, float(np.std((factor * after + shift - before)[usable])))


def on_ground(pose: CameraPose, pixels: np.ndarray) -> np.ndarray:
    """Projects on to flat ground, around the point below the camera. NaN near the horizon."""
    assert pose.view
    rays = pose.camera.rays(pixels) @ (pose.view.rotation @ OPTICAL_TO_BODY).T
    is_steep = -rays[:, 2] > _MIN_DEPRESSION_SINE * np.linalg.norm(rays, axis=1)
    lengths = pose.view.height / np.where(is_steep, -rays[:, 2], np.nan)
    return (rays[:, 0] + 1j * rays[:, 1]) * lengths


def _fit_around(
    path: np.ndarray, track: np.ndarray, index: int, noise_m: float
) -> tuple[complex, float]:
    """Fits ever longer stretches, until one has enough movement. Returns the factor and error."""
    best, reach = (1 + 0j, math.inf), 1
    while best[1] > _GOOD_ERROR and reach < 2 * len(path):
        near = slice(max(index - reach, 0), index + reach + 1, 1 + 2 * reach // _MAX_FITTED)
        factor, shift = _similarity(path[near], track[near])
        misfit = np.std(factor * path[near] + shift - track[near])
        spread = max(abs(factor) * np.std(path[near]), 1e-9)
        noise = max(misfit, noise_m) / spread / math.sqrt(2)
        error = math.hypot(noise, _BASE_ERROR, _DRIFT_PER_LINK * math.sqrt(reach))
        best, reach = min(best, (factor, error), key=lambda fit: fit[1]), reach * 2
    return best


def _similarity(source: np.ndarray, target: np.ndarray) -> tuple[complex, complex]:
    """The least-squares factor and shift, such that target = factor * source + shift."""
    centred = source - source.mean()
    factor = np.vdot(centred, target - target.mean()) / max(np.vdot(centred, centred).real, 1e-12)
    return complex(factor), complex(target.mean() - factor * source.mean())
