"""Each format, read back as its readers would. A dismissed target is never a place to go to."""

import csv
import io
import json
import time
import zipfile
from xml.etree import ElementTree

import cv2
import gpxpy
import numpy as np
import pytest
import shapely
from typer.testing import CliRunner

from edge_perception.cli.targets import app
from edge_perception.errors import UserError
from edge_perception.mapping.coordinates import coordinate_texts
from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.export import FORMATS, MissionExport
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mapping.fusion import in_review_order
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.store import Mission
from edge_perception.mapping.stored_missions import StoredMission
from support.swarm import HOME, by_gps, picture, unplaced
from support.terrain import BASE_M, ridge, write_terrain

NOTE = '=1+1 <script>alert("é")</script> & ]]>'
PLANE = Plane(HOME)


@pytest.fixture
def folder(tmp_path):
    """Four people in a row, one for each decision, in an area whose western half is searched."""
    recorder = FlightRecorder(tmp_path, "<b>ridge</b>", "<i>scout")
    seen = [by_gps(n, 40 * n, 0.9 - n / 10)._replace(elevation=61.5) for n in range(4)]
    recorder.add_photo("<u>.JPG", 1e9, [*seen, unplaced(9, 0.3)], [picture(0.9)] * 5)
    for second in (0, 5, 1000, 1005):
        recorder.add_position(1e9 + second, *PLANE.to_degrees(second % 100, 0))
    for key in blocks.keys_within(PLANE, (-200, -200, 200, 200)):
        east, _ = PLANE.to_metres(*blocks.cell_centres(key))
        recorder.grid.merge(key, np.where(east < 0, 80, 0).astype(np.uint8))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (150, 50)
    recorder.save(SearchArea.of([[np.column_stack(PLANE.to_degrees(*corners.T)[::-1])]]))
    stored = StoredMission(tmp_path)
    targets = in_review_order(stored.map.all())
    for target, decision in zip(targets, ("confirmed", "unsure", "dismissed"), strict=False):
        stored.map.decide(target, decision, time.monotonic(), "Kim")
    stored.map.set_note(targets[0], NOTE, time.monotonic())
    stored.save()
    return tmp_path


@pytest.fixture
def contents(folder):
    return StoredMission(folder).contents()


def written(suffix, contents, **changes):
    return FORMATS[suffix].write(contents._replace(**changes))


def test_geojson_has_caltopos_names_and_says_what_is_dismissed(contents):
    features = json.loads(written(".geojson", contents), parse_constant=pytest.fail)["features"]
    rows = [feature["properties"] for feature in features]
    assert [row["status"] for row in rows] == ["confirmed", "found", "dismissed", "found"]
    titles = [row["title"].rpartition(" ")[0] for row in rows]
    assert titles == ["confirmed person", "unsure person", "DISMISSED", "candidate person"]
    assert len({row["marker-color"] for row in rows}) == 4
    assert {(row["class"], row["elevation"]) for row in rows} == {("Marker", 61.5)}
    assert (rows[0]["note"], rows[0]["decided_by"]) == (NOTE, "Kim")
    assert not any("<" in row["description"] for row in rows)


def test_csv_keeps_a_note_as_text(contents):
    rows = list(csv.DictReader(io.StringIO(written(".csv", contents, everything=True).decode())))
    assert (rows[0]["note"], rows[0]["last_seen"]) == (f"'{NOTE}", "2001-09-09T01:46:40Z")
    assert [bool(row["mgrs"]) for row in rows] == [True] * 4 + [False]


def test_kmz_has_its_pictures_and_hides_the_dismissed(contents):
    archive = zipfile.ZipFile(io.BytesIO(written(".kmz", contents)))
    root = ElementTree.fromstring(archive.read("doc.kml"))
    *wanted, dismissed = root.iterfind(".//{*}Folder/{*}Placemark")
    assert [mark.findtext("{*}visibility") for mark in (*wanted, dismissed)] == [*"1110"]
    assert dismissed.findtext("{*}name").startswith("DISMISSED")
    for mark in wanted:
        description = mark.findtext("{*}description")
        assert archive.read(description.split('<img src="')[1].split('"')[0])[:2] == b"\xff\xd8"
        assert "<script" not in description
    assert [len(root.findall(f".//{{*}}{tag}")) for tag in ("LineString", "Polygon")] == [2, 2]
    assert written(".kml", contents).count(b'src="data:image/jpeg;base64,') == 4


def test_gpx_leaves_the_dismissed_out_and_splits_a_track_at_a_pause(contents):
    gpx = gpxpy.parse(written(".gpx", contents, everything=True).decode())
    assert [p.name.split()[1] for p in gpx.waypoints] == ["confirmed", "unsure", "candidate"]
    first = gpx.waypoints[0]
    assert (first.latitude, first.longitude, first.elevation) == (*HOME, 61.5)
    assert [len(segment.points) for segment in gpx.tracks[0].segments] == [2, 2]


def test_the_report_gives_no_place_for_the_dismissed_and_keeps_text_as_text(contents):
    report = written(".html", contents).decode()
    for target in (each for each in contents.candidates if each.has_position):
        assert (f"{target.longitude:.6f}" in report) == (target.status != "dismissed")
    assert not any(tag in report for tag in ("<script", "<b>", "<i>", "<u>"))
    assert "Seen without a position" in report
    assert "of 3.0 ha searched" in report


def test_the_report_begins_with_what_was_not_searched(folder):
    lines = [*(f"{n}.JPG: no time zone" for n in range(150)), "<b>.JPG: NOT SEARCHED: cut short"]
    (folder / "warnings.txt").write_text("\n".join(lines))
    report = written(".html", StoredMission(folder).contents()).decode()
    assert "NOT SEARCHED.</li><li>&lt;b&gt;.JPG: NOT SEARCHED: cut short</li><li>0.JPG" in report
    assert report.index("51 more are in") < report.index("<img")


@pytest.mark.parametrize("suffix", [".geojson", ".kml", ".csv"])
def test_a_confirmed_candidate_is_exported_even_without_a_position(folder, suffix):
    stored = StoredMission(folder)
    [target] = [each for each in stored.map.all() if not each.has_position]
    assert target.id.encode() not in written(suffix, stored.contents())
    stored.map.decide(target, "confirmed", time.monotonic())
    assert target.id.encode() in written(suffix, stored.contents())


def test_the_picture_is_the_same_without_the_dismissed(contents):
    others = [target for target in contents.candidates if target.status != "dismissed"]
    assert (png := written(".png", contents)) == written(".png", contents, candidates=others)
    assert cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR).std() > 0


def test_the_plan_sweeps_the_gaps_and_nothing_else(contents):
    plan = json.loads(written(".plan", contents, height_m=55, spacing_m=20))
    assert (plan["fileType"], plan["version"], plan["mission"]["version"]) == ("Plan", 1, 2)
    takeoff, *waypoints, last = items = plan["mission"]["items"]
    assert (takeoff["command"], last["command"]) == (22, 20)
    assert [(i["doJumpId"], len(i["params"])) for i in items] == [(n + 1, 7) for n in range(12)]
    assert {(i["command"], i["frame"], i["params"][6]) for i in waypoints} == {(16, 3, 55)}
    path = shapely.LineString([PLANE.to_metres(*item["params"][4:6]) for item in waypoints])
    assert path.buffer(10.1).contains(shapely.box(5, -49, 149, 49))
    assert path.bounds[0] > -10
    for changes, problem in ({"area": None}, "search area"), ({"height_m": np.nan}, "height"):
        with pytest.raises(UserError, match=problem):
            written(".plan", contents, **changes)


def test_the_plan_keeps_its_height_over_a_ridge(folder):
    def plan(east):
        options = (
            "--terrain",
            folder / "dem.tif",
            "--take-off",
            "{},{}".format(*PLANE.to_degrees(east, 0)),
        )
        arguments = "export", folder / "a.plan", "--folder", folder, *options
        return CliRunner().invoke(app, list(map(str, arguments)))

    write_terrain(folder / "dem.tif", ridge, "EPSG:32630", home=HOME)
    assert "above the terrain" in plan(90).stdout  # a take-off 20 m above the plain
    items = json.loads((folder / "a.plan").read_text())["mission"]["items"][:-1]
    path = np.array([(*PLANE.to_metres(*i["params"][4:6]), i["params"][6]) for i in items])
    assert path[[0, -1]] == pytest.approx(np.array([(90, 0, 40)] * 2), abs=0.1)
    east, north, up = np.linspace(path[:-1], path[1:], 50).T
    assert np.abs(up + BASE_M + 20 - ridge(east, north) - 40).max() < 5
    assert "leaves dem.tif" in str(plan(2000).exception)


@pytest.mark.parametrize("suffix", sorted(FORMATS.keys() - {".plan"}))
def test_an_empty_mission_can_be_exported(suffix):
    assert written(suffix, MissionExport(Mission(), []))


def test_the_commands_review_and_export_a_folder(folder, contents):
    def run(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments), "--folder", str(folder)], obj=[])
        assert done.exit_code == 0, done.exception
        return done.stdout

    id_ = contents.targets[0].id
    run("unsure", id_, "--by", "Noor")
    run("note", id_, "blue tarp")
    assert any(
        " unsure " in line and "note: blue tarp" in line for line in run("list").splitlines()
    )
    assert "was unsure, and is now confirmed" in run("undo", id_)
    run("rename-mission", "south face")
    assert "south face" in run("missions")
    assert "3 targets" in run("export", folder / "A B.GPX")


@pytest.mark.parametrize(
    ("place", "expected"),
    [  # the grid references are by PROJ
        ((38.889484, -77.035278), ["38°53.369'N, 77°02.117'W", "18S 323479E 4306481N"]),
        ((-33.9999999, 5.0), ["34°00.000'S, 5°00.000'E", "31H 684709E 6236040N"]),
    ],
)
def test_coordinates(place, expected):
    _, minutes, utm, square = coordinate_texts(*place).values()
    assert [minutes, utm] == expected
    zone, east, north = utm.split()
    assert square.split()[::2] == [zone, east[-6:-1]]
    assert square.split()[3] == north[-6:-1]
    assert coordinate_texts(-1e-9, 3)["UTM"] == "31N 500000E 0N"
    assert "UTM" not in coordinate_texts(-89, 0)
