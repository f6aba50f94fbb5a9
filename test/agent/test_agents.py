"""A drone's and a station's cores on one asyncio loop, with no ROS and packets passed in memory."""

import asyncio
import threading
from dataclasses import is_dataclass
from functools import partial

import pytest
from msgspec.structs import replace

from edge_perception import ipc
from edge_perception.agent.drone import (
    LOCATE_PERIOD_S,
    MappingSettings,
    MeshAgent,
    OffloadingSettings,
)
from edge_perception.agent.member import MemberContext
from edge_perception.agent.station import StationAgent, StationAgentSettings
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.locator import StampedDetections
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import MemberStatus
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mesh import MeshSettings
from edge_perception.system.event_loop import every, run_loop
from edge_perception.tools.missions.scenario import rectangle
from support.memory_link import MemoryLink
from support.pipeline import TIMEOUT_S, RecordingLogger
from support.scenes import RED, scene
from support.searches import MODEL
from support.serving import jpeg_of
from support.swarm import HOME, east_of

CAMERA = CameraCalibration.of((320, 240), [250, 0, 159.5, 0, 250, 119.5, 0, 0, 1], "", [], (0,) * 4)
PERSON = Detections.of([(140, 50, 180, 90)], [0.9], ["person"], [1])  # 4 m ahead, from 20 m up


class Swarm:
    def __init__(self, model):
        self.loop, self.to_onboard, self.has_pose = asyncio.new_event_loop(), [], True
        given = {"camera_pitch_deg": 90, "offload_deadline_ms": 5000, "page_address": "none"}
        given |= {"full_model": str(model.folder), "backend": "onnxruntime", "inference_threads": 1}
        given |= {"second_opinion": "none"}
        open_link = partial(MemoryLink, {})

        def arguments(name, *groups):
            context = MemberContext(MeshSettings(), name, self.loop, open_link, RecordingLogger())
            return context, *(
                group._make(updated(s, given) if is_dataclass(s) else s for s in group)
                for group in groups
            )

        scout = arguments("scout", OffloadingSettings(), MappingSettings())
        self.drone = MeshAgent(*scout, self.to_onboard.append, self)
        self.station = StationAgent(*arguments("base", StationAgentSettings()), lambda *_: None)
        every(self.loop, LOCATE_PERIOD_S, self._fly)

    def until(self, condition):
        stop = threading.Event()
        every(self.loop, 0.02, lambda: stop.is_set() or (condition() and stop.set()))
        self.loop.call_later(TIMEOUT_S, stop.set)
        run_loop(self.loop, stop)
        return condition()

    def close(self):
        self.drone.close(), self.station.close()
        self.loop.close()

    def sent(self, kind):
        return [message for message in self.to_onboard if isinstance(message, kind)]

    def ros_time_ns(self):
        return round(self.loop.time() * 1e9)

    def send_camera_state(self, camera, state):
        self.to_onboard.append(state)

    def publish_targets(self, *_):
        pass

    publish_peer_boxes = publish_plan = publish_targets

    def _fly(self):
        now, camera = self.loop.time(), self.drone.cameras[""]
        camera.get_calibration = lambda size, stamp: CAMERA
        if self.has_pose:
            self.drone.vehicle.poses.add(now, 0, 0, 20, 0, 0, 0, 1)
        self.drone.vehicle.fixes.add(now, *HOME, 0)
        status = ipc.DetectorStatus(320, 240, degraded="battery low", classes=("person",))
        camera.on_detector_status(status)
        self.drone.locate(StampedDetections(now, PERSON))


@pytest.fixture
def swarm(spotter):
    swarm = Swarm(spotter)
    yield swarm
    swarm.close()


def test_a_find_reaches_the_station_and_so_does_a_lost_position(swarm):
    [target] = swarm.until(lambda: swarm.station.map.targets)
    assert (east_of(target), target.seen_by) == (pytest.approx(4, abs=0.2), ("scout",))
    assert swarm.drone.map_health().values["positions"] == "ok"

    def status():
        return swarm.station.map.synchronizer.peers[swarm.drone.transport.id][1]

    swarm.has_pose = False
    assert swarm.until(lambda: status().degraded.startswith("battery low; no positions: pose is"))
    assert swarm.until(lambda: swarm.sent(ipc.CameraState)[-1].degraded).startswith("no positions")


def test_coverage_belongs_to_its_mission_and_survives_a_restart(swarm, spotter):
    def cover():
        look = {"stamps_s": (swarm.loop.time(),), "regions": (0, 0, 320, 240)}
        swarm.drone.on_looks(replace(MODEL, width=320, height=240, **look))
        return swarm.station.search.search.grid.checksums

    covered, missions = dict(swarm.until(cover)), swarm.station.map.synchronizer
    swarm.station.search.search.give_area(area := rectangle(100, 100))
    assert swarm.until(lambda: swarm.drone.search.search.area == area)
    first = missions.store.mission
    missions.start_mission("second")
    assert swarm.until(lambda: swarm.drone.own_search.search.mission != first.id)
    assert (swarm.drone.search.search.grid.blocks, swarm.drone.search.search.area) == ({}, None)
    missions.resume_mission(first)
    assert swarm.until(lambda: swarm.drone.own_search.search.mission == first.id)
    swarm.drone.map.close()
    restarted = Swarm(spotter)
    search = restarted.drone.search.search
    restarted.close()
    assert (search.grid.checksums, search.area) == (covered, area)


def test_a_keyframe_is_requested_and_the_stations_result_comes_back(swarm):
    *_, request = swarm.until(lambda: [r for r in swarm.sent(ipc.KeyframeRequest) if r.serial])
    jpeg = jpeg_of(scene(((80, 60, 160, 180), RED)))
    keyframe = ipc.Keyframe(request.serial, 7, 0, ("person",), 0, 320, 240, payload=jpeg)
    swarm.drone.on_keyframe(keyframe)
    [result] = swarm.until(lambda: swarm.sent(ipc.RemoteResult))
    assert (result.ticket, result.server) == (7, "base")
    assert result.boxes[:4] == pytest.approx((0.25, 0.25, 0.5, 0.75), abs=0.03)


def test_a_detector_that_falls_silent_while_paused_no_longer_counts_as_paused(swarm):
    def paused():
        return next(s.value for s in swarm.drone.metric_samples() if s.name == "paused")

    swarm.drone.on_detector_metrics(ipc.DetectorMetrics(names=("paused",), values=(1,)))
    assert paused() == 1
    assert swarm.until(lambda: paused() == 0)


def keyframe_for(swarm, *labels):
    *_, request = swarm.until(lambda: [r for r in swarm.sent(ipc.KeyframeRequest) if r.serial])
    jpeg = jpeg_of(scene(((80, 60, 160, 180), RED)))
    return ipc.Keyframe(request.serial, 7, 0, labels, 0, 320, 240, payload=jpeg)


def test_a_station_without_the_drones_alias_still_corrects_it(swarm):
    swarm.drone.offload.aliases = (("hiker", "person"),)
    swarm.drone.on_keyframe(keyframe_for(swarm, "Hiker"))
    [result] = swarm.until(lambda: swarm.sent(ipc.RemoteResult))
    assert (result.labels, len(result.boxes)) == (("Hiker",), 6)


def test_members_that_share_no_class_warn(swarm):
    swarm.drone.on_keyframe(keyframe_for(swarm, "boat"))
    assert "knows none of this drone's classes" in swarm.until(lambda: swarm.drone.health().warning)
    assert "none of a drone's classes (boat)" in swarm.station.health().warning
    assert swarm.drone.map_health().warning == ""
    peer = MemberStatus(
        swarm.drone.map.synchronizer.store.mission.id, "", "ferry", classes=("boat",)
    )
    swarm.drone.on_message(5, peer, LinkSample())
    assert "no class is shared with ferry" in swarm.drone.map_health().warning
