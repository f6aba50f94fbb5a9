"""Interpolates a topic's samples at the time of a frame."""

import bisect
import math
from collections.abc import Callable, Sequence

import numpy as np

from edge_perception.errors import UserError

HISTORY_S, _MAX_RATE_HZ = 10.0, 200
TIME_JUMP_S = 1.0  # a stamp this far back means that a bag has looped
_MAX_MAGNITUDE = 1e8


class NoPositionError(UserError):
    """The pose, fix or height for a frame is missing, stale or implausible."""


class TimeSeries:
    """A topic's recent samples, by stamp. With `has_quaternion`, each ends in a quaternion."""

    def __init__(
        self, name: str, has_quaternion: bool = False, history_s: float = HISTORY_S
    ) -> None:
        self._history_s = history_s
        self._name, self._has_quaternion = name, has_quaternion
        self._stamps: list[float] = []
        self._values: list[np.ndarray] = []
        self.problem = ""  # why the latest sample was rejected

    def is_plausible(self, values: Sequence[float]) -> bool:
        if self._has_quaternion and not 0.5 < math.hypot(*values[-4:]) < 2:
            return False
        return all(abs(value) < _MAX_MAGNITUDE for value in values)

    def add(self, stamp: float, *values: float) -> None:
        if not self.is_plausible(values):
            self.problem = "has values that can't be right"
            return
        is_whole_log = math.isinf(self._history_s)  # where it is only a late message
        if self._stamps and stamp < self._stamps[-1] - TIME_JUMP_S and not is_whole_log:
            self._stamps, self._values = [], []
        place, self.problem = bisect.bisect(self._stamps, stamp), ""
        self._stamps.insert(place, stamp)
        self._values.insert(place, np.array(values))
        excess = len(self._stamps) - self._history_s * _MAX_RATE_HZ
        old = int(max(bisect.bisect(self._stamps, stamp - self._history_s), excess))
        del self._stamps[:old], self._values[:old]

    def revise(self, since: float, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Replaces the samples from that time on, as when the frame that they are in has moved."""
        first = bisect.bisect_left(self._stamps, since)
        self._values[first:] = map(change, self._values[first:])

    def gap(self, stamp: float) -> float:
        """Returns the time to the nearest sample, which is infinite if there is none."""
        return abs(self.nearest(stamp, math.inf)[0] - stamp) if self._stamps else math.inf

    def newest(self) -> tuple[float, np.ndarray]:
        """Raises NoPositionError if the latest sample was rejected."""
        if self.problem:
            raise NoPositionError(f"{self._name} {self.problem}")
        return self.nearest(self._stamps[-1] if self._stamps else 0, math.inf)

    def nearest(self, stamp: float, within: float) -> tuple[float, np.ndarray]:
        if not self._stamps:
            raise NoPositionError(f"{self._name} {self.problem or 'has had no message'}")
        place = bisect.bisect(self._stamps, stamp)
        around = range(max(0, place - 1), min(place + 1, len(self._stamps)))
        best = min(around, key=lambda n: abs(self._stamps[n] - stamp))
        if abs(gap := stamp - self._stamps[best]) > within:
            away = f"is {abs(gap):.1f} s {'older' if gap > 0 else 'newer'} than the frame"
            raise NoPositionError(f"{self._name} {self.problem or away}")
        return self._stamps[best], self._values[best]

    def at(self, stamp: float, within: float) -> tuple[np.ndarray, float]:
        """Interpolates, or else holds the nearest sample. Also returns for how long it was held."""
        closest, value = self.nearest(stamp, within)
        place = bisect.bisect(self._stamps, stamp)
        if not 0 < place < len(self._stamps):
            return value, abs(closest - stamp)
        early, late = self._stamps[place - 1 : place + 1]
        a, b = self._values[place - 1 : place + 1]
        if late - early > 2 * within:
            return value, abs(closest - stamp)
        if self._has_quaternion and a[-4:] @ b[-4:] < 0:
            b = np.concatenate([b[:-4], -b[-4:]])
        return a + (b - a) * (stamp - early) / (late - early), 0.0
