"""Divides the Earth into blocks of 32 by 32 cells of 5 m, so that members need agree on no origin.

Each row of blocks is a band of latitude with a whole number of blocks around it. A block's key
holds its layer, row and column, and is part of the mesh protocol and of the stored format.
"""

import math
from collections.abc import Iterator

import numpy as np

from edge_perception.mapping.plane import Place, Plane

CELL_M, SIDE = 5.0, 32
CHANCE, CLOSER_LOOKS = range(2)  # the layers
MAX_LATITUDE = 89.0
_ROW_DEG = CELL_M * SIDE / 111_195
_BITS = 20
_MASK = (1 << _BITS) - 1
_CENTRES = (np.arange(SIDE) + 0.5) / SIDE

Bounds = tuple[float, float, float, float]  # west, south, east and north, in metres


def key_of(layer: int, row: int, column: int) -> int:
    return (layer << _BITS | row) << _BITS | column


def layer_of(key: int) -> int:
    return key >> 2 * _BITS


def is_valid(key: int) -> bool:
    row, column = key >> _BITS & _MASK, key & _MASK
    is_on_earth = abs(_latitude(row + 0.5)) <= MAX_LATITUDE and column < _columns_in(row)
    return layer_of(key) in (CHANCE, CLOSER_LOOKS) and bool(is_on_earth)


def cell_rows(latitudes: np.ndarray) -> np.ndarray:
    """Numbers the cells from the south pole. Divided by SIDE, that gives the block's row."""
    return np.floor((latitudes + 90) / _ROW_DEG * SIDE).astype(int)


def cell_columns(row: int, longitudes: np.ndarray) -> np.ndarray:
    """Numbers the cells of a row of blocks from the date line."""
    count = _columns_in(row) * SIDE
    return np.floor((longitudes + 180) / 360 * count).astype(int) % count


def cell_of(layer: int, place: Place) -> tuple[int, tuple[int, int]]:
    """Returns the key of the block that holds a place, and the cell's index in it."""
    row, y = divmod(int(cell_rows(np.array(place[0]))), SIDE)
    column, x = divmod(int(cell_columns(row, np.array(place[1]))), SIDE)
    return key_of(layer, row, column), (y, x)


def cell_centres(key: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the latitudes as a column, from the south, and the longitudes as a row."""
    row, column = key >> _BITS & _MASK, key & _MASK
    longitudes = (column + _CENTRES) * 360 / _columns_in(row) - 180
    return _latitude(row + _CENTRES[:, None]), longitudes[None]


def block_centres(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = keys >> _BITS & _MASK
    counts = np.array([_columns_in(row) for row in rows.tolist()])
    return _latitude(rows + 0.5), ((keys & _MASK) + 0.5) * 360 / counts - 180


def keys_within(plane: Plane, bounds: Bounds) -> Iterator[int]:
    """Yields the blocks of the chance layer that a rectangle touches."""
    west, south, east, north = bounds
    latitudes = plane.to_degrees(0, np.array([south, north]))[0].clip(-MAX_LATITUDE, MAX_LATITUDE)
    first_row, last_row = (cell_rows(latitudes) // SIDE).tolist()
    for row in range(first_row, last_row + 1):
        middle = plane.to_metres(_latitude(row + 0.5), 0)[1]
        longitudes = plane.to_degrees(np.array([west - CELL_M, east + CELL_M]), middle)[1]
        first, last = (cell_columns(row, longitudes) // SIDE).tolist()
        count = _columns_in(row)
        keys = (key_of(CHANCE, row, (first + n) % count) for n in range((last - first) % count + 1))
        yield from filter(is_valid, keys)


def _latitude(row: "float | np.ndarray") -> np.ndarray:
    return np.multiply(row, _ROW_DEG) - 90


def _columns_in(row: int) -> int:
    return max(1, round(360 / _ROW_DEG * math.sin(math.radians((row + 0.5) * _ROW_DEG))))
