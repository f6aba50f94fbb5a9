import gzip
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge_perception.console.basemaps import open_basemap
from edge_perception.errors import UserError
from edge_perception.mapping.plane import Plane
from support.basemaps import ZOOM, tile_pixel, write_mbtiles
from support.swarm import HOME


def test_mbtiles_rows_count_from_the_south(tmp_path):
    basemap = open_basemap(write_mbtiles(tmp_path / "My park #1?.MBTILES"))
    column, row, *_ = tile_pixel(HOME, ZOOM)
    assert basemap.tile(ZOOM, column, row).startswith(b"\x89PNG")
    assert basemap.tile(ZOOM, column, row + 1) is None
    west, south, east, north = basemap.info.bounds
    assert south < HOME[0] < north < south + 0.004
    assert west < HOME[1] < east < west + 0.006


def colour_at(basemap, east, north, zoom):
    column, row, x, y = tile_pixel(Plane(HOME).to_degrees(east, north), zoom)
    tile = basemap.tile(zoom, column, row)
    return tile and cv2.imdecode(np.frombuffer(tile, np.uint8), cv2.IMREAD_UNCHANGED)[y, x].tolist()


def write_geotiff(path, crs, bands, palette=None, colours=(), place=None):
    """By default its 200 by 200 pixels have HOME in the middle, and are about a metre wide."""
    rasterio = pytest.importorskip("rasterio")
    from rasterio import transform, warp

    [x], [y] = warp.transform("EPSG:4326", crs, [HOME[1]], [HOME[0]])
    size = 1e-5 if crs == "EPSG:4326" else 1
    place = transform.Affine(*place or (size, 0, x - 100 * size, 0, -size, y + 100 * size))
    with rasterio.open(path, "w", "GTiff", 200, 200, len(bands), crs, place, bands.dtype) as file:
        if colours:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours]
        file.write(bands)
        if palette:
            file.write_colormap(1, palette)
    return path


@pytest.mark.parametrize(
    ("crs", "values", "palette", "bgr"),
    [
        ("EPSG:32630", np.uint8([250, 20, 0]), None, [0, 20, 250]),
        ("EPSG:4326", np.uint16([9000]), None, [255, 255, 255]),
        ("EPSG:27700", np.uint8([1]), {0: (0, 0, 0), 1: (0, 200, 90)}, [90, 200, 0]),
    ],
)
def test_a_geotiff_lies_where_it_should(tmp_path, crs, values, palette, bgr):
    bands = np.zeros((len(values), 200, 200), values.dtype)
    bands[:, :100, 100:] = values[:, None, None]  # the north-eastern quarter
    basemap = open_basemap(write_geotiff(tmp_path / "ortho.tif", crs, bands, palette))

    def colour(east, north, zoom=basemap.info.max_zoom):
        return colour_at(basemap, east, north, zoom)[:3]

    assert colour(4, 4) == pytest.approx(bgr, abs=25)
    assert colour(40, 50, zoom=14) == pytest.approx(bgr, abs=25)
    assert colour(-4, 4) == pytest.approx([0, 0, 0], abs=25)
    assert colour(4, -4) == pytest.approx([0, 0, 0], abs=25)
    assert colour_at(basemap, 2000, 0, 17) is None


def test_a_geotiffs_bands_and_rows_may_come_in_any_order(tmp_path):
    bands = np.zeros((4, 200, 200), np.uint16)
    bands[0, 100:], bands[3, :, 100:] = 4000, 255  # blue in the north, and opaque in the east
    northwards = 1e-5, 0, HOME[1] - 1e-3, 0, 1e-5, HOME[0] - 1e-3
    colours = "blue", "green", "red", "alpha"
    path = write_geotiff(tmp_path / "a.tif", "EPSG:4326", bands, None, colours, northwards)
    seen = [colour_at(open_basemap(path), *place, 15) for place in [(20, 20), (20, -20), (-20, 0)]]
    assert [seen[0], seen[1], seen[2][3]] == [[255, 0, 0, 255], [0, 0, 0, 255], 0]


def test_a_geotiff_across_the_date_line_is_as_sharp_as_any(tmp_path):
    fiji, bands = (10, 0, 819_000, 0, -10, 8_141_000), np.zeros((1, 200, 200), np.uint8)
    info = open_basemap(write_geotiff(tmp_path / "a.tif", "EPSG:32760", bands, place=fiji)).info
    assert (info.max_zoom, info.bounds[0] < 180 < info.bounds[2] < 180.1) == (14, True)


def test_a_zoom_that_gdals_mbtiles_lacks_comes_from_a_coarser_one(tmp_path):
    bands = np.zeros((3, 200, 200), np.uint8)
    bands[0, :100, 100:] = 250
    source, path = write_geotiff(tmp_path / "a.tif", "EPSG:32630", bands), tmp_path / "a.mbtiles"
    pytest.importorskip("rasterio.shutil").copy(source, path, driver="MBTiles")
    finer = open_basemap(path).info.max_zoom + 2
    seen = [colour_at(open_basemap(path), *place, finer) for place in [(4, 4), (-4, 4), (4, -4)]]
    assert seen == [[0, 0, 250, 255], [0, 0, 0, 255], [0, 0, 0, 255]]
    with closing(sqlite3.connect(path)) as file, file:
        file.execute("UPDATE tiles SET tile_data = substr(tile_data, 1, 20)")
    with pytest.raises(UserError, match="is damaged"):
        colour_at(open_basemap(path), 0, 0, finer)


def test_what_is_no_basemap_is_refused_with_its_cause(tmp_path):
    vector = write_mbtiles(tmp_path / "vector.mbtiles", tile=gzip.compress(b"roads"))
    (cut := tmp_path / "cut.mbtiles").write_bytes(vector.read_bytes()[:200])
    (text := tmp_path / "map.tif").write_text("a map")
    for path, cause in (vector, "vector tiles"), (cut, "can't be read"), (text, "neither MBTiles"):
        with pytest.raises(UserError, match=cause):
            open_basemap(path)
    pytest.importorskip("rasterio")
    cv2.imwrite(str(photo := tmp_path / "photo.tif"), np.zeros((8, 8), np.uint8))
    with pytest.raises(UserError, match="doesn't say where it lies"):
        open_basemap(photo)
    in_metres, bands = (1, 0, 5e5, 0, -1, 5e6), np.zeros((1, 200, 200), np.uint8)
    with pytest.raises(UserError, match="is EPSG:4326 its coordinate system"):
        open_basemap(write_geotiff(photo, "EPSG:4326", bands, place=in_metres))
