"""Keeps a Vehicle's poses continuous when the autopilot's estimator jumps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.mapping.plane import Plane
from edge_perception.mapping.time_series import HISTORY_S
from edge_perception.mapping.vehicle import Vehicle, heading, turned

_JUMP_M, _JUMP_ANGLE = 3.0, math.radians(20)
_NOTICEABLE_M, _NOTICEABLE_ANGLE = 0.5, math.radians(2)  # of a reset that the autopilot announces
_MAX_ACCELERATION, _MAX_TURN_RATE = 20.0, math.radians(360)
_STAMP_ERROR_S, _MAX_GAP_S, _MIN_STEP_S = 0.25, 1.0, 0.002
_LANDED_M, _LANDED_SPEED = 3.0, 0.3
_DRIFT_M = 10.0  # the most that a barometer drifts in a flight
_SETTLE_S, _WARN_S = 0.5, 10.0


class _Fix(NamedTuple):
    place: Sequence[float]  # latitude, longitude and altitude
    position: Sequence[float]  # the latest pose's, when it came


class EstimatorResets:
    """Moves the earlier poses along with a jump, so that nothing is interpolated across it.

    The origin is taken to have jumped, and not the drone, unless the fix then jumps as well, which
    means that the position was corrected.
    """

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self._stamp, self._sent_s, self._resets = -math.inf, -math.inf, 0
        self._pose: Sequence[float] = ()
        self._velocity: list[float] | None = None
        self._fix: _Fix | None = None  # the last before any jump that is unconfirmed
        self._unconfirmed, self._jumped_at = np.zeros(3), -math.inf
        self.problem = ""

    def add_pose(self, stamp: float, pose: Sequence[float], resets: int, sent_s: float) -> None:
        """Call it before the pose is stored, with the arguments of VehicleInputs.add_pose."""
        elapsed, before, is_announced = sent_s - self._sent_s, self._pose, resets != self._resets
        self._stamp, self._sent_s, self._pose, self._resets = stamp, sent_s, pose, resets
        if not 0 <= stamp - self._jumped_at < _WARN_S:
            self.problem = ""
        if not abs(elapsed) <= _MAX_GAP_S:
            self._velocity = None
            if abs(pose[2]) < _LANDED_M:  # as after a reboot
                self._forget_origin()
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

    def add_fix(self, stamp: float, place: Sequence[float]) -> None:
        """Takes latitude, longitude, and an altitude above any datum."""
        if (jump := self._unconfirmed).any():
            if abs(stamp - self._jumped_at) < _SETTLE_S:
                return
            self._vehicle.origin_shift -= jump * self._jumped_too(place)
            self._unconfirmed = np.zeros(3)
        if self._pose:
            self._fix = _Fix(place, self._pose[:3])

    def _forget_origin(self) -> None:
        self._vehicle.origin_shift, self._unconfirmed = np.zeros(3), np.zeros(3)

    def _jumped_too(self, place: Sequence[float]) -> tuple[bool, bool, bool]:
        """Whether the fix has followed the pose's jump, for x, y and z."""
        if (old := self._fix) is None:
            return True, True, True
        east, north = Plane((old.place[0], old.place[1])).to_metres(*place[:2])
        climb, jump = place[2] - old.place[2], self._unconfirmed
        apart = np.subtract(self._pose[:3], old.position) - (east, north, climb)
        level = math.hypot(*apart[:2]) < math.hypot(*jump[:2]) / 2
        # An altitude that is exactly the same, or NaN, wasn't measured.
        return level, level, not (climb and abs(apart[2]) > abs(jump[2]) / 2)

    def _follow(self, jump: list[float], turn: float, speed: float) -> None:
        def moved(pose: np.ndarray) -> np.ndarray:
            return np.concatenate([pose[:3] + jump, turned(pose[3:], turn)])

        self._vehicle.poses.revise(self._stamp - HISTORY_S, moved)
        if abs(self._pose[2]) < _LANDED_M and speed < _LANDED_SPEED:
            self._forget_origin()  # a new home, on the ground
            if abs(jump[2]) > _DRIFT_M:
                self._jumped_at = self._stamp
                self.problem = (
                    f"the autopilot has reset its height by {jump[2]:.0f} m, and that is taken for "
                    "the ground: if the drone is flying, set ground_z"
                )
            return
        shift = np.where(np.abs(jump) > _JUMP_M, jump, 0)  # the fix can't confirm less
        self._vehicle.origin_shift += shift
        self._unconfirmed += shift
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
