"""Distances on the ground, and how near two sightings must be to be of one object."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import pymap3d

PER_DEGREE = 10_000_000  # places are stored as integers, in these units
SIGMAS_95 = 2.45  # the radius that holds 95% of a circular normal distribution
_MIN_GATE_M, _MAX_GATE_M = 1.0, 20.0
_EQUATOR_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84
_CELL_M = 2 * _MAX_GATE_M
_CORNERS = list(itertools.product((0, 1), repeat=3))
Point = Sequence[float]  # Earth-centred
Item = TypeVar("Item")


def to_ecef(places: Sequence[tuple[float, float]]) -> np.ndarray:
    """Converts to Earth-centred metres, so that neither a pole nor the date line is special."""
    latitudes, longitudes = np.array(places, float).reshape(-1, 2).T / PER_DEGREE
    return np.column_stack(pymap3d.geodetic2ecef(latitudes, longitudes, 0 * latitudes))


def offset_places(latitude: float, longitude: float, east: Any, north: Any) -> tuple[Any, Any]:
    """Returns the degrees of points on a place's tangent plane, for numbers or arrays.

    Within 5 km it is less than a centimetre from pymap3d.enu2geodetic, in a tenth of the time.
    """
    sine, cosine = math.sin(math.radians(latitude)), math.cos(math.radians(latitude))
    radius = _EQUATOR_RADIUS_M / math.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
    outwards = radius * cosine - sine * north
    z = radius * sine + cosine / (1 - _ECCENTRICITY_SQUARED) * north
    longitudes = longitude + np.degrees(np.arctan2(east, outwards))
    return np.degrees(np.arctan2(z, np.hypot(outwards, east))), (longitudes + 180) % 360 - 180


def east_north_offsets(
    places: Sequence[tuple[float, float]], origin: tuple[float, float]
) -> np.ndarray:
    """Returns each place's metres east and north of `origin`."""
    latitudes, longitudes = np.array(places, float).reshape(-1, 2).T
    east, north, _ = pymap3d.geodetic2enu(latitudes, longitudes, 0 * latitudes, *origin, 0)
    return np.column_stack([east, north])


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first[:, None] - second[None], axis=2)


def gating_distance(first_error: np.ndarray, second_error: np.ndarray) -> np.ndarray:
    """The largest distance in metres at which two positions may be of one object."""
    return (SIGMAS_95 * np.hypot(first_error, second_error)).clip(_MIN_GATE_M, _MAX_GATE_M)


def gate(first_error: float, second_error: float) -> float:
    """`gating_distance` for one pair, for which NumPy is slow."""
    return min(max(SIGMAS_95 * math.hypot(first_error, second_error), _MIN_GATE_M), _MAX_GATE_M)


class Grid(Generic[Item]):
    """Finds the items that lie within the widest gate of a point."""

    def __init__(self) -> None:
        self._cells: dict[tuple[float, ...], dict[Item, Point]] = {}

    def add(self, item: Item, at: Point) -> None:
        self._cells.setdefault(_cell(at), {})[item] = at

    def discard(self, item: Item, at: Point) -> None:
        if (items := self._cells.get(cell := _cell(at))) and items.pop(item, None) and not items:
            del self._cells[cell]

    def near(self, at: Point) -> list[Item]:
        if not self._cells:
            return []
        x, y, z = _cell((at[0] - _MAX_GATE_M, at[1] - _MAX_GATE_M, at[2] - _MAX_GATE_M))
        cells, dist = self._cells, math.dist
        return [
            item
            for dx, dy, dz in _CORNERS
            if (items := cells.get((x + dx, y + dy, z + dz)))
            for item, other in items.items()
            if dist(at, other) <= _MAX_GATE_M
        ]


def _cell(at: Point) -> tuple[float, ...]:
    return at[0] // _CELL_M, at[1] // _CELL_M, at[2] // _CELL_M
