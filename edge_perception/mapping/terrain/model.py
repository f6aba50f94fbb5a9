"""An elevation model, and the ground that it gives around one camera or drone."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.terrain.files import find_files
from edge_perception.mapping.terrain.tiles import TerrainPendingError, TileCache

_ERROR_PER_PIXEL = 0.1  # 3 m for the public models of 30 m
_PREFETCH_M = 500.0
_WARNS_FOR_S = 10.0
_BATCH = 200  # places, whose tiles fit into the cache however far apart they are


class Terrain:
    """The heights of a GeoTIFF or HGT file, or of a folder of them. Not thread-safe.

    Raises UserError if they can't be opened. `error_m` is the heights' standard deviation, by
    default a tenth of a pixel's width. With `max_wait_s`, whatever needs heights raises
    TerrainPendingError rather than wait longer for the disk.
    """

    def __init__(
        self, path: str | Path, error_m: float | None = None, max_wait_s: float | None = None
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        files = find_files(self.path)
        self.pixel_m = files[0].pixel_m
        self.error_m = _ERROR_PER_PIXEL * files[-1].pixel_m if error_m is None else error_m
        self.tiles = TileCache(files, max_wait_s)
        self.fallbacks = 0  # how often flat ground has stood in
        self._finest, self._fell_back_at = files[0], -math.inf

    def __str__(self) -> str:
        where = "latitude {:.3f}, longitude {:.3f}".format(*self._finest.middle)
        unit = (
            "" if self._finest.unit_m == 1 else f", heights in units of {self._finest.unit_m:.4g} m"
        )
        return f"{self.path.name} (around {where}, pixels of {self.pixel_m:.3g} m{unit})"

    @property
    def warning(self) -> str:
        """Says whether flat ground has lately stood in, and why."""
        if time.monotonic() - self._fell_back_at > _WARNS_FOR_S:
            return ""
        why = self.tiles.problem or f"it lies outside {self.path.name}, or in a hole of it"
        return f"some ground is taken to be flat: {why}"

    def note_fallback(self) -> None:
        self.fallbacks, self._fell_back_at = self.fallbacks + 1, time.monotonic()

    def elevation(self, latitude: Any, longitude: Any) -> np.ndarray:
        """Returns the height at each place, or NaN. Takes numbers or arrays."""
        cells = np.array(self.cell_of(*np.broadcast_arrays(latitude, longitude)))
        batches = (cells.reshape(2, -1)[:, n : n + _BATCH] for n in range(0, cells[0].size, _BATCH))
        return np.concatenate([self.tiles.heights(*b) for b in batches]).reshape(cells.shape[1:])

    def prefetch(self, place: Place) -> None:
        self.tiles.prefetch(*self.cell_of(*place), _PREFETCH_M)

    def cell_of(self, latitude: Any, longitude: Any) -> tuple[Any, Any]:
        return (latitude + 90) / self.tiles.row_deg, (longitude + 360) / self.tiles.column_deg


class Ground:
    """The terrain as seen from one point, in metres east, north and up from that point.

    `altitude` is the point's, on the terrain's scale. Where the terrain has no height beneath it,
    the ground there is taken to lie `flat_height` below.
    """

    def __init__(self, terrain: Terrain, place: Place, altitude: float, flat_height: float) -> None:
        self.terrain, self.altitude, self._plane = terrain, altitude, Plane(place)
        self._row, self._column = terrain.cell_of(*place)
        tiles, step = terrain.tiles, 1e-4
        east, north = self._plane.to_metres(place[0] + step, place[1] + step)
        self._rows_per_m = step / tiles.row_deg / north
        self._columns_per_m = step / tiles.column_deg / east
        beneath = float(self.up(np.zeros(1), np.zeros(1))[0])
        self.is_known = not math.isnan(beneath)
        self.height = -beneath if self.is_known else flat_height  # above the ground beneath

    def up(self, east: np.ndarray, north: np.ndarray) -> np.ndarray:
        """How far the ground lies above the point, at these offsets. NaN where that is unknown."""
        rows = self._row + north * self._rows_per_m
        columns = self._column + east * self._columns_per_m
        return self.terrain.tiles.heights(rows, columns) - self.altitude

    def levelled(self, up: np.ndarray) -> np.ndarray:
        """Fills gaps in lines that lead away along the last axis, with the height before each."""
        if not (unknown := np.isnan(up)).any():
            return up
        last_known = np.maximum.accumulate(np.arange(up.shape[-1]) * ~unknown, axis=-1)
        filled = np.take_along_axis(up, last_known, -1)
        return np.where(np.isnan(filled), -self.height, filled)

    def rise_to(self, place: Place) -> float:
        """How much higher the ground is at a place than beneath the point; 0 if that is unknown."""
        rise = math.nan
        with suppress(TerrainPendingError):
            rise = float(self.terrain.elevation(*place)) - self.altitude + self.height
        return 0.0 if math.isnan(rise) else rise
