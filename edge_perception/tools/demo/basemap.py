"""Writes the simulated ground, without its people, as a basemap for the demo's console."""

import itertools
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from edge_perception.system.files import written_atomically
from edge_perception.tools.missions.scene import Scene

_ZOOMS, _SIDE, _MARGIN_M = range(17, 21), 256, 100.0


def write_basemap(path: Path, scene: Scene) -> None:
    with written_atomically(path) as draft, closing(sqlite3.connect(draft)) as file, file:
        file.execute("CREATE TABLE metadata (name, value)")
        about = {"name": "demo", "format": "jpg", "attribution": "Simulated ground"}
        file.executemany("INSERT INTO metadata VALUES (?, ?)", about.items())
        file.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        for zoom in _ZOOMS:
            file.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", _tiles(scene, zoom))


def _tiles(scene: Scene, zoom: int) -> Iterator[tuple[int, int, int, bytes]]:
    """Over so small an area, Web Mercator is a scale and a shift of the scene's metres."""
    corners = np.reshape(scene.area.shape.buffer(_MARGIN_M).bounds, (2, 2))
    latitudes, longitudes = np.radians(scene.area.plane.to_degrees(*corners.T))
    mercator = np.column_stack([longitudes, np.arcsinh(np.tan(latitudes))])
    low, high = (mercator / math.pi + 1) * 2 ** (zoom - 1)  # in tiles, from the south-west
    per_m = (high - low) / (corners[1] - corners[0]) * _SIDE
    columns, rows = (range(int(a), int(b) + 1) for a, b in zip(low, high, strict=True))
    for column, row in itertools.product(columns, rows):
        x, y = (low - (column, row + 1)) * _SIDE - corners[0] * per_m
        to_pixels = np.array([[per_m[0], 0, x], [0, -per_m[1], -y]])
        bgr = scene.ground_picture(to_pixels, per_m[0], (_SIDE, _SIDE))
        yield zoom, column, row, cv2.imencode(".jpg", bgr)[1].tobytes()
