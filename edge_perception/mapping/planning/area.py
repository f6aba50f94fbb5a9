"""A search area: polygons with holes, as members share and store them."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
import shapely
from msgspec import Meta, Struct

from edge_perception.errors import UserError
from edge_perception.mapping.coverage.blocks import MAX_LATITUDE
from edge_perception.mapping.plane import Plane

MAX_VERTICES, MAX_KM2, MAX_ACROSS_KM = 1000, 100, 20
_MIN_M2 = 100
_PER_DEGREE = 1_000_000
_TOLERANCES_M = 0.25, 1, 2.5  # by which an outline may move, to come within MAX_VERTICES

Outline = Sequence[np.ndarray]  # a polygon's ring and then its holes, in longitude and latitude
_Vertex = tuple[
    Annotated[int, Meta(ge=-180 * _PER_DEGREE, le=180 * _PER_DEGREE)],
    Annotated[int, Meta(ge=-90 * _PER_DEGREE, le=90 * _PER_DEGREE)],
]
_Ring = Annotated[tuple[_Vertex, ...], Meta(min_length=3)]
_Polygon = Annotated[tuple[_Ring, ...], Meta(min_length=1)]


class SearchArea(Struct, frozen=True, dict=True):
    """Polygons in millionths of a degree. Making one raises UserError if it is past a limit."""

    polygons: Annotated[tuple[_Polygon, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if sum(len(ring) for polygon in self.polygons for ring in polygon) > MAX_VERTICES:
            raise UserError(f"it has over {MAX_VERTICES} corners; draw a simpler outline")
        if not _MIN_M2 <= self.shape.area <= MAX_KM2 * 1e6:
            limits = f"from {_MIN_M2} m² to {MAX_KM2} km²"
            raise UserError(f"it covers {self.shape.area / 1e6:.4g} km², and may cover {limits}")

    @classmethod
    def of(cls, outlines: Sequence[Outline]) -> "SearchArea":
        """Joins polygons that may overlap or cross themselves."""
        plane = _plane_for(outlines)
        whole = _union(outlines, plane)
        if whole.is_empty:
            raise UserError("its polygons enclose no ground")
        for tolerance in _TOLERANCES_M:
            parts = shapely.get_parts(simplified := whole.simplify(tolerance))
            if shapely.get_num_coordinates(simplified) <= MAX_VERTICES:
                break

        def vertices(ring: shapely.LinearRing) -> _Ring:
            latitudes, longitudes = plane.to_degrees(*np.array(ring.coords[:-1]).T)
            whole_numbers = (np.column_stack([longitudes, latitudes]) * _PER_DEGREE).round()
            return tuple(map(tuple, whole_numbers.astype(int).tolist()))

        return cls(tuple(tuple(map(vertices, shapely.get_rings(part))) for part in parts))

    @cached_property
    def outlines(self) -> list[Outline]:
        return [[np.array(ring) / _PER_DEGREE for ring in polygon] for polygon in self.polygons]

    @cached_property
    def plane(self) -> Plane:
        return _plane_for(self.outlines)

    @cached_property
    def shape(self) -> shapely.Geometry:
        """The area in metres, in `plane`."""
        shapely.prepare(shape := _union(self.outlines, self.plane))
        return shape

    @cached_property
    def digest(self) -> int:
        return zlib.crc32(msgspec.msgpack.encode(self.polygons))

    def __str__(self) -> str:
        latitude, longitude = self.plane.anchor
        count = len(self.polygons)
        parts = f" in {count} parts" if count > 1 else ""
        where = f"latitude {latitude:.4f}, longitude {longitude:.4f}"
        return f"{self.shape.area / 1e4:.1f} ha{parts} around {where}"


class AreaOrder(Struct, frozen=True):
    """An area as an operator gave it to a mission. The one with the highest version holds."""

    serial: Annotated[int, Meta(ge=1, le=1 << 62)]
    given_by: Annotated[str, Meta(max_length=300)]
    area: SearchArea

    @property
    def version(self) -> tuple[int, int]:
        return self.serial, self.area.digest


def _plane_for(outlines: Sequence[Outline]) -> Plane:
    """A plane in the middle of the outlines. Raises UserError if they can't be an area."""
    longitudes, latitudes = np.vstack([ring for outline in outlines for ring in outline]).T
    if not ((np.abs(latitudes) < MAX_LATITUDE) & (np.abs(longitudes) <= 180)).all():
        raise UserError(
            f"its coordinates must be WGS 84 degrees, longitude first, and within {MAX_LATITUDE:g} "
            "degrees of the equator"
        )
    first = Plane((latitudes[0], longitudes[0]))
    metres = np.array(first.to_metres(latitudes, longitudes))
    if (across_km := np.ptp(metres, axis=1).max() / 1e3) > MAX_ACROSS_KM:
        raise UserError(f"it is {across_km:.1f} km across, and the limit is {MAX_ACROSS_KM} km")
    latitude, longitude = first.to_degrees(*(metres.min(axis=1) + metres.max(axis=1)) / 2)
    return Plane((float(latitude), float(longitude)))


def _union(outlines: Sequence[Outline], plane: Plane) -> shapely.Geometry:
    def inside(ring: np.ndarray) -> shapely.Geometry:
        polygon = shapely.Polygon(np.column_stack(plane.to_metres(ring[:, 1], ring[:, 0])))
        # Of a ring that crosses itself, make_valid drops the loops and buffer a reversed lobe.
        return shapely.make_valid(polygon).buffer(0).union(polygon.buffer(0))

    return shapely.union_all(
        [
            inside(ring).difference(
                shapely.union_all(list(map(inside, holes)) or shapely.Polygon())
            )
            for ring, *holes in outlines
        ]
    )
