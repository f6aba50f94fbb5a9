"""Reads ROS's standard messages, live or from a bag.

The frequent ones come as bytes, since making rclpy's objects for them takes 1% of a core.
"""

import math
from typing import Any

from edge_perception.autopilot.clock import RemoteClock
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.serialization.cdr import CdrReader

_GIMBAL_DELAY_S = 0.3


class StandardReader:
    """ArduPilot's messages are on its own clock."""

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
        self._inputs.add_fix(stamp, place, error, header.frame_id)

    def on_range(self, message: Any, arrival: float) -> None:
        limits = message.min_range, message.max_range
        self._inputs.add_range(_stamp_s(message.header), message.range, limits)

    def on_battery(self, state: Any, arrival: float) -> None:
        self._inputs.add_battery(arrival, *battery_reading(state))

    def on_mavros_gimbal(self, message: Any, arrival: float) -> None:
        # MAVROS takes a gimbal's time since boot for the autopilot's, which makes the stamp wrong.
        stamp, q = _stamp_s(message.header), message.q
        stamp = stamp if 0 <= arrival - stamp < _GIMBAL_DELAY_S else arrival
        self._inputs.add_gimbal(
            stamp, 1, (q.w, q.x, q.y, q.z), message.flags, message.failure_flags
        )


def battery_reading(state: Any) -> tuple[str, float, bool]:
    """Returns a BatteryState's name, charge and presence. Some drivers give percent."""
    name = state.location or state.header.frame_id or state.serial_number
    return name, state.percentage / (100 if state.percentage > 1 else 1), state.present


def _stamp_s(header: Any) -> float:
    return float(header.stamp.sec + header.stamp.nanosec / 1e9)
