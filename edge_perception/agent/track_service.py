"""Records where a station hears each drone, as the tracks of the present mission."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from edge_perception.agent.map_service import MapService
from edge_perception.agent.member import MeshMember
from edge_perception.errors import UserError
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.tracks import Tracks, append_track, read_tracks
from edge_perception.mesh.protocol import MemberStatus
from edge_perception.system.event_loop import every
from edge_perception.system.health import Health

_MIN_STEP_M, _MAX_PAUSE_S, _SAVE_PERIOD_S = 3.0, 15.0, 5.0


class TrackService:
    def __init__(self, member: MeshMember, map_service: MapService) -> None:
        self._log, self._map, self._folder = member.log, map_service, map_service.folder
        self._writer = ThreadPoolExecutor(1)
        self._mission = self._problem = ""
        self._tracks: Tracks = {}
        self._unsaved: Tracks = {}
        every(member.loop, _SAVE_PERIOD_S, self._save)

    @property
    def tracks(self) -> Tracks:
        """Those of the mission that the map is on now, with what was stored of it before."""
        if (mission := self._map.synchronizer.store.mission.id) != self._mission:
            self._save()
            self._mission, self._tracks = mission, {}
            try:
                self._tracks = read_tracks(self._folder, mission, self._log.warn)
            except (UserError, OSError) as error:
                self._log.warn(f"the earlier tracks can't be read: {error}")
        return self._tracks

    def on_status(self, status: MemberStatus) -> None:
        if not (place := status.place):
            return
        track, now = self.tracks.setdefault(status.name, []), time.time()
        if track and 0 <= now - track[-1][0] < _MAX_PAUSE_S:
            step_m = math.hypot(*Plane(place).to_metres(*track[-1][1:]))
            if step_m < _MIN_STEP_M:
                return
        track.append(point := (now, *place))
        self._unsaved.setdefault(status.name, []).append(point)

    def health(self) -> Health:
        return Health({}, warning=self._problem)

    def close(self) -> None:
        self._save()
        self._writer.shutdown()

    def _save(self) -> None:
        if self._unsaved:
            self._writer.submit(self._write, self._mission, self._unsaved)
            self._unsaved = {}

    def _write(self, mission: str, tracks: Tracks) -> None:
        try:
            for drone, points in tracks.items():
                append_track(self._folder, mission, drone, points)
            self._problem = ""
        except OSError as error:
            self._problem = f"can't store the drones' tracks in {self._folder}: {error.strerror}"
