"""Reads the messages of px4_msgs, from 1.14 on."""

import math
from typing import Any

from edge_perception.autopilot.clock import RemoteClock
from edge_perception.autopilot.frames import enu_from_ned, enu_orientation
from edge_perception.autopilot.inputs import VehicleInputs

_NED = 1


def topic_name(name: str, message_type: Any) -> str:
    """Returns the name under which PX4 publishes this version of a message."""
    version = getattr(message_type, "MESSAGE_VERSION", 0)
    return f"{name}_v{version}" if version else name


class Px4Reader:
    """Each `on_` method takes a message and the time of its arrival."""

    def __init__(self, inputs: VehicleInputs) -> None:
        self._inputs = inputs
        self._clock = RemoteClock(may_be_ours=True)  # it is, while UXRCE_DDS_SYNCT is on
        inputs.vehicle.frame_name = "map"

    def on_odometry(self, message: Any, arrival: float) -> None:
        self._clock.observe(message.timestamp / 1e6, arrival)
        pose = *enu_from_ned(*map(float, message.position)), *enu_orientation(message.q)
        if message.pose_frame != _NED:
            self._inputs.refuse_pose("isn't aligned with north; PX4 needs a compass or GPS heading")
        elif any(map(math.isnan, pose)):
            self._inputs.refuse_pose("is unknown to PX4; wait for its position estimate")
        else:
            stamp, sent_s = self._sampled(message, arrival), message.timestamp_sample / 1e6
            self._inputs.add_pose(stamp, pose, message.reset_counter, sent_s)

    def on_global_position(self, message: Any, arrival: float) -> None:
        # Before 1.16 there are no such flags, and only what is valid is published.
        if getattr(message, "lat_lon_valid", True):
            altitude = message.alt if getattr(message, "alt_valid", True) else math.nan
            place = message.lat, message.lon, altitude
            self._inputs.add_fix(self._sampled(message, arrival), place, message.eph)
        else:
            self._inputs.refuse_fix("is unknown to PX4; wait for GPS, or match px4_msgs to PX4")

    def on_local_position(self, message: Any, arrival: float) -> None:
        if message.dist_bottom_valid:
            stamp = self._sampled(message, arrival)
            # PX4 has checked the sensor's limits, so any that is real will do here.
            self._inputs.add_range(stamp, message.dist_bottom, (0, 999), is_vertical=True)

    def on_battery(self, message: Any, arrival: float) -> None:
        if message.connected:
            self._inputs.add_battery(arrival, str(message.id), message.remaining)

    def on_gimbal(self, message: Any, arrival: float) -> None:
        stamp = self._clock.convert(message.timestamp / 1e6, arrival)
        device = getattr(message, "gimbal_device_id", 0) or 1
        self._inputs.add_gimbal(
            stamp, device, message.q, message.device_flags, message.failure_flags
        )

    def _sampled(self, message: Any, arrival: float) -> float:
        return self._clock.convert(message.timestamp_sample / 1e6, arrival)
