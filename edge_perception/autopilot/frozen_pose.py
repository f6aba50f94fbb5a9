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
        self._z, self._climb, self._reversals = 0.0, 0.0, 0
        self._changes = 0
        self.problem = ""

    @property
    def is_unusable(self) -> bool:
        """Whether it is frozen beside a height that has an estimator's noise."""
        return bool(self.problem) and self._reversals >= _NOISY_AFTER_REVERSALS

    def add(self, position: Sequence[float], quaternion: Sequence[float]) -> None:
        if quaternion != self._quaternion:
            self._changes += bool(self._quaternion)
            self._quaternion, self._start, self._reversals = quaternion, position, 0
            self.problem = ""
        if climb := position[2] - self._z:
            self._reversals += climb * self._climb < 0
            self._z, self._climb = position[2], climb
        # A simulated drone that has turned before is only flying straight.
        is_suspect = not self._changes or self._reversals >= _NOISY_AFTER_REVERSALS
        if is_suspect and math.dist(position, self._start) > _FLOWN_M:
            self.problem = (
                "the attitude never changes while the drone moves: have the autopilot stream it "
                "(MAVROS needs ATTITUDE beside LOCAL_POSITION_NED)"
            )
