"""Lists the missions under a folder, and opens one for review, with no mesh."""

import secrets
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import UserError
from edge_perception.mapping.candidates import CandidateMap
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.storage import encode_search, read_search, search_file
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.mission_log import (
    REVIEW_SUFFIX,
    MissionLog,
    current_log,
    logs_in,
    read_log,
    read_name,
    review_logs,
)
from edge_perception.mapping.planning.area import AreaOrder, SearchArea
from edge_perception.mapping.search_warnings import read_warnings
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.tracks import read_tracks
from edge_perception.mapping.writer import EntryWriter
from edge_perception.system import terminal
from edge_perception.system.files import write_atomically

_AREA_FOLDER = "review"  # apart from the files that a member or `search` replaces
_ROWS_PER_DELTA = 100


class MissionListing(NamedTuple):
    mission: Mission
    changed_at: float  # Unix time
    is_current: bool
    logs: list[Path]  # the one that changed last comes last; a machine may have run several members


def list_missions(folder: Path) -> list[MissionListing]:
    """Lists them oldest first, without reading their maps."""
    by_id: dict[str, list[Path]] = {}
    for path in logs_in(folder):
        by_id.setdefault(path.stem, []).append(path)
    current, listings = current_log(folder), []
    for id_, paths in by_id.items():
        logs = sorted([*paths, *review_logs(folder, id_)], key=lambda path: path.stat().st_mtime)
        mission = Mission(id_, next(filter(None, map(read_name, reversed(logs))), ""))
        listings.append(MissionListing(mission, logs[-1].stat().st_mtime, current in paths, logs))
    return listings


def find_mission(folder: Path, wanted: str = "") -> MissionListing:
    """Finds the mission with that id or number, or the last with that name, or the current one."""
    if not (listings := list_missions(folder)[::-1]):
        raise UserError(f"no mission is stored in {folder}; is that the right folder?")
    text = " ".join(wanted.split()).casefold()
    for listing in listings:
        id_, number = listing.mission.id, listing.mission.number
        if text in (id_, id_[:4], str(number)) or (listing.is_current and not text):
            return listing
    for listing in listings:
        if listing.mission.name.casefold() == text:
            return listing
    raise UserError(f"no mission is called {wanted!r}; `targets missions` lists them")


class StoredMission:
    """A mission from disk. Change it through `map`, with `time.monotonic`, and then call `save`.

    Changes go to a log of their own, since a member or `search` may be writing the others.
    """

    def __init__(
        self, folder: Path, wanted: str = "", warn: Callable[[str], None] = terminal.warn
    ) -> None:
        listing, damage = find_mission(folder, wanted), list[str]()
        # The folder that `search` wrote; the given one may hold several.
        holder = listing.logs[0].parent
        self.folder = folder if holder == folder else holder.parent
        self.store, reviewed = MissionStore(listing.mission), MissionStore(listing.mission)
        for path in listing.logs:
            read_log(path, time.monotonic(), damage.append, self.store)
        self._operator = f"{socket.gethostname()}-operator"
        self._writer = EntryWriter(secrets.randbits(63), self._operator, self.store)
        self.map = CandidateMap(self._writer)
        self.grid, self._order = _read_coverage(folder, listing.mission, damage.append)
        self.tracks = read_tracks(folder, listing.mission.id, damage.append)
        for problem in damage:
            warn(problem)
        self.warnings = [*damage, *read_warnings(self.folder)]
        reviews = review_logs(folder, listing.mission.id)
        if reviews:
            read_log(reviews[0], time.monotonic(), lambda _: None, reviewed)
        beside = (reviews or listing.logs[-1:])[0].parent
        self._log = MissionLog(beside, reviewed, bool(reviews), REVIEW_SUFFIX)

    @property
    def area(self) -> SearchArea | None:
        return self._order.area if self._order else None

    def set_area(self, area: SearchArea) -> None:
        """Stores a search area at once, in place of any that the mission had."""
        order = AreaOrder(self._order.serial + 1 if self._order else 1, self._operator, area)
        path = search_file(self._log.path.parent / _AREA_FOLDER, self.store.mission.id)
        try:
            write_atomically(path, encode_search(CoverageGrid(), order))
        except OSError as error:
            raise UserError(f"can't store the search area in {path}: {error.strerror}") from None
        self._order = order

    def save(self) -> None:
        """Stores the changes, or raises UserError. The next call then tries again."""
        reviewed, now = self._log.store, time.monotonic()
        reviewed.mission = self.store.mission
        for stream in self.store.streams.keys() & self._writer.streams:
            for delta in self.store.deltas(stream, reviewed.changes(stream), now, _ROWS_PER_DELTA):
                reviewed.merge(delta, now)
        for _ in range(2):  # the first only notices if someone has deleted the file
            self._log.save(now, wait=True)
        if self._log.problem:
            raise UserError(self._log.problem)

    def contents(self) -> MissionExport:
        mission, candidates = self.store.mission, self.map.all()
        return MissionExport(mission, candidates, self.grid, self.area, self.tracks, self.warnings)


def _read_coverage(
    folder: Path, mission: Mission, warn: Callable[[str], None]
) -> tuple[CoverageGrid, AreaOrder | None]:
    joined, orders = CoverageGrid(), []
    for path in folder.rglob(search_file(folder, mission.id).name):
        grid, order = read_search(path, warn)
        orders += [order] if order else []
        for key, cells in grid.blocks.items():
            joined.merge(key, cells)
    return joined, max(orders, key=lambda order: order.version, default=None)
