"""Draws the coverage as one rectangle of cells, for the `coverage` topic and the station's page."""

from typing import NamedTuple

import numpy as np

from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.coverage.blocks import CELL_M, CHANCE, SIDE
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.plane import Place, Plane

MAX_REACH_M = 7500.0  # from the plane's anchor, which bounds a raster to 9 MB


class Raster(NamedTuple):
    percent: np.ndarray  # rows from the south, in cells of CELL_M
    west: float  # of its corner, in the plane
    south: float


def draw_coverage(grid: CoverageGrid, plane: Plane, reach_m: float = MAX_REACH_M) -> Raster:
    """Draws all that lies within `reach_m` of the plane's anchor. It may have no cells."""
    keys = np.array([key for key in grid.sorted_keys if blocks.layer_of(key) == CHANCE], int)
    centres = np.column_stack(plane.to_metres(*blocks.block_centres(keys)))
    centres = centres[(np.abs(centres - plane.to_metres(*plane.anchor)) < reach_m).all(axis=1)]
    if not len(centres):
        return Raster(np.zeros((0, 0), np.uint8), 0.0, 0.0)
    low = np.floor(centres.min(axis=0) / CELL_M) - SIDE // 2
    high = np.ceil(centres.max(axis=0) / CELL_M) + SIDE // 2
    east, north = ((np.arange(*ends) + 0.5) * CELL_M for ends in zip(low, high, strict=True))
    percent = np.zeros((len(north), len(east)), np.uint8)
    rows, ys = np.divmod(blocks.cell_rows(plane.to_degrees(0, north)[0]), SIDE)
    for row in np.unique(rows).tolist():
        band = rows == row
        longitudes = plane.to_degrees(east, north[band].mean())[1]
        columns, xs = np.divmod(blocks.cell_columns(row, longitudes), SIDE)
        columns, places = np.unique(columns, return_inverse=True)
        strip = np.hstack([grid.cells(blocks.key_of(CHANCE, row, c)) for c in columns.tolist()])
        percent[band] = strip[ys[band]].take(places * SIDE + xs, axis=1)
    return Raster(percent, *(low * CELL_M).tolist())


def middle_of(grid: CoverageGrid) -> Place | None:
    """The centre of the middle block, rounded so that it seldom moves. None without blocks."""
    if not (keys := grid.sorted_keys):
        return None
    latitudes, longitudes = blocks.block_centres(np.array([keys[len(keys) // 2]]))
    return round(float(latitudes[0]), 2), round(float(longitudes[0]), 2)
