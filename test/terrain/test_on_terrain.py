"""Positions, coverage and goals over hills."""

import math

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.imaging.camera import rotation_from_angles
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.geolocation import geolocate
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.goals import Goal
from edge_perception.mapping.planning.terrain_following import next_waypoint
from edge_perception.mapping.terrain.altimeter import Altimeter
from edge_perception.mapping.terrain.model import Terrain
from edge_perception.mapping.terrain.recorded import tie_heights
from edge_perception.mapping.terrain.tiles import TerrainPendingError
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from support.searches import CAMERA, MODEL, WHOLE, seen_cells, view
from support.terrain import BASE_M, HOME, boxes_on, miss_m, ridge, slope, view_over, write_terrain

PLANE = Plane(HOME)
SHAPES = {
    "slope": slope,
    "ridge": ridge,
    "plain": lambda east, north: BASE_M + 0 * east,
    "cliff": lambda east, north: BASE_M + (20 * (east - 100)).clip(0, 80),
    "holed": lambda east, north: np.where(abs(east + 100) < 20, np.nan, slope(east, north)),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terrain")
    return {n: write_terrain(folder / f"{n}.tif", s, pixel=3, size=240) for n, s in SHAPES.items()}


def located(viewpoint, *points):
    return geolocate(boxes_on(points, viewpoint, viewpoint.ground.altitude), CAMERA, viewpoint)


def navigating(terrain, east, z, beam=None, pitch_deg=0, **settings):
    """A drone that took off at home, and looks straight down from there."""
    navigation = Navigation(LocationSettings(**settings), MountSettings(camera_pitch_deg=90))
    vehicle, half = navigation.vehicle, math.radians(pitch_deg) / 2
    vehicle.altimeter = Altimeter(terrain)
    vehicle.poses.add(1, east, 0, z, 0, math.sin(half), 0, math.cos(half))
    vehicle.fixes.add(1, *PLANE.to_degrees(east, 0), 1)
    if beam:
        vehicle.ranges.add(1, beam)
    return navigation


@pytest.mark.parametrize(("pitch_deg", "yaw_deg"), [(90, 0), (0, 0), (10, 70), (45, 90), (45, 180)])
def test_a_slope_of_one_in_two_is_met_within_centimetres(files, pitch_deg, yaw_deg):
    rotation = rotation_from_angles(0, pitch_deg, yaw_deg)
    viewpoint = view_over(Terrain(files["slope"]))._replace(rotation=rotation)
    points = np.random.default_rng(0).uniform(-300, 300, (3000, 3))
    points[:, 2] = slope(*points.T[:2])
    boxes = boxes_on(points, viewpoint, BASE_M + 50).boxes
    in_view = ((boxes > 0) & (boxes < (640, 480) * 2)).all(axis=1)
    points = points[in_view & ((points - (0, 0, BASE_M + 50)) @ rotation[:, 0] > 0)]
    assert len(points) > 15
    for sighting, (east, north, up) in zip(located(viewpoint, *points), points, strict=True):
        assert miss_m(sighting, viewpoint, east, north) < 0.3
        assert sighting.elevation == pytest.approx(up, abs=0.2)


def test_a_ray_stops_at_the_first_hill_and_one_into_the_sky_has_no_position(files):
    viewpoint = view_over(Terrain(files["ridge"]), pitch_deg=10)
    [sighting] = located(viewpoint, (150, 0, BASE_M), (100, 0, BASE_M + 60))
    assert miss_m(sighting, viewpoint, 90, 0) < 0.1


def test_level_terrain_gives_what_flat_ground_gives(files):
    viewpoint = view_over(Terrain(files["plain"], error_m=0), pitch_deg=45)
    viewpoint = viewpoint._replace(angle_error=0.02, height_error=1)
    found = Detections.of([(100, 50, 110, 80), (500, 400, 530, 470)], [1, 1], ["person"] * 2)
    flat = geolocate(found, CAMERA, viewpoint._replace(ground=None))
    for on_terrain, each in zip(geolocate(found, CAMERA, viewpoint), flat, strict=True):
        assert on_terrain[3:5] == pytest.approx(each[3:5], abs=1e-8)
        assert on_terrain[5:] == pytest.approx((*each[5:7], BASE_M), rel=0.01)
        assert math.isnan(each.elevation)


@pytest.mark.parametrize("yaw_deg", [0, 90, 180])
def test_the_uncertainty_is_the_scatter_uphill_across_and_downhill(files, yaw_deg):
    terrain, rng = Terrain(files["slope"], error_m=0), np.random.default_rng(1)
    rotation = rotation_from_angles(0, 45, yaw_deg)
    middle = Detections.of([(319, 239, 321, 241)], [1], ["person"])
    exact = view_over(terrain)._replace(rotation=rotation, angle_error=0.015, height_error=1.5)
    places = []
    for east, north, up, *angles in rng.normal(
        0, (2, 2, 1.5, *[math.degrees(0.015)] * 3), (200, 6)
    ):
        wrong = view_over(terrain, east, north, BASE_M + 50 + up)
        wrong = wrong._replace(rotation=rotation_from_angles(*angles) @ rotation)
        places.append(PLANE.to_metres(*geolocate(middle, CAMERA, wrong)[0][3:5]))
    worst = math.sqrt(np.linalg.eigvalsh(np.cov(np.transpose(places)))[1])
    assert geolocate(middle, CAMERA, exact)[0].error == pytest.approx(worst, rel=0.2)


def test_a_person_on_a_crest_may_be_far_beyond_it(files):
    viewpoint = view_over(Terrain(files["ridge"]), pitch_deg=10)._replace(angle_error=0.017)
    below, on_top = located(viewpoint, (85, 0, BASE_M + 15), (98.5, 0, BASE_M + 28.5))
    assert below.error < 3 < 50 < on_top.error


def test_a_hole_and_the_edge_fall_back_to_level_ground_and_say_so(files):
    terrain = Terrain(files["holed"])
    viewpoint = view_over(terrain, -60, altitude=BASE_M + 50)
    [beyond] = located(viewpoint, (-70, 0, slope(-130, 0)))
    assert (miss_m(beyond, viewpoint, -70, 0) < 0.1, terrain.warning) == (True, "")
    [within] = located(viewpoint, (-40, 0, slope(-100, 0)))
    assert 3 < miss_m(within, viewpoint, -40, 0) < 2.45 * within.error
    assert math.isnan(within.elevation)
    assert "taken to be flat" in terrain.warning
    viewpoint = view_over(terrain, 0, 340, pitch_deg=45)
    viewpoint = viewpoint._replace(rotation=rotation_from_angles(0, 45, 90))
    [outside] = located(viewpoint, (0, 60, BASE_M))
    assert miss_m(outside, viewpoint, 0, 60) < 0.1


def test_near_boxes_do_not_wait_for_far_ground_to_be_read(files, monkeypatch):
    def not_yet(keys):
        raise TerrainPendingError("the terrain is still being read")

    viewpoint = view_over(terrain := Terrain(files["plain"]), pitch_deg=30)
    near, far = (50, 0, BASE_M), (340, 0, BASE_M)
    located(viewpoint, near)
    monkeypatch.setattr(terrain.tiles, "_fetch", not_yet)
    assert [each.track for each in located(viewpoint, far, near)] == [1]
    assert terrain.warning == ""


def covered(viewpoint):
    CoverageRecorder(grid := CoverageGrid()).record(viewpoint, CAMERA, WHOLE, MODEL)
    return seen_cells(grid, HOME)


def test_a_ridge_hides_the_ground_behind_it(files):
    east, north, _ = covered(view_over(Terrain(files["ridge"]), pitch_deg=30))
    ahead = east[abs(north) < 5]
    assert not ((ahead > 108) & (ahead < 230)).any()  # its shadow ends at 250 m
    assert (ahead < 100).sum() > 20
    assert ((ahead > 260) & (ahead < 340)).sum() > 20


def test_the_chance_follows_the_distance_to_the_slope(files):
    east, _, percent = covered(view_over(Terrain(files["slope"])))
    assert percent == pytest.approx(
        np.interp(850 / (50 - east / 2), (8.5, 17, 34), (20, 60, 80)), abs=3
    )
    assert (east.min(), east.max()) == pytest.approx((-31.6, 19.4), abs=5)


def test_a_drone_below_its_take_off_point_works(files):
    navigation = navigating(Terrain(files["slope"]), east=-200, z=-59, ground_z=1.0)
    viewpoint, frame = navigation.viewpoint(1), navigation.local_frame(1)
    assert (viewpoint.height, frame.height) == pytest.approx((40, 40), abs=0.05)
    [sighting] = located(viewpoint, (-10, 5, slope(-210, 5)))
    assert miss_m(sighting, viewpoint, -10, 5) < 0.1
    position = frame.position_of(PLANE.to_degrees(100, 0), 20)
    assert position == pytest.approx((100, 0, 71), abs=0.05)
    assert navigation.vehicle.altimeter.health().warning == ""


def test_a_rangefinder_corrects_the_drift_unless_it_has_hit_trees(files):
    terrain = Terrain(files["slope"])
    tilt = math.radians(20)  # nose down, so the beam leans downhill
    beam = 50 / (math.cos(tilt) - math.sin(tilt) / 2)
    drifted = navigating(terrain, 0, z=54, beam=beam, pitch_deg=20)
    assert drifted.viewpoint(1).height == pytest.approx(50, abs=0.05)
    assert drifted.vehicle.ground_z == pytest.approx(0, abs=0.05)
    over_trees = navigating(terrain, 0, z=50, beam=26)
    viewpoint = over_trees.viewpoint(1)
    assert (viewpoint.height, viewpoint.height_error) == pytest.approx((50, 12), abs=0.1)
    assert "differ by 24 m" in over_trees.vehicle.altimeter.health().warning


def test_an_origin_without_a_height_leaves_the_ground_flat(tmp_path):
    terrain = Terrain(write_terrain(tmp_path / "far.tif", slope, size=20, corner=(90, -10)))
    navigation = navigating(terrain, 200, z=150)
    assert (navigation.viewpoint(1).height, navigation.viewpoint(1).ground) == (150, None)
    assert "origin" in navigation.vehicle.altimeter.health().warning
    ranged = navigating(terrain, 200, z=150, beam=50).viewpoint(1)
    assert ranged.ground.altitude == pytest.approx(BASE_M + 150, abs=0.1)


def test_over_a_hole_the_last_ground_holds(files):
    navigation = navigating(Terrain(files["holed"]), east=-70, z=-5)
    assert navigation.viewpoint(1).height == pytest.approx(30, abs=0.1)
    navigation.vehicle.poses.add(2, -100, 0, -10, 0, 0, 0, 1)
    navigation.vehicle.fixes.add(2, *PLANE.to_degrees(-100, 0), 1)
    assert navigation.viewpoint(2).height == pytest.approx(25, abs=0.1)
    assert "hole" in navigation.vehicle.altimeter.health().warning


@pytest.mark.parametrize(
    ("name", "start", "end", "height"),
    [("ridge", 0, 300, 30), ("cliff", 0, 200, 30), ("cliff", 200, 0, 30), ("cliff", 92, 200, 1)],
)
def test_flying_straight_to_each_waypoint_stays_clear_of_the_ground(
    files, name, start, end, height
):
    terrain, shape = Terrain(files[name]), SHAPES[name]
    goal, at = (
        Goal(PLANE.to_degrees(end, 0), 30, 0),
        np.array([start, shape(np.array(start), 0) + height]),
    )
    clearances = []
    while math.dist(at, (end, shape(np.array(end), 0) + 30)) > 3:
        viewpoint = view_over(terrain, at[0], altitude=at[1])
        waypoint = next_waypoint(goal, viewpoint[:2], viewpoint.ground, min_height=15)
        east = PLANE.to_metres(*waypoint.place)[0]
        way = np.array([east, terrain.elevation(*waypoint.place) + waypoint.height]) - at
        at = at + way / max(1, np.hypot(*way) / 3)
        clearances.append(at[1] - shape(at[0], 0))
        assert len(clearances) < 200
    assert min(clearances) > (15 if height == 30 else 1)
    assert name == "cliff" or max(clearances) < 40


def test_a_drone_at_the_foot_of_a_cliff_climbs_first(files):
    viewpoint = view_over(Terrain(files["cliff"]), 92, altitude=BASE_M + 30)
    goal = Goal(PLANE.to_degrees(200, 0), 30, 0)
    waypoint = next_waypoint(goal, viewpoint[:2], viewpoint.ground, min_height=15)
    assert (waypoint.place, waypoint.height > 80) == (viewpoint[:2], True)


def test_on_an_even_slope_the_goal_stays_as_it_is(files):
    viewpoint, goal = view_over(Terrain(files["slope"])), Goal(PLANE.to_degrees(300, 0), 50, 0)
    waypoint = next_waypoint(goal, viewpoint[:2], viewpoint.ground, min_height=15)
    assert (waypoint.place, waypoint.height) == (goal.place, pytest.approx(50))


@pytest.mark.parametrize(
    ("datum_m", "options", "is_sure", "is_right"),
    [
        (0, {"is_rtk": True}, True, True),
        (0, {"is_rtk": True, "take_off": HOME}, True, True),
        (47, {"is_rtk": True, "take_off": HOME}, True, True),
        (math.nan, {"take_off": HOME}, True, True),
        (0, {}, False, True),
        (400, {"is_rtk": True}, False, False),
        (math.nan, {}, False, False),
    ],
)
def test_a_recorded_flight_is_tied_to_the_terrain(files, datum_m, options, is_sure, is_right):
    east, relative = np.array([-60, -120, -180]), np.array([10, -20, -50])
    places, absolute = [PLANE.to_degrees(each, 0) for each in east], BASE_M + relative + datum_m
    tie = tie_heights(Terrain(files["slope"]), places, relative, absolute, **options)
    viewpoint = tie.on_terrain(view(-180, height=-50, home=HOME), absolute[-1])
    assert (tie.error == 0, abs(viewpoint.height - 40) < 0.1) == (is_sure, is_right)
    assert abs(viewpoint.height - 40) < 0.1 + 2 * viewpoint.height_error
    assert is_sure or "--take-off" in tie.explanation


def test_a_flight_somewhere_else_is_refused(files):
    with pytest.raises(UserError, match=r"latitude 47\.000.* lies outside slope\.tif"):
        tie_heights(Terrain(files["slope"]), [(47, 11)], [50], [math.nan])
