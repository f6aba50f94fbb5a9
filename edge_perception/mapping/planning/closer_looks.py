"""The places where an operator wants another look, and those that a drone has looked at closely.

They are a layer of the coverage grid, and so are shared and stored with it. A cell counts up: it is
odd while a look is wanted, and even once that has been taken.
"""

import numpy as np

from edge_perception.errors import UserError
from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.coverage.blocks import CLOSER_LOOKS
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.plane import Place, Plane

SAME_PLACE_M = 8.0
_MAX_COUNT = 254


class CloserLooks:
    """`request` and `finish` return the key of the block to share."""

    def __init__(self, grid: CoverageGrid) -> None:
        self._grid, self._version = grid, 0
        self._requested: dict[int, list[Place]] = {}
        self._taken: dict[int, list[Place]] = {}

    def request(self, place: Place) -> int:
        key, cell = blocks.cell_of(CLOSER_LOOKS, place)
        cells = self._grid.cells(key).copy()
        cells[cell] |= 1
        if cells[cell] < _MAX_COUNT and blocks.is_valid(key):
            self._grid.merge(key, cells)
        if not self._grid.cells(key)[cell] % 2:
            raise UserError("this mission holds no more closer looks at that place")
        return key

    def finish(self, place: Place) -> int:
        key, cell = blocks.cell_of(CLOSER_LOOKS, place)
        cells = self._grid.cells(key).copy()
        count = int(cells[cell])
        cells[cell] = min(max(2, count + count % 2), _MAX_COUNT)
        self._grid.merge(key, cells)
        return key

    def requested(self) -> list[Place]:
        self._update()
        return [place for places in self._requested.values() for place in places]

    def was_taken(self, place: Place) -> bool:
        self._update()
        taken = np.reshape([p for places in self._taken.values() for p in places], (-1, 2))
        return bool((np.hypot(*Plane(place).to_metres(*taken.T)) <= SAME_PLACE_M).any())

    def _update(self) -> None:
        for key in self._grid.changed_since(self._version):
            if blocks.layer_of(key) == CLOSER_LOOKS:
                cells = self._grid.cells(key)
                is_wanted = (cells % 2 == 1) & (cells < _MAX_COUNT)
                centres = np.dstack(np.broadcast_arrays(*blocks.cell_centres(key)))
                self._requested[key] = list(map(tuple, centres[is_wanted].tolist()))
                self._taken[key] = list(map(tuple, centres[(cells > 0) & ~is_wanted].tolist()))
        self._version = self._grid.version
