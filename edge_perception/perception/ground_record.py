"""Records when a model last processed each patch of the ground that moves through the image."""

from collections import deque

import numpy as np

from edge_perception.imaging.tiling import WHOLE, TileGrid
from edge_perception.tracking.camera_motion import moved

_PATCHES_ALONG_TILE, _MAX_PATCHES_IN_VIEW = 12, 20_000
_MARGIN = 0.2  # of the image's longer side: how far the view may move before the raster follows
_MAX_STRETCH = 1.3  # of a side of the view on the raster
_MISSED_WITHIN_S = 3.0
_PATCH = np.dtype(
    [("looks", "i4"), ("waiting_since", "f8"), ("is_in_view", "?"), ("has_left", "?")], align=True
)


class GroundRecord:
    """A raster of patches that is fixed to the ground, and a little larger than the view.

    `pixels`, `looks` and `waiting_since` describe the patches in view. A patch waits from its last
    look, or from when it came into view. Not thread-safe.
    """

    def __init__(self, grid: TileGrid, waiting_since: float) -> None:
        self._grid = grid
        (width, height), tile = grid.size, grid.regions[WHOLE + 1, 2:]
        side = max(min(tile) / _PATCHES_ALONG_TILE, (width * height / _MAX_PATCHES_IN_VIEW) ** 0.5)
        margin = round(_MARGIN * max(grid.size) / side)
        self._shape = tuple(round(length / side) + 2 * margin for length in grid.size)
        self._centres = np.indices(self._shape, np.float32).reshape(2, -1).T.copy()
        offset = (0.5 - margin) * side
        self._centred = np.array([(side, 0, offset), (0, side, offset), (0, 0, 1)])
        self._to_image = self._centred
        self._corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], float)
        self._sides = _side_lengths(self._corners) / side
        self._patches = np.zeros(len(self._centres), _PATCH)
        self._missed: deque[tuple[float, float]] = deque()  # times, and shares of the view
        self._rows = np.zeros(0, int)
        self.looks, self.waiting_since = np.zeros(0, int), np.zeros(0)
        self._find_view(waiting_since)

    def advance(self, motion: np.ndarray, now: float) -> None:
        """Moves the ground by a homography, to the frame that arrived at `now`."""
        self._patches["looks"][self._rows] = self.looks
        self._patches["waiting_since"][self._rows] = self.waiting_since
        self._to_image = motion @ self._to_image
        # A swaying camera loses the same patches again and again, but each counts once.
        leaves = ~(
            self._is_in_view(moved(self.pixels, motion)) | self._patches["has_left"][self._rows]
        )
        self._patches["has_left"][self._rows[leaves]] = True
        self._missed.append((now, float(np.mean(leaves & (self.looks == 0)))))
        while self._missed[0][0] < now - _MISSED_WITHIN_S:
            self._missed.popleft()
        view = moved(self._corners, np.linalg.inv(self._to_image))
        stretch = _side_lengths(view) / self._sides
        is_on_raster = ((view > 0) & (view < np.subtract(self._shape, 1))).all()
        if not (is_on_raster and ((stretch < _MAX_STRETCH) & (stretch > 1 / _MAX_STRETCH)).all()):
            self._centre_raster()
        self._find_view(now)

    def add_look(self, view: int, now: float) -> None:
        row, column = divmod(view - 1, self._grid.columns)
        shown = self._in_rows[row] * self._in_columns[column] > 0
        # Overlapping tiles of one frame are one look.
        self.looks += shown & ((self.waiting_since < now) | (self.looks == 0))
        self.waiting_since[shown] = now

    def mean_by_tile(self, values: np.ndarray) -> np.ndarray:
        """Averages a value for each patch over the patches that each tile shows."""
        return self._sum_by_tile(values) / self._patches_by_tile

    def missed_share(self) -> float:
        """The ground that has lately left the view without a look, as a share of the view."""
        return sum(share for _, share in self._missed)

    def _is_in_view(self, pixels: np.ndarray) -> np.ndarray:
        (x, y), (width, height) = pixels.T, self._grid.size
        return (x >= 0) & (x < width) & (y >= 0) & (y < height)

    def _find_view(self, now: float) -> None:
        pixels, patches = moved(self._centres, self._to_image), self._patches
        is_in_view = self._is_in_view(pixels)
        patches["waiting_since"][is_in_view & ~patches["is_in_view"]] = now
        patches["is_in_view"], self._rows = is_in_view, np.flatnonzero(is_in_view)
        self.pixels = pixels.take(self._rows, axis=0)
        self.looks = patches["looks"][self._rows]
        self.waiting_since = patches["waiting_since"][self._rows]
        (x, y), inner, columns = self.pixels.T.copy(), self._grid.inner[1:], self._grid.columns
        self._in_columns = ((x >= inner[:columns, :1]) & (x < inner[:columns, 2:3])).astype("f")
        self._in_rows = ((y >= inner[::columns, 1:2]) & (y < inner[::columns, 3:])).astype("f")
        self._patches_by_tile = np.maximum(self._sum_by_tile(np.ones_like(x)), 1)

    def _sum_by_tile(self, values: np.ndarray) -> np.ndarray:
        # Not by `@`, since BLAS would start threads that compete with the model's.
        return np.einsum("rp,cp->rc", self._in_rows * values.astype("f"), self._in_columns).ravel()

    def _centre_raster(self) -> None:
        """Resamples the raster. Doing so for every frame would add up the rounding errors."""
        sources = moved(self._centres, np.linalg.inv(self._to_image) @ self._centred).round()
        exists = ((sources >= 0) & (sources < self._shape)).all(axis=1)
        patches = np.zeros_like(self._patches)
        patches[exists] = self._patches.reshape(self._shape)[tuple(sources[exists].astype(int).T)]
        self._patches, self._to_image = patches, self._centred


def _side_lengths(corners: np.ndarray) -> np.ndarray:
    return np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
