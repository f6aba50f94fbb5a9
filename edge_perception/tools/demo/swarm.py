"""Runs the demo's nodes as processes, and watches their diagnostics."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from diagnostic_msgs.msg import DiagnosticArray

from edge_perception.console.access import console_token, link_with_token
from edge_perception.imaging.labels import PERSON, class_of
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.known_models import DETR
from edge_perception.mapping.fusion import Target, fuse_candidates, in_review_order
from edge_perception.mapping.mission_log import logs_in, member_folder, read_log
from edge_perception.system.dds import isolate_dds
from edge_perception.system.lifetime import stop_on_signals
from edge_perception.system.terminal import say, warn
from edge_perception.tools.probe import TimedFrame, open_probe
from edge_perception.tools.processes import ChildProcess, node_command, running

STATION = "station"
_STATION_NODE = f"/{STATION}/ground_station"
_SETTLE_S, _MAX_SETTLE_S = 1.5, 20.0  # for the last answers, map updates and opinions
# DETR can take seconds on a core that it shares. With the default deadline, no drone would ask it.
_OFFLOADING = {"offload_deadline_ms": 5000, "offload_rate_hz": 0.1}

Parameters = Mapping[str, object]


class DemoDrone(Protocol):
    name: str
    frames: list[TimedFrame]
    mesh_parameters: Parameters


class DemoSwarm(ExitStack):
    """The drones' nodes and their station. Making one fetches the models."""

    def __init__(self, model: str, with_station: bool, folder: Path) -> None:
        super().__init__()
        self._bundle, self._with_station = find_bundle(model, say), with_station
        if with_station:
            find_bundle(DETR, say)
        self._folder = folder
        self._processes: list[ChildProcess] = []
        self._diagnostics: dict[str, dict[str, str]] = {}
        self._corrected_before = 0

    def __enter__(self) -> "DemoSwarm":
        isolate_dds()
        self._stop = stop_on_signals()
        self._nodes = self.enter_context(ExitStack())
        self.probe = self.enter_context(open_probe(self._check))
        node = self.probe.node
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        return self

    @property
    def station(self) -> dict[str, str]:
        """The values of its diagnostics."""
        return self._diagnostics.get(_STATION_NODE, {})

    @property
    def corrected_keyframes(self) -> int:
        answered = sum(int(values.get("answered", 0)) for values in self._diagnostics.values())
        return answered - self._corrected_before

    def start(
        self,
        drones: Sequence[DemoDrone],
        wait: Callable[[], None],
        basemap: Path | None = None,
        **shared: object,
    ) -> None:
        """Returns once all have found each other. `wait` publishes a frame from every drone."""
        # One thread for each model, since they all share this machine.
        onboard = {"model": str(self._bundle.folder), "inference_threads": 1}
        onboard |= {"classes": PERSON} if PERSON in map(class_of, self._bundle.labels) else {}
        shared = {"targets_folder": self._folder.resolve(), **shared}
        if self._with_station:
            say("starting the station, which loads its models")
            own = {"inference_threads": 1, "basemap": basemap or ""}
            self._start_node("ground-station", STATION, own | shared)
            while "full_model" not in self.station or self.station["second_opinion"] == "loading":
                self.probe.spin_until(time.monotonic() + 0.2)
            link = link_with_token(self.station["page"], console_token())
            print(f"watch the swarm at {link}", flush=True)
        for drone in drones:  # one at a time, since each times its model
            say(f"starting {drone.name}")
            self._start_node("onboard", drone.name, onboard)
            while not any(frame.answer for frame in drone.frames):
                wait()
        for drone in drones:
            self._start_node("mesh", drone.name, {**_OFFLOADING, **drone.mesh_parameters, **shared})
        while not all(self._is_ready(drone, len(drones)) for drone in drones):
            wait()
        self._corrected_before = self.corrected_keyframes
        for drone in drones:
            drone.frames.clear()

    def finish(self, drone: str) -> list[Target]:
        """Ends the nodes. Returns the station's candidates, or else this drone's, best first."""
        give_up = time.monotonic() + _MAX_SETTLE_S
        self.probe.spin_until(time.monotonic() + _SETTLE_S)
        while self.station.get("opinions_waiting", "0") != "0" and time.monotonic() < give_up:
            if self.station["second_opinion"] != "running":
                break
            self.probe.spin_until(time.monotonic() + _SETTLE_S)
        self._nodes.close()
        *_, log = logs_in(
            member_folder(str(self._folder), STATION if self._with_station else drone)
        )
        return in_review_order(fuse_candidates(read_log(log, time.monotonic(), warn)))

    def _start_node(self, command: str, namespace: str, parameters: Parameters) -> None:
        words = node_command(command, parameters, namespace)
        self._processes.append(self._nodes.enter_context(running(*words)))

    def _check(self) -> None:
        if self._stop.is_set():
            raise SystemExit
        for process in self._processes:
            process.check()

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self._diagnostics[status.name] = {pair.key: pair.value for pair in status.values}

    def _is_ready(self, drone: DemoDrone, drones: int) -> bool:
        status = self._diagnostics.get(f"/{drone.name}/peer_exchange", {})
        peers = drones if self._with_station else drones - 1
        return status.get("positions") == "ok" and int(status.get("peers", -1)) >= peers
