"""Reads a search area from GeoJSON, KML or KMZ. Markers and tracks in the file are passed over."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from edge_perception.errors import UserError, one_line
from edge_perception.mapping.planning.area import Outline, SearchArea
from edge_perception.system.files import read_text

_MAX_BYTES, _MAX_POINTS = 16 << 20, 20_000


def read_area(path: Path) -> SearchArea:
    """The union of a file's polygons or, if it has none, of its closed lines."""
    text = _kml_in_archive(path) if zipfile.is_zipfile(path) else read_text(path, _MAX_BYTES)
    try:
        shapes = list(_shapes(text.lstrip("\ufeff \t\r\n")))
        polygons = [rings for is_polygon, rings in shapes if is_polygon and rings]
        loops = [rings for is_polygon, rings in shapes if not is_polygon and _is_closed(rings[0])]
        if not (chosen := polygons or loops):
            raise UserError("it has no polygon; draw the area as one, or close its line")
        if sum(len(ring) for rings in chosen for ring in rings) > _MAX_POINTS:
            raise UserError(f"its polygons have over {_MAX_POINTS} points; draw a simpler outline")
        return SearchArea.of(list(map(_outline, chosen)))
    except UserError as error:
        raise UserError(f"{path} is no search area: {error}") from None
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise UserError(f"{path} can't be read: {one_line(error, 200)}") from None
    except (TypeError, KeyError, IndexError):
        raise UserError(f"{path} has a geometry without proper coordinates") from None


def _kml_in_archive(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            name = next((n for n in archive.namelist() if n.lower().endswith(".kml")), None)
            if name is None:
                raise UserError(f"{path} holds no KML file; export the area as GeoJSON or KML")
            if archive.getinfo(name).file_size > _MAX_BYTES:
                raise UserError(f"{path} unpacks to over {_MAX_BYTES >> 20} MB, which is the limit")
            return archive.read(name).decode(errors="replace")  # only its numbers matter
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UserError(f"{path} can't be unpacked: {one_line(error, 200)}") from None


def _shapes(text: str) -> Iterator[tuple[bool, list[Any]]]:
    """Yields each polygon and line: whether it is a polygon, and its lists of points."""
    if text.startswith("<"):
        return _kml_shapes(ElementTree.fromstring(text))
    if text.startswith(("{", "[")):
        return _geojson_shapes(json.loads(text))
    raise UserError("it is neither GeoJSON nor KML")


def _geojson_shapes(item: Any) -> Iterator[tuple[bool, list[Any]]]:
    if isinstance(item, list):
        for each in item:
            yield from _geojson_shapes(each)
    elif isinstance(item, dict):
        kind = str(item.get("type")).lower()
        if kind in ("polygon", "multipolygon", "linestring", "multilinestring"):
            parts = item["coordinates"] if kind.startswith("multi") else [item["coordinates"]]
            is_polygon = kind.endswith("polygon")
            yield from ((is_polygon, part if is_polygon else [part]) for part in parts)
        yield from _geojson_shapes([item.get(k) for k in ("features", "geometry", "geometries")])


def _kml_shapes(root: ElementTree.Element) -> Iterator[tuple[bool, list[Any]]]:
    def rings(element: ElementTree.Element, within: str) -> list[list[list[str]]]:
        texts = (found.text or "" for found in element.iterfind(f"{within}//{{*}}coordinates"))
        return [[p.split(",") for p in re.sub(r"\s*,\s*", ",", text).split()] for text in texts]

    for polygon in root.iterfind(".//{*}Polygon"):
        outer = rings(polygon, "{*}outerBoundaryIs")
        yield True, outer and outer[:1] + rings(polygon, "{*}innerBoundaryIs")
    for line in (*root.iterfind(".//{*}LineString"), *root.iterfind(".//{*}LinearRing")):
        yield from ((False, [points]) for points in rings(line, "."))


def _is_closed(points: list[Any]) -> bool:
    return len(points) > 3 and points[0][:2] == points[-1][:2]


def _outline(rings: list[Any]) -> Outline:
    if min(map(len, rings)) < 3:
        raise UserError("one of its polygons has fewer than three corners")
    return [np.array([(float(point[0]), float(point[1])) for point in ring]) for ring in rings]
