import gzip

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


def write_geotiff(path, crs, bands, palette=None):
    """Its 200 by 200 pixels have HOME in the middle, and are about a metre wide."""
    rasterio = pytest.importorskip("rasterio")
    from rasterio import transform, warp

    [x], [y] = warp.transform("EPSG:4326", crs, [HOME[1]], [HOME[0]])
    size = 1e-5 if crs == "EPSG:4326" else 1
    place = transform.from_origin(x - 100 * size, y + 100 * size, size, size)
    with rasterio.open(path, "w", "GTiff", 200, 200, len(bands), crs, place, bands.dtype) as file:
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
        column, row, x, y = tile_pixel(Plane(HOME).to_degrees(east, north), zoom)
        tile = basemap.tile(zoom, column, row)
        return tile and cv2.imdecode(np.frombuffer(tile, np.uint8), cv2.IMREAD_COLOR)[y, x].tolist()

    assert colour(4, 4) == pytest.approx(bgr, abs=25)
    assert colour(40, 50, zoom=14) == pytest.approx(bgr, abs=25)
    assert colour(-4, 4) == pytest.approx([0, 0, 0], abs=25)
    assert colour(4, -4) == pytest.approx([0, 0, 0], abs=25)
    assert colour(2000, 0) is None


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
