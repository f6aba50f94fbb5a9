"""The camera and the autopilot of a drone that hovers over the sample clip."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pymap3d
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, NavSatFix

from edge_perception.imaging.encodings import RawImage
from edge_perception.imaging.frame import Header
from edge_perception.ros.adapters.headers import header_message
from edge_perception.serialization.images import write_image
from edge_perception.tools.demo.sample_views import EXACT_POSES, ORIGIN, POSITION, VIEW_SIZE, View
from edge_perception.tools.demo.swarm import Parameters
from edge_perception.tools.probe import TimedCamera, TimedFrame


class HoverTelemetry:
    """Publishes the pose, fix and calibration of a drone that hovers above its local origin."""

    def __init__(
        self, node: Node, prefix: str, place: Sequence[float], yaw_deg: float, matrix: np.ndarray
    ) -> None:
        latitude, longitude, height_m = map(float, place)
        pose, fix = PoseStamped(), NavSatFix(latitude=latitude, longitude=longitude)
        pose.pose.position.z, fix.status.status = height_m, 0
        half_yaw = math.radians(yaw_deg) / 2
        pose.pose.orientation.z, pose.pose.orientation.w = math.sin(half_yaw), math.cos(half_yaw)
        info = CameraInfo(width=VIEW_SIZE[0], height=VIEW_SIZE[1], k=matrix.ravel())
        self._topics = [
            (node.create_publisher(type(message), prefix + topic, 5), message)
            for topic, message in {"pose": pose, "fix": fix, "camera_info": info}.items()
        ]

    def publish(self) -> Header:
        """Publishes all three with a new header, which it returns."""
        header = Header(time.time_ns(), "camera")
        for publisher, message in self._topics:
            message.header = header_message(header)
            publisher.publish(message)
        return header


class HoveringDrone:
    def __init__(self, node: Node, name: str, view: View) -> None:
        self.name, self.view, self.frames = name, view, list[TimedFrame]()
        self.mesh_parameters: Parameters = EXACT_POSES | {"camera_pitch_deg": view.pitch_deg}
        self._camera = TimedCamera(node, f"/{name}/")
        place = *pymap3d.enu2geodetic(*POSITION[:2], 0, *ORIGIN, 0)[:2], POSITION[2]
        self._telemetry = HoverTelemetry(node, f"/{name}/", place, view.yaw_deg, view.matrix)

    def publish(self, bgr: np.ndarray) -> None:
        """Publishes this drone's view of one of the clip's pictures."""
        header = self._telemetry.publish()
        image = write_image(header, RawImage.of_bgr(self.view.picture(bgr)))
        self.frames.append(self._camera.publish(header, image))
