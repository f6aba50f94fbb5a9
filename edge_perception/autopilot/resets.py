"""Keeps a Vehicle's poses continuous when the autopilot's estimator jumps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.mapping.time_series import HISTORY_S
from edge_perception.mapping.vehicle import Vehicle, heading, turned

_JUMP_M, _JUMP_ANGLE = 3.0, math.radians(20)
_NOTICEABLE_M, _NOTICEABLE_ANGLE = 0.5, math.radians(2)  # of a reset that the autopilot announces
_MAX_ACCELERATION, _MAX_TURN_RATE = 20.0, math.radians(360)
_STAMP_ERROR_S, _MAX_GAP_S, _MIN_STEP_S = 0.25, 1.0, 0.002
_LANDED_M, _LANDED_SPEED = 1.0, 0.3
_SETTLE_S, _WARN_S = 0.5, 10.0


class _HeightJump(NamedTuple):
    at: float
    metres: float
    altitude_before: float


class EstimatorResets:
    """Moves the earlier poses along with a jump, so that nothing is interpolated across it.

    After a jump in z the ground moves along too, unless the fix's altitude then jumps as well,
    which means that the height was corrected and the origin stayed.
    """

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self._stamp, self._resets, self._altitude = -math.inf, 0, math.nan
        self._pose: Sequence[float] = ()
        self._velocity: list[float] | None = None
        self._height_jump: _HeightJump | None = None
        self._jumped_at = -math.inf
        self.problem = ""

    def add_pose(self, stamp: float, pose: Sequence[float], resets: int) -> None:
        """Call it before the pose is stored. `resets` is the autopilot's count, if it has one."""
        elapsed, before, is_announced = stamp - self._stamp, self._pose, resets != self._resets
        self._stamp, self._pose, self._resets = stamp, pose, resets
        if not 0 <= stamp - self._jumped_at < _WARN_S:
            self.problem = ""
        if not abs(elapsed) <= _MAX_GAP_S:
            self._velocity = None
            return
        step = [pose[n] - before[n] for n in range(3)]
        if (velocity := self._velocity) is not None:
            jump = [step[n] - velocity[n] * elapsed for n in range(3)]
            turn, speed = _turn(before[3:], pose[3:]), math.hypot(*velocity)
            reach = _JUMP_M + speed * _STAMP_ERROR_S + _MAX_ACCELERATION * elapsed**2 / 2
            angle = _JUMP_ANGLE + _MAX_TURN_RATE * abs(elapsed)
            if is_announced:
                reach, angle = _NOTICEABLE_M, _NOTICEABLE_ANGLE
            if math.hypot(*jump) > reach or abs(turn) > angle:
                self._follow(jump, turn if abs(turn) > angle else 0.0, speed)
                self._velocity = None  # in case it was the velocity that was wrong
                return
        if elapsed > _MIN_STEP_S:
            self._velocity = [each / elapsed for each in step]

    def add_altitude(self, stamp: float, altitude: float) -> None:
        """Takes the fix's, above any datum."""
        if (jump := self._height_jump) and abs(stamp - jump.at) > _SETTLE_S:
            # An altitude that is exactly the same, or NaN, wasn't measured.
            if not 0 < abs(altitude - jump.altitude_before) < abs(jump.metres) / 2:
                self._vehicle.ground_shift -= jump.metres
            self._height_jump = None
        self._altitude = altitude

    def restart(self) -> None:
        """Forgets the old origin, after the autopilot has rebooted."""
        self._vehicle.ground_shift, self._height_jump, self._stamp = 0.0, None, -math.inf

    def _follow(self, jump: list[float], turn: float, speed: float) -> None:
        def moved(pose: np.ndarray) -> np.ndarray:
            return np.concatenate([pose[:3] + jump, turned(pose[3:], turn)])

        self._vehicle.poses.revise(self._stamp - HISTORY_S, moved)
        if abs(self._pose[2]) < _LANDED_M and speed < _LANDED_SPEED:
            self._vehicle.ground_shift, self._height_jump = 0.0, None  # a new home, on the ground
            return
        if abs(jump[2]) > _JUMP_M:
            self._vehicle.ground_shift += jump[2]
            earlier = self._height_jump or _HeightJump(0, 0, self._altitude)
            self._height_jump = earlier._replace(at=self._stamp, metres=earlier.metres + jump[2])
        self._jumped_at = self._stamp
        self.problem = (
            f"the autopilot's estimator was reset by {math.hypot(*jump):.0f} m and "
            f"{abs(math.degrees(turn)):.0f} degrees, so earlier targets may be that far off: if it "
            "recurs, check its GPS and compass"
        )


def _turn(before: Sequence[float], after: Sequence[float]) -> float:
    """Returns the turn about the vertical, which has a meaning even with the nose straight up."""
    x, y, z, w = before
    a, b, c, d = after
    return heading((0, 0, c * w - d * z - a * y + b * x, d * w + a * x + b * y + c * z))
