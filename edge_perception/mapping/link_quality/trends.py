"""Finds the blocks of the coverage grid in which the round trip to a station keeps rising."""

import bisect
from statistics import median
from typing import NamedTuple

from edge_perception.mapping.link_quality import cells

_STEPS_S = 30.0, 60.0, 180.0  # three of one length are compared, to see quick and slow rises
_CURRENT_FOR_S = 120.0
_STEP_FACTOR, _MIN_RISE_MS = 1.3, 50
_MIN_PER_STEP, _NEWEST = 2, 3
_MAX_BLOCKS, _MAX_PER_BLOCK = 256, 512

_History = list[tuple[float, int]]  # times and round trips, oldest first


class PlaceLatency(NamedTuple):
    block: int
    round_trip_ms: float
    rose_from_ms: float | None  # None unless it keeps rising

    @property
    def name(self) -> str:
        """The latitude and longitude of its middle."""
        return "{:.4f}, {:.4f}".format(*cells.middle_of(cells.corners_of_block(self.block)))


class LatencyTrends:
    def __init__(self) -> None:
        self._histories: dict[int, _History] = {}

    def add(self, block: int, at: float, round_trip_ms: int) -> None:
        bisect.insort(history := self._histories.setdefault(block, []), (at, round_trip_ms))
        del history[:-_MAX_PER_BLOCK]
        if len(self._histories) > _MAX_BLOCKS:
            del self._histories[min(self._histories, key=lambda key: self._histories[key][-1])]

    def places(self, now: float) -> list[PlaceLatency]:
        """Lists the blocks that have been measured lately, the slowest first."""
        current = (
            _latency_of(block, history)
            for block, history in self._histories.items()
            if now - history[-1][0] < _CURRENT_FOR_S
        )
        return sorted(current, key=lambda place: -place.round_trip_ms)


def _latency_of(block: int, history: _History) -> PlaceLatency:
    newest, end = median(ms for _, ms in history[-_NEWEST:]), history[-1][0]
    for step_s in _STEPS_S:
        steps = [[ms for at, ms in history if (end - at) // step_s == n] for n in (2, 1, 0)]
        if min(map(len, steps)) >= _MIN_PER_STEP:
            first, second, third = (median(step) for step in steps)
            last = min(third, newest)  # so that it ends as soon as the link recovers
            rose_twice = second >= _STEP_FACTOR * first and last >= _STEP_FACTOR * second
            if rose_twice and last - first >= _MIN_RISE_MS:
                return PlaceLatency(block, newest, first)
    return PlaceLatency(block, newest, None)
