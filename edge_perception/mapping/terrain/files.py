"""Reads heights from GeoTIFF and HGT files in any projection, a small window at a time."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge_perception.errors import UserError, one_line
from edge_perception.mapping.plane import Plane

_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".hgt": "SRTMHGT"}
_HINTS = {
    "GTiff": "it must be a whole GeoTIFF or HGT file, not in an archive",
    "SRTMHGT": "it must be whole, and named like N47E011.hgt",
}
_MAX_FILES = 5000
_GDAL_CACHE_BYTES = 32 << 20
_MAX_WINDOW = 512  # pixels on a side; a finer file is thinned out as it is read
# Files often mark their holes with -9999 or -32768, and don't declare it.
_LOWEST_M, _HIGHEST_M = -500, 9000
_FOOT_M, _SURVEY_FOOT_M = 0.3048, 1200 / 3937
_METRIC_M = {"dm": 0.1, "cm": 0.01, "mm": 0.001}
_WGS_84 = "EPSG:4326"


class ElevationFile:
    """One file's extent and units. Making one reads only the file's header."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            from rasterio.warp import transform, transform_bounds

            if (
                not (file.crs and (file.crs.is_geographic or file.crs.is_projected))
                or file.transform.is_identity
            ):
                raise UserError(f"{path} has no projection; export it as a GeoTIFF that has one")
            if file.dtypes[0] == "uint8" and (file.scales[0], file.offsets[0]) == (1, 0):
                raise UserError(f"{path} is a picture; terrain needs heights (a DEM, DTM or DSM)")
            to_map = np.reshape(file.transform, (3, 3))
            self._crs, self._to_pixels, self._size = (
                file.crs,
                np.linalg.inv(to_map),
                file.shape[::-1],
            )
            width, height = self._size
            corners = to_map[:2] @ [[0, 0, width, width], [0, height, 0, height], [1] * 4]
            bounds = transform_bounds(file.crs, _WGS_84, *corners.min(axis=1), *corners.max(axis=1))
            self._west, self._south, east, self._north = bounds
            self._span_deg = (east - self._west) % 360 or 360
            step = to_map[:2] @ [[width / 2] * 2, [height / 2, height / 2 + 1], [1, 1]]
            longitudes, latitudes = transform(file.crs, _WGS_84, *step)
            self.middle = latitudes[0], longitudes[0]
            if not abs(latitudes[0]) <= 90:
                raise UserError(f"{path} lies nowhere on the Earth; is its projection right?")
            self.pixel_m = math.hypot(*Plane(self.middle).to_metres(latitudes[1], longitudes[1]))
            self.unit_m = unit = _metres_per_unit(file)
            self._scale, self._offset = file.scales[0] * unit, file.offsets[0] * unit

    def touches(self, latitudes: np.ndarray, longitudes: np.ndarray) -> bool:
        """Whether it may hold any of the rectangle between these first and last degrees."""
        width = longitudes[-1] - longitudes[0]
        overlaps = (longitudes[-1] - self._west) % 360 <= self._span_deg + width
        return bool(overlaps and latitudes[0] <= self._north and latitudes[-1] >= self._south)

    def sample(self, latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
        """Interpolates on an even grid. Returns the weighted heights, and their weights.

        A weight is the share of the four surrounding pixels that have a height.
        """
        shape = len(latitudes), len(longitudes)
        with self._opened() as file, np.errstate(invalid="ignore"):
            pixels = self._pixels_of(latitudes, longitudes)
            low = np.maximum(np.floor(pixels.min(axis=(1, 2))) - 1, 0)
            high = np.minimum(np.ceil(pixels.max(axis=(1, 2))) + 1, self._size)
            if not (high > low).all():
                return np.zeros((2, *shape))
            size = np.minimum(high - low, _MAX_WINDOW).astype(int)
            window = tuple(np.column_stack([low, high]).astype(int).tolist()[::-1])
            raw = file.read(1, window=window, out_shape=tuple(size[::-1]), masked=True)
        with np.errstate(all="ignore"):
            heights = raw.astype(float).filled(np.nan) * self._scale + self._offset
            known = (heights > _LOWEST_M) & (heights < _HIGHEST_M)
        layers = np.pad([np.where(known, heights, 0), known], ((0, 0), (1, 2), (1, 2)))
        columns, rows = ((pixels.T - low) * size / (high - low) + 0.5).clip(0, size + 1).T
        return np.array([interpolate(layer, rows, columns) for layer in layers])

    def _pixels_of(self, latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
        """Projects the grid's corners, since over a few hundred metres the rest lies in between."""
        from rasterio.warp import transform

        turns = np.round((longitudes[0] - self._west - self._span_deg / 2) / 360)
        corners = np.meshgrid(longitudes[[0, -1]] - 360 * turns, latitudes[[0, -1]])
        projected = transform(_WGS_84, self._crs, *(each.ravel() for each in corners))
        pixels = np.reshape(self._to_pixels[:2] @ [*projected, [1] * 4], (2, 2, 2))
        down, across = (np.linspace((1, 0), (0, 1), len(a)) for a in (latitudes, longitudes))
        return down @ pixels @ across.T

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import rasterio
            from rasterio._err import CPLE_BaseError
        except ImportError:
            hint = "pip install rasterio"
            raise UserError(f"terrain needs rasterio: {hint}") from None
        # The driver is named, since other formats may refer to files on the internet.
        driver = _DRIVERS.get(self.path.suffix.lower(), "GTiff")
        options = {"GDAL_CACHEMAX": _GDAL_CACHE_BYTES, "GTIFF_REPORT_COMPD_CS": True}
        # Before rasterio 1.4, a failed read is an OSError alone.
        failures = OSError, rasterio.errors.RasterioError, rasterio.errors.CRSError, CPLE_BaseError
        try:
            with rasterio.Env(**options), rasterio.open(self.path, driver=driver) as file:
                yield file
        except failures as error:
            cause = one_line(error.__cause__ or error, 200)
            raise UserError(
                f"{self.path} can't be read as terrain ({cause}); {_HINTS[driver]}"
            ) from None


def interpolate(grid: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolates bilinearly. cv2.remap would round to a 32nd of a pixel, which can be a metre."""
    row, column, width = rows.astype(int), columns.astype(int), grid.shape[1]
    flat, first, across = grid.reshape(-1), row * width + column, columns - column
    near, far = flat.take(first), flat[width:].take(first)
    near += (flat[1:].take(first) - near) * across
    far += (flat[width + 1 :].take(first) - far) * across
    return near + (far - near) * (rows - row)


def find_files(path: Path) -> list[ElevationFile]:
    """Opens a file, or those in a folder and its subfolders. The finest come first."""
    if not path.exists():
        raise UserError(f"terrain: there is no file or folder {path}")
    paths = [path]
    if path.is_dir():
        found = (each for each in path.rglob("[!.]*") if each.suffix.lower() in _DRIVERS)
        paths = sorted(each for each in found if each.is_file())
    if not 0 < len(paths) <= _MAX_FILES:
        raise UserError(f"terrain: {path} must hold from 1 to {_MAX_FILES} .tif or .hgt files")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset has no geotransform")  # which is refused
        return sorted(map(ElevationFile, paths), key=lambda file: file.pixel_m)


def _metres_per_unit(file: Any) -> float:
    """Heights that name no unit have the projection's, which is feet in many American files."""
    if unit := (file.units[0] or "").lower():
        is_feet = "ft" in unit or "foot" in unit or "feet" in unit
        return (
            (_SURVEY_FOOT_M if "us" in unit else _FOOT_M) if is_feet else _METRIC_M.get(unit, 1.0)
        )
    return float(file.crs.linear_units_factor[1]) if file.crs.is_projected else 1.0
