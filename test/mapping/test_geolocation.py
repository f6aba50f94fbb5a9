import math

import cv2
import numpy as np
import pymap3d
import pytest

from edge_perception.errors import UserError
from edge_perception.imaging.camera import OPTICAL_TO_BODY, CameraCalibration, rotation_from_angles
from edge_perception.imaging.detections import Detections
from edge_perception.ipc import DetectorStatus
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.geolocation import geolocate
from edge_perception.mapping.locator import DetectionLocator, StampedDetections
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.tools.demo import sample_views
from support.swarm import HOME, east_of

K = [500, 0, 319.5, 0, 500, 239.5, 0, 0, 1]
PINHOLE = CameraCalibration.of((640, 480), K)
NORTH = 0, 0, math.sqrt(0.5), math.sqrt(0.5)
LEVEL = 0, 0, 0, 1


def hovering(height=20.0, orientation=LEVEL, mount=(0, 90, 0), **settings):
    navigation = Navigation(LocationSettings(**settings), MountSettings(*mount))
    navigation.vehicle.poses.add(
        10, 100, -50, height, *orientation
    )  # its local origin is elsewhere
    navigation.vehicle.fixes.add(10, *HOME, 0)
    return navigation


def locate(navigation, box=(310, 230, 330, 250), camera=PINHOLE, stamp=10):
    sightings = geolocate(
        Detections.of([box], [1], ["person"]), camera, navigation.viewpoint(stamp)
    )
    return [pymap3d.geodetic2enu(s.latitude, s.longitude, 0, *HOME, 0)[:2] for s in sightings]


@pytest.mark.parametrize(
    ("drone", "box", "east_north"),
    [
        ({}, (310, 130, 330, 150), (4, 0)),  # from above, the picture's top is forward
        ({"orientation": NORTH}, (410, 230, 430, 250), (4, 0)),  # and its right is the right
        ({"mount": (0, 45, 0)}, (310, 200, 330, 240), (20, 0)),  # oblique: the foot
        ({"mount": (0, 45, 90)}, (310, 200, 330, 240), (0, 20)),
        ({"mount": (180, 45, 0)}, (310, 240, 330, 280), (20, 0)),  # upside down, the foot is on top
        ({"mount": (90, 45, 0)}, (280, 230, 320, 250), (20, 0)),  # on its side
        ({"mount": (0, 45, 0), "ground_z": 10}, (310, 200, 330, 240), (10, 0)),
        ({"orientation": NORTH, "camera_x": 2, "camera_y": 1}, (310, 230, 330, 250), (-1, 2)),
    ],
)
def test_a_box_lands_where_rep_103_says(drone, box, east_north):
    assert locate(hovering(**drone), box) == [pytest.approx(east_north, abs=0.01)]


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", [-0.37, 0.12, 0.002, -0.001, 0]),
        ("rational_polynomial", [0.3, 0.1, 0, 0, 0.01, 0.6, 0.1, 0.02]),
        ("equidistant", [0.05, -0.02, 0.01, 0]),
    ],
)
def test_distortion_is_undone_at_any_resolution_of_the_same_shape(model, d):
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    ray, zero = np.array([[[0.55, -0.4, 1]]]), np.zeros(3)
    pixel = project(ray, zero, zero, np.reshape(K, (3, 3)).astype(float), np.array(d))[0][0] + 0.5
    camera = CameraCalibration.of((640, 480), K, model, d)
    assert camera.rays(pixel) == pytest.approx(ray[0], abs=1e-4)
    assert camera.for_frames((320, 240)).rays(pixel / 2) == pytest.approx(ray[0], abs=1e-4)
    with pytest.raises(UserError, match="640x480, which has another shape than the 1280x720"):
        camera.for_frames((1280, 720))


def test_a_calibration_that_is_missing_or_unknown_is_refused():
    with pytest.raises(UserError, match="no calibration"):
        CameraCalibration.of((640, 480), [0] * 9)
    with pytest.raises(UserError, match="unknown distortion 'omni'"):
        CameraCalibration.of((640, 480), K, "omni", [0.1])


def test_poses_are_interpolated_and_carry_a_slow_fix_along():
    navigation = hovering(camera_time_offset_ms=-100)
    navigation.vehicle.poses.add(
        10.4, 104, -50, 20, *(-x for x in NORTH)
    )  # the same rotation, negated
    [place] = locate(navigation, (310, 130, 330, 150), stamp=10.3)
    assert place == pytest.approx((2 + math.sqrt(8), math.sqrt(8)), abs=0.01)


def test_a_gimbal_and_a_rangefinder():
    down_45 = 0, math.sin(math.pi / 8), 0, math.cos(math.pi / 8)
    for frame, expected in (("body", (0, 5)), ("enu", (5, 0))):
        navigation = hovering(orientation=NORTH, gimbal=frame)
        with pytest.raises(NoPositionError, match="gimbal_orientation has had no message"):
            locate(navigation)
        navigation.gimbal.add(10, *down_45)
        navigation.vehicle.ranges.add(10, 5)
        assert locate(navigation, (310, 200, 330, 240)) == [pytest.approx(expected, abs=0.01)]


def test_no_position_is_invented():
    assert locate(hovering(mount=(0, 2, 0))) == locate(hovering(mount=(0, -30, 0))) == []
    empty, unfixed = Navigation(LocationSettings(), MountSettings()), hovering()
    unfixed.vehicle.poses.add(13, 0, 0, 20, *LEVEL)
    broken = Navigation(LocationSettings(), MountSettings())
    broken.vehicle.poses.add(10, 0, 0, 20, 0, 0, 0, 0)
    for navigation, stamp, why in [
        (empty, 10, "pose has had no message"),
        (broken, 10, "pose has values that can't be right"),
        (hovering(), 11, "pose is 1.0 s older than the frame"),
        (unfixed, 13, "fix is 3.0 s older than the frame"),
        (hovering(height=-3), 10, "-3.0 m above the ground; see ground_z"),
    ]:
        with pytest.raises(NoPositionError, match=why):
            locate(navigation, stamp=stamp)


@pytest.mark.parametrize("pitch", [20, 45, 90])
def test_the_stated_uncertainty_covers_the_truth(pitch):
    rng, covered = np.random.default_rng(pitch), 0
    box = Detections.of([(310, 236, 330, 240)], [1], ["person"])
    [true] = geolocate(box, PINHOLE, hovering(mount=(0, pitch, 0)).viewpoint(10))
    for _ in range(200):
        navigation = hovering(20 + rng.normal(), mount=rng.normal((0, pitch, 0), 1))
        [sighting] = geolocate(box, PINHOLE, navigation.viewpoint(10))
        off = pymap3d.geodetic2enu(*sighting[3:5], 0, *true[3:5], 0)[:2] + rng.normal(0, 2.5, 2)
        covered += np.hypot(*off) <= 2.45 * sighting.error
    assert covered >= 184


def test_a_view_of_the_sample_clip_agrees_with_the_clips_own_calibration():
    view, pixel = sample_views.views(3)[2], np.array([400, 300])
    ray = (
        rotation_from_angles(0, view.pitch_deg, view.yaw_deg)
        @ OPTICAL_TO_BODY
        @ np.linalg.solve(view.matrix, [*pixel, 1])
    )
    ground = sample_views.POSITION[:2] - ray[:2] * sample_views.POSITION[2] / ray[2]
    assert sample_views.on_the_ground(view.lookup[300, 400]) == pytest.approx(ground, abs=0.01)


@pytest.mark.parametrize(
    ("spelling", "model"),
    [
        *((name, "plumb_bob") for name in ("radtan", "Plumb Bob", "Brown-Conrady")),
        *((name, "equidistant") for name in ("fisheye", "KANNALA_BRANDT4", "equi")),
    ],
)
def test_other_names_for_a_distortion_model(spelling, model):
    pixel, d = np.array([[600.0, 50.0]]), [-0.2, 0.05, 0.001, 0.002]
    other, usual = (CameraCalibration.of((640, 480), K, name, d) for name in (spelling, model))
    assert other.rays(pixel) == pytest.approx(usual.rays(pixel))
    assert other.rays(pixel) != pytest.approx(PINHOLE.rays(pixel), abs=0.01)


def test_the_projection_matrix_serves_where_k_is_zero():
    p = np.column_stack([np.reshape(K, (3, 3)), [-30, 0, 0]]).ravel()
    assert np.array_equal(CameraCalibration.of((640, 480), [0] * 9, p=p).matrix, PINHOLE.matrix)


@pytest.mark.parametrize(("speed", "turn_rate"), [(0, 0), (10, 0), (0, 0.5)])
def test_a_frozen_picture_is_located_where_it_was_taken_until_the_camera_leaves(speed, turn_rate):
    locator = DetectionLocator(LocationSettings(), MountSettings(0, 90, 0))
    found = Detections.of([(310, 130, 330, 150)], [0.9], ["person"], [1])
    status, places = DetectorStatus(640, 480, repeats_from_s=1, repeats_until_s=4), {}
    for tick in range(10, 50):
        now, half = tick / 10, turn_rate * (tick - 10) / 20
        locator.navigation.vehicle.poses.add(
            now, speed * (now - 1), 0, 20, 0, 0, *np.sin([half, half + np.pi / 2])
        )
        locator.navigation.vehicle.fixes.add(
            now, *pymap3d.enu2geodetic(speed * (now - 1), 0, 0, *HOME, 0)[:2], 0
        )
        sightings = locator.update(StampedDetections(now, found), status, lambda *_: PINHOLE, now)
        assert [seen[:2] for seen in sightings] == ([(1, "person")] if tick > 10 else [])
        for seen in (seen for seen in sightings if not np.isnan(seen.latitude)):
            places[tick - 1] = round(east_of(seen), 1)
        if tick == 30:
            assert ("frozen" in locator.degraded) == bool(speed or turn_rate)
    assert {east for tick, east in places.items() if tick < 40} == {4.0}
    assert (20 in places) == (not speed and not turn_rate)
    assert 45 in places  # the picture has come back


@pytest.mark.parametrize("place", [HOME, (0, 179.999), (-45, -180), (90, 0)])
def test_offsets_agree_with_pymap3d(place):
    east, north, up = np.array([[5000.0, -700, 0], [0, 700, -30], [0, 0, 0]])
    ours = pymap3d.geodetic2ecef(*offset_places(*place, east, north), up)
    theirs = pymap3d.geodetic2ecef(*pymap3d.enu2geodetic(east, north, up, *place, 0)[:2], up)
    assert np.abs(np.subtract(ours, theirs)).max() < 0.01
