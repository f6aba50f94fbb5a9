"""Offers the missions in a folder to the console, with no station and no ROS."""

import math
import os
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge_perception.console.host import Snapshot
from edge_perception.errors import UserError
from edge_perception.flights.search import TARGETS_FILE
from edge_perception.mapping.candidates import CandidateMap
from edge_perception.mapping.export import MissionExport, write_export
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.link_quality.link_map import LinkMap
from edge_perception.mapping.link_quality.storage import links_file, read_links
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.planning.progress import AreaProgress
from edge_perception.mapping.search_warnings import WARNINGS_FILE
from edge_perception.mapping.store import Mission
from edge_perception.mapping.stored_missions import StoredMission, find_mission

_MAX_SHARE_OF_TIME = 0.2  # for writing TARGETS_FILE, and again for reading; large ones wait longer
_CHECK_PERIOD_S = 2.0


class StoredHost:
    """Stores each change at once, and keeps the folder's targets.geojson up to date.

    It reads the mission again when another program has written to it, such as a second `search`.
    """

    is_live = False

    def __init__(
        self, folder: Path, wanted: str, loop: AbstractEventLoop, warn: Callable[[str], None]
    ) -> None:
        self.loop, self.folder, self._warn = loop, folder, warn
        self._is_export_due, self._export_at = False, -math.inf
        self._save_problem = self._export_problem = ""
        self._reading, self._check_at = 0, -math.inf
        self._open(find_mission(folder, wanted).mission.id)

    @property
    def mission(self) -> Mission:
        return self._stored.store.mission

    @property
    def map(self) -> CandidateMap:
        return self._stored.map

    def snapshot(self) -> Snapshot:
        if self.loop.time() >= self._check_at:
            self._follow_other_writers()
        stored = self._stored
        return Snapshot(
            mission=self.mission,
            now=self.loop.time(),
            candidates=stored.map.all(),
            blocks=stored.grid.blocks,
            tracks=stored.tracks,
            area=stored.area,
            shares=self._shares,
            notices=[*filter(None, [self._storage_problem()]), *stored.warnings],
            poor_links=self._links.poor,
            flight_folder=stored.folder,
            reading=self._reading,
        )

    def contents(self) -> MissionExport:
        return self._stored.contents()

    def save(self) -> None:
        self._store_changes()
        was_due, self._is_export_due = self._is_export_due, True
        if self.loop.time() >= self._export_at:
            self._export()
        elif not was_due:
            self.loop.call_at(self._export_at, self._export)

    def give_area(self, area: SearchArea) -> None:
        self._stored.set_area(area)
        self._measure_area()

    def look_again(self, target: Target) -> None:
        raise UserError("no drone flies in a stored mission")

    def start_mission(self, name: str) -> None:
        raise UserError("only a station can start a mission")

    def open_mission(self, mission: Mission) -> None:
        self.close()
        self._open(mission.id)

    def close(self) -> None:
        """Raises UserError if a change still can't be stored."""
        if self._save_problem:
            self._store_changes()
            self._is_export_due = True
        self._export()

    def _open(self, mission: str) -> None:
        stamps = _stamps(self.folder, mission)  # first, so that no write goes unnoticed
        self._stored = StoredMission(self.folder, mission, self._warn)
        self._links = self._read_links(mission)
        self._stamps, self._reading = stamps, self._reading + 1
        self._measure_area()

    def _read_links(self, mission: str) -> LinkMap:
        links = LinkMap()
        for path in self.folder.rglob(links_file(self.folder, mission).name):
            try:
                read_links(path, links, self.loop.time(), self._warn)
            except (UserError, OSError) as error:  # the candidates can be reviewed without it
                self._warn(f"the link map isn't shown: {error}")
        return links

    def _storage_problem(self) -> str:
        if problem := self._save_problem or self._export_problem:
            return problem
        if os.access(folder := self._stored.folder, os.W_OK):
            return ""
        return f"{folder} is read-only; to keep your decisions, review a copy of it"

    def _follow_other_writers(self) -> None:
        start = self.loop.time()
        with suppress(UserError, OSError):  # the map stays, and a later check tries again
            if not self._save_problem and _stamps(self.folder, self.mission.id) != self._stamps:
                self._open(self.mission.id)
        self._check_at = max(start + _CHECK_PERIOD_S, self._earliest_repeat(start))

    def _earliest_repeat(self, start: float) -> float:
        """When work that began at `start`, and has just ended, may be done again."""
        return start + (self.loop.time() - start) / _MAX_SHARE_OF_TIME

    def _measure_area(self) -> None:
        area, grid = self._stored.area, self._stored.grid
        self._shares = AreaProgress(area, grid).shares() if area else (0.0, 0.0)

    def _store_changes(self) -> None:
        try:
            is_current = _stamps(self.folder, self.mission.id) == self._stamps
            self._stored.save()
            self._save_problem = ""
            if is_current:
                self._stamps = _stamps(self.folder, self.mission.id)
        except UserError as error:
            self._save_problem = f"changes will be lost when the console ends: {error}"
            raise

    def _export(self) -> None:
        if not self._is_export_due:
            return
        self._follow_other_writers()  # else an older map would replace a newer one's file
        self._is_export_due = False
        start, path = self.loop.time(), self._stored.folder / TARGETS_FILE
        try:
            write_export(path, self.contents())
            self._export_problem = ""
        except (OSError, UserError) as error:
            self._export_problem = f"{path} is out of date: {error}"
        self._export_at = self._earliest_repeat(start)


def _stamps(folder: Path, mission: str) -> dict[Path, tuple[int, int]]:
    """Tells whether a mission's files have changed."""
    logs = list(folder.rglob(f"{mission}*.jsonl"))
    warnings = {log.parent.parent / WARNINGS_FILE for log in logs}  # `search` writes them last
    stats = {path: path.stat() for path in (*logs, *warnings) if path.exists()}
    return {path: (stat.st_mtime_ns, stat.st_size) for path, stat in stats.items()}
