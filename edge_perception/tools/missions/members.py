"""A simulated station and drone: the real cores of the map and the search, on the world's clock."""

from collections.abc import Callable

import numpy as np

from edge_perception.imaging.detections import Detections
from edge_perception.mapping import search, synchronizer
from edge_perception.mapping.drone_search import DroneSearch
from edge_perception.mapping.link_quality import mission_links
from edge_perception.mapping.locator import DetectionLocator, StampedDetections
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mesh import protocol
from edge_perception.tools.missions.detectors import SimulatedDetector
from edge_perception.tools.missions.flight import Flight, TruePose
from edge_perception.tools.missions.radio import Radio
from edge_perception.tools.missions.scenario import LOOKING_DOWN, Settings
from edge_perception.tools.simulation.world import World


class Member:
    """By itself, a station that stands at `position`."""

    def __init__(
        self,
        name: str,
        world: World,
        radio: Radio,
        position: np.ndarray,
        confirm_after_s: float = 0,
    ) -> None:
        self.id, self.position, self.is_lost = world.random.getrandbits(63), position, False
        self._world, self._radio, broadcast = world, radio, radio.broadcaster(self)
        store, is_station = MissionStore(Mission()), type(self) is Member
        self.map = synchronizer.MapSynchronizer(
            self.id, name, store, world.clock, broadcast, confirm_after_s, is_station=is_station
        )
        self.search = search.MissionSearch(store.mission.id, name, world.clock, broadcast, self.id)
        self.links = mission_links.MissionLinks(store.mission.id, world.clock, broadcast, self.id)
        radio.members.append(self)
        self._every(synchronizer.TICK_S, self.map.tick)
        self._every(search.TICK_S, self._tick_search)
        self._every(mission_links.TICK_S, self._tick_links)

    def on_message(self, member: int, message: protocol.Message) -> None:
        if isinstance(message, protocol.SearchMessage):
            self.search.on_message(message)
        elif isinstance(message, protocol.LinkMessage):
            self.links.on_message(member, message)
        elif not self.map.is_redundant(member, message):
            self.map.on_message(member, message)

    def lose(self) -> None:
        self.is_lost = True
        self._radio.members.remove(self)

    def _tick_search(self) -> None:
        self.search.tick()

    def _tick_links(self) -> None:
        self.links.tick_station([at for at, _ in self.map.peers.values()])

    def _every(self, seconds: float, action: Callable[[], None]) -> None:
        self._world.every(seconds, lambda: None if self.is_lost else action())


class Drone(Member):
    """Follows its planner's goals. `on_frame` is told the truth about each usable frame."""

    def __init__(
        self,
        name: str,
        world: World,
        radio: Radio,
        flight: Flight,
        detector: SimulatedDetector,
        settings: Settings,
    ) -> None:
        confirm_after_s = settings.location.confirm_after_ms / 1e3
        super().__init__(name, world, radio, flight.pose.position, confirm_after_s)
        self.on_frame: Callable[[TruePose, Detections], None] = lambda pose, found: None
        self.flight, self.detector, self._settings = flight, detector, settings.world
        self._camera = settings.world.camera
        self._locator = DetectionLocator(settings.location, LOOKING_DOWN)
        navigation = self._locator.navigation
        self.own = DroneSearch(self.search, navigation, settings.planner, self.map.map.all)
        self._goal: tuple[float, float, float, float] | None = None
        self._is_flying = True
        self._every(1 / settings.world.fps, self._fly)

    def land_at(self, position: np.ndarray) -> None:
        """Ends the frames, and takes no time. The radio goes on."""
        self._is_flying, self.position = False, position

    def _fly(self) -> None:
        if not self._is_flying:
            self._add_sightings(None)
            return
        now, flight, navigation = self._world.now, self.flight, self._locator.navigation
        flight.advance(1 / self._settings.fps, self._goal)
        self.position = flight.pose.position
        navigation.vehicle.poses.add(now, *flight.local_position(), *flight.orientation())
        navigation.vehicle.fixes.add(now, *flight.fix(), self._settings.gps_error_m)
        found, looks, thumbnails = self.detector.look(flight.pose, now)
        for each in looks:
            self.own.add_looks(each)
        if found is not None:
            self.on_frame(flight.pose, found)
        self._add_sightings(StampedDetections(now, found) if found else None)
        for thumbnail in thumbnails:
            self.map.recorder.add_thumbnail(thumbnail.track, thumbnail.jpeg)

    def _add_sightings(self, newest: StampedDetections | None) -> None:
        sightings = self._locator.update(
            newest, None, lambda size, stamp: self._camera, self._world.now
        )
        self.map.recorder.add_sightings(sightings, self._world.now)

    def _tick_links(self) -> None:
        self.links.tick_drone(self.own.position if self._is_flying else None)

    def _tick_search(self) -> None:
        self.own.update(lambda size, stamp: self._camera)
        self.search.tick()
        self._goal, goal, frame = None, self.own.planner.plan.goal, self.own.frame
        if goal and frame:
            self._goal = *frame.position_of(goal.place, goal.height), goal.heading
