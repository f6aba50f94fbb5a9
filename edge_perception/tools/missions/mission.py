"""Runs one simulated search, from the launch until the drones are done."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from edge_perception.mapping.planning.goals import DONE
from edge_perception.tools.missions.detectors import SimulatedDetector
from edge_perception.tools.missions.flight import Flight
from edge_perception.tools.missions.members import Drone, Member
from edge_perception.tools.missions.radio import Radio
from edge_perception.tools.missions.ridges import Ridges
from edge_perception.tools.missions.scenario import Settings
from edge_perception.tools.missions.scene import Scene
from edge_perception.tools.missions.scoring import Truth, score_shadows
from edge_perception.tools.simulation.world import World

_STEP_S, _DONE_AFTER_S, _SETTLE_S = 1.0, 3.0, 15.0
_GOAL_SHARE = 0.95
_LOST_BETWEEN = 0.1, 0.5  # shares of the area covered
_GIVE_UP_AFTER_S = 600.0  # without new ground


class Outcome(NamedTuple):
    """A search's figures. What the station knows at the end counts."""

    minutes: float
    minutes_to_95: float
    covered_percent: float
    stated_covered_percent: float
    stated_chance_percent: float
    found_percent: float
    on_targets_percent: float
    missing_from_review: float
    found_per_minute: float
    false_candidates_per_ha: float
    false_targets_per_ha: float
    position_error_m: float
    mean_kbit_s: float
    peak_kbit_s: float
    shadows_mapped_percent: float
    false_shadows_percent: float
    drone_links_kbit_s: float
    station_links_kbit_s: float


class SimulatedMission:
    """The station stands where the drones start, and gives them the area over the radio."""

    def __init__(
        self, scene: Scene, settings: Settings, detector: Callable[[], SimulatedDetector], seed: int
    ) -> None:
        self.world, self.truth = World(seed), Truth(scene, settings.world.camera)
        self._scene, self._settings = scene, settings.world
        self._radio = radio = Radio(self.world, settings.world, seed)
        radio.ridges = Ridges.drawn(scene, settings.world.ridges, seed)
        self.station = Member("station", self.world, radio, scene.launch_corner)
        self.station.search.give_area(scene.area)
        self.drones = []
        for number in range(settings.world.drones):
            random = np.random.default_rng([seed, 4, number])
            flight = Flight(scene.area.plane, scene.launch_corner, number, settings.world, random)
            drone = Drone(f"drone{number + 1}", self.world, radio, flight, detector(), settings)
            drone.on_frame = self.truth.note_frame
            self.drones.append(drone)
        rng, count = self.world.random, round(len(self.drones) * settings.world.lost_share)
        doomed = rng.sample(self.drones, min(count, len(self.drones) - 1))
        self._lost_at = {drone: rng.uniform(*_LOST_BETWEEN) for drone in doomed}
        self._reached_goal_at = math.nan

    def percents(self) -> Iterator[int]:
        """Runs the search, and yields once for each percent of the area that it covers."""
        world, percent, gained_at, busy_at = self.world, 0, 0.0, 0.0
        while world.now < min(self._settings.minutes * 60, gained_at + _GIVE_UP_AFTER_S):
            before = self.truth.covered_share
            world.run(_STEP_S)
            if (share := self.truth.covered_share) > before:
                gained_at = world.now
            if before < _GOAL_SHARE <= share:
                self._reached_goal_at = world.now
            for drone, lost_at in self._lost_at.items():
                if share >= lost_at and not drone.is_lost:
                    drone.lose()
            yield from range(percent, percent := int(share * 100))
            if not all(d.is_lost or d.own.planner.plan.state == DONE for d in self.drones):
                busy_at = world.now
            elif world.now - busy_at >= _DONE_AFTER_S:
                return

    def outcome(self) -> Outcome:
        """Brings the drones back, lets the last messages arrive, and scores the station's map."""
        minutes, people = self.world.now / 60, len(self._scene.people) or math.nan
        for drone in self.drones:
            drone.land_at(self.station.position)
        self.world.run(_SETTLE_S)
        findings, progress = (
            self.truth.score(self.station.map.candidates()),
            self.station.search.progress,
        )
        assert progress
        seen, chance = progress.shares()
        hectares = max(self.truth.covered_share * self._scene.area.shape.area / 1e4, 1e-9)
        return Outcome(
            minutes,
            self._reached_goal_at / 60,
            100 * self.truth.covered_share,
            100 * seen,
            100 * chance,
            100 * findings.found / people,
            100 * findings.on_targets / people,
            findings.detected - findings.found,
            findings.found / minutes,
            findings.false_candidates / hectares,
            findings.false_targets / hectares,
            findings.position_error_m,
            *self._radio.search_kbit_s(),
            *score_shadows(self.station.links.map, self._scene, self._radio),
            float(np.mean([self._radio.link_kbit_s(drone) for drone in self.drones])),
            self._radio.link_kbit_s(self.station),
        )
