"""Tiles that follow the ground under a moving camera, judged by the camera's true motion."""

import math

import cv2
import numpy as np
import pytest

from edge_perception.imaging.boxes import iou
from edge_perception.imaging.tiling import WHOLE, TileGrid
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.tile_ranking import TileRanking
from edge_perception.tracking.camera_motion import CameraMotion, FrameMotion, moved, over_frames
from support.flight import Flight
from support.scenes import RED, frame_of, scene

FPS, SETTINGS, NO_TRACKS = 15, DetectorSettings(tiles=True), np.zeros((0, 4), np.float32)
GRID = TileGrid((3840, 2160), (640, 480), 0.2)
SIZE = (640, 480)
CORNERS = np.array([(0, 0), (640, 0), (0, 480), (640, 480)], float)


def step(x=0, y=0, degrees=0, zoom=1, size=GRID.size):
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, zoom)
    return np.vstack([np.add(matrix, [(0, 0, x), (0, 0, y)]), (0, 0, 1)])


def survey(steps, tiles_a_frame, is_known=True):
    """Returns each frame's warning, and the looks of the points that came by and stayed 1 s."""
    points = np.mgrid[-6000:9000:110, -9000:7000:110].reshape(2, -1).T.astype(float)
    ranking, warnings = TileRanking(GRID, SETTINGS, 0), []
    looks, frames_in_view = np.zeros((2, len(points)), int)

    def inside(views):
        left, top, right, bottom = GRID.regions[views].T[..., None]
        x, y = points.T
        return ((x > left + 25) & (x < right - 25) & (y > top + 25) & (y < bottom - 25)).any(axis=0)

    is_new = ~inside([WHOLE])
    for number, matrix in enumerate(steps, 1):
        motion = FrameMotion(matrix if is_known else np.eye(3), is_known)
        ranking.advance([motion], 1, NO_TRACKS, number / FPS)
        points, views = moved(points, matrix), []
        while len(views) < tiles_a_frame:
            views += ranking.take(1, views)
        looks += inside([view for view in views if view != WHOLE])
        frames_in_view += inside([WHOLE])
        warnings.append(ranking.status().warning(SETTINGS))
    return warnings, looks[is_new & (frames_in_view >= FPS) & ~inside([WHOLE])]


@pytest.mark.parametrize(
    ("steps", "tiles_a_frame"),
    [
        pytest.param([step(y=17)] * 200, 2, id="straight"),
        pytest.param([step(x=-20, y=-12)] * 200, 3, id="diagonally backwards"),
        pytest.param(
            [step(y=17)] * 60 + [step(y=17, degrees=2)] * 45 + [step(y=17)] * 90, 4, id="turn"
        ),
        pytest.param(([step(y=17)] * 39 + [step(x=300)]) * 5, 3, id="jerks"),
    ],
)
def test_all_ground_gets_two_looks_and_nothing_is_degraded(steps, tiles_a_frame):
    warnings, looks = survey(steps, tiles_a_frame)
    assert len(looks) > 100
    assert looks.min() >= 2
    assert set(warnings[6 * FPS :]) == {""}


def test_ground_that_leaves_unseen_is_reported_until_the_camera_slows_down():
    warnings, looks = survey([step(y=120)] * 45 + [step(y=5)] * 90, 1)
    assert looks.min() == 0
    assert "ground is leaving the image unseen" in warnings[44]
    assert warnings[-1] == ""


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([step(x=30 * math.sin(n), y=20 * math.cos(n)) for n in range(120)], id="sway"),
        pytest.param([step(zoom=0.99)] * 120, id="climb"),
        pytest.param([step(zoom=1.01)] * 120, id="descent"),
    ],
)
def test_a_hovering_camera_is_degraded_only_until_it_has_seen_everything(steps):
    warnings, _ = survey(steps, 2)
    assert "hasn't seen" in warnings[0]
    assert set(warnings[4 * FPS :]) == {""}


def test_without_the_motion_only_a_quick_round_of_all_tiles_will_do():
    steps = [step(y=17)] * 60
    assert "within 1000 ms" in survey(steps, 2, is_known=False)[0][-1]
    assert survey(steps, 4, is_known=False)[0][-1] == ""


def seen_through(matrix, picture):
    return cv2.warpPerspective(picture, matrix, SIZE, borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize(
    "matrix",
    [
        step(size=SIZE),
        step(x=40, y=-25, size=SIZE),
        step(y=5, degrees=4, zoom=1.02, size=SIZE),
        np.array([(1, 0, 0), (0, 1, 3), (0, -5e-5, 1)]),  # forwards, with a tilted camera
    ],
)
def test_the_motion_is_measured_to_the_corners(matrix):
    motion, picture = CameraMotion(), cv2.resize(scene(size=(160, 120)), SIZE)
    for bgr in picture, seen_through(matrix, picture):
        motion.follow(frame_of(bgr))
    assert motion.recent[-1].is_known
    error = moved(CORNERS, over_frames(motion.recent, 1)) - moved(CORNERS, matrix)
    assert np.abs(error).max() < 4  # a pixel of what it is measured on


def test_over_water_the_motion_is_kept_briefly_and_is_then_unknown():
    motion, random = CameraMotion(), np.random.default_rng(0)
    for pan in 0, 8:
        motion.follow(frame_of(scene(size=SIZE, pan=pan)))
    for _ in range(12):
        motion.follow(frame_of(random.normal(90, 8, (480, 640, 3)).astype(np.uint8)))
    assert motion.recent[3].matrix[0, 2] == pytest.approx(-8, abs=2)
    assert not motion.recent[-1].is_known
    assert np.allclose(motion.recent[-1].matrix, np.eye(3))


def test_a_box_stays_on_its_person_through_a_turn_and_a_jerk(spotter):
    flight, box = Flight(spotter, 0.008, tiles=True), (503, 233, 517, 247)
    picture, to_image, ids = scene((box, RED), size=SIZE), np.eye(3), set()
    for _ in range(20):
        flight.show(picture)
    assert flight.scheduler.has_too_many_tiles()
    for matrix in [step(degrees=3, size=SIZE)] * 20 + [step(x=24, size=SIZE)] + [np.eye(3)] * 5:
        to_image = matrix @ to_image
        found = flight.show(seen_through(to_image, picture)).detections
        assert flight.now == flight.arrival  # it waited for no tile
        x, y = moved(np.array([(510.0, 240.0)]), to_image)[0]
        overlap = iou(np.array([(x - 7, y - 7, x + 7, y + 7)]), found.boxes)[0]
        assert overlap.max() > 0.5
        ids.add(found.track_ids[overlap.argmax()])
    assert len(ids) == 1


@pytest.mark.parametrize(("receive_s", "is_busy"), [(0, True), (0.01, False)])
def test_tiles_leave_the_cpu_to_a_next_frame_that_takes_long_to_arrive(spotter, receive_s, is_busy):
    flight, picture = Flight(spotter, 0.005, tiles=True), scene(size=SIZE)
    for _ in range(6):
        flight.show(picture, period=1 / FPS, receive_s=receive_s)
    flight.time.run_until(flight.arrival + 0.6 / FPS)
    assert flight.thread.is_busy
    flight.time.run_until(flight.arrival + 0.9 / FPS)
    assert flight.thread.is_busy == is_busy
