"""Follows how much of the search area has been searched."""

import numpy as np
import shapely

from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.coverage.grid import UNSEEN, CoverageGrid
from edge_perception.mapping.planning.area import SearchArea

_EVERY_CELL = np.ones(UNSEEN.shape, bool)


class AreaProgress:
    """Knows which cells lie in the area. Reading its figures costs only what has changed."""

    def __init__(self, area: SearchArea, grid: CoverageGrid) -> None:
        self.area, self.grid = area, grid
        self.masks: dict[int, np.ndarray] = {}  # the area's cells, by block
        for key in blocks.keys_within(area.plane, area.shape.bounds):
            east, north = self.cell_metres(key)
            square = shapely.box(east.min(), north.min(), east.max(), north.max())
            if area.shape.contains(square):
                self.masks[key] = _EVERY_CELL
            elif area.shape.intersects(square):
                self.masks[key] = shapely.contains_xy(area.shape, east, north)
        self._size = max(1, sum(int(np.count_nonzero(mask)) for mask in self.masks.values()))
        self._sums: dict[int, tuple[int, int]] = {}  # by block: the cells seen, and their percent
        self._seen = self._percent = self._version = 0

    def cell_metres(self, key: int) -> tuple[np.ndarray, np.ndarray]:
        return self.area.plane.to_metres(*blocks.cell_centres(key))

    def shares(self) -> tuple[float, float]:
        """Returns the share of the area that has been looked at, and its mean chance."""
        for key in self.masks.keys() & self.grid.changed_since(self._version):
            cells = self.grid.cells(key)[self.masks[key]]
            seen, percent = self._sums.get(key, (0, 0))
            self._sums[key] = int(np.count_nonzero(cells)), int(cells.sum())
            self._seen += self._sums[key][0] - seen
            self._percent += self._sums[key][1] - percent
        self._version = self.grid.version
        return self._seen / self._size, self._percent / 100 / self._size
