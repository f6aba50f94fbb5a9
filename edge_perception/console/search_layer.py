"""Describes the search for the station's page: the area, the coverage and each drone's leg."""

import base64
import math
import time
from typing import Any

import cv2
import numpy as np

from edge_perception.mapping.coverage.blocks import CELL_M
from edge_perception.mapping.coverage.raster import draw_coverage, middle_of
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.search import MissionSearch

_BGR = 200, 130, 30
_MIN_OPACITY, _OPACITY_PER_PERCENT = 25, 1.4
_MAX_SHARE_OF_A_CORE = 0.03  # a large coverage is drawn less often


class SearchLayer:
    """Places are latitudes and longitudes. The picture is a PNG with north up."""

    def __init__(self) -> None:
        self._picture: dict[str, Any] | None = None
        self._drawn: tuple[str, int] = "", 0
        self._idle_until = -math.inf

    def state(self, search: MissionSearch) -> dict[str, Any]:
        now, version = search.clock(), (search.mission, search.grid.version)
        if version != self._drawn and (now >= self._idle_until or version[0] != self._drawn[0]):
            start = time.thread_time()
            self._picture, self._drawn = _picture_of(search), version
            self._idle_until = now + (time.thread_time() - start) / _MAX_SHARE_OF_A_CORE
        progress, rings = "no search area", []
        if area_progress := search.progress:
            area, (seen, chance) = area_progress.area, area_progress.shares()
            progress = (
                f"{math.floor(seen * 100)}% of {area.shape.area / 1e4:.1f} ha searched, "
                f"with a mean chance of detection of {chance:.0%}"
            )
            rings = [ring[:, ::-1].tolist() for outline in area.outlines for ring in outline]
        drones = {name: peer for name, (_, peer) in search.roster.peers.items() if peer.state}
        return {
            "progress": progress,
            "area": rings,
            "coverage": self._picture,
            "states": {name: peer.state.replace("_", " ") for name, peer in drones.items()},
            "goals": {
                name: peer.look or peer.leg[2:4]  # type: ignore[index]
                for name, peer in drones.items()
                if peer.look or peer.leg
            },
        }


def _picture_of(search: MissionSearch) -> dict[str, Any] | None:
    anchor = search.area.plane.anchor if search.area else middle_of(search.grid)
    percent, west, south = draw_coverage(search.grid, plane := Plane(anchor or (0.0, 0.0)))
    if not percent.any():
        return None
    left, bottom, columns, rows = cv2.boundingRect(percent)
    percent = percent[bottom : bottom + rows, left : left + columns][::-1]
    bgra = np.empty((rows, columns, 4), np.uint8)
    bgra[..., :3] = _BGR
    bgra[..., 3] = (percent > 0) * (_MIN_OPACITY + _OPACITY_PER_PERCENT * percent)
    west, south = west + left * CELL_M, south + bottom * CELL_M
    corners = (west, south), (west + columns * CELL_M, south + rows * CELL_M)
    return {
        "png": base64.b64encode(cv2.imencode(".png", bgra)[1]).decode(),
        "bounds": [float(degrees) for corner in corners for degrees in plane.to_degrees(*corner)],
    }
