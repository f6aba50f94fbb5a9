"""Divides each block of the coverage grid into 4 by 4 cells of 40 m, in three bands of height.

A cell's key is part of the mesh protocol and of the stored format.
"""

import bisect

from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.plane import Place

BAND_FLOORS_M = 3, 40, 80  # above the ground; a drone that has landed says nothing about flight
_ACROSS = 4
_STEP = blocks.SIDE // _ACROSS

Corners = tuple[Place, Place]  # south-west and north-east


def cell_at(place: Place, height: float) -> int | None:
    """Returns None below the lowest band, and near the poles."""
    if not (height >= BAND_FLOORS_M[0] and abs(place[0]) < blocks.MAX_LATITUDE):
        return None
    block, (row, column) = blocks.cell_of(blocks.CHANCE, place)
    band = bisect.bisect(BAND_FLOORS_M, height) - 1
    return block << 6 | band << 4 | row // _STEP << 2 | column // _STEP


def block_of(cell: int) -> int:
    return cell >> 6


def band_of(cell: int) -> int:
    return cell >> 4 & 3


def is_valid(cell: int) -> bool:
    is_of_grid = blocks.layer_of(block_of(cell)) == blocks.CHANCE
    return is_of_grid and band_of(cell) < len(BAND_FLOORS_M) and blocks.is_valid(block_of(cell))


def corners_of_cell(cell: int) -> Corners:
    return _corners(block_of(cell), (cell >> 2 & 3) * _STEP, (cell & 3) * _STEP, _STEP)


def corners_of_block(block: int) -> Corners:
    return _corners(block, 0, 0, blocks.SIDE)


def middle_of(corners: Corners) -> Place:
    (south, west), (north, east) = corners
    return (south + north) / 2, (west + east) / 2


def _corners(block: int, row: int, column: int, side: int) -> Corners:
    latitudes, longitudes = (centres.ravel().tolist() for centres in blocks.cell_centres(block))

    def edge(centres: list[float], index: int) -> float:
        return round(centres[0] + (index - 0.5) * (centres[1] - centres[0]), 7)

    return (
        (edge(latitudes, row), edge(longitudes, column)),
        (edge(latitudes, row + side), edge(longitudes, column + side)),
    )
