"""Decides which of a rangefinder's readings can be believed.

One that agrees with the pose's height needs no proof. One that doesn't may have found a hill, or
may be what the sensor sends when it finds nothing, which is often about its longest range.
"""

import math
from collections.abc import Sequence

_NO_REAL_LIMIT_M = 1000.0  # what MAVROS states for every rangefinder
_AGREES_M, _AGREES_SHARE = 2.0, 0.1
_SAME_M = 2.5  # readings this close may be one value with noise
_SPIKE_M = 10.0
_WARN_AFTER_READINGS = 3  # real sensors drop out for a moment
_EXACT_CLIMB_M, _STEEP_CLIMB_M = 0.3, 5.0


class RangeCheck:
    def __init__(self, limit_m: float | None = None) -> None:
        """`limit_m` replaces the longest range that the sensor states."""
        self._limit_m = limit_m
        self._previous, self._longest = math.nan, 0.0
        self._repeated_from_z = math.nan
        self._steady_from: tuple[float, Sequence[float]] = math.inf, (0, 0, 0)  # and the position
        self._stuck_at, self._doubts = math.inf, 0
        self.problem = ""

    def accepts(
        self,
        reading: float,
        limits: tuple[float, float],
        position: Sequence[float],
        expected: float,
    ) -> bool:
        """`expected` is the reading that the pose's height above the ground would give."""
        has_limit = self._limit_m is not None or limits[1] < _NO_REAL_LIMIT_M
        limit = limits[1] if self._limit_m is None else self._limit_m
        doubts, self._doubts, self.problem = self._doubts, 0, ""
        if not limits[0] < reading < limit:
            return False
        previous, self._previous = self._previous, reading
        if abs(reading - previous) > _SPIKE_M:
            return False  # the next reading will tell an edge from a spike
        self._longest = max(self._longest, reading)
        if reading != previous:
            self._repeated_from_z = position[2]
        is_repeated = abs(position[2] - self._repeated_from_z) > _EXACT_CLIMB_M
        self._watch_climb(reading, position)
        if abs(reading - expected) <= _AGREES_M + _AGREES_SHARE * expected:
            return not is_repeated
        is_longest = reading > self._longest - _SAME_M
        if is_repeated or abs(reading - self._stuck_at) <= _SAME_M:
            why = "stays the same as the drone climbs or sinks"
            fix = "clear its view, or set range_max_m to less than that"
        elif not has_limit and is_longest and (reading < expected or reading == previous):
            why = "may be beyond its range"
            fix = "set range_max_m to the farthest that it measures"
        else:
            return True
        self._doubts = doubts + 1
        if self._doubts >= _WARN_AFTER_READINGS:
            self.problem = (
                f"the rangefinder reads {reading:.0f} m where the pose says {expected:.0f} m, and "
                f"{why}, so it is ignored: {fix}"
            )
        return False

    def _watch_climb(self, reading: float, position: Sequence[float]) -> None:
        """Notes a noisy reading that doesn't follow the drone's own climb."""
        if abs(reading - self._steady_from[0]) > _SAME_M:
            self._steady_from = reading, position
        start = self._steady_from[1]
        climb, run = abs(position[2] - start[2]), math.dist(position[:2], start[:2])
        # A drone that follows the ground climbs with a steady reading too, but not so steeply.
        if climb > max(_STEEP_CLIMB_M, run):
            self._stuck_at = self._steady_from[0]
        elif reading > self._stuck_at + _SAME_M:
            self._stuck_at = math.inf  # it measures farther after all
