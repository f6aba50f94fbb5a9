"""Subscribes to each kind of autopilot's topics.

The frequent standard ones are read as bytes, since making rclpy's objects takes 1% of a core.
"""

import math
from contextlib import suppress
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import BatteryState, NavSatFix, Range

from edge_perception.autopilot.clock import RemoteClock
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.px4 import Px4Reader, topic_name
from edge_perception.errors import UserError
from edge_perception.ros.adapters.battery import reading_of
from edge_perception.ros.adapters.headers import stamp_s
from edge_perception.ros.adapters.polled_topics import PolledTopics
from edge_perception.serialization.cdr import CdrReader

_GIMBAL_DELAY_S = 0.3


class StandardReader:
    """Reads the standard messages. ArduPilot's have its own clock, and altitudes above the sea."""

    def __init__(self, inputs: VehicleInputs, is_ardupilot: bool = False) -> None:
        self._inputs, self._clock = inputs, RemoteClock() if is_ardupilot else None

    def on_pose(self, data: bytes, arrival: float) -> None:
        header = (reader := CdrReader(data)).header()
        stamp = sent_s = header.stamp_ns / 1e9
        # ArduPilot's is in ENU from home, whatever it says.
        self._inputs.vehicle.frame_name = "map" if self._clock else header.frame_id
        if self._clock:
            stamp = self._clock.observe(sent_s, arrival)
        self._inputs.add_pose(stamp, reader.doubles(7), sent_s=sent_s)

    def on_fix(self, data: bytes, arrival: float) -> None:
        header = (reader := CdrReader(data)).header()
        is_negative, _service = reader.uint8() > 127, reader.uint16()
        place, covariance, is_known = reader.doubles(3), reader.doubles(9), reader.uint8()
        if is_negative:
            self._inputs.refuse_fix("has a status of no fix", header.frame_id)
            return
        stamp, variance = header.stamp_ns / 1e9, max(covariance[0], covariance[4])
        stamp = self._clock.convert(stamp, arrival) if self._clock else stamp
        error = math.sqrt(variance) if is_known and variance > 0 else 0.0
        self._inputs.add_fix(stamp, place, error, bool(self._clock), header.frame_id)

    def on_range(self, message: Range, arrival: float) -> None:
        limits = message.min_range, message.max_range
        self._inputs.add_range(stamp_s(message.header), message.range, limits)

    def on_battery(self, state: BatteryState, arrival: float) -> None:
        self._inputs.add_battery(arrival, *reading_of(state))

    def on_mavros_gimbal(self, message: Any, arrival: float) -> None:
        # MAVROS takes a gimbal's time since boot for the autopilot's, which makes the stamp wrong.
        stamp, q = stamp_s(message.header), message.q
        stamp = stamp if 0 <= arrival - stamp < _GIMBAL_DELAY_S else arrival
        self._inputs.add_gimbal(
            stamp, 1, (q.w, q.x, q.y, q.z), message.flags, message.failure_flags
        )


def subscribe_standard(topics: PolledTopics, inputs: VehicleInputs) -> dict[str, str]:
    """Like the other functions here, it returns each input's topic."""
    reader = StandardReader(inputs)
    return {
        "pose": topics.add(PoseStamped, "pose", reader.on_pose, raw=True),
        "fix": topics.add(NavSatFix, "fix", reader.on_fix, raw=True),
        "battery": topics.add(BatteryState, "battery", reader.on_battery, "battery"),
    }


def subscribe_payload(topics: PolledTopics, inputs: VehicleInputs) -> dict[str, str]:
    """Subscribes to what can go with any autopilot: a rangefinder, and a gimbal behind MAVROS."""
    reader = StandardReader(inputs)
    with suppress(ImportError):
        from mavros_msgs.msg import GimbalDeviceAttitudeStatus

        topics.add(GimbalDeviceAttitudeStatus, "gimbal_attitude", reader.on_mavros_gimbal)
    return {"range": topics.add(Range, "range", reader.on_range)}


def subscribe_ardupilot(topics: PolledTopics, inputs: VehicleInputs, prefix: str) -> dict[str, str]:
    reader = StandardReader(inputs, is_ardupilot=True)
    names = {
        "pose": topics.add(PoseStamped, f"{prefix}/pose/filtered", reader.on_pose, raw=True),
        "fix": topics.add(NavSatFix, f"{prefix}/navsat", reader.on_fix, raw=True),
        "battery": topics.add(BatteryState, f"{prefix}/battery", reader.on_battery, "battery"),
    }
    # As older releases name them.
    topics.add(NavSatFix, f"{prefix}/navsat/navsat0", reader.on_fix, raw=True)
    topics.add(BatteryState, f"{prefix}/battery/battery0", reader.on_battery, "battery")
    return names


def subscribe_px4(topics: PolledTopics, inputs: VehicleInputs, prefix: str) -> dict[str, str]:
    try:
        from px4_msgs import msg
    except ImportError:
        raise UserError(
            "autopilot px4 needs px4_msgs: build the branch that matches the firmware, such as "
            "release/1.16, and source that workspace; or use mavlink.launch.py, which needs none"
        ) from None
    reader = Px4Reader(inputs)

    def add(kind: Any, name: str, handle: Any, profile: str = "navigation") -> str:
        return topics.add(kind, f"{prefix}/{topic_name(name, kind)}", handle, profile)

    names = {
        "pose": add(msg.VehicleOdometry, "vehicle_odometry", reader.on_odometry),
        "fix": add(
            msg.VehicleGlobalPosition,
            "vehicle_global_position",
            reader.on_global_position,
            "latest",
        ),
        "range": add(
            msg.VehicleLocalPosition, "vehicle_local_position", reader.on_local_position, "latest"
        ),
        "battery": add(msg.BatteryStatus, "battery_status", reader.on_battery, "battery"),
    }
    add(msg.GimbalDeviceAttitudeStatus, "gimbal_device_attitude_status", reader.on_gimbal)
    return names
