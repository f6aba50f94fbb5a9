"""Reads the pose, fix, range, gimbal and camera_info topics into a Navigation."""

import math
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped, QuaternionStamped
from sensor_msgs.msg import CameraInfo, NavSatFix, Range

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.navigation import Navigation
from edge_perception.ros.adapters.camera_topics import camera_info_topic
from edge_perception.ros.adapters.headers import stamp_s
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all


class NavigationTopics:
    def __init__(self, node: BaseNode, navigation: Navigation) -> None:
        self._navigation = navigation
        self._info: CameraInfo | None = None
        self._info_topic = camera_info_topic(node)
        subscribe = node.polled_subscription
        self._handlers: dict[Any, Callable[[Any], None]] = {
            subscribe(PoseStamped, "pose", "navigation"): self._on_pose,
            subscribe(NavSatFix, "fix", "navigation"): self._on_fix,
            subscribe(Range, "range", "navigation"): self._on_range,
            subscribe(QuaternionStamped, "gimbal_orientation", "navigation"): self._on_gimbal,
            subscribe(CameraInfo, self._info_topic, "camera_info"): self._on_info,
        }

    def read(self) -> None:
        for subscription, handle in self._handlers.items():
            for message in take_all(subscription):
                handle(message)

    def calibration(self, size: tuple[int, int] | None) -> CameraCalibration:
        """Returns the calibration for frames of that size, by default camera_info's own."""
        if (info := self._info) is None:
            raise UserError(f"{self._info_topic} has had no message")
        window = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
        stated = (info.width, info.height) if info.width or size is None else size
        whole = CameraCalibration.of(stated, info.k, info.distortion_model, info.d, window, info.p)
        binned = whole.size[0] // (info.binning_x or 1), whole.size[1] // (info.binning_y or 1)
        return whole.for_frames(size or (max(1, binned[0]), max(1, binned[1])))

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info

    def _on_pose(self, message: PoseStamped) -> None:
        p, q = message.pose.position, message.pose.orientation
        self._navigation.frame_name = message.header.frame_id
        self._navigation.poses.add(stamp_s(message.header), p.x, p.y, p.z, q.x, q.y, q.z, q.w)

    def _on_gimbal(self, message: QuaternionStamped) -> None:
        q = message.quaternion
        self._navigation.gimbal.add(stamp_s(message.header), q.x, q.y, q.z, q.w)

    def _on_range(self, message: Range) -> None:
        if message.min_range < message.range < message.max_range:
            self._navigation.ranges.add(stamp_s(message.header), message.range)

    def _on_fix(self, fix: NavSatFix) -> None:
        place = fix.latitude, fix.longitude
        if fix.status.status < 0:
            self._navigation.fixes.problem = "has a status of no fix"
        elif place == (0, 0) or not (abs(place[0]) <= 90 and abs(place[1]) <= 180):
            self._navigation.fixes.problem = f"has the position {place}, which can't be right"
        else:
            variance = max(fix.position_covariance[[0, 4]])
            error = math.sqrt(variance) if fix.position_covariance_type and variance > 0 else 0.0
            self._navigation.fixes.add(stamp_s(fix.header), *place, error)
