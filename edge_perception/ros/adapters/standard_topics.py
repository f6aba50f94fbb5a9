"""Publishes an autopilot's reports as `pose`, `fix` and `battery`, for other nodes."""

import math
from contextlib import suppress

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import BatteryState, NavSatFix
from std_msgs.msg import Header as HeaderMessage

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.imaging.frame import Header
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.ros.adapters.headers import header_message
from edge_perception.ros.runtime.base_node import BaseNode


class StandardTopics:
    def __init__(self, node: BaseNode, inputs: VehicleInputs) -> None:
        self._node, self._inputs, self._vehicle = node, inputs, inputs.vehicle
        kinds = {"pose": PoseStamped, "fix": NavSatFix, "battery": BatteryState}
        self._publishers = {n: node.publisher_for(kind, n, "vehicle") for n, kind in kinds.items()}
        self._counted = inputs.counts.copy()

    def publish(self) -> None:
        new, self._counted = self._inputs.counts - self._counted, self._inputs.counts.copy()
        for name, make in ("pose", self._pose), ("fix", self._fix), ("battery", self._battery):
            if new[name] and self._publishers[name].get_subscription_count():
                with suppress(NoPositionError):
                    self._publishers[name].publish(make())

    def _pose(self) -> PoseStamped:
        stamp, values = self._vehicle.poses.newest()
        message = PoseStamped(header=self._header(stamp, self._vehicle.frame_name))
        p, q = message.pose.position, message.pose.orientation
        p.x, p.y, p.z, q.x, q.y, q.z, q.w = map(float, values)
        return message

    def _fix(self) -> NavSatFix:
        stamp, values = self._vehicle.fixes.newest()
        message = NavSatFix(header=self._header(stamp, "base_link"))
        message.latitude, message.longitude, error = map(float, values)
        message.status.status = 0
        message.altitude = math.nan  # it would have to be above the ellipsoid, and not the sea
        if error:
            message.position_covariance[[0, 4, 8]] = error**2
            message.position_covariance_type = NavSatFix.COVARIANCE_TYPE_APPROXIMATED
        return message

    def _battery(self) -> BatteryState:
        unknown = "voltage", "temperature", "current", "charge", "capacity", "design_capacity"
        return BatteryState(
            header=self._header(self._node.ros_time_ns() / 1e9, ""),
            percentage=math.nan if self._vehicle.charge is None else float(self._vehicle.charge),
            present=True,
            location=self._inputs.batteries.name,
            **dict.fromkeys(unknown, math.nan),
        )

    @staticmethod
    def _header(stamp: float, frame: str) -> HeaderMessage:
        return header_message(Header(max(0, round(stamp * 1e9)), frame))
