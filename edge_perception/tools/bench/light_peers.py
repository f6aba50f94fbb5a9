"""Nineteen peers in one process, each with its own transport, tracks, glimpses and coverage."""

import asyncio
import json
import sys
import threading
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.ipc import ModelLooks
from edge_perception.mapping import search
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.drone_search import DroneSearch
from edge_perception.mapping.fusion import mapped_targets
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.pictures import encode_picture
from edge_perception.mapping.planning.area import AreaOrder, SearchArea
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import TICK_S, MapSynchronizer
from edge_perception.mesh.boxes import encode_peer_boxes
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.mesh.protocol import (
    Hello,
    MapUpdateRequest,
    Message,
    SearchMessage,
    ThumbnailRequest,
)
from edge_perception.mesh.transport import MeshTransport
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.parameters.search import PlannerSettings
from edge_perception.ros.adapters.dds_link import DdsLink
from edge_perception.ros.runtime.context import rmw_name
from edge_perception.system.dds import plan_mesh_dds, use_dds_plan
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.event_loop import every, run_loop, start_thread
from edge_perception.tools.bench.networks import NEAR_ADDRESS

PEERS, TRACKS, HOME = 19, 10, (51.4, -0.9)
MATRIX = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
_CAMERA = CameraCalibration.of((640, 480), MATRIX.ravel().tolist())
_AREA = np.array([[0, 0], [0.03, 0], [0.03, 0.018], [0, 0.018]]) + HOME[::-1]  # 2 km by 2
_SPEED, _HEIGHT_M, _GLIMPSE_PERIOD_S = 8.0, 30.0, 2.0


def looks_at(stamp_s: float) -> ModelLooks:
    """A model's report of one look at the whole picture."""
    return ModelLooks(640, 480, 1, (8, 32), (0.5, 0.9), "", (stamp_s,), (0, 0, 640, 480))


def boxes(count: int) -> Detections:
    """People who walk to and fro, 3 m apart or more as seen from 30 m."""
    tracks = np.arange(count)
    x = 60 + 110 * (tracks % 5) + 20 * np.sin(time.time() + tracks)
    y = 60 + 100 * (tracks // 5) + 20 * np.cos(time.time() * 0.7 + tracks)
    scores = 0.7 + 0.2 * np.sin(x)
    corners = np.column_stack([x, y, x + 14, y + 14])
    return Detections.of(corners, scores, ["person"] * count, tracks)


def _is_unwanted(member: int, message: Message) -> bool:
    if isinstance(message, Hello):
        return message.name not in ("drone", "peer0")
    return not isinstance(message, MapUpdateRequest | ThumbnailRequest)


class LightPeer:
    """A drone with no detector, which flies north.

    To save CPU time, only the first keeps others' records, and all have one coverage grid.
    """

    def __init__(
        self, number: int, loop: asyncio.AbstractEventLoop, fleet: Fleet, grid: CoverageGrid
    ) -> None:
        self.number, self.count, name = number, TRACKS, f"peer{number}"
        identity = Identity.read(fleet.file_of(name))
        hello, open_link = Hello(name, False), partial(DdsLink, 1, loop)
        transport = MeshTransport(hello, identity, loop, open_link, self._on_message)
        transport.is_redundant = _is_unwanted if number else None
        store, clock, broadcast = MissionStore(Mission()), time.monotonic, transport.broadcast
        self.synchronizer = MapSynchronizer(transport.id, name, store, clock, broadcast, 0.6)
        noise = np.random.default_rng(number).integers(0, 255, (20, 20, 3), np.uint8)
        self._jpeg = encode_picture(cv2.resize(noise, (80, 80)), np.array([24, 24, 56, 56]), 0.5)
        for track in range(2 * TRACKS):
            self.synchronizer.recorder.add_thumbnail(track, self._jpeg)
        stored = grid, AreaOrder(1, "operator", SearchArea.of([[_AREA]]))
        self._search = search.MissionSearch(
            store.mission.id, name, clock, broadcast, number, stored
        )
        self._navigation = Navigation(LocationSettings(), MountSettings(0, 90, 0))
        self._drone = DroneSearch(self._search, self._navigation, PlannerSettings(), list)
        self._started = clock()
        for period_s, action in (
            (TICK_S, self._tick),
            (search.TICK_S, self._fly),
            (_GLIMPSE_PERIOD_S, self._glimpse),
        ):  # out of step, as real drones are
            loop.call_later(period_s * number / PEERS, every, loop, period_s, action)

    def _on_message(self, member: int, message: Message, _: LinkSample) -> None:
        if isinstance(message, SearchMessage):
            self._search.on_message(message)
        else:
            self.synchronizer.on_message(member, message)

    def _place(self, now: float) -> tuple[float, float, float, float]:
        """Metres east and north of HOME, and its latitude and longitude."""
        east, north = 100.0 * (self.number + 1), 100 + _SPEED * (now - self._started)
        latitude, longitude = offset_places(*HOME, east, north)
        return east, north, latitude, longitude

    def _fly(self) -> None:
        east, north, *place = self._place(now := time.monotonic())
        self._navigation.vehicle.poses.add(now, east, north, _HEIGHT_M, 0, 0, 0, 1)
        self._navigation.vehicle.fixes.add(now, *place, 0)
        self._drone.add_looks(looks_at(now))
        self._drone.update(lambda size, stamp: _CAMERA)
        self._search.tick()

    def _glimpse(self) -> None:
        """A false box in one frame."""
        now, recorder = time.monotonic(), self.synchronizer.recorder
        recorder.add_thumbnail(track := 1000 + round(now), self._jpeg)
        recorder.add_sightings(
            [Sighting(track, "person", 0.4, *self._place(now)[2:], 2.7, 0.3)], now
        )

    def _tick(self) -> None:
        found = boxes(self.count)
        east, north = found.boxes[:, :2].T * 0.06
        places = offset_places(*HOME, east + 100 * (self.number + 1), north)
        rows = zip(found.track_ids.tolist(), found.scores.tolist(), *places, strict=True)
        sightings = [Sighting(id_, "person", score, y, x, 2.7, 0.3) for id_, score, y, x in rows]
        self.synchronizer.recorder.add_sightings(sightings, time.monotonic())
        self.synchronizer.share_boxes(encode_peer_boxes(found))
        self.synchronizer.tick()


def run_peers(fleet: Fleet, unicast: bool) -> None:
    """Runs the peers, and prints the first one's map. A line of input adds a person to each."""
    loop, printed = asyncio.new_event_loop(), list[str]()
    reach = DiscoveryScope("", (NEAR_ADDRESS,) if unicast else ())
    with use_dds_plan(plan_mesh_dds(rmw_name(), reach)):
        grid = CoverageGrid()
        peers = [LightPeer(number, loop, fleet, grid) for number in range(PEERS)]

        def report() -> None:
            targets = mapped_targets(peers[0].synchronizer.map.all())
            if (ids := [target.id for target in targets]) != printed:
                printed[:] = ids
                print(json.dumps([time.time(), ids]), flush=True)

        def read_input() -> None:
            for _ in sys.stdin:
                for peer in peers:
                    peer.count += 1

        every(loop, TICK_S, report)
        start_thread(loop, read_input)
        run_loop(loop, threading.Event())


if __name__ == "__main__":
    run_peers(Fleet(Path(sys.argv[1])), unicast=sys.argv[2] == "unicast")
