"""Caches an elevation model in small tiles of one grid, which a helper thread reads on demand."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from edge_perception.errors import UserError
from edge_perception.mapping.terrain.files import ElevationFile, interpolate
from edge_perception.mapping.time_series import NoPositionError

_SIDE_BITS = 7
_SIDE = 1 << _SIDE_BITS  # cells; a tile has one more row and column, which its neighbours share
_SLOTS = 768  # 51 MB, once all are in use
_TABLE = 1024  # tiles on a side, beyond which two tiles share an entry
_MAX_READING = 256
_MIN_CELL_M, _MAX_CELL_M, _CELLS_PER_PIXEL = 1.0, 4.0, 4
_METRES_PER_DEGREE = 111_195
_WAIT_PERIOD_S, _GIVE_UP_AFTER_S = 0.5, 5.0
_WHOLE_WEIGHT, _MIN_WEIGHT = 0.999, 0.5


class TerrainPendingError(NoPositionError):
    """The heights that are needed haven't been read yet. They soon will be."""


class TileCache:
    """Gives heights by row and column, counted from latitude -90 and longitude -360.

    A caller is held up for at most `max_wait_s` in each half second, or for as long as it takes if
    that is None. Not thread-safe.
    """

    def __init__(self, files: list[ElevationFile], max_wait_s: float | None) -> None:
        self.cell_m = min(max(files[0].pixel_m / _CELLS_PER_PIXEL, _MIN_CELL_M), _MAX_CELL_M)
        self.row_deg = self.cell_m / _METRES_PER_DEGREE
        self.column_deg = self.row_deg / max(math.cos(math.radians(files[0].middle[0])), 0.01)
        self._read_error, self._is_stuck = "", False
        self._files, self._max_wait_s = files, max_wait_s
        self._heights = np.empty((_SLOTS, _SIDE + 1, _SIDE + 1), np.float32)
        self._heights[0] = np.nan  # for tiles that haven't been read
        self._keys, self._used = np.full(_SLOTS, -1), np.zeros(_SLOTS, int)
        self._table, self._uses = np.zeros(_TABLE * _TABLE, np.int16), 0
        self._reading: dict[int, Future[np.ndarray]] = {}
        self._reader = ThreadPoolExecutor(1, "terrain")
        self._waited_s, self._period_ends, self._progress_at = 0.0, -math.inf, -math.inf

    @property
    def problem(self) -> str:
        """Why heights that the files may hold are missing."""
        return "the terrain's disk doesn't answer" if self._is_stuck else self._read_error

    def heights(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Interpolates. Gives NaN where the files have none, and may raise TerrainPendingError."""
        row, column = rows.astype(int) >> _SIDE_BITS, columns.astype(int) >> _SIDE_BITS
        keys = _key(row, column)
        slots = self._table.take(_entry(keys)).astype(int)
        self._uses += 1
        self._used[slots] = self._uses
        if (missing := self._keys.take(slots) != keys).any():
            self._fetch(np.unique(keys[missing]).tolist())
            slots = self._table.take(_entry(keys)).astype(int)
            slots *= self._keys.take(slots) == keys
        rows = rows + (slots * (_SIDE + 1) - (row << _SIDE_BITS))
        columns = columns - (column << _SIDE_BITS)
        return interpolate(self._heights.reshape(-1, _SIDE + 1), rows, columns)

    def prefetch(self, row: float, column: float, reach_m: float) -> None:
        """Starts to read the tiles around a point, nearest first, if callers can't wait."""
        if self._max_wait_s is None:
            return
        self._store_finished()
        count = math.ceil(reach_m / self.cell_m / _SIDE)
        steps = np.mgrid[-count : count + 1, -count : count + 1].reshape(2, -1)
        north, east = steps[:, np.hypot(*steps).argsort()]
        keys = _key(north + (int(row) >> _SIDE_BITS), east + (int(column) >> _SIDE_BITS))
        self._request(keys[self._keys[self._table[_entry(keys)]] != keys].tolist())

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, keys: list[int]) -> None:
        self._request(keys)
        began = time.monotonic()
        if began >= self._period_ends:
            self._waited_s, self._period_ends = 0.0, began + _WAIT_PERIOD_S
        limit = None if self._max_wait_s is None else max(0, self._max_wait_s - self._waited_s)
        done, _ = wait([self._reading[key] for key in keys if key in self._reading], limit)
        self._waited_s += time.monotonic() - began
        self._store_finished()
        if len(done) < len(keys):
            if time.monotonic() - self._progress_at < _GIVE_UP_AFTER_S:
                raise TerrainPendingError("the terrain is still being read")
            self._is_stuck = True

    def _request(self, keys: list[int]) -> None:
        if not self._reading:
            self._progress_at = time.monotonic()
        for key in keys:
            has_room = len(self._reading) < _MAX_READING or self._max_wait_s is None
            if key not in self._reading and has_room:
                self._reading[key] = self._reader.submit(self._read, key)

    def _store_finished(self) -> None:
        for key in [key for key, future in self._reading.items() if future.done()]:
            slot = 1 + int(self._used[1:].argmin())
            self._heights[slot] = self._reading.pop(key).result()
            self._keys[slot], self._used[slot], self._table[_entry(key)] = key, self._uses + 1, slot
            self._progress_at, self._is_stuck = time.monotonic(), False

    def _read(self, key: int) -> np.ndarray:
        """Takes each height from the finest file that has it, and blends where files adjoin."""
        row, column = (np.arange(_SIDE + 1) + index * _SIDE for index in divmod(key, 1 << 32))
        degrees = (row * self.row_deg - 90).clip(-90, 90), column * self.column_deg - 360
        total = np.zeros((2, _SIDE + 1, _SIDE + 1))
        is_final = np.zeros(total.shape[1:], bool)
        for file in self._files:
            if file.touches(*degrees) and not is_final.all():
                try:
                    part = file.sample(*degrees)
                except UserError as error:
                    self._read_error = str(error)
                    continue
                is_whole = part[1] >= _WHOLE_WEIGHT
                total = np.where(is_final, total, np.where(is_whole, part, total + part))
                is_final |= is_whole
        return total[0] / np.where(total[1] >= _MIN_WEIGHT, total[1], np.nan)


def _key(tile_rows: np.ndarray, tile_columns: np.ndarray) -> np.ndarray:
    return tile_rows << 32 | tile_columns


def _entry(keys: "np.ndarray | int") -> "np.ndarray | int":
    return (keys >> 32 & _TABLE - 1) * _TABLE + (keys & _TABLE - 1)
