"""Offers a running station's mission to the console."""

import copy
from collections.abc import Callable, Iterable

from edge_perception.agent.link_service import LinkService
from edge_perception.agent.search_service import SearchService
from edge_perception.agent.track_service import TrackService
from edge_perception.console.host import Snapshot
from edge_perception.mapping.candidates import CandidateMap
from edge_perception.mapping.export import MissionExport
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.store import Mission
from edge_perception.mesh.protocol import MemberStatus
from edge_perception.system.health import Health

_FORGET_AFTER_S = 600.0  # a silent drone of another mission; one of this mission always stays


class StationHost:
    """`drones` gives each drone's last status, and `health` that of the station's own parts."""

    is_live = True

    def __init__(
        self,
        search: SearchService,
        tracks: TrackService,
        link_quality: LinkService,
        drones: Iterable[tuple[float, MemberStatus]],
        health: Callable[[], Iterable[Health]],
    ) -> None:
        self.loop, self.folder = search.loop, search.map.folder
        self._synchronizer, self._search, self._tracks = search.map.synchronizer, search, tracks
        self._link_quality, self._drones, self._health = link_quality, drones, health

    @property
    def mission(self) -> Mission:
        return self._synchronizer.store.mission

    @property
    def map(self) -> CandidateMap:
        return self._synchronizer.map

    def snapshot(self) -> Snapshot:
        search, now = self._search.search, self.loop.time()
        return Snapshot(
            mission=self.mission,
            now=now,
            candidates=self.map.all(),
            blocks=dict(search.grid.blocks),
            tracks=dict(self._tracks.tracks),
            area=search.area,
            shares=search.progress.shares() if search.progress else (0, 0),
            notices=[
                text for part in self._health() for text in (part.error, part.warning) if text
            ],
            drones=[
                (heard_at, status)
                for heard_at, status in self._drones
                if now - heard_at < _FORGET_AFTER_S or status.mission == self.mission.id
            ],
            plans={name: plan for name, (_, plan) in search.roster.peers.items() if plan.state},
            closer_looks=search.looks.requested(),
            poor_links=self._link_quality.links.map.poor_at(now),
            latencies=self._link_quality.latencies,
        )

    def contents(self) -> MissionExport:
        search = self._search.search
        tracks = {drone: points.copy() for drone, points in self._tracks.tracks.items()}
        grid = copy.deepcopy(search.grid)
        return MissionExport(self.mission, self.map.all(), grid, search.area, tracks)

    def save(self) -> None:
        """The map service stores and shares every change within a tick."""

    def give_area(self, area: SearchArea) -> None:
        self._search.search.give_area(area)

    def look_again(self, target: Target) -> None:
        self._search.search.look_again(target)

    def start_mission(self, name: str) -> None:
        self._synchronizer.start_mission(name)

    def open_mission(self, mission: Mission) -> None:
        self._synchronizer.resume_mission(mission)
