"""Converts from the autopilots' frames, NED and FRD, to those of ROS, ENU and FLU.

Autopilots write a quaternion with w first, and ROS with w last.
"""

import math
from collections.abc import Sequence

Quadruple = tuple[float, float, float, float]
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64  # GIMBAL_DEVICE_FLAGS


def enu_from_ned(north: float, east: float, down: float) -> tuple[float, float, float]:
    return east, north, -down


def enu_orientation(frd_to_ned: Sequence[float]) -> Quadruple:
    """Takes w, x, y and z, and returns the x, y, z and w that turn FLU into ENU."""
    w, x, y, z = (float(each) / math.sqrt(2) for each in frd_to_ned)
    return x + y, x - y, w - z, w + z


def quaternion_from_euler(roll: float, pitch: float, yaw: float) -> Quadruple:
    """Takes an autopilot's angles in radians, and returns w, x, y and z."""
    sr, sp, sy = (math.sin(angle / 2) for angle in (roll, pitch, yaw))
    cr, cp, cy = (math.cos(angle / 2) for angle in (roll, pitch, yaw))
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def gimbal_orientation(wxyz: Sequence[float], flags: int) -> tuple[Quadruple, bool]:
    """Converts a MAVLink gimbal's attitude, and says whether it is relative to the heading."""
    # ArduPilot reports relative to the heading even while locked, so the frame's flags come first.
    states_frame = flags & (_YAW_IN_VEHICLE_FRAME | _YAW_IN_EARTH_FRAME)
    if flags & (_YAW_IN_EARTH_FRAME if states_frame else _YAW_LOCK):
        return enu_orientation(wxyz), False
    w, x, y, z = map(float, wxyz)
    return (x, -y, -z, w), True
