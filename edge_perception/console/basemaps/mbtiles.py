"""Reads the raster tiles of an MBTiles file."""

import html
import math
import re
import sqlite3
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge_perception.console.basemaps.tiles import (
    TILE_SIDE,
    BasemapInfo,
    DamagedBasemapError,
    image_type,
    name_and_version,
)
from edge_perception.errors import UserError, one_line


class MbTiles:
    def __init__(self, path: Path) -> None:
        try:
            address = f"{path.resolve().as_uri()}?immutable=1"
            self._file = sqlite3.connect(address, uri=True, check_same_thread=False)
            sample = self._first("SELECT CAST(tile_data AS BLOB) FROM tiles LIMIT 1")
            if not (sample and sample[0] and image_type(sample[0])):
                fix = "export it with raster tiles: PNG, JPEG or WebP"
                raise UserError(f"{path} holds vector tiles, or none; {fix}")
            # The tiles are asked, since the metadata's zooms and bounds are optional.
            [low] = self._first("SELECT MIN(zoom_level) FROM tiles")
            [high] = self._first("SELECT MAX(zoom_level) FROM tiles")
            self.info = BasemapInfo(
                *name_and_version(path), self._bounds(low), low, high, self._credit()
            )
        except sqlite3.Error as error:
            raise UserError(f"{path} can't be read as MBTiles: {one_line(error, 200)}") from None

    def tile(self, zoom: int, column: int, row: int) -> bytes | None:
        """Enlarges a coarser tile if need be, since a file may have a zoom only in parts."""
        for levels in range(zoom - self.info.min_zoom + 1):
            if stored := self._stored_tile(zoom - levels, column >> levels, row >> levels):
                image = _enlarged_part(stored, 2**levels, column, row) if levels else stored
                if not image_type(image):
                    raise DamagedBasemapError(self.info.name)
                return image
        return None

    def _stored_tile(self, zoom: int, column: int, row: int) -> bytes | None:
        where = "zoom_level = ? AND tile_column = ? AND tile_row = ?"
        query = f"SELECT CAST(tile_data AS BLOB) FROM tiles WHERE {where}"
        try:
            found = self._first(query, zoom, column, 2**zoom - 1 - row)  # its rows go northwards
        except sqlite3.Error:
            raise DamagedBasemapError(self.info.name) from None
        return found[0] if found else None

    def _credit(self) -> str:
        """It is often HTML, and the page shows it as text."""
        [credit] = self._first("SELECT value FROM metadata WHERE name = 'attribution'") or [""]
        return html.unescape(re.sub("<[^<>]*>", "", str(credit or "")))

    def _bounds(self, zoom: int) -> tuple[float, ...]:
        ends = "MIN(tile_column), MIN(tile_row), MAX(tile_column) + 1, MAX(tile_row) + 1"
        corners = self._first(f"SELECT {ends} FROM tiles WHERE zoom_level = ?", zoom)
        west, south, east, north = (np.array(corners) / 2**zoom * 2 - 1) * math.pi
        radians = west, math.atan(math.sinh(south)), east, math.atan(math.sinh(north))
        return tuple(map(math.degrees, radians))

    def _first(self, query: str, *values: int) -> Any:
        return self._file.execute(query, values).fetchone()


def _enlarged_part(tile: bytes, factor: int, column: int, row: int) -> bytes:
    """Cuts out the tile at that column and row of a finer zoom. Empty if it can't be decoded."""
    if (pixels := cv2.imdecode(np.frombuffer(tile, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        return b""
    scale = factor * TILE_SIDE / len(pixels)
    x, y = (scale - 1) / 2 - np.array([column, row]) % factor * TILE_SIDE
    matrix, size = np.array([[scale, 0, x], [0, scale, y]]), (TILE_SIDE, TILE_SIDE)
    part = cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    return cv2.imencode(".png", part)[1].tobytes()
