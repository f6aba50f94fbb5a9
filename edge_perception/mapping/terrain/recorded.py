"""Ties the heights of a recorded flight's pictures to the terrain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.errors import UserError
from edge_perception.mapping.navigation import Viewpoint
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.terrain.model import Ground, Terrain

_SURVEY_PIXEL_M = 0.5  # a finer model has been made from a drone's pictures
_AGREE_WITHIN_M = 3.0
_TAKE_OFF_WITHIN_M, _SAMPLES = 100.0, 24  # of the ground that was flown over


class FlightHeights(NamedTuple):
    """How a flight's heights become altitudes on the terrain's scale."""

    terrain: Terrain
    take_off_elevation: float | None  # None if the absolute altitudes hold as they are
    error: float  # a standard deviation, in metres
    explanation: str  # for the user

    def on_terrain(self, view: Viewpoint, absolute: float = math.nan) -> Viewpoint:
        """Takes a view whose height is above the take-off point, and its absolute altitude."""
        level = self.take_off_elevation
        altitude = absolute if level is None else level + view.height
        if math.isnan(altitude):
            self.terrain.note_fallback()
            return view
        ground = Ground(self.terrain, (view.latitude, view.longitude), altitude, view.height)
        error = math.hypot(view.height_error, self.error)
        return view._replace(height=ground.height, height_error=error, ground=ground)


def tie_heights(
    terrain: Terrain,
    places: Sequence[Place],
    relative: Sequence[float],
    absolute: Sequence[float],
    take_off: Place | None = None,
    is_rtk: bool = False,
) -> FlightHeights:
    """Chooses the best tie. Raises UserError if the terrain holds none of the flight.

    The sequences are in the flight's order: each picture's place, its height above the take-off
    point, and its absolute altitude. A height that isn't known is NaN.
    """
    track = np.array(places, float)
    beneath = terrain.elevation(*track[:: len(track) // 500 + 1].T)
    around = _heights_around(terrain, track)
    if not len(around := np.append(around, beneath[~np.isnan(beneath)])):
        where = "latitude {:.3f}, longitude {:.3f}".format(*places[0])
        raise UserError(terrain.tiles.problem or f"the flight at {where} lies outside {terrain}")
    clearance = np.array(absolute)[:: len(track) // 500 + 1] - beneath
    is_airborne = np.isfinite(clearance).any() and np.nanmedian(clearance) > 0
    levels = np.subtract(absolute, relative)
    level = float(np.nanmedian(levels)) if np.isfinite(levels).any() else math.nan
    as_they_are = FlightHeights(terrain, None, 0, "the flight's altitudes are used as they are")
    if np.isnan(relative).all():
        if not is_airborne:
            raise UserError(f"the flight has no altitudes that lie above {terrain}")
        doubt = f"{as_they_are.explanation}, although the terrain may count from another sea level"
        return as_they_are if is_rtk else as_they_are._replace(error=15, explanation=doubt)

    if take_off and not math.isnan(elevation := float(terrain.elevation(*take_off))):
        if is_rtk and abs(level - elevation) < _AGREE_WITHIN_M:
            return as_they_are
        return FlightHeights(terrain, elevation, 0, f"the take-off point is at {elevation:.1f} m")

    could_be_ground = around.min() - _AGREE_WITHIN_M < level < around.max() + _AGREE_WITHIN_M
    if is_rtk and is_airborne and (could_be_ground or terrain.pixel_m < _SURVEY_PIXEL_M):
        how = "which is right for a surface model made from this flight; for others give --take-off"
        return as_they_are._replace(explanation=f"{as_they_are.explanation}, {how}")
    how = "as the flight's altitudes say"
    if not (could_be_ground and is_airborne):
        level = float(np.append(beneath[~np.isnan(beneath)], np.median(around))[0])
        how = "like the ground where the pictures begin"
    error = float(np.sqrt(np.mean((around - level) ** 2)))
    lacks = "has no height in the terrain" if take_off else "isn't known (give --take-off)"
    guess = f"the take-off point {lacks}, and is taken to be at {level:.0f} ± {error:.0f} m, {how}"
    return FlightHeights(terrain, level, error, guess)


def _heights_around(terrain: Terrain, track: np.ndarray) -> np.ndarray:
    """Samples the ground from which the drone may have taken off."""
    plane = Plane(tuple(track[0]))
    metres = np.array(plane.to_metres(*track[:: len(track) // _SAMPLES + 1].T))
    steps = np.linspace(-_TAKE_OFF_WITHIN_M, _TAKE_OFF_WITHIN_M, 9)
    offsets = np.reshape(np.meshgrid(steps, steps), (2, 1, -1))
    heights = terrain.elevation(*plane.to_degrees(*(metres[..., None] + offsets)))
    return heights[~np.isnan(heights)]
