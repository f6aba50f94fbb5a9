"""Keeps the newest readings of each cell, and tells from them where the link is poor."""

from typing import NamedTuple

from edge_perception.mapping.link_quality import cells
from edge_perception.mapping.link_quality.trends import LatencyTrends

EXPIRES_AFTER_S = 3600.0
MAX_CELLS = 16_384  # 26 km² at one height
SHADOW_BELOW = 0.25  # the share of the beacons that is heard
_POOR_BY = 3  # beacons more missed than heard; at 25 m/s, a cell has no more than that
_READINGS_PER_CELL = 4
_POOLED_WITHIN_S = 300.0  # of the newest reading; the station may have moved since an earlier one


class Reading(NamedTuple):
    """One drone's passage through a cell, or a part of its stay there."""

    at: float  # its end, on this member's clock
    cell: int
    id: int  # random, to tell a repeat from another reading
    heard: int  # beacons
    expected: int
    round_trip_ms: int  # 0 if unknown

    @property
    def is_valid(self) -> bool:
        counts_fit = 0 <= self.heard <= self.expected and 0 < self.expected < 1 << 8
        others_fit = 0 <= self.id < 1 << 16 and 0 <= self.round_trip_ms < 1 << 16
        return counts_fit and others_fit and cells.is_valid(self.cell)


class Reception(NamedTuple):
    heard_share: float
    at: float  # of the newest reading

    @property
    def is_shadow(self) -> bool:
        return self.heard_share < SHADOW_BELOW


class LinkMap:
    """When it is full, the cell that has gone longest without news makes room. Not thread-safe."""

    def __init__(self) -> None:
        self.readings: dict[int, tuple[Reading, ...]] = {}  # by cell, newest first
        self.poor: dict[int, Reception] = {}  # the weak cells and the shadows, however old
        self.trends = LatencyTrends()
        self.version = 0

    def add(self, reading: Reading) -> None:
        cell = reading.cell
        known = self.readings.get(cell, ())
        if any(each.id == reading.id for each in known):
            return
        kept = tuple(sorted((*known, reading), reverse=True)[:_READINGS_PER_CELL])
        if kept == known:
            return
        self._forget(cell)
        self.readings[cell], self.version = kept, self.version + 1
        pooled = [each for each in kept if kept[0].at - each.at <= _POOLED_WITHIN_S]
        heard, expected = sum(each.heard for each in pooled), sum(each.expected for each in pooled)
        if expected - heard >= heard + _POOR_BY:
            self.poor[cell] = Reception(heard / expected, kept[0].at)
        if reading.round_trip_ms:
            self.trends.add(cells.block_of(cell), reading.at, reading.round_trip_ms)
        if len(self.readings) > MAX_CELLS:
            self._forget(next(iter(self.readings)))

    def poor_at(self, now: float) -> dict[int, Reception]:
        """Returns the poor cells that haven't expired."""
        return {cell: each for cell, each in self.poor.items() if now - each.at < EXPIRES_AFTER_S}

    def _forget(self, cell: int) -> None:
        self.readings.pop(cell, None)
        self.poor.pop(cell, None)
