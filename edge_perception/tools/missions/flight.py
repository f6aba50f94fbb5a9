"""A multirotor whose autopilot flies straight to its goal, by a position that is a little wrong."""

import math
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.plane import Place, Plane
from edge_perception.tools.missions.scenario import WorldSettings

_ACCELERATION, _CLIMB_M_S, _TURN_RAD_S = 3.0, 3.0, math.radians(90)
_CLIMBS_FIRST_TO = 0.75  # of the goal's height
_DRIFT_S = 60.0
_HEIGHT_ERROR_M, _ANGLE_ERROR = 0.5, math.radians(1)
_PAD_SPACING_M, _PADS_IN_A_ROW = 4.0, 10
_MIN_HEIGHT_M = 0.2


class TruePose(NamedTuple):
    """Of a camera that looks straight down, with the top of its picture forward."""

    position: np.ndarray  # metres east and north, in the area's plane
    height: float
    heading: float

    def to_pixels(self, camera: CameraCalibration) -> np.ndarray:
        """The affine matrix from the ground to the picture."""
        sine, cosine = math.sin(self.heading), math.cos(self.heading)
        linear = np.array([[sine, -cosine], [-cosine, -sine]]) * camera.matrix[0, 0] / self.height
        return np.column_stack([linear, camera.matrix[:2, 2] - linear @ self.position])

    def in_view(
        self, camera: CameraCalibration, points: np.ndarray, margin_m: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of the points on the ground that the picture shows, and their pixels."""
        matrix, margin = self.to_pixels(camera), margin_m * camera.matrix[0, 0] / self.height
        pixels = points @ matrix[:, :2].T + matrix[:, 2]
        inside = (pixels >= -margin) & (pixels < np.add(camera.size, margin))
        rows = np.flatnonzero(inside[:, 0] & inside[:, 1])
        return rows, pixels[rows]


class Flight:
    """Starts on the ground. Its local frame has its origin there."""

    def __init__(
        self,
        plane: Plane,
        corner: np.ndarray,
        number: int,
        world: WorldSettings,
        random: np.random.Generator,
    ) -> None:
        self._plane, self._speed, self._random = plane, world.speed_m_s, random
        self._origin = corner - np.array(divmod(number, _PADS_IN_A_ROW)) * _PAD_SPACING_M
        self.pose = TruePose(self._origin, _MIN_HEIGHT_M, 0.0)
        self._velocity = np.zeros(2)
        # East, north, up, roll, pitch and yaw.
        self._deviations = np.array(
            [*[world.gps_error_m] * 2, _HEIGHT_ERROR_M, *[_ANGLE_ERROR] * 3]
        )
        self._errors = random.normal(0, self._deviations)

    def advance(self, seconds: float, goal: tuple[float, float, float, float] | None) -> None:
        """`goal` is x, y, z and a heading, in the local frame. Without one the drone stops."""
        kept = math.exp(-seconds / _DRIFT_S)
        fresh = self._random.standard_normal(6) * self._deviations * math.sqrt(1 - kept**2)
        self._errors = kept * self._errors + fresh
        (position, height, heading), wanted = self.pose, np.zeros(2)
        if goal:
            x, y, z = self.local_position()
            offset = np.array([goal[0] - x, goal[1] - y])
            if z >= _CLIMBS_FIRST_TO * goal[2] or self._velocity.any():
                distance = math.hypot(*offset)
                speed = min(self._speed, math.sqrt(2 * _ACCELERATION * distance), 2 * distance)
                wanted = offset * speed / max(distance, 1e-6)
            height = max(_MIN_HEIGHT_M, height + _limited(goal[2] - z, _CLIMB_M_S * seconds))
            heading += _limited(math.remainder(goal[3] - heading, math.tau), _TURN_RAD_S * seconds)
        change = wanted - self._velocity
        self._velocity += change / max(1, math.hypot(*change) / (_ACCELERATION * seconds))
        self.pose = TruePose(position + self._velocity * seconds, height, heading)

    def local_position(self) -> tuple[float, float, float]:
        x, y = (self.pose.position + self._errors[:2] - self._origin).tolist()
        return x, y, self.pose.height + float(self._errors[2])

    def orientation(self) -> tuple[float, float, float, float]:
        """The quaternion that the autopilot reports. Its roll and pitch are small."""
        roll, pitch, yaw = (self._errors[3:] / 2).tolist()
        yaw += self.pose.heading / 2
        return roll, pitch, math.sin(yaw), math.cos(yaw)

    def fix(self) -> Place:
        latitude, longitude = self._plane.to_degrees(*(self.pose.position + self._errors[:2]))
        return float(latitude), float(longitude)


def _limited(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
