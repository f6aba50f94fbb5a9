"""What the autopilot has reported lately, which all of a drone's cameras share."""

import math
from collections.abc import Sequence

import numpy as np

from edge_perception.errors import joined
from edge_perception.mapping.terrain.altimeter import Altimeter
from edge_perception.mapping.time_series import HISTORY_S, NoPositionError, TimeSeries

Quaternion = Sequence[float] | np.ndarray  # x, y, z and w
UNKNOWN_FIX_ERROR_M = 2.5  # a deviation, for a fix that states none
_FIELD_OF_VIEW_AGE_S = 5.0


class Gimbal:
    """A MAVLink gimbal's orientation, from the camera's forward, left and up to ENU."""

    def __init__(self, poses: TimeSeries, history_s: float = HISTORY_S) -> None:
        self._poses = poses
        self._locked = TimeSeries("the gimbal's attitude", True, history_s)
        self._following = TimeSeries("the gimbal's attitude", True, history_s)

    def add(self, stamp: float, quaternion: Quaternion, follows_heading: bool) -> None:
        """With `follows_heading`, it is relative to a level frame that turns with the vehicle."""
        (self._following if follows_heading else self._locked).add(stamp, *quaternion)

    def at(self, stamp: float, within: float) -> tuple[np.ndarray, float]:
        """Returns x, y, z and w, and the time held, as TimeSeries does."""
        samples = min(self._locked, self._following, key=lambda each: each.gap(stamp))
        quaternion, held = samples.at(stamp, within)
        if samples is self._following:
            # The pose comes more often than the gimbal's report, so the frame's heading is used.
            quaternion = turned(quaternion, heading(self._poses.at(stamp, within)[0][3:]))
        return quaternion, held


class Vehicle:
    """The body's recent poses, fixes and ranges, and its payload's state. Not thread-safe."""

    def __init__(self, history_s: float = HISTORY_S) -> None:
        self.history_s = history_s
        self.frame_name = ""  # of the poses
        self.poses = TimeSeries("pose", True, history_s)  # x, y, z and a quaternion
        # Latitude, longitude and a deviation, which is 0 if unknown.
        self.fixes = TimeSeries("fix", history_s=history_s)
        self.ranges = TimeSeries("range", history_s=history_s)  # only those that can be believed
        self.charge: float | None = None  # from 0 to 1
        self.altimeter = Altimeter()  # for flat ground, until it is replaced by one with terrain
        # Where the poses' first origin now lies, after it has jumped in flight: x, y and z.
        self.origin_shift = np.zeros(3)
        # The ground's z under the drone by all but the rangefinder, which is checked against it.
        self.ground_z = 0.0
        self.position: np.ndarray | None = None  # that went with it, which may have come from TF
        self.problems: dict[str, str] = {}  # by input: what is wrong with it, and the fix
        self.gimbals: dict[int, Gimbal] = {}  # by MAVLink's id
        self.fields_of_view: dict[int, TimeSeries] = {}  # by MAVLink's id of the camera

    @property
    def warning(self) -> str:
        return joined(*self.problems.values())

    def gimbal(self, device_id: int = 0) -> Gimbal:
        """Returns that gimbal, or for 0 the only one. Raises NoPositionError if there is none."""
        if not self.gimbals:
            raise NoPositionError(
                "no MAVLink gimbal has reported its attitude; it needs mavlink_url, PX4's topics, "
                "or MAVROS's gimbal_control plugin"
            )
        return self.gimbals[_chosen(device_id, list(self.gimbals), "gimbal")]

    def horizontal_fov_deg(self, stamp: float, camera_id: int = 0) -> float:
        """Returns that MAVLink camera's, or for 0 the only one's. Raises NoPositionError."""
        if not self.fields_of_view:
            raise NoPositionError(
                "no MAVLink camera has reported its field of view; it needs mavlink_url, and a "
                "camera that sends CAMERA_FOV_STATUS"
            )
        series = self.fields_of_view[_chosen(camera_id, list(self.fields_of_view), "camera")]
        return float(series.at(stamp, _FIELD_OF_VIEW_AGE_S)[0][0])


def heading(quaternion: Quaternion) -> float:
    """Returns the angle of the body's forward axis about z, in radians."""
    x, y, z, w = quaternion
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def turned(quaternion: Quaternion, angle: float) -> np.ndarray:
    """Returns an orientation after a turn about the fixed z axis."""
    x, y, z, w = quaternion
    sine, cosine = math.sin(angle / 2), math.cos(angle / 2)
    return cosine * np.array([x, y, z, w]) + sine * np.array([-y, x, w, -z])


def _chosen(wanted: int, heard: list[int], kind: str) -> int:
    if wanted in heard or (not wanted and len(heard) == 1):
        return wanted or heard[0]
    ids = ", ".join(map(str, sorted(heard)))
    raise NoPositionError(f"set mavlink_{kind}_id to one of the {kind}s that report: {ids}")
