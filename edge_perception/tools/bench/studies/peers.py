"""A real `mesh` process among 19 light peers in another network namespace, each with 10 tracks.

All search one area, and each peer has a glimpse with a picture every two seconds. It measures that
process's traffic and CPU, and how soon maps agree after a partition. The peers' monotonic clock is
ten minutes ahead.
"""

import json
import math
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import deserialize_message
from vision_msgs.msg import Detection2DArray

from edge_perception.errors import UserError
from edge_perception.mesh.keys import Fleet
from edge_perception.msg import ModelLooks, TargetArray
from edge_perception.ros.adapters.ipc_topics import to_ros
from edge_perception.serialization.detections import write_detections
from edge_perception.system.vitals import cpu_seconds
from edge_perception.tools.bench import light_peers, networks
from edge_perception.tools.bench.light_peers import HOME, MATRIX, PEERS, TRACKS, boxes, looks_at
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.demo.simulated_drone import HoverTelemetry
from edge_perception.tools.processes import ChildProcess, node_command, running

_MEASURED_S, _ALONE_S, _OUTAGES_S = 20, 8, (5, 30)


class DroneInputs:
    """Publishes what a detector and an autopilot would, and records the mesh process's output."""

    def __init__(self) -> None:
        rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self.node, self.count = rclpy.create_node("bench"), TRACKS
        self.maps, self.values = list[tuple[float, Any]](), dict[str, str]()
        self._telemetry = HoverTelemetry(self.node, "", (*HOME, 30), yaw_deg=0, matrix=MATRIX)
        self._detections = self.node.create_publisher(Detection2DArray, "detections", 5)
        self.node.create_subscription(
            TargetArray, "targets", lambda data: self.maps.append((time.time(), data)), 1, raw=True
        )
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 5)
        self.node.create_timer(1 / 30, self._publish)
        looks = self.node.create_publisher(ModelLooks, "_ipc/model_looks", 5)
        self.node.create_timer(0.4, lambda: looks.publish(to_ros(looks_at(time.time()))))
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def spin(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._executor.spin_once(0.05)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.values |= {pair.key: pair.value for status in message.status for pair in status.values}

    def _publish(self) -> None:
        header = self._telemetry.publish()
        self._detections.publish(write_detections(header, boxes(self.count)))


def run(setup: Setup, report: Report) -> None:
    folder, (near, far) = Path(os.environ["XDG_DATA_HOME"], "fleet"), networks.two_cpus()
    [key, *_] = Fleet.create(folder).add(["drone", *(f"peer{n}" for n in range(PEERS))])
    parameters = {"mesh_domain_id": 1, "camera_pitch_deg": 90, "key_file": key}
    networks.enter_own_network()
    if setup.unicast:
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        parameters["mesh_peers"] = networks.FAR_ADDRESS
    command = ["unshare", "--time", "--monotonic", 600, "taskset", "-c", far, sys.executable]
    command += ["-m", light_peers.__name__, folder, "unicast" if setup.unicast else "multicast"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        networks.RadioLink() as link,
        running(*link.far_prefix, *command, **pipes) as peers,
        networks.pinned(near),
        running(*node_command("mesh", parameters)) as mesh,
    ):
        row = _measure(link, mesh.pid, peers)
    rows = [{"what": name, "measured": value} for name, value in row.items()]
    report.table(f"One mesh process among {PEERS} peers, with {TRACKS} tracks each", rows)


def _counters(drone: DroneInputs, pid: int) -> np.ndarray:
    """Totals so far: kbit of payload, kbit on the wire out and in, and CPU time in 0.01 s."""
    devices = Path("/proc/thread-self/net/dev").read_text().splitlines()
    [line] = [device.split() for device in devices if "near0:" in device]
    kilobits = np.array([int(drone.values["mesh_sent_bytes"]), int(line[9]), int(line[1])]) * 8e-3
    return np.array([*kilobits, cpu_seconds(pid) * 100])


def _measure(link: networks.RadioLink, pid: int, peers: ChildProcess) -> dict[str, float]:
    drone, far_maps, lines = DroneInputs(), list[Any](), peers.stdout or ()
    threading.Thread(target=lambda: far_maps.extend(map(json.loads, lines)), daemon=True).start()
    link.set(loss=100)
    while int(drone.values.get("targets", 0)) < TRACKS:
        drone.spin(1)
    before = _counters(drone, pid)
    drone.spin(_ALONE_S)
    row = {"% of a core, alone": (_counters(drone, pid) - before)[-1] / _ALONE_S}
    link.set()
    while int(drone.values["targets"]) < TRACKS * (PEERS + 1):
        drone.spin(1)
        peers.check()
    drone.spin(10)
    before = _counters(drone, pid)
    row["MB sent while all join"] = before[1] / 8e3
    drone.spin(_MEASURED_S)
    names = "payload, kbit/s", "on the wire, out", "on the wire, in", "% of a core"
    row.update(zip(names, (_counters(drone, pid) - before) / _MEASURED_S, strict=True))
    if drone.values["coverage"] != "ok" or drone.values["search_area"] == "none":
        raise UserError(f"the drone took no part in the search: {drone.values['search']}")
    for seconds in _OUTAGES_S:
        link.set(loss=100)
        drone.count += 1
        print(file=peers.stdin, flush=True)  # each peer adds a person too
        drone.spin(seconds)
        drone.maps.clear()
        link.set()
        healed = time.time()
        drone.spin(10)
        maps = ((at, deserialize_message(data, TargetArray)) for at, data in drone.maps)
        near_maps = [(at, [target.id for target in message.targets]) for at, message in maps]
        final_ids = near_maps[-1][1]
        near_at = min(at for at, ids in near_maps if ids == final_ids)
        far_at = min((at for at, ids in far_maps if ids == final_ids), default=math.inf)
        row[f"seconds to agree, after {seconds} apart"] = max(near_at, far_at) - healed
    return row
