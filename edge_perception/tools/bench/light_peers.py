"""Nineteen peers in one process, each with its own transport and its own moving tracks."""

import asyncio
import json
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pymap3d

from edge_perception.imaging.detections import Detections
from edge_perception.mapping.fusion import fuse_targets
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import TICK_S, MapSynchronizer
from edge_perception.mesh.boxes import encode_peer_boxes
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.mesh.protocol import Hello, Message
from edge_perception.mesh.transport import MeshTransport
from edge_perception.ros.adapters.dds_link import DdsLink
from edge_perception.ros.runtime.context import rmw_name
from edge_perception.system.dds import plan_mesh_dds, use_dds_plan
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.event_loop import every, run_loop, start_thread
from edge_perception.tools.bench.networks import NEAR_ADDRESS

PEERS, TRACKS, HOME = 19, 10, (51.4, -0.9)


def boxes(count: int) -> Detections:
    """People who walk to and fro, 3 m apart or more as seen from 30 m."""
    tracks = np.arange(count)
    x = 60 + 110 * (tracks % 5) + 20 * np.sin(time.time() + tracks)
    y = 60 + 100 * (tracks // 5) + 20 * np.cos(time.time() * 0.7 + tracks)
    scores = 0.7 + 0.2 * np.sin(x)
    corners = np.column_stack([x, y, x + 14, y + 14])
    return Detections.of(corners, scores, ["person"] * count, tracks)


class LightPeer:
    """A map member with no detector. Only the first keeps others' records, to save CPU time."""

    def __init__(self, number: int, loop: asyncio.AbstractEventLoop, fleet: Fleet) -> None:
        self.number, self.count, name = number, TRACKS, f"peer{number}"
        identity = Identity.read(fleet.file_of(name))
        self._loop, hello = loop, Hello(name, False)
        transport = MeshTransport(hello, identity, loop, self._open_link, self._on_message)
        store, clock, broadcast = MissionStore(Mission()), time.monotonic, transport.broadcast
        self.synchronizer = MapSynchronizer(transport.id, name, store, clock, broadcast, 0.6)
        noise = np.random.default_rng(number).integers(0, 255, (14, 8, 3), np.uint8)
        jpeg = cv2.imencode(".jpg", cv2.resize(noise, (32, 56)), (cv2.IMWRITE_JPEG_QUALITY, 55))[1]
        for track in range(2 * TRACKS):
            self.synchronizer.recorder.add_thumbnail(track, jpeg.tobytes())
        every(loop, TICK_S, self._tick)

    def _open_link(self, member: int, on_packet: Callable[[bytes], None]) -> DdsLink:
        wanted = b'["Want', b'["Hello",{"name":"drone"', b'["Hello",{"name":"peer0"'

        def on_wanted_packet(packet: bytes) -> None:
            if not self.number or any(text in packet for text in wanted):
                on_packet(packet)

        return DdsLink(1, self._loop, member, on_wanted_packet)

    def _on_message(self, member: int, message: Message, _: LinkSample) -> None:
        self.synchronizer.on_message(member, message)

    def _tick(self) -> None:
        found = boxes(self.count)
        east, north = found.boxes[:, :2].T * 0.06
        places = pymap3d.enu2geodetic(east + 100 * (self.number + 1), north, 0 * east, *HOME, 0)
        rows = zip(found.track_ids.tolist(), found.scores.tolist(), *places[:2], strict=True)
        sightings = [Sighting(id_, "person", score, y, x, 2.7, 0.3) for id_, score, y, x in rows]
        self.synchronizer.recorder.add_sightings(sightings, time.monotonic())
        self.synchronizer.share_boxes(encode_peer_boxes(found))
        self.synchronizer.tick()


def run_peers(fleet: Fleet, unicast: bool) -> None:
    """Runs the peers, and prints the first one's map. A line of input adds a person to each."""
    loop, printed = asyncio.new_event_loop(), list[int]()
    reach = DiscoveryScope("", (NEAR_ADDRESS,) if unicast else ())
    with use_dds_plan(plan_mesh_dds(rmw_name(), reach)):
        peers = [LightPeer(number, loop, fleet) for number in range(PEERS)]

        def report() -> None:
            if len((store := peers[0].synchronizer.store).records) not in printed:
                printed.append(len(store.records))
                print(json.dumps([time.time(), [t.id for t in fuse_targets(store)]]), flush=True)

        def read_input() -> None:
            for _ in sys.stdin:
                for peer in peers:
                    peer.count += 1

        every(loop, 0.1, report)
        start_thread(loop, read_input)
        run_loop(loop, threading.Event())


if __name__ == "__main__":
    run_peers(Fleet(Path(sys.argv[1])), unicast=sys.argv[2] == "unicast")
