"""The camera and the autopilot of a drone that follows `search_goal` over a simulated scene."""

import math
import time

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, NavSatFix

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.encodings import RawImage
from edge_perception.imaging.frame import Header
from edge_perception.msg import SearchStatus
from edge_perception.ros.adapters.headers import header_message
from edge_perception.serialization.images import write_image
from edge_perception.tools.demo.swarm import Parameters
from edge_perception.tools.missions.flight import Flight, TruePose
from edge_perception.tools.missions.scenario import LOOKING_DOWN
from edge_perception.tools.missions.scene import Scene
from edge_perception.tools.probe import TimedCamera, TimedFrame

_MAX_STEP_S = 0.25  # a busy machine slows the flight, and doesn't make it jump


class FlyingDrone:
    def __init__(
        self, node: Node, name: str, flight: Flight, scene: Scene, camera: CameraCalibration
    ) -> None:
        self.name, self.frames, self.poses = name, list[TimedFrame](), dict[Header, TruePose]()
        self.mesh_parameters: Parameters = {"camera_pitch_deg": LOOKING_DOWN.camera_pitch_deg}
        self.status = SearchStatus()
        self._flight, self._scene, self._calibration = flight, scene, camera
        self._camera = TimedCamera(node, f"/{name}/")
        kinds = {"pose": PoseStamped, "fix": NavSatFix, "camera_info": CameraInfo}
        self._publishers = [node.create_publisher(k, f"/{name}/{t}", 5) for t, k in kinds.items()]
        node.create_subscription(PoseStamped, f"/{name}/search_goal", self._on_goal, 1)
        node.create_subscription(SearchStatus, f"/{name}/search_status", self._on_status, 1)
        self._goal: tuple[float, float, float, float] | None = None
        self._flown_at = time.monotonic()

    def publish(self, may_fly: bool) -> None:
        """Moves on to the present, and publishes a pose, a fix and a frame."""
        flight, camera, now = self._flight, self._calibration, time.monotonic()
        flight.advance(min(now - self._flown_at, _MAX_STEP_S), self._goal if may_fly else None)
        self._flown_at, header = now, Header(time.time_ns(), "camera")
        pose, fix = PoseStamped(), NavSatFix()
        position, turn = pose.pose.position, pose.pose.orientation
        position.x, position.y, position.z = flight.local_position()
        turn.x, turn.y, turn.z, turn.w = flight.orientation()
        (fix.latitude, fix.longitude), fix.status.status = flight.fix(), 0
        info = CameraInfo(width=camera.size[0], height=camera.size[1], k=camera.matrix.ravel())
        frames = "map", "gps", header.frame_id
        for publisher, message, frame in zip(
            self._publishers, (pose, fix, info), frames, strict=True
        ):
            message.header = header_message(header._replace(frame_id=frame))
            publisher.publish(message)
        image = RawImage.of_bgr(self._scene.picture(flight.pose, camera))
        self.poses[header] = flight.pose
        self.frames.append(self._camera.publish(header, write_image(header, image)))

    def _on_goal(self, goal: PoseStamped) -> None:
        position, turn = goal.pose.position, goal.pose.orientation
        self._goal = position.x, position.y, position.z, 2 * math.atan2(turn.z, turn.w)

    def _on_status(self, status: SearchStatus) -> None:
        self.status = status
        if math.isnan(status.latitude):
            self._goal = None
