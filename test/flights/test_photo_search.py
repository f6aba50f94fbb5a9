"""Searches of photos, as an SD card holds them."""

import errno
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.entries import CONFIRMED
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mapping.fusion import fuse_targets
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.mapping.terrain.model import Terrain
from edge_perception.mapping.wide_pictures import read_wide_picture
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
    assert done.stderr.count("warning") == done.stderr.count("no measured recall")
    assert f"edge-perception console '{out}'" in done.stderr
    stored = StoredMission(out)
    assert [len(track) for track in stored.tracks.values()] == [3]
    covered_m2 = 25 * sum(np.count_nonzero(cells) for cells in stored.grid.blocks.values())
    assert 1200 < covered_m2 < 1600  # a footprint is 36 by 27 m, and moves by 12 m
    assert read_wide_picture(stored.folder, stored.map.all()[0].pictures[0])


@pytest.mark.parametrize(
    ("camera", "stored"),
    [
        (Camera(heading=200), {}),
        (Camera(-20, -3, heading=95, pitch=45), {}),
        (Camera(-20, -3, heading=95, pitch=45), {"orientation": 6}),  # turned in a viewer
        (Camera(-20, -3, heading=95, pitch=45), {"orientation": 6, "turn": 1}),
        (Camera(heading=30), {"orientation": 3, "turn": 2}),
        (Camera(heading=30), {"orientation": 3, "turn": 2, "GimbalRollDegree": 180}),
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


@pytest.mark.parametrize("has_moved_in_gps", [False, True])
def test_neighbours_in_different_photos_stay_two(spotter, tmp_path, has_moved_in_gps):
    """In the second case the GPS's error puts the second person just where the first was."""
    neighbour = PERSON[0], PERSON[1] + 3
    for n, person in enumerate((PERSON, PERSON, neighbour)):
        place = Camera(6 * n, -3 if has_moved_in_gps and n == 2 else 0).place
        write_photo(tmp_path / f"in/{n}.jpg", Camera(6 * n), 3 * n, (person,), place=place)
    targets = search(tmp_path / "in", tmp_path / "out", spotter).mission.targets
    assert [each.sources for each in targets] == [("0.jpg", "1.jpg"), ("2.jpg",)]


def test_a_newcomer_does_not_take_a_neighbours_earlier_look(tmp_path):
    def at(east):
        return Sighting(0, "person", 0.5, *Camera(east).place, 2.5, 0.3)

    recorder = FlightRecorder(tmp_path, "flight", "aircraft")
    recorder.add_photo("a.jpg", 0, [at(0)], [None])
    recorder.add_photo("b.jpg", 60, [at(3), at(0)], [None, None])
    targets = fuse_targets(recorder.store)
    assert [(round(miss_m(t.latitude, t.longitude, (0, 0))), t.looks) for t in targets] == [
        (0, 2),
        (3, 1),
    ]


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
    (card / "DCIM/101/empty2.jpg").touch()
    with pytest.raises(UserError, match="part of the source"):
        search(card, card / "DCIM", spotter)
    for out in ("mission", "another"):  # the second time, a mission's pictures lie in the source
        result = search(card, card / out, spotter)
        assert result.searched == 4
        assert only_target(result, within_m=0.5).looks == 3
        [unplaced] = [each for each in result.mission.candidates if not each.has_position]
        assert unplaced.sources == ("DCIM/101/indoors.jpeg",)
        assert unplaced.pictures
        for name in ("cut.jpg", "empty2.jpg, DCIM/101/empty.jpg", "cut.mp4"):
            assert said(result, f"{name}: NOT SEARCHED")
        assert said(result, "_T.JPG: no coverage, since it is a thermal picture")


def test_subfolders_are_searched_and_unused_options_named(spotter, tmp_path):
    write_photo(tmp_path / "in/a.jpg", Camera())
    write_photo(tmp_path / "in/second flight/b.jpg", Camera(6), 3)
    result = search(tmp_path / "in", tmp_path / "out", spotter, height=80, heading=0, ground_z=2)
    assert only_target(result, within_m=0.3).looks == 2
    assert all(said(result, f"--{name} isn't used") for name in ("height", "heading", "ground-z"))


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
    plain = write_photo(tmp_path / "c.jpg", Camera(), RelativeAltitude=None, AbsoluteAltitude=572)
    result = search(plain, tmp_path / "by height", spotter, terrain=options["terrain"], height=25)
    assert only_target(result, within_m=0.3).elevation == pytest.approx(500, abs=0.5)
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


def test_a_full_disk_is_named_and_the_search_goes_on_later(spotter, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    photo = write_photo(tmp_path / "a.jpg", Camera())
    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", fail)
        with pytest.raises(UserError, match="out: No space left"):
            search(photo, tmp_path / "out", spotter)
    only_target(search(photo, tmp_path / "out", spotter), within_m=0.3)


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
