"""Searches of photos, as an SD card holds them."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.entries import CONFIRMED
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.mapping.terrain.model import Terrain
from support.commands import COMMAND, run
from support.recorded import ORIGIN, PERSON, Camera, miss_m, only_target, search, write_photo

NO_ANGLES = dict.fromkeys(("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree"))


def write_strip(folder, count=3, **changes):
    for n in range(count):
        write_photo(folder / f"DJI_{n}.JPG", Camera(6 * n, 2, heading=70), 3 * n, **changes)
    return folder


def said(result, text):
    return any(text in line for line in result.warnings)


def test_the_command_makes_one_target_of_overlapping_photos(spotter, tmp_path):
    card, out = write_strip(tmp_path / "card/DCIM/100MEDIA").parents[1], tmp_path / "my mission"
    model = "--model", spotter.folder, "--backend", "onnxruntime"
    done = run("search", card, "--out", out, "--time-zone", "-03:00", *model)
    [feature] = json.loads((out / "targets.geojson").read_text())["features"]
    assert miss_m(*feature["geometry"]["coordinates"][::-1]) < 0.3
    assert feature["properties"]["last_seen"] == "2021-06-05T17:30:06Z"
    assert len(feature["properties"]["sources"]) == 3
    assert all((out / "pictures" / name).exists() for name in feature["properties"]["pictures"])
    assert "warning" not in done.stderr
    assert f"edge-perception console '{out}'" in done.stderr
    stored = StoredMission(out)
    assert [len(track) for track in stored.tracks.values()] == [3]
    covered_m2 = 25 * sum(np.count_nonzero(cells) for cells in stored.grid.blocks.values())
    assert 1200 < covered_m2 < 1600  # a footprint is 36 by 27 m, and moves by 12 m
    assert stored.wide_picture(stored.map.all()[0].pictures[0])


@pytest.mark.parametrize(
    ("camera", "stored"),
    [
        (Camera(heading=200), {}),
        (Camera(-20, -3, heading=95, pitch=45), {}),
        (Camera(-20, -3, heading=95, pitch=45), {"orientation": 6}),  # turned in a viewer
        (Camera(-20, -3, heading=95, pitch=45), {"orientation": 6, "turn": 1}),
        (Camera(heading=30), {"GimbalYawDegree": 210, "GimbalRollDegree": 180}),
    ],
)
def test_one_photo_places_a_person(spotter, tmp_path, camera, stored):
    photo = write_photo(tmp_path / "a.jpg", camera, **stored)
    only_target(search(photo, tmp_path / "out", spotter), within_m=0.7)


def test_two_people_stay_two(spotter, tmp_path):
    people = PERSON, (-8.0, 4.0)
    write_strip(tmp_path / "in", 2, people=people)
    targets = search(tmp_path / "in", tmp_path / "out", spotter).mission.targets
    for person in people:  # the spotter also gives a box around both
        assert [t.looks for t in targets if miss_m(t.latitude, t.longitude, person) < 0.5] == [2]


@pytest.mark.parametrize(
    ("changes", "options", "remark"),
    [
        ({"GimbalYawDegree": -110}, {}, "180 degrees from"),
        ({"RelativeAltitude": 12}, {}, "25 m below, not 12 m"),
        ({"RelativeAltitude": -30}, {}, "--height"),
        ({"focal": None}, {}, "--fov"),
        (
            NO_ANGLES | {"RelativeAltitude": None},
            {"camera_pitch": 90},
            "no heading; it is measured",
        ),
    ],
)
def test_neighbours_correct_what_tags_get_wrong(spotter, tmp_path, changes, options, remark):
    result = search(write_strip(tmp_path / "in", **changes), tmp_path / "out", spotter, **options)
    assert only_target(result, within_m=0.6).looks == 3
    assert said(result, remark), result.warnings
    assert result.mission.grid.blocks


@pytest.mark.parametrize(
    ("camera", "changes", "remark"),
    [
        (Camera(-20, -3, heading=95, pitch=45), {"GimbalPitchDegree": None}, "--camera-pitch"),
        (Camera(heading=180), dict.fromkeys(NO_ANGLES, 0), "--camera-pitch"),
        (Camera(heading=180), {"GimbalYawDegree": None}, "no heading"),
        (Camera(), {"RelativeAltitude": None}, "--height"),
        (Camera(), {"focal": None}, "--fov"),
    ],
)
def test_an_assumption_is_said_and_widens_the_circle(spotter, tmp_path, camera, changes, remark):
    result = search(write_photo(tmp_path / "a.jpg", camera, **changes), tmp_path / "out", spotter)
    only_target(result, within_m=40)
    assert said(result, remark)
    assert remark in (tmp_path / "out/warnings.txt").read_text()
    assert not result.mission.grid.blocks


def test_a_card_with_everything_on_it(spotter, tmp_path):
    card = write_strip(tmp_path / "card/DCIM/100", 2).parents[1]
    write_photo(card / "DCIM/100/DJI_0_T.JPG", Camera(3, 2), model="M30T")
    write_photo(card / "DCIM/101/indoors.jpeg", Camera(), 7200, place=(0, 0))
    shutil.copy(card / "DCIM/100/DJI_1.JPG", card / "DCIM/101/copy.jpg")
    (card / "DCIM/101/cut.jpg").write_bytes((card / "DCIM/100/DJI_0.JPG").read_bytes()[:9000])
    (card / "DCIM/101/empty.jpg").touch()
    (card / "DCIM/101/cut.mp4").write_bytes(bytes(99))
    for _ in range(2):  # the second time, the mission's own pictures lie in the source
        result = search(card, card / "mission", spotter)
        assert result.searched == 4
        assert only_target(result, within_m=0.5).looks == 3
        [unplaced] = [each for each in result.mission.candidates if not each.has_position]
        assert unplaced.sources == ("DCIM/101/indoors.jpeg",)
        assert unplaced.pictures
        for name in ("cut.jpg", "empty.jpg", "cut.mp4"):
            assert said(result, f"{name}: NOT SEARCHED")
        assert said(result, "_T.JPG: no coverage, since it is a thermal picture")


def test_terrain_is_tied_at_the_take_off_point(spotter, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    heights = np.full((200, 200), 500, np.float32)
    heights[:, :50] = 520  # a plateau in the west
    corner = rasterio.Affine(1e-4, 0, ORIGIN[1] - 0.01, 0, -1e-4, ORIGIN[0] + 0.01)
    shape = {"width": 200, "height": 200, "count": 1, "dtype": "float32", "transform": corner}
    with rasterio.open(tmp_path / "dem.tif", "w", "GTiff", crs="EPSG:4326", **shape) as file:
        file.write(heights, 1)
    photo = write_photo(tmp_path / "a.jpg", Camera(), RelativeAltitude=5)
    options = {"terrain": Terrain(tmp_path / "dem.tif"), "take_off": (ORIGIN[0], ORIGIN[1] - 0.008)}
    target = only_target(search(photo, tmp_path / "out", spotter, **options), within_m=0.3)
    assert target.elevation == pytest.approx(500, abs=0.5)
    elsewhere = write_photo(tmp_path / "b.jpg", Camera(), place=(10, 20))
    assert said(search(elsewhere, tmp_path / "flat", spotter, **options), "taken to be flat")


def test_decisions_outlast_more_photos_and_are_kept_after_other_options(spotter, tmp_path):
    source, out = write_strip(tmp_path / "in", 2), tmp_path / "out"
    search(source, out, spotter)
    stored = StoredMission(out)
    stored.map.decide(stored.map.all()[0], CONFIRMED, time.monotonic())
    stored.save()
    moved = shutil.move(write_strip(source, 3), tmp_path / "mounted elsewhere")
    result = search(moved, out, spotter)
    assert (result.reused, result.searched) == (2, 3)
    assert only_target(result, within_m=0.3).status == CONFIRMED
    result = search(moved, out, spotter, threshold=0.9999)
    assert (result.reused, result.mission.targets) == (0, [])
    [kept] = json.loads((out / "earlier-1.geojson").read_text())["features"]
    assert kept["properties"]["status"] == CONFIRMED


def test_other_results_are_never_replaced(spotter, tmp_path):
    first, out = write_photo(tmp_path / "a.jpg", Camera()), tmp_path / "out"
    search(first, out, spotter)
    before = (out / "targets.geojson").read_bytes()
    with pytest.raises(UserError, match="another flight"):
        search(write_photo(tmp_path / "b.jpg", Camera(5)), out, spotter)
    (stop := threading.Event()).set()
    assert search(first, out, spotter, stop).is_complete
    (out / ".search/scans.sqlite").write_bytes(b"x" * 4096)
    with pytest.raises(UserError, match="damaged; delete it"):
        search(first, out, spotter)
    shutil.rmtree(out / ".search")
    with pytest.raises(UserError, match="holds other results"):
        search(first, out, spotter)
    assert (out / "targets.geojson").read_bytes() == before


def test_ctrl_c_leaves_a_mission_of_what_is_done(spotter, tmp_path):
    (source := tmp_path / "in").mkdir()
    jpeg = write_photo(tmp_path / "a.jpg", Camera()).read_bytes()
    for number in range(150):
        (source / f"{number}.jpg").write_bytes(jpeg + bytes(number))
    options = "--out", tmp_path / "out", "--model", spotter.folder, "--backend", "onnxruntime"
    process = subprocess.Popen([*COMMAND, "search", source, *options], stderr=subprocess.PIPE)
    while not (tmp_path / "out/surroundings").exists() and process.poll() is None:
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGINT)
    assert b"the same command goes on" in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert len(json.loads((tmp_path / "out/targets.geojson").read_text())["features"]) == 1
