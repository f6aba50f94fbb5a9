"""Distances on the ground, and how near two sightings must be to be of one object."""

import itertools
import math
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
import pymap3d

PER_DEGREE = 10_000_000  # places are stored as integers, in these units
SIGMAS_95 = 2.45  # the radius that holds 95% of a circular normal distribution
_MIN_GATE_M, _MAX_GATE_M = 1.0, 20.0
_CELL_M = 2 * _MAX_GATE_M
_CORNERS = list(itertools.product((0, 1), repeat=3))
Point = Sequence[float]  # Earth-centred
Item = TypeVar("Item")


def to_ecef(places: Sequence[tuple[int, int]]) -> np.ndarray:
    """Converts to Earth-centred metres, so that neither a pole nor the date line is special."""
    latitudes, longitudes = np.array(places, float).reshape(-1, 2).T / PER_DEGREE
    return np.column_stack(pymap3d.geodetic2ecef(latitudes, longitudes, 0 * latitudes))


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
        x, y, z = ((each - _MAX_GATE_M) // _CELL_M for each in at)
        return [
            item
            for dx, dy, dz in _CORNERS
            if (items := self._cells.get((x + dx, y + dy, z + dz)))
            for item, other in items.items()
            if math.dist(at, other) <= _MAX_GATE_M
        ]


def _cell(at: Point) -> tuple[float, ...]:
    return at[0] // _CELL_M, at[1] // _CELL_M, at[2] // _CELL_M
