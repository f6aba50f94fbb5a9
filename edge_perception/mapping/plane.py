"""Converts between degrees and metres east and north, around one place."""

import math
from typing import Any

import numpy as np
from pymap3d import rcurve

Place = tuple[float, float]  # latitude and longitude, in degrees


class Plane:
    """Puts `anchor` at `offset`. Both directions take numbers or arrays, and are exact inverses.

    A row of the plane has one latitude, so that rasters convert row by row. In mid latitudes it
    departs from a tangent plane by 0.1 m at 1 km from the anchor, and by 2 m at 5 km.
    """

    def __init__(self, anchor: Place, offset: tuple[float, float] = (0, 0)) -> None:
        self.anchor, self._offset = anchor, offset
        self._north_per_degree = math.radians(rcurve.meridian(anchor[0]))
        self._east_per_degree = math.radians(rcurve.transverse(anchor[0]))  # without the cosine

    def to_metres(self, latitude: Any, longitude: Any) -> tuple[Any, Any]:
        east = _wrapped(longitude - self.anchor[1]) * self._east_scale(latitude)
        north = (latitude - self.anchor[0]) * self._north_per_degree
        return east + self._offset[0], north + self._offset[1]

    def to_degrees(self, east: Any, north: Any) -> tuple[Any, Any]:
        latitude = self.anchor[0] + (north - self._offset[1]) / self._north_per_degree
        longitude = self.anchor[1] + (east - self._offset[0]) / self._east_scale(latitude)
        return latitude, _wrapped(longitude)

    def _east_scale(self, latitude: Any) -> Any:
        return self._east_per_degree * np.cos(np.radians(latitude))


def _wrapped(longitude: Any) -> Any:
    return (longitude + 180) % 360 - 180
