"""Reads sensor_msgs/BatteryState."""

import time

from sensor_msgs.msg import BatteryState

from edge_perception.autopilot.batteries import Batteries
from edge_perception.autopilot.standard_messages import battery_reading
from edge_perception.parameters.autopilot import BatterySettings
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all


class BatteryTopic:
    """The flight battery's charge, for a node that needs nothing else from the autopilot."""

    def __init__(self, node: BaseNode) -> None:
        self._batteries = Batteries(node.declare_settings(BatterySettings()).battery_id)
        self._subscription = node.polled_subscription(BatteryState, "battery", "battery")

    def charge(self) -> float | None:
        for state in take_all(self._subscription):
            self._batteries.add(time.monotonic(), *battery_reading(state))
        return self._batteries.charge
