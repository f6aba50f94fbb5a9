"""Reads one camera's calibration and orientation into its Navigation."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import QuaternionStamped
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.lens import Lens, Size
from edge_perception.mapping.mount_health import mount_health
from edge_perception.mapping.navigation import Navigation
from edge_perception.ros.adapters.camera_topics import camera_info_topic, of_camera
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all
from edge_perception.serialization.cdr import CdrReader
from edge_perception.system.health import Health

_STAMP_END = 12


class CameraGeometryTopics:
    def __init__(self, node: BaseNode, navigation: Navigation, camera: str = "") -> None:
        """`camera` is its name, on a drone that has several."""
        self._navigation, self._now_ns = navigation, node.ros_time_ns
        self._lens = Lens(navigation.settings, navigation.vehicle, self._from_topic, not camera)
        self._size: Size | None = None  # of the frames
        self._info: CameraInfo | None = None
        self._info_bytes = b""  # without its stamp
        self._calibration: tuple[object, CameraCalibration] | None = None  # and its frames' size
        self._info_topic = camera_info_topic(node, camera)
        subscribe = node.polled_subscription
        self._handlers: dict[Any, Callable[[Any], None]] = {
            subscribe(
                QuaternionStamped, of_camera(camera, "gimbal_orientation"), "navigation"
            ): self._on_gimbal,
            subscribe(CameraInfo, self._info_topic, "camera_info"): self._on_info,
        }
        for subscription in self._handlers:
            subscription.raw = True

    def read(self) -> None:
        for subscription, handle in self._handlers.items():
            for message in take_all(subscription):
                handle(message)

    def calibration(self, size: Size | None, stamp: float | None = None) -> CameraCalibration:
        """Returns that of a frame. By default it has the calibration's size, and is the newest."""
        self._size = size or self._size
        return self._lens.calibration(self._size, self._now_ns() / 1e9 if stamp is None else stamp)

    def health(self, size: Size | None) -> Health:
        """Names where the calibration and the mount come from, or what they lack."""
        try:
            stamp = self._navigation.newest_stamp()
        except UserError:
            stamp = self._now_ns() / 1e9
        try:
            lens = f"ok: from {self.calibration(size, stamp).origin}"
        except UserError as error:
            lens = str(error)
        return Health.merged(
            Health({"input.calibration": lens}), mount_health(self._navigation, stamp)
        )

    def _from_topic(self, size: Size | None) -> CameraCalibration:
        if self._calibration is None or self._calibration[0] != size:
            self._calibration = size, self._calibration_for(size)
        return self._calibration[1]

    def _calibration_for(self, size: Size | None) -> CameraCalibration:
        if (info := self._info) is None:
            raise UserError(f"{self._info_topic} has had no message")
        window = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
        stated = (info.width, info.height) if info.width or size is None else size
        whole = CameraCalibration.of(stated, info.k, info.distortion_model, info.d, window, info.p)
        binned = whole.size[0] // (info.binning_x or 1), whole.size[1] // (info.binning_y or 1)
        return whole.for_frames(size or (max(1, binned[0]), max(1, binned[1])))

    def _on_info(self, data: bytes) -> None:
        if data[_STAMP_END:] != self._info_bytes:
            self._info, self._info_bytes = deserialize_message(data, CameraInfo), data[_STAMP_END:]
            self._calibration = None

    def _on_gimbal(self, data: bytes) -> None:
        header = (reader := CdrReader(data)).header()
        self._navigation.gimbal.add(header.stamp_ns / 1e9, *reader.doubles(4))
