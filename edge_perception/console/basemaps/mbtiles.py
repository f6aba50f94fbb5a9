"""Reads the raster tiles of an MBTiles file."""

import html
import math
import re
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np

from edge_perception.console.basemaps.tiles import BasemapInfo, image_type, name_and_version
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
        where = "zoom_level = ? AND tile_column = ? AND tile_row = ?"
        query = f"SELECT CAST(tile_data AS BLOB) FROM tiles WHERE {where}"
        try:
            found = self._first(query, zoom, column, 2**zoom - 1 - row)  # its rows go northwards
        except sqlite3.Error as error:
            raise UserError(f"{self.info.name} is damaged: {one_line(error, 200)}") from None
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
