"""Turns the stations' beacons that a drone hears and misses into readings of its cells.

Silence alone proves nothing, since the station may be off. So missed beacons count only once a
later one shows, by its sender's id and its number, that the station was sending all the while.
"""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from edge_perception.mapping.link_quality.link_map import EXPIRES_AFTER_S, Reading

BEACON_PERIOD_S = 0.5
_MAX_STAY_S = 10.0  # in one reading
_MIN_SENT_SHARE = 0.9  # a busy station skips a few beacons, and a suspended one all
_MAX_STATIONS, _MAX_ROUND_TRIP_MS = 64, 60_000


@dataclass
class _Stay:
    cell: int
    began: float
    ended: float = 0.0
    heard: int = 0
    expected: int = 0
    round_trips_s: list[float] = field(default_factory=list)


class LinkRecorder:
    """Call `note_cell` every BEACON_PERIOD_S. Not thread-safe."""

    def __init__(self, on_reading: Callable[[Reading], None], rng: random.Random) -> None:
        self.heard_at = -math.inf  # any station
        self._on_reading, self._random = on_reading, rng
        self._stations: dict[int, tuple[float, int]] = {}  # the last beacon's time and number
        self._cell: int | None = None
        self._since_heard: deque[tuple[float, int | None]] = deque(
            maxlen=round(EXPIRES_AFTER_S / BEACON_PERIOD_S)
        )
        self._stay: _Stay | None = None

    def note_cell(self, cell: int | None, now: float) -> None:
        """Takes the cell that the drone is in, or None if it has no position or has landed."""
        self._cell = cell
        self._since_heard.append((now, cell))
        if self._stay and now - self._stay.ended > _MAX_STAY_S:
            self._end_stay()

    def on_beacon(self, station: int, number: int, round_trip_s: float, now: float) -> None:
        """`round_trip_s` is that to this station, or 0 if it is unknown."""
        before = self._stations.pop(station, None)
        self._stations[station] = now, number
        if len(self._stations) > _MAX_STATIONS:
            del self._stations[next(iter(self._stations))]
        if now - self.heard_at < BEACON_PERIOD_S / 2:  # another station has just been heard
            return
        if before and number - before[1] >= _MIN_SENT_SHARE * _periods(now - before[0]):
            for at, cell in list(self._since_heard)[: _periods(now - self.heard_at) - 1]:
                self._count(cell, at, is_heard=False)
        self._since_heard.clear()
        self.heard_at = now
        self._count(self._cell, now, is_heard=True, round_trip_s=round_trip_s)

    def _count(self, cell: int | None, at: float, is_heard: bool, round_trip_s: float = 0) -> None:
        if self._stay and (self._stay.cell != cell or at - self._stay.began >= _MAX_STAY_S):
            self._end_stay()
        if cell is not None:
            stay = self._stay = self._stay or _Stay(cell, at)
            stay.ended, stay.heard, stay.expected = at, stay.heard + is_heard, stay.expected + 1
            if round_trip_s:
                stay.round_trips_s.append(round_trip_s)

    def _end_stay(self) -> None:
        assert self._stay
        stay, self._stay, id_ = self._stay, None, self._random.getrandbits(16)
        ms = min(math.ceil(1e3 * median(stay.round_trips_s or [0])), _MAX_ROUND_TRIP_MS)
        self._on_reading(Reading(stay.ended, stay.cell, id_, stay.heard, stay.expected, ms))


def _periods(seconds: float) -> int:
    return max(1, round(seconds / BEACON_PERIOD_S))
