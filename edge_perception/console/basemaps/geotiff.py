"""Cuts and warps tiles from a GeoTIFF, as they are asked for."""

import math
import warnings
from pathlib import Path

import cv2
import numpy as np

from edge_perception.console.basemaps.tiles import (
    MAX_ZOOM,
    TILE_SIDE,
    BasemapInfo,
    DamagedBasemapError,
    name_and_version,
)
from edge_perception.errors import UserError, one_line

_EQUATOR_M = 2 * math.pi * 6378137
_COLOURS = "red", "green", "blue"
_SAMPLE_SIDE = 512  # of the copy from which a GeoTIFF's range of brightness is taken


class GeoTiff:
    """In any projection: colour, grey or with a palette. Deeper than 8 bits, it is stretched."""

    def __init__(self, path: Path) -> None:
        try:
            import rasterio
        except ImportError:
            raise UserError("a GeoTIFF basemap needs rasterio: pip install rasterio") from None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
                self._file = file = rasterio.open(path, driver="GTiff")
            has_system = file.crs and (file.crs.is_geographic or file.crs.is_projected)
            if not has_system or file.transform.is_identity:
                raise UserError(f"{path} doesn't say where it lies; export it as a GeoTIFF")
            self._metres, degrees = self._bounds("EPSG:3857"), self._bounds("EPSG:4326")
            if not np.isfinite(self._metres).all():
                raise UserError(f"{path} lies off the Earth; is {file.crs} its coordinate system?")
            self._bands = self._choose_bands()
            self._palette, self._range = self._read_palette(), self._read_range()
        except (OSError, rasterio.errors.RasterioError) as error:
            cause = one_line(error.__cause__ or error, 200)  # rasterio may only point to GDAL's
            raise UserError(f"{path} can't be read: {cause}") from None
        west, south, east, north = degrees
        east += 360 if east < west else 0  # across the date line
        zoom = math.ceil(math.log2(file.width / TILE_SIDE * 360 / (east - west)))
        bounds = west, south, east, north
        self.info = BasemapInfo(*name_and_version(path), bounds, 0, min(max(zoom, 0), MAX_ZOOM))

    def tile(self, zoom: int, column: int, row: int) -> bytes | None:
        from rasterio.errors import RasterioError

        side_m = _EQUATOR_M / 2**zoom
        west, north = column * side_m - _EQUATOR_M / 2, _EQUATOR_M / 2 - row * side_m
        try:
            bgra = self._read((west, north - side_m, west + side_m, north))
        except (OSError, RasterioError):
            raise DamagedBasemapError(self.info.name) from None
        if bgra is None or not bgra[..., 3].any():
            return None
        suffix, pixels = (".jpg", bgra[..., :3]) if bgra[..., 3].all() else (".png", bgra)
        return cv2.imencode(suffix, pixels)[1].tobytes()

    def _bounds(self, crs: str) -> tuple[float, ...]:
        from rasterio.warp import transform_bounds

        corners = np.reshape(self._file.bounds, (2, 2))  # some files' rows go northwards
        return transform_bounds(self._file.crs, crs, *corners.min(axis=0), *corners.max(axis=0))

    def _choose_bands(self) -> list[int]:
        """Satellites and multispectral cameras often store blue first."""
        names = [each.name for each in self._file.colorinterp]
        if set(_COLOURS) <= set(names):
            return [names.index(colour) + 1 for colour in _COLOURS]
        return [1, 2, 3] if len(names) >= 3 else [1]

    def _read(self, metres: tuple[float, ...]) -> np.ndarray | None:
        """Reads the part under a tile at about the tile's resolution, and then warps it."""
        from rasterio import transform, warp, windows

        file, (west, south, east, north) = self._file, metres
        low = np.maximum(metres[:2], self._metres[:2])
        high = np.minimum(metres[2:], self._metres[2:])
        if (low >= high).any():
            return None
        left, bottom, right, top = warp.transform_bounds("EPSG:3857", file.crs, *low, *high)
        corners = [left, left, right, right], [bottom, top, bottom, top]
        rows, columns = transform.rowcol(file.transform, *corners)
        rows = np.clip([min(rows) - 1, max(rows) + 2], 0, file.height).tolist()
        columns = np.clip([min(columns) - 1, max(columns) + 2], 0, file.width).tolist()
        window = windows.Window.from_slices(rows, columns)
        if not (window.width and window.height):
            return None
        height, width = np.minimum([window.height, window.width], 2 * TILE_SIDE).tolist()
        part = file.read(self._bands, window=window, out_shape=(len(self._bands), height, width))
        has_data = file.read_masks(self._bands, window=window, out_shape=part.shape).any(axis=0)
        shrink = transform.Affine.scale(window.width / width, window.height / height)
        tile = np.zeros((4, TILE_SIDE, TILE_SIDE), np.uint8)
        warp.reproject(
            np.stack([*self._rgb(part)[::-1], has_data * np.uint8(255)]),
            tile,
            src_transform=file.window_transform(window) * shrink,
            src_crs=file.crs,
            dst_transform=transform.from_bounds(west, south, east, north, TILE_SIDE, TILE_SIDE),
            dst_crs="EPSG:3857",
            resampling=warp.Resampling.bilinear,
        )
        return np.ascontiguousarray(tile.transpose(1, 2, 0))

    def _rgb(self, bands: np.ndarray) -> np.ndarray:
        if self._palette is not None:
            return self._palette[bands[0]].transpose(2, 0, 1)
        scaled = np.nan_to_num(np.interp(bands, self._range, (0, 255))).round().astype(np.uint8)
        return np.broadcast_to(scaled, (3, *bands.shape[1:]))

    def _read_palette(self) -> np.ndarray | None:
        if self._file.colorinterp[0].name != "palette":
            return None
        return np.array([colour[:3] for colour in self._file.colormap(1).values()], np.uint8)

    def _read_range(self) -> tuple[float, float]:
        if self._file.dtypes[0] == "uint8":
            return 0, 255
        shape = len(self._bands), _SAMPLE_SIDE, _SAMPLE_SIDE
        sample = self._file.read(self._bands, out_shape=shape, masked=True)
        values = np.ma.masked_invalid(sample).compressed()
        low, high = np.percentile(values, (1, 99)) if values.size else (0, 1)
        return low, high
