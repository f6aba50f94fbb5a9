"""Reads the pose, fix and range topics into a Vehicle.

The frequent ones are read as bytes, since making rclpy's objects for them takes 1% of a core.
"""

import math
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import NavSatFix, Range

from edge_perception.mapping.vehicle import Vehicle
from edge_perception.ros.adapters.headers import stamp_s
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all
from edge_perception.serialization.cdr import CdrReader


class VehicleTopics:
    def __init__(self, node: BaseNode, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        subscribe = node.polled_subscription
        self._handlers: dict[Any, Callable[[Any], None]] = {
            subscribe(PoseStamped, "pose", "navigation"): self._on_pose,
            subscribe(NavSatFix, "fix", "navigation"): self._on_fix,
        }
        for subscription in self._handlers:
            subscription.raw = True
        self._handlers[subscribe(Range, "range", "navigation")] = self._on_range

    def read(self) -> None:
        for subscription, handle in self._handlers.items():
            for message in take_all(subscription):
                handle(message)

    def _on_pose(self, data: bytes) -> None:
        header = (reader := CdrReader(data)).header()
        self._vehicle.frame_name = header.frame_id
        self._vehicle.poses.add(header.stamp_ns / 1e9, *reader.doubles(7))

    def _on_range(self, message: Range) -> None:
        if message.min_range < message.range < message.max_range:
            self._vehicle.ranges.add(stamp_s(message.header), message.range)

    def _on_fix(self, data: bytes) -> None:
        header = (reader := CdrReader(data)).header()
        is_negative, _service = reader.uint8() > 127, reader.uint16()
        place, (_altitude, *covariance) = reader.doubles(2), reader.doubles(10)
        if is_negative:
            self._vehicle.fixes.problem = "has a status of no fix"
        elif place == (0, 0) or not (abs(place[0]) <= 90 and abs(place[1]) <= 180):
            self._vehicle.fixes.problem = f"has the position {place}, which can't be right"
        else:
            variance, is_known = max(covariance[0], covariance[4]), reader.uint8()
            error = math.sqrt(variance) if is_known and variance > 0 else 0.0
            self._vehicle.fixes.add(header.stamp_ns / 1e9, *place, error)
