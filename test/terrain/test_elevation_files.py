"""Elevation models in the forms in which they are published, and damaged ones."""

import threading
import tracemalloc

import cv2
import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.terrain import files, tiles
from edge_perception.mapping.terrain.model import Terrain
from support.terrain import BASE_M, HOME, slope, write_terrain

rasterio = pytest.importorskip("rasterio")

FOOT = 1200 / 3937
FORMS = {
    "geographic": {"crs": "EPSG:4326", "pixel": 1 / 3600},
    "UTM": {},
    "Web Mercator": {"crs": "EPSG:3857", "pixel": 10},
    "British grid": {"crs": "EPSG:27700", "home": (56.8, -5.0)},
    "northing first": {"crs": "EPSG:31467", "home": (48.5, 9.0)},
    "southern": {"crs": "EPSG:2193", "home": (-43.6, 170.1)},
    "polar": {"crs": "EPSG:3413", "home": (78.2, 15.6)},
    "over the date line": {"crs": "EPSG:32760", "home": (-16.8, 179.99999)},
    "longitudes past 180": {"crs": "EPSG:4326", "pixel": 1e-4, "home": (-16.8, 179.99999)},
    "rotated": {"turn_deg": 30},
    "pixel is point": {"pixel": 30, "tags": {"AREA_OR_POINT": "Point"}},
    "state plane in feet": {"crs": "EPSG:3739", "pixel": 6, "stored": lambda h: h / FOOT},
    "feet by the band": {"stored": lambda h: h / 0.3048, "units": "ft"},
    "feet by the datum": {"crs": "EPSG:26912+6360", "stored": lambda h: h / FOOT},
    "metres over a grid in feet": {"crs": "EPSG:3739+5703", "pixel": 6},
    "scale and offset": {
        "stored": lambda h: np.round((h - 1000) * 50).astype(np.int16),
        "scales": 0.02,
        "offsets": 1000,
    },
    "finer than the tiles": {"pixel": 0.15, "size": 450},
}


def tilted(east, north):
    return slope(east, north) - north / 4


def elevation_at(terrain, east, north, home=HOME):
    return terrain.elevation(*Plane(home).to_degrees(np.array(east), np.array(north)))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_heights(tmp_path, form):
    options = {"size": 80, **FORMS[form]}
    terrain = Terrain(write_terrain(tmp_path / "hill.tif", tilted, **options))
    east, north = np.random.default_rng(0).uniform(-30, 30, (2, 200))
    found = elevation_at(terrain, east, north, options.get("home", HOME))
    assert found == pytest.approx(tilted(east, north), abs=0.08)


def test_a_folder_of_hgt_files_has_no_seam(tmp_path):
    for name, west in ("N44W111.hgt", -111), ("more tiles/n44w110.HGT", -110):
        longitudes, latitudes = np.meshgrid(np.arange(1201), np.arange(1201))
        heights = 3 * (longitudes + 1200 * (west + 111)) - latitudes + 1000
        heights[:5] = -32768
        (tmp_path / name).parent.mkdir(exist_ok=True)
        heights.astype(">i2").tofile(tmp_path / name)
    (tmp_path / "._N44W111.hgt").write_text("a Mac leaves these on memory cards")
    (tmp_path / "licence.txt").write_text("public domain")
    terrain, longitudes = Terrain(tmp_path), np.linspace(-110.002, -109.998, 41)
    expected = 3600 * (longitudes + 111) - 600 + 1000
    assert terrain.elevation(44.5, longitudes) == pytest.approx(expected, abs=0.02)
    assert np.isnan(terrain.elevation([44.999, 43.9], -110.5 + np.zeros(2))).all()


def test_adjoining_files_blend_and_the_finest_wins(tmp_path):
    for name, corner in ("west.tif", (-20, -10)), ("EAST.TIFF", (0, -10)):
        write_terrain(tmp_path / name, slope, pixel=30, size=20, corner=corner)
    east = np.linspace(-40, 40, 81)
    assert elevation_at(Terrain(tmp_path), east, 100) == pytest.approx(slope(east, 0), abs=0.2)
    write_terrain(tmp_path / "survey.tif", lambda *at: slope(*at) + 2, pixel=1, size=40)
    assert elevation_at(Terrain(tmp_path), [0, 100], 0) - BASE_M == pytest.approx([2, 50], abs=0.1)


@pytest.mark.parametrize(
    ("hole", "declared"), [(0, 0), (np.nan, None), (-9999, None), (-3e38, None)]
)
def test_holes_have_no_height(tmp_path, hole, declared):
    def holed(east, north):
        return np.where(east > 20, hole, slope(east, north))

    terrain = Terrain(write_terrain(tmp_path / "holed.tif", holed, size=60, nodata=declared))
    found = elevation_at(terrain, np.arange(40), 0)
    assert np.isnan(found[23:]).all()
    assert found[:18] == pytest.approx(slope(np.arange(18), 0), abs=0.05)
    assert np.nanmin(found) > BASE_M - 1


def test_a_file_that_is_no_terrain_is_refused_with_the_cause(tmp_path):
    cv2.imwrite(str(tmp_path / "plain.tif"), np.zeros((4, 4), np.uint16))
    layout = {"crs": "EPSG:32612", "transform": rasterio.Affine.scale(2, -2), "dtype": "uint8"}
    with rasterio.open(tmp_path / "ortho.tif", "w", "GTiff", 4, 4, 3, **layout):
        pass
    (tmp_path / "text.tif").write_text("<html>Please log in</html>")
    (tmp_path / "hills.hgt").write_bytes(bytes(2 * 1201 * 1201))
    (tmp_path / "empty").mkdir()
    causes = {
        "plain.tif": "has no projection",
        "ortho.tif": "is a picture",
        "text.tif": "can't be read as terrain",
        "hills.hgt": "named like N47E011.hgt",
        "empty": "must hold from 1",
        "missing.tif": "there is no file",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            Terrain(tmp_path / name)


def test_a_file_that_is_cut_off_becomes_a_hole_and_says_why(tmp_path):
    terrain = Terrain(path := write_terrain(tmp_path / "cut.tif", slope, size=100))
    path.write_bytes(path.read_bytes()[:2000])
    assert np.isnan(elevation_at(terrain, 0, 0))
    terrain.note_fallback()
    assert "cut.tif can't be read as terrain" in terrain.warning


def test_a_huge_file_is_read_only_where_it_is_needed(tmp_path):
    corner = rasterio.Affine(1, 0, 510_000, 0, -1, 4_990_000)
    layout = {"crs": "EPSG:32612", "transform": corner, "tiled": True, "sparse_ok": True}
    with rasterio.open(
        tmp_path / "huge.tif", "w", "GTiff", 24_000, 24_000, 1, dtype="float32", **layout
    ):
        pass
    terrain = Terrain(tmp_path / "huge.tif")
    tracemalloc.start()
    assert elevation_at(terrain, [0, 3000], [0, 3000]).tolist() == [0, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # of the file's 2.3 GB


def test_old_tiles_make_room_and_are_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_SLOTS", 4)
    terrain = Terrain(write_terrain(tmp_path / "hill.tif", slope, pixel=4, size=200))
    east = np.arange(-300, 300, 100)
    for each in [*east, *east]:
        assert elevation_at(terrain, each, 0) == pytest.approx(slope(each, 0), abs=0.05)


def test_a_disk_that_hangs_holds_nobody_up(tmp_path, monkeypatch):
    terrain = Terrain(write_terrain(tmp_path / "hill.tif", slope, size=20), max_wait_s=0.001)
    answers, sample = threading.Event(), files.ElevationFile.sample
    monkeypatch.setattr(files.ElevationFile, "sample", lambda *a: answers.wait(30) and sample(*a))
    with pytest.raises(tiles.TerrainPendingError):
        elevation_at(terrain, 0, 0)
    monkeypatch.setattr(tiles, "_GIVE_UP_AFTER_S", 0)
    assert np.isnan(elevation_at(terrain, 0, 0))
    assert "doesn't answer" in terrain.tiles.problem
    answers.set()
    while np.isnan(elevation_at(terrain, 0, 0)):
        pass
    assert (elevation_at(terrain, 0, 0), terrain.tiles.problem) == (pytest.approx(BASE_M), "")
