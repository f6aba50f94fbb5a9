"""Notices a position or an attitude that is only being repeated.

An estimator's output always has noise, so an exact repeat is suspect. A simulator's may have none,
so it takes a second sign as well: that the drone has moved meanwhile.
"""

import math
from collections.abc import Sequence

from edge_perception.mapping.plane import Plane
from edge_perception.mapping.vehicle import UNKNOWN_FIX_ERROR_M

_MOVED_M = 5.0  # by the fix, beyond three of its deviations
_MOVED_AFTER_FIXES = 3  # fewer may be noise
_ESTIMATOR_AFTER_MOVES = 5
_FLOWN_M = 10.0
_NOISY_AFTER_REVERSALS = 5
_HEIGHT_NOISE_M = 0.5  # a larger swing may be a simulated drone that follows hills


class FrozenPosition:
    def __init__(self, is_estimator: bool = False) -> None:
        """Unless `is_estimator`, x and y may be stand-ins, beside a true height and attitude."""
        self._position: Sequence[float] = ()
        self._repeats = 0
        self._first_fix: tuple[Plane, float] | None = None  # since it changed, with the altitude
        self._far_fixes = 0  # in a row
        self._moves, self._is_estimator = 0, is_estimator  # changes of x or y in a row
        self.problem = ""

    @property
    def is_unusable(self) -> bool:
        return bool(self.problem) and self._is_estimator

    def add_position(self, position: Sequence[float]) -> None:
        self._moves = self._moves + 1 if position[:2] != self._position[:2] else 0
        self._is_estimator |= self._moves >= _ESTIMATOR_AFTER_MOVES
        self._repeats += 1
        if position != self._position:
            self._position, self._repeats, self._first_fix, self.problem = position, 0, None, ""

    def add_fix(self, latitude: float, longitude: float, altitude: float, error: float) -> None:
        if not self._repeats:
            return
        if self._first_fix is None:
            self._first_fix, self._repeats = (Plane((latitude, longitude)), altitude), 1
        plane, first_altitude = self._first_fix
        climb = altitude - first_altitude
        moved = math.hypot(*plane.to_metres(latitude, longitude), 0 if math.isnan(climb) else climb)
        is_far = moved > _MOVED_M + 3 * (error or UNKNOWN_FIX_ERROR_M) and self._repeats > 1
        self._far_fixes, self.problem = self._far_fixes + 1 if is_far else 0, ""
        if self._far_fixes >= _MOVED_AFTER_FIXES:
            self.problem = (
                "the pose repeats one position while the fix moves: the autopilot has lost its "
                "position estimate; see its messages"
            )


class FrozenAttitude:
    def __init__(self) -> None:
        self._quaternion: Sequence[float] = ()
        self._start: Sequence[float] = ()  # where it last changed
        self._has_changed = self._is_repeating = False
        self._height = _Noise(_HEIGHT_NOISE_M)  # since the attitude last changed
        self._tilt = _Noise(math.inf)  # over its last unbroken run of changes
        self.problem = ""

    @property
    def is_unusable(self) -> bool:
        """Whether it is frozen beside a height that has an estimator's noise."""
        return bool(self.problem) and self._height.is_noisy

    def add(self, position: Sequence[float], quaternion: Sequence[float]) -> None:
        was_repeating, self._is_repeating = self._is_repeating, quaternion == self._quaternion
        if not self._is_repeating:
            self._has_changed = bool(self._quaternion)
            self._quaternion, self._start, self.problem = quaternion, position, ""
            self._height = _Noise(_HEIGHT_NOISE_M)
            self._tilt = _Noise(math.inf) if was_repeating else self._tilt
            self._tilt.add(round(math.hypot(*quaternion[:2]), 9))  # rounding error is no noise
        self._height.add(position[2])
        # A simulated drone that has only turned before is just flying straight.
        is_suspect = not self._has_changed or self._height.is_noisy or self._tilt.is_noisy
        if is_suspect and math.dist(position, self._start) > _FLOWN_M:
            self.problem = (
                "the attitude never changes while the drone moves: have the autopilot stream it "
                "(MAVROS needs ATTITUDE beside LOCAL_POSITION_NED)"
            )


class _Noise:
    """Notices a value that keeps going back and forth by less than `largest_swing`."""

    def __init__(self, largest_swing: float) -> None:
        self._largest_swing = largest_swing
        self._value: float | None = None
        self._swing, self._reversals = 0.0, 0

    @property
    def is_noisy(self) -> bool:
        return self._reversals >= _NOISY_AFTER_REVERSALS

    def add(self, value: float) -> None:
        step, self._value = 0.0 if self._value is None else value - self._value, value
        if step * self._swing < 0:
            self._reversals += abs(self._swing) < self._largest_swing
            self._swing = 0.0
        self._swing += step
