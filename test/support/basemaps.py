"""Small basemaps around HOME."""

import math
import sqlite3
from contextlib import closing

import cv2
import numpy as np

from support.swarm import HOME

ZOOM = 16


def tile_pixel(place, zoom):
    """Returns the tile's column and row from the north, and the x and y in it."""
    x = (place[1] + 180) / 360
    y = (1 - math.asinh(math.tan(math.radians(place[0]))) / math.pi) / 2
    (column, x), (row, y) = (divmod(int(share * 256 * 2**zoom), 256) for share in (x, y))
    return column, row, x, y


def write_mbtiles(path, credit="", tile=None):
    tile = tile or cv2.imencode(".png", np.full((256, 256, 3), 200, np.uint8))[1].tobytes()
    column, row, *_ = tile_pixel(HOME, ZOOM)
    with closing(sqlite3.connect(path)) as file, file:
        file.execute("CREATE TABLE metadata (name, value)")
        file.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        file.execute("INSERT INTO metadata VALUES ('attribution', ?)", [credit])
        file.execute(
            "INSERT INTO tiles VALUES (?, ?, ?, ?)", [ZOOM, column, 2**ZOOM - 1 - row, tile]
        )
    return path
