"""The demo's search: drones follow their planners over real ground, with rendered people on it."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_perception.imaging.drawing import annotate
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.planning.goals import DONE
from edge_perception.system.files import write_atomically
from edge_perception.system.terminal import say, with_progress
from edge_perception.tools.demo.basemap import write_basemap
from edge_perception.tools.demo.flying_drone import FlyingDrone
from edge_perception.tools.demo.swarm import DemoSwarm
from edge_perception.tools.missions.flight import Flight
from edge_perception.tools.missions.scenario import WorldSettings, rectangle
from edge_perception.tools.missions.scene import Ground, Scene
from edge_perception.tools.missions.scoring import Truth

_LENGTH_M, _WIDTH_PER_DRONE_M, _PEOPLE_PER_DRONE = 110.0, 40.0, 3
_START_HEIGHT_M = 15.0
_SEED, _VIEWS_IN_A_ROW = 0, 3


class SearchDemo:
    """Writes its area and a basemap to `folder`, as an operator would have brought them."""

    fps = 5.0  # every node runs on this one machine

    def __init__(self, drones: int, max_frames: int, ground: Ground, folder: Path) -> None:
        self._world, self._max_frames = WorldSettings(drones=drones), max_frames
        self._camera, self._area_file = self._world.camera, folder.resolve() / "area.geojson"
        self.basemap = folder.resolve() / "basemap.mbtiles"
        area = rectangle(_LENGTH_M, _WIDTH_PER_DRONE_M * drones)
        self._scene = Scene(area, _PEOPLE_PER_DRONE * drones, ground, _SEED)
        size = f"{area.shape.area / 1e4:.1f} ha"
        say(f"SIMULATED: a search of {size} for {len(self._scene.people)} synthetic people")

    def run(self, swarm: DemoSwarm) -> None:
        scene, self._probe, self.drones = self._scene, swarm.probe, []
        [[ring]] = scene.area.outlines
        polygon = {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]}
        write_atomically(self._area_file, json.dumps(polygon).encode())
        write_basemap(self.basemap, scene)
        for number in range(self._world.drones):
            random = np.random.default_rng([_SEED, number])
            flight = Flight(scene.area.plane, scene.launch_corner, number, self._world, random)
            flight.pose = flight.pose._replace(height=_START_HEIGHT_M)
            name = f"drone{number + 1}"
            self.drones.append(FlyingDrone(swarm.probe.node, name, flight, scene, self._camera))
        swarm.start(
            self.drones, lambda: self._publish(False), self.basemap, search_area=self._area_file
        )
        for _ in with_progress(self._fly(), "percent searched", 100):
            pass

    def summary(self, candidates: list[Target]) -> list[str]:
        truth = Truth(self._scene, self._camera)
        for drone in self.drones:
            for frame in drone.frames:
                truth.note_frame(drone.poses[frame.header], frame.detections())
        people, status = len(self._scene.people), self.drones[0].status
        findings, among_best = truth.score(candidates), truth.score(candidates[:people]).found
        lines = [
            f"searched {status.searched_share:.0%} of the area, with a stated chance of detection "
            f"of {status.detection_chance:.0%}",
            f"found {findings.found} of the {people} synthetic people, and "
            f"{findings.false_candidates} false candidates",
        ]
        if findings.found:
            lines.append(
                f"{among_best} of them rank among the first {people} candidates; "
                f"their median position error is {findings.position_error_m:.1f} m"
            )
        return lines

    def annotated(self) -> Iterator[np.ndarray]:
        """Yields the drones' views, rendered again, in rows."""
        columns = min(len(self.drones), _VIEWS_IN_A_ROW)
        for frames in zip(*(drone.frames for drone in self.drones), strict=True):
            views = [
                annotate(
                    self._scene.picture(drone.poses[frame.header], self._camera),
                    frame.detections(),
                    f"{drone.name}: synthetic people",
                )
                for drone, frame in zip(self.drones, frames, strict=True)
            ]
            views += [np.zeros_like(views[0])] * (-len(views) % columns)
            yield np.vstack(
                [np.hstack(views[n : n + columns]) for n in range(0, len(views), columns)]
            )

    def _fly(self) -> Iterator[int]:
        """Yields once for each percent that has been searched."""
        percent = 0
        for _ in range(self._max_frames):
            self._publish(True)
            stated = math.floor(100 * self.drones[0].status.searched_share)
            yield from range(percent, percent := max(percent, stated))
            if all(drone.status.state == DONE for drone in self.drones):
                return

    def _publish(self, may_fly: bool) -> None:
        """Publishes from one drone after another, as unsynchronised cameras would."""
        for drone in self.drones:
            due = time.monotonic() + 1 / self.fps / len(self.drones)
            drone.publish(may_fly)
            self._probe.spin_until(max(due, time.monotonic() + 0.001))
