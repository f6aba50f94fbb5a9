"""Serves the user's own map, an MBTiles or GeoTIFF file, as Web Mercator tiles."""

from pathlib import Path

from edge_perception.console.basemaps.geotiff import GeoTiff
from edge_perception.console.basemaps.mbtiles import MbTiles
from edge_perception.console.basemaps.tiles import Basemap
from edge_perception.errors import UserError


def open_basemap(path: Path) -> Basemap:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise UserError(f"can't read the basemap {path}: {error.strerror}") from None
    if start.startswith(b"SQLite format 3"):
        return MbTiles(path)
    if start.startswith((b"II", b"MM")):
        return GeoTiff(path)
    raise UserError(f"{path} is no basemap: it is neither MBTiles nor GeoTIFF")
