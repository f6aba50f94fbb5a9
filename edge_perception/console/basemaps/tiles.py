"""What every kind of basemap offers."""

import zlib
from pathlib import Path
from typing import NamedTuple, Protocol

from edge_perception.errors import UserError

MAX_ZOOM, TILE_SIDE = 24, 256
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"RIFF": "image/webp"}


class DamagedBasemapError(UserError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is damaged or cut short; copy or export it again")


class BasemapInfo(NamedTuple):
    name: str
    version: int  # changes with the file, so that no browser shows another map's tiles
    bounds: tuple[float, ...]  # west, south, east and north, in degrees
    min_zoom: int
    max_zoom: int
    credit: str = ""


class Basemap(Protocol):
    """Not thread-safe."""

    info: BasemapInfo

    def tile(self, zoom: int, column: int, row: int) -> bytes | None:
        """Returns an image, or None outside the map. Rows count from the north."""


def image_type(image: bytes) -> str | None:
    return next((kind for start, kind in _IMAGE_TYPES.items() if image.startswith(start)), None)


def name_and_version(path: Path) -> tuple[str, int]:
    return path.name, zlib.crc32(f"{path.resolve()!r} {path.stat().st_mtime_ns}".encode())
