"""Finds where rays from a camera first meet the ground, and what ground the camera can see."""

import functools
import math
from typing import NamedTuple

import numpy as np

from edge_perception.mapping.terrain.model import Ground
from edge_perception.mapping.terrain.tiles import TerrainPendingError

MIN_DEPRESSION_DEG = 5  # a ray that meets flat ground at a flatter angle gives no position
_MIN_SINE = math.sin(math.radians(MIN_DEPRESSION_DEG))
_MAX_REACH_M, _STEP_SHARE = 2000.0, 0.03  # far steps grow with the distance, as a pose's error does
_STEEPEST = math.pi / 2 - 1e-6
_STAGES_M = 150, 480, math.inf  # so that no terrain is read far beyond a hit
_LOST_BELOW_M = 300.0  # a ray this far below the ground at the camera isn't followed over a gap
_UNKNOWN_SLOPE = 0.2  # one standard deviation, for ground that is taken to be flat
_SLOPE_BASE_M = 2.0
_BEARINGS, _VISIBLE_FROM_M = 360, 1.0  # a person counts as in view from this high up


class Hits(NamedTuple):
    """Where each ray meets the ground."""

    distance: np.ndarray  # along the ray; NaN if it meets none
    gradient: np.ndarray  # the ground's rise for each metre east and north
    height_error: np.ndarray  # of the ground there, as a standard deviation
    spread: np.ndarray  # half of the way between the hits of a ray a little higher and lower
    elevation: np.ndarray  # NaN where the ground is taken to be flat


def meet_flat_ground(height: float, rays: np.ndarray) -> Hits:
    """Takes unit vectors of east, north and up."""
    distance, zeros = height / np.where(-rays[:, 2] > _MIN_SINE, -rays[:, 2], np.nan), 0 * rays
    return Hits(distance, zeros[:, :2], zeros[:, 0], zeros[:, 0], zeros[:, 0] + np.nan)


def meet_terrain(ground: Ground, rays: np.ndarray, tilt: float = 0.0) -> Hits:
    """Takes unit vectors of east, north and up, and the angle for `Hits.spread`.

    Over a gap in the terrain, the ground is level with the last that is known along the ray.
    """
    # A ray that the lens model can't give is NaN, and is pointed at the sky.
    rays = np.where(np.isnan(rays), (0, 0, 1), rays)
    bearings = np.arctan2(rays[:, 1], rays[:, 0])
    east, north = np.cos(bearings)[:, None], np.sin(bearings)[:, None]
    angles = np.arcsin(rays[:, 2].clip(-1, 1)) + np.array([[0], [-tilt], [tilt]])
    slopes = np.tan(angles := angles.clip(-_STEEPEST, _STEEPEST))
    steps, up, is_read = _profiles(ground, east, north, slopes[2])
    reach, gap = _first_crossing(slopes, steps, up), np.zeros(len(rays))
    if (is_flat := np.isnan(reach[0]) & is_read & (-rays[:, 2] > _MIN_SINE)).any():
        ground.terrain.note_fallback()
        up = up[is_flat]
        reach[:, is_flat] = flat = _first_crossing(slopes[:, is_flat], steps, ground.levelled(up))
        gap[is_flat] = flat[0] - (steps * (~np.isnan(up) & (steps <= flat[0, :, None]))).max(axis=1)

    at, base = np.fmax(reach[0], 0)[:, None], max(_SLOPE_BASE_M, ground.terrain.tiles.cell_m)
    around = ground.up(east * at + (base, 0, -base, 0), north * at + (0, base, 0, -base))
    gradient = (around[:, :2] - around[:, 2:]) / (2 * base)
    gradient[np.isnan(gradient)] = 0
    distance = reach[0] / np.cos(angles[0])
    elevation = np.where(is_flat, np.nan, ground.altitude + distance * rays[:, 2])
    error = np.hypot(ground.terrain.error_m, _UNKNOWN_SLOPE * gap)
    spread = np.fmax(reach[2] - reach[1], 0) / 2
    return Hits(distance, gradient, error, spread, elevation)


def visible_ground(ground: Ground, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """Returns how far the ground lies above the camera at these offsets, or NaN if it is hidden.

    Ground is hidden behind a ridge, and where the view grazes it.
    """
    distance, step = np.hypot(east, north), max(ground.terrain.tiles.cell_m, _SLOPE_BASE_M)
    steps = np.arange(round(distance.max() / step) + 2) * step
    sectors = np.round(np.arctan2(north, east) * _BEARINGS / math.tau)
    sectors, rows = np.unique(sectors, return_inverse=True)
    bearings = sectors[:, None] * math.tau / _BEARINGS
    up = ground.levelled(known := ground.up(np.cos(bearings) * steps, np.sin(bearings) * steps))
    cells = rows, np.round(distance / step).astype(int)
    skyline = np.maximum.accumulate(np.arctan2(up, steps), axis=1)[cells]
    is_seen = np.arctan2(up[cells] + _VISIBLE_FROM_M, steps[cells[1]]) >= skyline
    incidence = np.arctan(np.gradient(up, step, axis=1)[cells]) - np.arctan2(up[cells], distance)
    is_seen &= incidence >= math.radians(MIN_DEPRESSION_DEG)
    exact = ground.up(east, north)
    if (is_seen & np.isnan(known[cells])).any():
        ground.terrain.note_fallback()
    return np.where(is_seen, np.where(np.isnan(exact), up[cells], exact), np.nan)


def _profiles(
    ground: Ground, east: np.ndarray, north: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Samples the ground under each ray until the ray is below it. The rest is NaN.

    Also masks the rays whose ground has been read, so that near boxes needn't wait for far ground.
    """
    steps = _steps(ground.terrain.tiles.cell_m)
    up, rows, start = np.full((len(east), len(steps)), np.nan), np.arange(len(east)), 0
    is_read = np.ones(len(east), bool)
    for stop in np.searchsorted(steps[:-1], _STAGES_M).tolist():
        part = steps[start:stop]
        try:
            up[rows, start:stop] = heights = ground.up(east[rows] * part, north[rows] * part)
        except TerrainPendingError:
            if not start:
                raise
            is_read[rows] = False
            break
        lines = slopes[rows, None] * part
        is_lost = np.isnan(heights[:, -1]) & (lines[:, -1] < -ground.height - _LOST_BELOW_M)
        rows, start = rows[~(is_lost | (lines <= heights).any(axis=1))], stop
        if not len(rows):
            return steps[:stop], up[:, :stop], is_read
    return steps, up, is_read


@functools.cache
def _steps(cell_m: float) -> np.ndarray:
    """Distances over the ground. The last is never sampled, and stands for all that lies beyond."""
    steps = [0.0]
    while steps[-1] < _MAX_REACH_M:
        steps.append(steps[-1] + max(cell_m, _STEP_SHARE * steps[-1]))
    return np.array([*steps, 10 * _MAX_REACH_M])


def _first_crossing(slopes: np.ndarray, steps: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Finds where lines first dip under their rays' profiles. NaN if nowhere, or in a gap."""
    after = (slopes[..., None] <= up[:, 1:] / steps[1:]).argmax(axis=-1) + 1
    rows, near, far = np.arange(len(up)), steps[after - 1], steps[after]
    above, below = slopes * near - up[rows, after - 1], slopes * far - up[rows, after]
    return near + (far - near) * above / np.where((above > 0) & (below <= 0), above - below, np.nan)
