"""Shortens the way to a goal, so that a straight flight to it keeps its height over hills."""

import math

import numpy as np

from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.planning.goals import Goal
from edge_perception.mapping.terrain.model import Ground

_STEP_M, _MAX_AHEAD_M = 5.0, 500.0
_HEIGHT_TOLERANCE = 0.15  # of the height above the ground
# Ground this far to any side is cleared by a share of min_height_m, as positions aren't exact.
_BESIDE_M, _BESIDE_SHARE = 10.0, 0.5
_AROUND = _BESIDE_M * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])


def next_waypoint(goal: Goal, place: Place, ground: Ground, min_height: float) -> Goal:
    """Returns the furthest point on the way to `goal` that the drone can fly straight to.

    A drone that is too low for the ground ahead gets a point above itself, and so climbs first.
    """
    plane = Plane(place)
    way = np.array(plane.to_metres(*goal.place))
    length = math.hypot(*way)
    ahead = min(length, _MAX_AHEAD_M)
    shares = np.linspace(0, ahead / length if length else 1, math.ceil(ahead / _STEP_M) + 2)
    points = shares[:, None] * way + _AROUND[:, None]
    heights = ground.up(points[..., 0], points[..., 1])
    beneath = ground.levelled(heights[0])
    beside = np.fmax(np.fmax.reduce(heights), beneath)
    floor = np.maximum(beside + _BESIDE_SHARE * min_height, beneath + min_height)
    wanted, margin = np.maximum(beneath + goal.height, floor), _HEIGHT_TOLERANCE * min_height
    if beside[1] > -margin:  # drones fly forwards faster than they climb
        return goal._replace(place=place, height=float(wanted[:2].max() - beneath[0]))

    # Row n is the straight line to point n + 1, at each point of the way up to there.
    along = shares / shares[1:, None]
    tolerance, is_beyond = _HEIGHT_TOLERANCE * goal.height, along > 1
    follows = np.abs(wanted[0] + along * (wanted[1:, None] - wanted[0]) - wanted) <= tolerance
    # A drone that is below the floor, as after take-off, must at least get no lower.
    clears = along * wanted[1:, None] >= floor - max(floor[0], margin)
    end = np.flatnonzero((follows & clears | is_beyond).all(axis=1)).max(initial=0) + 1
    if shares[end] < 1:
        latitude, longitude = plane.to_degrees(*shares[end] * way)
        goal = goal._replace(place=(float(latitude), float(longitude)))
    # Over a gap, LocalFrame counts a height from the ground beneath the drone.
    level = np.nan_to_num(heights[0, end], nan=beneath[0])
    return goal._replace(height=float(wanted[end] - level))
