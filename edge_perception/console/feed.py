"""Turns a mission's snapshots into numbered changes, which any number of pages can follow."""

import operator
import secrets
import time
from typing import Any

import msgspec
import numpy as np

from edge_perception.console import descriptions
from edge_perception.console.changes import ChangeLog
from edge_perception.console.host import Snapshot
from edge_perception.mapping.coverage.blocks import CELL_M, CHANCE, layer_of
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.link_quality.link_map import Reception

_POINTS_PER_PIECE = 64  # of a track; only its last piece changes


class MissionFeed:
    """Follows one mission. A page that knows another `epoch` must start afresh. Not thread-safe."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.epoch, self.version = secrets.token_hex(8), 0
        self.candidates = ChangeLog[Target](descriptions.describe_candidate)
        self._general = ChangeLog[Any](lambda value: value, operator.eq)
        self._drones = ChangeLog[Any](lambda value: value, operator.eq)
        self._tracks = ChangeLog[tuple[str, int, int]](self._describe_piece, operator.eq)
        self._coverage = ChangeLog[tuple[int, np.ndarray]](self._describe_block, _is_same_block)
        self._links = ChangeLog[tuple[int, Reception]](descriptions.describe_link, operator.eq)
        self._seen_cells: dict[int, int] = {}  # by block
        self.update(snapshot)

    def continues(self, snapshot: Snapshot) -> bool:
        """Whether a snapshot is of the same mission, whose tracks and coverage have only grown."""
        last = self.snapshot
        return (last.mission.id, last.reading) == (snapshot.mission.id, snapshot.reading)

    def update(self, snapshot: Snapshot) -> None:
        self.snapshot, self._utc = snapshot, time.time()
        self.version = version = self.version + 1
        self.candidates.update({target.id: target for target in snapshot.candidates}, version)
        drones = (descriptions.describe_drone(*each, snapshot) for each in snapshot.drones)
        self._drones.update({drone["name"]: drone for drone in drones}, version)
        self._tracks.update(self._track_pieces(), version)
        blocks = (block for block in snapshot.blocks.items() if layer_of(block[0]) == CHANCE)
        self._coverage.update({str(block[0]): block for block in blocks}, version)
        self._links.update({str(cell[0]): cell for cell in snapshot.poor_links.items()}, version)
        self._general.update(self._general_items(), version)

    def changes(self, epoch: str, since: int) -> bytes:
        """Returns the JSON that brings a page from that epoch and version to the present."""
        is_whole = epoch != self.epoch
        sections: dict[str, ChangeLog[Any]] = {
            "general": self._general,
            "candidates": self.candidates,
            "drones": self._drones,
            "tracks": self._tracks,
            "coverage": self._coverage,
            "links": self._links,
        }
        head = {"epoch": self.epoch, "version": self.version, "is_whole": is_whole}
        changed = {name: log.since(0 if is_whole else since) for name, log in sections.items()}
        return msgspec.json.encode({**head, "now": self.snapshot.now, "utc": self._utc, **changed})

    def _general_items(self) -> dict[str, Any]:
        snapshot, area = self.snapshot, self.snapshot.area
        return {
            "mission": snapshot.mission._asdict(),
            "notices": snapshot.notices,
            "area": descriptions.describe_area(area),
            "closer_looks": snapshot.closer_looks,
            "rising_latency": descriptions.describe_rising(snapshot.latencies),
            "progress": {
                "area_m2": area.shape.area if area else 0,
                "searched": snapshot.shares[0],
                "chance": snapshot.shares[1],
                "seen_m2": sum(self._seen_cells.values()) * CELL_M**2,
            },
        }

    def _track_pieces(self) -> dict[str, tuple[str, int, int]]:
        """Each piece ends with the next one's first point."""
        return {
            f"{drone}/{start}": (drone, start, min(start + _POINTS_PER_PIECE + 1, len(points)))
            for drone, points in self.snapshot.tracks.items()
            for start in range(0, len(points) - 1, _POINTS_PER_PIECE)
        }

    def _describe_piece(self, piece: tuple[str, int, int]) -> Any:
        drone, start, end = piece
        return descriptions.describe_track(self.snapshot.tracks[drone][start:end])

    def _describe_block(self, block: tuple[int, np.ndarray]) -> Any:
        self._seen_cells[block[0]] = int(np.count_nonzero(block[1]))
        return descriptions.describe_block(*block)


def _is_same_block(old: tuple[int, np.ndarray], new: tuple[int, np.ndarray]) -> bool:
    """The grid replaces the cells of a block that changes."""
    return old[1] is new[1]
