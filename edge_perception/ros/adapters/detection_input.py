"""Gives MeshAgent one camera's detections, with all else that it needs to locate them."""

from vision_msgs.msg import Detection2DArray

from edge_perception import ipc
from edge_perception.agent.drone import MeshAgent
from edge_perception.mapping.locator import StampedDetections
from edge_perception.ros.adapters.camera_geometry_topics import CameraGeometryTopics
from edge_perception.ros.adapters.camera_topics import of_camera
from edge_perception.ros.adapters.ipc_topics import IpcTopics
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all
from edge_perception.serialization.detections import read_detections


class DetectionInput:
    def __init__(self, node: BaseNode, agent: MeshAgent, name: str) -> None:
        self._agent, self._camera = agent, agent.cameras[name]
        self.ipc = IpcTopics(node, [ipc.CameraState], (ipc.DetectorStatus, ipc.ModelLooks), name)
        topic = of_camera(name, "detections")
        self._detections = node.polled_subscription(Detection2DArray, topic, "own_detections")
        self._detections.raw = True
        self._geometry = CameraGeometryTopics(node, self._camera.locator.navigation, name)
        self._camera.get_calibration = self._geometry.calibration
        self._camera.get_geometry_health = self._geometry.health

    def read(self) -> None:
        camera, newest = self._camera, None
        self._geometry.read()
        for status in self.ipc.receive(ipc.DetectorStatus):
            camera.on_detector_status(status)
        for looks in self.ipc.receive(ipc.ModelLooks):
            self._agent.on_looks(looks, camera.name)
        for data in take_all(self._detections):
            header, found = read_detections(data)
            camera.locator.navigation.frame_id = header.frame_id
            newest = StampedDetections(header.stamp_ns / 1e9, found)
        self._agent.locate(newest, camera.name)
