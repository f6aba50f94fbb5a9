"""A member's copy of the link map: shared with its peers, stored, and kept to the mission."""

import itertools
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edge_perception.agent.map_service import MapService
from edge_perception.agent.member import MeshMember
from edge_perception.errors import UserError, joined
from edge_perception.mapping.link_quality.link_map import Reading
from edge_perception.mapping.link_quality.mission_links import TICK_S, MissionLinks
from edge_perception.mapping.link_quality.storage import encode_links, links_file, read_links
from edge_perception.mapping.link_quality.trends import PlaceLatency
from edge_perception.system.event_loop import every
from edge_perception.system.files import write_atomically
from edge_perception.system.health import Health

_SAVE_PERIOD_S, _TREND_PERIOD_S = 60.0, 2.0
_MAX_NAMED_PLACES = 3


class LinkService:
    """Follows the mission of `map_service`. A drone must tick `links` itself, with its position."""

    def __init__(self, member: MeshMember, map_service: MapService, is_station: bool) -> None:
        self.latencies: list[PlaceLatency] = []  # on a station; the slowest first
        self._member, self._map = member, map_service
        self._writer = ThreadPoolExecutor(1)
        self._open()
        every(member.loop, _SAVE_PERIOD_S, self._save)
        if is_station:
            every(member.loop, TICK_S, self._tick_station)
            every(member.loop, _TREND_PERIOD_S, self._find_trends)

    @property
    def links(self) -> MissionLinks:
        """Those of the mission that the map is on now."""
        if self._map.synchronizer.store.mission.id != self._links.mission:
            self.close()
            self._open()
        return self._links

    def health(self) -> Health:
        names = sorted(place.name for place in self.latencies if place.rose_from_ms)
        if len(names) > _MAX_NAMED_PLACES:
            names[_MAX_NAMED_PLACES:] = ["other places"]
        fix = "move the station or its antenna, or lower offload_rate_hz"
        rising = f"radio latency keeps rising around {' and '.join(names)}: {fix}" if names else ""
        return Health({}, warning=joined(rising, self._problem))

    def close(self) -> None:
        self._save()
        self._writer.submit(lambda: None).result()

    def _open(self) -> None:
        transport, clock = self._member.transport, self._member.loop.time
        mission, self._problem, self.latencies = self._map.synchronizer.store.mission.id, "", []
        # Not the member's id alone, or its readings' ids would repeat when a mission is reopened.
        seed = transport.id ^ time.monotonic_ns()
        self._links = MissionLinks(mission, clock, transport.broadcast, seed)
        self._path: Path | None = links_file(self._map.folder, mission)
        try:
            read_links(self._path, self._links.map, clock(), self._member.log.warn)
        except (UserError, OSError) as error:  # the file is left as it is, and peers fill the gap
            self._path, self._problem = None, f"the link map isn't stored: {error}"
        self._saved = self._links.map.version

    def _tick_station(self) -> None:
        self.links.tick_station([at for at, _ in self._map.synchronizer.peers.values()])

    def _find_trends(self) -> None:
        self.latencies = self.links.map.trends.places(self._member.loop.time())

    def _save(self) -> None:
        link_map = self._links.map
        if self._path and self._saved != link_map.version:
            readings = itertools.chain.from_iterable(list(link_map.readings.values()))
            self._writer.submit(self._write, self._path, readings, link_map.version)

    def _write(self, path: Path, readings: Iterable[Reading], version: int) -> None:
        try:
            write_atomically(path, encode_links(readings, time.time() - self._member.loop.time()))
            self._saved, self._problem = version, ""
        except OSError as error:
            self._problem = f"can't store the link map in {path}: {error.strerror}"
