"""Reads sensor_msgs/BatteryState."""

import time

from sensor_msgs.msg import BatteryState

from edge_perception.autopilot.batteries import Batteries
from edge_perception.parameters.autopilot import BatterySettings
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all


def reading_of(state: BatteryState) -> tuple[str, float, bool]:
    """Returns its name, its charge and whether it is present. Some drivers give percent."""
    name = state.location or state.header.frame_id or state.serial_number
    return name, state.percentage / (100 if state.percentage > 1 else 1), state.present


def charge_of(state: BatteryState) -> float | None:
    """Returns it from 0 to 1. Some drivers give percent, and NaN or less than 0 if unknown."""
    if not 0 <= state.percentage <= 100:
        return None
    return float(state.percentage / (100 if state.percentage > 1 else 1))


class BatteryTopic:
    """The flight battery's charge, for a node that needs nothing else from the autopilot."""

    def __init__(self, node: BaseNode) -> None:
        self._batteries = Batteries(node.declare_settings(BatterySettings()).battery_id)
        self._subscription = node.polled_subscription(BatteryState, "battery", "battery")

    def charge(self) -> float | None:
        for state in take_all(self._subscription):
            self._batteries.add(time.monotonic(), *reading_of(state))
        return self._batteries.charge
