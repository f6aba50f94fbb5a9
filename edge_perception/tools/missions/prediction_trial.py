"""Tries whether a drone gains by acting on the radio shadow ahead of it.

Run it with `python -m edge_perception.tools.missions.prediction_trial SEEDS`. Fixed before the
first run: each part goes into the product only if, with the learnt map, its 95% interval excludes
no change, and
- evidence first: the mean time from a first box to its thumbnail at the station falls by 10%;
- stopping in time: unanswered keyframes fall by 10%, and answered ones by less than 2%.
The third arm knows the true shadows, which bounds what any map could give.
"""

import sys
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from edge_perception.inference.catalog import find_bundle
from edge_perception.ipc import TrackThumbnail
from edge_perception.mapping import recorder
from edge_perception.mapping.gossip import LOSS
from edge_perception.mapping.link_quality import cells
from edge_perception.mapping.pictures import encode_picture
from edge_perception.mesh.protocol import Thumbnail
from edge_perception.parameters.mesh import SelectorSettings
from edge_perception.tools.missions import comparison, detectors
from edge_perception.tools.missions.mission import SimulatedMission
from edge_perception.tools.missions.scenario import Settings, rectangle
from edge_perception.tools.missions.scene import Scene
from edge_perception.tools.simulation.drones import SelectingDrone
from edge_perception.tools.simulation.world import SimulatedLink

SETTINGS = Settings().changed(["drones=3", "fps=3", "ridges=3", "classes=person"])
ARMS = "none", "learnt", "true"
FIGURES = (
    "mean s",
    "median s",
    "at the edge %",
    "their mean s",
    "answered",
    "unanswered",
    "warned %",
)
_JPEG = encode_picture(np.zeros((8, 8, 3), np.uint8), np.zeros(4), 0.5)
_STEP_S, _HURRY_S, _STOP_S, _RECENT_S = 0.1, 3.0, 0.4, 4.0


class Trial:
    """Adds thumbnails of 5 kB, and offloading over a link of 4 Mbit/s that they queue behind."""

    def __init__(self, arm: str, seed: int) -> None:
        scene = self.scene = Scene(rectangle(365, 274), 80, None, seed)
        bundle, camera = find_bundle(SETTINGS.detector.model, print), SETTINGS.world.camera
        rates = detectors.MeasuredRates(scene, camera, bundle, SETTINGS.detector, seed)
        self.mission: Any = SimulatedMission(
            scene, SETTINGS, partial(detectors.DrawnDetector, rates), seed
        )
        self.arm, self.world, self.radio = arm, self.mission.world, self.mission._radio
        self.first_box: dict[bytes, tuple[float, Pilot]] = {}
        self.at_edge: set[bytes] = set()  # first seen just before its drone entered shadow
        self.arrived: dict[bytes, float] = {}
        self.entries: list[bool] = []  # into shadow: whether the drone was hurrying
        station = self.mission.station
        self.world.listeners[station.id] = self.world.server(station.id, [0.02]).on_message
        self.pilots = [Pilot(self, drone) for drone in self.mission.drones]
        deliver, by_id = self.radio._deliver, {pilot.drone.id: pilot for pilot in self.pilots}

        def queued(sender: Any, *rest: Any) -> None:
            wait_s = self.world._busy_until.get((sender.id, station.id), 0) - self.world.now
            if wait_s > 0 and not by_id[sender.id].hurries:
                self.world.after(wait_s, partial(deliver, sender, *rest))
            else:
                deliver(sender, *rest)

        self.radio._deliver = queued
        self.world.every(_STEP_S, self._note_arrivals)

    def run(self) -> list[float]:
        list(self.mission.percents())
        counts = [pilot.offloading.client.counts for pilot in self.pilots]
        sent, answered = (sum(each[name] for each in counts) for name in ("sent", "answered"))
        self.mission.outcome()
        delays = np.array([at - self.first_box[jpeg][0] for jpeg, at in self.arrived.items()])
        at_edge = np.array([jpeg in self.at_edge for jpeg in self.arrived])
        edge = 100 * at_edge.mean(), delays[at_edge].mean() if at_edge.any() else np.nan
        warned = 100 * np.mean(self.entries)
        return [delays.mean(), np.median(delays), *edge, answered, sent - answered, warned]

    def is_shadow(self, position: np.ndarray) -> bool:
        return not self.radio.reaches(self.mission.station.position, position[None])[0]

    def _note_arrivals(self) -> None:
        for jpeg in self.mission.station.map.store.pictures.values():
            self.arrived.setdefault(jpeg, self.world.now)


class Pilot:
    def __init__(self, trial: Trial, drone: Any) -> None:
        self.trial, self.drone, self.hurries, self.stops = trial, drone, False, False
        world, station = trial.world, trial.mission.station
        self.link = world.links[frozenset((drone.id, station.id))] = SimulatedLink(bytes_per_s=5e5)
        self.offloading = SelectingDrone(world, drone.id, SelectorSettings(), None)
        self.offloading.start([station.id])
        ranking: Any = self.offloading.client.ranking
        objection, self._look = ranking.objection, drone.detector.look
        ranking.objection = lambda *given: "shadow ahead" if self.stops else objection(*given)
        drone.detector.look, self._in_shadow = self.look, False
        self._resent: set[Any] = set()
        world.every(_STEP_S, self.step)

    def look(self, pose: Any, now: float) -> Any:
        report, thumbnails = self._look(pose, now), []
        for *_, track in report.found.rows():
            jpeg = (_JPEG + b"%d" % track).ljust(5000)
            self.trial.first_box.setdefault(jpeg, (now, self))
            thumbnails.append(TrackThumbnail(track, jpeg))
        return report._replace(thumbnails=thumbnails)

    def step(self) -> None:
        trial, drone = self.trial, self.drone
        was_in_shadow, self._in_shadow = self._in_shadow, trial.is_shadow(drone.position)
        if self._in_shadow and not was_in_shadow:
            trial.entries.append(self.hurries)
            for jpeg, (at, pilot) in trial.first_box.items():
                if pilot is self and trial.world.now - at < _HURRY_S:
                    trial.at_edge.add(jpeg)
        is_out = self._in_shadow or {drone.id, trial.mission.station.id} & trial.radio._out
        self.link.loss = 1 if is_out else SETTINGS.world.packet_loss
        if trial.arm != "none":
            here, soon, later = map(self._is_poor_after, (0, _STOP_S, _HURRY_S))
            # In a mapped shadow, the probes know better whether the station answers.
            self.stops = soon and (trial.arm == "true" or not here)
            is_in_contact = trial.world.now - drone.links._recorder.heard_at < 2
            self.hurries = is_in_contact and (here or soon or later)
            if self.hurries:
                self._send_evidence(trial.world.now)

    def _is_poor_after(self, seconds: float) -> bool:
        drone, step = self.drone, self.drone.flight._velocity * seconds
        if self.trial.arm == "true":
            return self.trial.is_shadow(drone.position + step)
        if not drone.own.position:
            return False
        place = self.trial.scene.area.plane.to_degrees(*(drone.position + step))
        return cells.cell_at(place, drone.own.position[1]) in drone.links.map.poor

    def _send_evidence(self, now: float) -> None:
        """Writes what is held back, and sends each recent find at once, with parity."""
        member = self.drone.map
        with mock.patch.object(recorder, "_GLIMPSE_PERIOD_S", 0):
            member.recorder.write(now)
        store, writer = member.store, member._writer
        recent = [
            key
            for key, (_, at) in store.records.items()
            if key[0] in writer.origins and now - at < _RECENT_S and key in store.pictures
        ]
        for key in set(recent) - self._resent:
            for stream in writer.streams:
                if changes := store.changes(stream):
                    delta = next(store.deltas(stream, max(0, changes - 30), now, 500))
                    member._gossip._send(delta, LOSS)
            writer.unsent_pictures.pop(key, None)
            member._broadcast(Thumbnail(store.mission.id, *key, store.pictures[key]), LOSS)
            self._resent.add(key)


if __name__ == "__main__":
    rows = []
    for seed in range(int(sys.argv[1])):
        rows.append([Trial(arm, seed).run() for arm in ARMS])
        print(seed, np.round(rows[-1], 2).tolist(), flush=True)
    none, learnt, true = np.array(rows).transpose(1, 2, 0)
    print("", *ARMS, "learnt - none", "true - none", sep=" | ")
    for name, *columns in zip(FIGURES, none, learnt, true, learnt - none, true - none, strict=True):
        print(name, *map(comparison._mean_and_interval, columns), sep=" | ")
