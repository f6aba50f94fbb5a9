"""The formats that a mission can be exported in. docs/exports.md describes them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import UserError
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.export.flight_plan import write_plan
from edge_perception.mapping.export.gpx import write_gpx
from edge_perception.mapping.export.kml import write_kml, write_kmz
from edge_perception.mapping.export.overview import write_png
from edge_perception.mapping.export.report import write_report
from edge_perception.mapping.export.tables import write_csv, write_geojson
from edge_perception.system.files import write_atomically

__all__ = ["FORMATS", "Format", "MissionExport", "format_of", "write_export"]


def _count(contents: MissionExport) -> str:
    return f"{len(contents.targets)} targets"


def _count_places(contents: MissionExport) -> str:
    return f"{len(contents.places_to_go)} targets"


def _describe_plan(contents: MissionExport) -> str:
    base = "the terrain" if contents.terrain else "take-off, whatever the terrain,"
    return f"lanes {contents.height_m:g} m above {base} over the gaps"


class Format(NamedTuple):
    title: str
    purpose: str
    media_type: str
    write: Callable[[MissionExport], bytes]  # safe on any thread; may raise UserError
    summary: Callable[[MissionExport], str] = _count  # of what it has written


FORMATS = {
    ".geojson": Format("GeoJSON", "For CalTopo and GIS", "application/geo+json", write_geojson),
    ".kml": Format(
        "KML", "The targets, with a picture each", "application/vnd.google-earth.kml+xml", write_kml
    ),
    ".kmz": Format(
        "KMZ",
        "For Google Earth, with all pictures, the tracks and the gaps",
        "application/vnd.google-earth.kmz",
        write_kmz,
    ),
    ".gpx": Format("GPX", "For a handheld GPS", "application/gpx+xml", write_gpx, _count_places),
    ".csv": Format("CSV", "For a spreadsheet", "text/csv", write_csv),
    ".plan": Format(
        "QGroundControl plan",
        "Flies over the gaps, and ignores the terrain",
        "application/json",
        write_plan,
        _describe_plan,
    ),
    ".html": Format("Report", "To print", "text/html", write_report, lambda _: "the report"),
    ".png": Format("Picture", "The map as a picture", "image/png", write_png, _count_places),
}
_OTHER_SUFFIXES = {".json": ".geojson", ".htm": ".html"}


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if not (found := FORMATS.get(_OTHER_SUFFIXES.get(suffix, suffix))):
        raise UserError(f"{path}: its name must end in {', '.join(FORMATS)}")
    return found


def write_export(path: Path, contents: MissionExport) -> None:
    """Writes the format that the file's name ends in."""
    write_atomically(path, format_of(path).write(contents))
