"""Decides which of a rangefinder's readings can be believed.

One that agrees with the pose's height needs no proof. One that doesn't may have found a hill, or
may be what the sensor sends when it finds nothing, which is often about its longest range.
"""

import math
from collections import deque
from collections.abc import Sequence

_NO_REAL_LIMIT_M = 1000.0  # what MAVROS states for every rangefinder
_AGREES_M, _AGREES_SHARE = 2.0, 0.1
_SAME_M = 2.5  # readings this close may be one value with noise
_SPIKE_M = 10.0
_WINDOW = 10  # readings, over which noise is told from a change
_WARN_AFTER_READINGS = 3  # real sensors drop out for a moment
_REPEATED_CLIMB_M, _REPEATED_RUN_M, _STEEP_CLIMB_M = 0.3, 30.0, 5.0
_LEVEL_M, _LEVEL_S = 1.0, 3.0
_MIN_HEIGHT_M = 0.3

_STUCK = "stays the same as the drone moves", "clear its view, or set range_max_m to less than that"
_BEYOND_RANGE = "may be beyond its range", "set range_max_m to the farthest that it measures"


class RangeCheck:
    def __init__(self, limit_m: float | None = None) -> None:
        """`limit_m` replaces the longest range that the sensor states."""
        self._limit_m, self._history = limit_m, _History()
        self._doubts = 0
        self.problem = ""

    def accepts(
        self,
        stamp: float,
        reading: float,
        limits: tuple[float, float],
        position: Sequence[float],
        expected: float,
    ) -> bool:
        """`expected` is the reading that the pose's height above the ground would give."""
        limit = limits[1] if self._limit_m is None else self._limit_m
        doubts, self._doubts, self.problem = self._doubts, 0, ""
        if not limits[0] < reading < limit:
            return False
        history = self._history
        history.add(stamp, reading, position, expected)
        if _agree(reading, expected):
            return not history.is_repeated_in_climb
        if len(history.recent) == 1:
            return False  # the next reading will tell an edge from a spike
        if not (doubt := self._doubt(reading, limit, expected)):
            return True
        self._doubts = doubts + 1
        if self._doubts >= _WARN_AFTER_READINGS:
            self.problem = (
                f"the rangefinder reads {reading:.0f} m where the pose says {expected:.0f} m, and "
                f"{doubt[0]}, so it is ignored: {doubt[1]}"
            )
        return False

    def _doubt(self, reading: float, limit: float, expected: float) -> tuple[str, str] | None:
        """Returns why a reading that disagrees with the pose is no hill, and the fix."""
        history = self._history
        if history.is_repeated_in_climb or abs(reading - history.stuck_at) <= _SAME_M:
            return _STUCK
        if self._limit_m is not None or expected < _MIN_HEIGHT_M:
            return None  # the user vouches for it, or the pose's height is of no use
        has_limit = limit < _NO_REAL_LIMIT_M
        if not history.has_varied or history.is_repeated_in_flight:
            # Only a simulator, whose pose is exact too, has no noise in a true reading.
            is_simulated = has_limit and expected < limit and not history.has_height_changed
            return None if is_simulated else _BEYOND_RANGE
        return _BEYOND_RANGE if not has_limit and reading < expected and history.is_at_end else None


class _History:
    """What the readings so far show about the sensor."""

    def __init__(self) -> None:
        self.recent: deque[float] = deque(maxlen=_WINDOW)  # since the last step
        self.has_varied = False  # since it last agreed with the pose
        self.stuck_at = math.inf  # a reading that didn't follow a steep climb
        # While the reading has been exactly the same:
        self.is_repeated_in_climb = self.is_repeated_in_flight = self.has_height_changed = False
        self._repeated_from: Sequence[float] = (0, 0, 0)
        self._has_disagreed = False
        self._longest = self._longest_proven = 0.0
        self._level_from = math.inf, math.inf  # a stamp and a height
        self._steady_from: tuple[float, Sequence[float]] = math.inf, (0, 0, 0)  # and the position

    @property
    def is_at_end(self) -> bool:
        """Whether it reads about its longest so far, and has never been seen to work there."""
        reading = max(self.recent)
        return reading > max(self._longest - _SAME_M, self._longest_proven + _SAME_M)

    def add(self, stamp: float, reading: float, position: Sequence[float], expected: float) -> None:
        recent = self.recent
        if recent and abs(reading - recent[-1]) > _SPIKE_M:
            recent.clear()
        is_new, disagrees = not recent or reading != recent[-1], not _agree(reading, expected)
        is_continued = bool(recent) and disagrees and self._has_disagreed
        self.has_varied = is_continued and (self.has_varied or is_new)
        self._has_disagreed = disagrees
        recent.append(reading)
        if len(recent) == _WINDOW and (self.has_varied or not disagrees):
            self._longest = max(self._longest, min(recent))
        self._watch_repeats(is_new, position)
        self._watch_level_flight(stamp, reading, expected)
        self._watch_climb(reading, position)

    def _watch_repeats(self, is_new: bool, position: Sequence[float]) -> None:
        if is_new:
            self._repeated_from = position
        climb = abs(position[2] - self._repeated_from[2])
        self.has_height_changed = not is_new and (self.has_height_changed or climb > 0)
        self.is_repeated_in_climb = climb > _REPEATED_CLIMB_M
        self.is_repeated_in_flight = math.dist(position, self._repeated_from) > _REPEATED_RUN_M

    def _watch_level_flight(self, stamp: float, reading: float, expected: float) -> None:
        """Notes a height at which the sensor works, since the drone may follow the ground at it."""
        since, height = self._level_from
        if max(abs(expected - height), abs(expected - reading)) > _LEVEL_M or stamp < since:
            self._level_from = stamp, expected
        elif stamp - since >= _LEVEL_S:
            self._longest_proven = max(self._longest_proven, reading)

    def _watch_climb(self, reading: float, position: Sequence[float]) -> None:
        """Notes a noisy reading that doesn't follow the drone's own climb."""
        if abs(reading - self._steady_from[0]) > _SAME_M:
            self._steady_from = reading, position
        start = self._steady_from[1]
        climb, run = abs(position[2] - start[2]), math.dist(position[:2], start[:2])
        # A drone that follows the ground climbs with a steady reading too, but not so steeply.
        if climb > max(_STEEP_CLIMB_M, run):
            self.stuck_at = self._steady_from[0]
        elif min(self.recent) > self.stuck_at + _SAME_M:
            self.stuck_at = math.inf  # it measures farther after all


def _agree(reading: float, expected: float) -> bool:
    return abs(reading - expected) <= _AGREES_M + _AGREES_SHARE * expected
