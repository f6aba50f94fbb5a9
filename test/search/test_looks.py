"""What the real pipeline reports as looked at, and what a drone then counts."""

import numpy as np
import pytest
from msgspec.structs import replace

from edge_perception.imaging.frame import Frame, Header, ReceivedFrame
from edge_perception.imaging.pictures import Interleaved
from edge_perception.imaging.tiling import ObservedTiles, TileGrid
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.drone_search import DroneSearch
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.search import MissionSearch
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.parameters.search import PlannerSettings
from edge_perception.perception.camera_monitor import CameraMonitor
from edge_perception.perception.exit_policy import ExitReason, InferenceJob, InferenceResult
from edge_perception.perception.looks import ASSUMED_RECALL, LookCollector
from support.pipeline import Onboard
from support.scenes import scene
from support.searches import CAMERA, MODEL, WHOLE
from support.swarm import HOME

FIRST, SECOND = scene(), scene()[::-1].copy()


def reports_of(onboard, *pictures):
    """Shows pictures whose stamps are 1, 2 and so on."""
    for number, bgr in enumerate(pictures, 1):
        onboard.now += 30
        frame = Frame.of(Interleaved(bgr), Header(number * 10**9))
        onboard.pipeline.process(ReceivedFrame(frame, onboard.now, 0, "0" * 32))
    return onboard.to_mesh.pop(ModelLooks)


def stamps_of(reports):
    return [stamp for report in reports for stamp in report.stamps_s]


def test_blank_frozen_and_paused_frames_are_no_looks(spotter):
    onboard, black = Onboard(spotter).start(), np.zeros_like(FIRST)
    reports = reports_of(onboard, black, FIRST, FIRST, FIRST, SECOND, black)
    assert stamps_of(reports) == [2, 5]
    assert (reports[0].scale, reports[0].recall) == (0.5, ASSUMED_RECALL)
    assert "no measured recall" in reports[0].assumption
    onboard.pipeline.pause("paused")
    assert stamps_of(reports_of(onboard, FIRST, SECOND)) == []


def test_other_classes_find_no_people_and_a_higher_threshold_finds_fewer(spotter):
    onboard = Onboard(spotter, classes="dog").start()
    assert reports_of(onboard, FIRST)[-1].recall == ()
    onboard.pipeline.set_parameters({"classes": "all", "score_threshold": 0.9})
    assert 0 < reports_of(onboard, SECOND)[-1].recall[-1] < ASSUMED_RECALL[-1] / 2


def test_only_the_tiles_that_ran_in_time_are_looks(spotter):
    collector, settings = LookCollector(), DetectorSettings(tiles=True)
    frame = Frame.of(Interleaved(FIRST), Header(7 * 10**9))
    grid, monitor = TileGrid(frame.size, (160, 120), 0.2), CameraMonitor()

    def regions(arrival, now, views, reason=ExitReason.SURE):
        collector.note_frame(ReceivedFrame(frame, arrival, 0, ""), monitor.repeats)
        job = InferenceJob(frame, 0, arrival, None, None, (), 1)
        results = [(spotter, InferenceResult(job, None, reason, ObservedTiles(grid, views)))]
        [report] = collector.collect(ReceivedFrame(frame, now, 0, ""), spotter, results, settings)
        assert report.scale == 1
        return report.regions

    assert regions(10, 10, [0, 2]) == tuple(grid.regions[2])
    assert regions(20, 20, [2], ExitReason.DEADLINE) == ()
    assert regions(30, 32, [2]) == ()


@pytest.mark.parametrize(
    ("pose_at", "fix_error_m", "problem"),
    [(10, 2, ""), (8.5, 2, "pose is 1.5 s older"), (10, 40, "the position may be 40 m out")],
)
def test_a_look_without_a_good_position_covers_nothing(pose_at, fix_error_m, problem):
    now, navigation = [0], Navigation(LocationSettings(), MountSettings(camera_pitch_deg=90))
    search = MissionSearch("one", "scout", lambda: now[0], lambda *_: None, 0)
    drone = DroneSearch(search, navigation, PlannerSettings(), list)
    navigation.vehicle.poses.add(pose_at, 0, 0, 50, 0, 0, 0, 1)
    navigation.vehicle.fixes.add(pose_at, *HOME, fix_error_m)
    drone.add_looks(replace(MODEL, stamps_s=(10,), regions=WHOLE))
    now[0] = 1
    drone.update(lambda size, stamp: CAMERA)
    assert bool(search.grid.blocks) == (not problem)
    assert (
        drone.camera_health().values["coverage"].startswith(f"none: {problem}" if problem else "ok")
    )
