"""A member's copy of the search: shared with its peers, stored, and kept to the present mission."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from edge_perception.agent.map_service import MapService
from edge_perception.agent.member import MeshMember
from edge_perception.errors import UserError, joined
from edge_perception.mapping.coverage.storage import encode_search, read_search, search_file
from edge_perception.mapping.planning.area_files import read_area
from edge_perception.mapping.search import TICK_S, MissionSearch
from edge_perception.mesh.protocol import SearchMessage
from edge_perception.parameters.mapping import MapSettings
from edge_perception.parameters.search import AreaSettings
from edge_perception.system.event_loop import every
from edge_perception.system.files import write_atomically
from edge_perception.system.health import Health

_SAVE_PERIOD_S, _SAVE_BYTES_PER_S = 2.0, 20_000  # a large file is written less often
_LISTEN_S = 3.0  # for the mission's area, before a station gives its own
_MAX_SHARE_OF_A_CORE = 0.005  # for `publish`; a large coverage is published less often


class SearchService:
    """Follows the mission of `map_service`. A station gives its area to a mission with none."""

    def __init__(
        self,
        member: MeshMember,
        map_service: MapService,
        settings: tuple[MapSettings, AreaSettings],
        is_station: bool,
    ) -> None:
        self.before_tick: Callable[[MissionSearch], None] = lambda search: None
        # Called for new coverage, until it returns True.
        self.publish: Callable[[MissionSearch], bool] = lambda search: False
        self.loop = member.loop
        self._member, self.map, self._is_station = member, map_service, is_station
        file = settings[1].search_area
        self._own_area = read_area(Path(file).expanduser()) if file else None
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._problem = ""
        self._open()
        every(member.loop, TICK_S, self._tick)

    @property
    def search(self) -> MissionSearch:
        """That of the mission which the map is on now."""
        if self.map.synchronizer.store.mission.id != self._search.mission:
            self._save(wait=True)
            self._problem = ""
            self._open()
        return self._search

    def on_message(self, message: SearchMessage) -> None:
        self.search.on_message(message)

    def health(self) -> Health:
        search, values, overruled = self.search, {"search_area": "none"}, ""
        if progress := search.progress:
            seen, chance = progress.shares()
            values["search_area"] = str(progress.area)
            values["searched"] = f"{seen:.0%}, with a mean chance of {chance:.0%}"
            if self._own_area and self._own_area.digest != progress.area.digest:
                fix = "`edge-perception area FILE` replaces it"
                overruled = f"search_area isn't used, since the mission has another; {fix}"
        full = "the coverage is full, and new ground counts as unseen; start a new mission"
        return Health(values, joined(self._problem, full if search.grid.is_full else ""), overruled)

    def close(self) -> None:
        self._save(wait=True)

    def _open(self) -> None:
        transport, loop = self._member.transport, self.loop
        mission, stored = self.map.synchronizer.store.mission.id, None
        self._path: Path | None = search_file(self.map.folder, mission)
        try:
            stored = read_search(self._path, self._member.log.warn)
        except (UserError, OSError) as error:  # the file is left as it is, and peers fill the gap
            self._path, self._problem = None, f"the coverage isn't stored: {error}"
        self._search = MissionSearch(
            mission, transport.name, loop.time, transport.broadcast, transport.id, stored
        )
        self._search.own_area = self._own_area
        self._saved: tuple[object, ...] = self._version()
        self._give_at = loop.time() + _LISTEN_S
        self._published, self._save_at, self._publish_at = -1, -math.inf, -math.inf

    def _tick(self) -> None:
        search, now = self.search, self.loop.time()
        if now >= self._give_at:
            self._give_at = math.inf
            self._give_own_area()
        self.before_tick(search)
        search.tick()
        if now >= self._save_at:
            self._save()
        if now >= self._publish_at and self._published != search.grid.version:
            start = time.thread_time()
            self._published = search.grid.version if self.publish(search) else -1
            self._publish_at = now + (time.thread_time() - start) / _MAX_SHARE_OF_A_CORE

    def _give_own_area(self) -> None:
        """Replaces no area but the one that this station gave before its file changed."""
        roster, area = self.search.roster, self._own_area
        if not (self._is_station and area):
            return
        if order := roster.order:
            is_free = order.given_by == roster.own.name and order.area.digest != area.digest
        else:
            is_free = not any(peer.area_version[0] for _, peer in roster.peers.values())
        if is_free:
            self.search.give_area(area)
            self._member.log.say(f"the search area is {area}")

    def _version(self) -> tuple[object, ...]:
        return self._search.grid.version, self._search.roster.area_version

    def _save(self, wait: bool = False) -> None:
        if self._writing and wait:
            self._writing.result()
        is_busy = self._writing and not self._writing.done()
        if self._path and not is_busy and self._saved != self._version():
            data = encode_search(self._search.grid, self._search.roster.order)
            self._writing = self._writer.submit(self._write, self._path, data, self._version())
            pause_s = max(_SAVE_PERIOD_S, len(data) / _SAVE_BYTES_PER_S)
            self._save_at = self.loop.time() + pause_s
            if wait:
                self._writing.result()

    def _write(self, path: Path, data: bytes, version: tuple[object, ...]) -> None:
        try:
            write_atomically(path, data)
            self._saved, self._problem = version, ""
        except OSError as error:
            self._problem = f"can't store the coverage in {path}: {error.strerror}"
