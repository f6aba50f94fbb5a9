"""The node that gives MeshAgent the drone's detections and pose, and publishes the swarm's map."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from vision_msgs.msg import Detection2DArray

from edge_perception import ipc
from edge_perception.agent.drone import LOCATE_PERIOD_S, MappingSettings, MeshAgent
from edge_perception.imaging.frame import Header
from edge_perception.mapping.locator import StampedDetections
from edge_perception.mesh.boxes import decode_peer_boxes
from edge_perception.mesh.protocol import MapUpdate
from edge_perception.ros.adapters.camera_geometry_topics import CameraGeometryTopics
from edge_perception.ros.adapters.ipc_topics import IpcTopics
from edge_perception.ros.adapters.search_topics import DroneSearchTopics
from edge_perception.ros.adapters.targets import TargetTopics
from edge_perception.ros.adapters.vehicle_topics import VehicleTopics
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all
from edge_perception.serialization.detections import read_detections, write_detections
from edge_perception.system.event_loop import every


class PeerExchangeNode(BaseNode):
    """Implements MapOutputs. It reads its topics in batches, on the agent's event loop."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__("peer_exchange", arguments)
        self.settings = self.declare_groups(MappingSettings())
        self.publish_targets = TargetTopics(self).publish
        self._search = DroneSearchTopics(self)
        self.publish_plan = self._search.publish_plan
        self._peer_boxes = self.publisher_for(Detection2DArray, "peer_detections")
        self._has_box_subscriber = False
        self._detections = self.polled_subscription(
            Detection2DArray, "detections", "own_detections"
        )
        self._detections.raw = True
        polls = ipc.DetectorStatus, ipc.TrackThumbnail, ipc.ModelLooks
        self._ipc = IpcTopics(self, sends=(), polls=polls)

    def connect(self, agent: MeshAgent) -> None:
        self._vehicle = VehicleTopics(self, agent.locator.navigation.vehicle)
        navigation = CameraGeometryTopics(self, agent.locator.navigation)
        self._search.connect(agent.search)
        agent.map.synchronizer.wants_boxes = lambda: self._has_box_subscriber
        self.on_parameters(agent.set_parameters)
        every(agent.loop, LOCATE_PERIOD_S, partial(self._read_topics, agent, navigation))

    def publish_peer_boxes(self, update: MapUpdate, rows: Any) -> None:
        if self._has_box_subscriber:
            header = Header(max(0, self.ros_time_ns() - round(update.age_s * 1e9)), update.name)
            self._peer_boxes.publish(write_detections(header, decode_peer_boxes(rows)))

    def _read_topics(self, agent: MeshAgent, navigation: CameraGeometryTopics) -> None:
        self._has_box_subscriber = bool(self._peer_boxes.get_subscription_count())
        self._vehicle.read()
        navigation.read()
        for status in self._ipc.receive(ipc.DetectorStatus):
            agent.on_detector_status(status)
        for thumbnail in self._ipc.receive(ipc.TrackThumbnail):
            agent.on_thumbnail(thumbnail)
        for looks in self._ipc.receive(ipc.ModelLooks):
            agent.on_looks(looks)
        newest = None
        for data in take_all(self._detections):
            header, found = read_detections(data)
            newest = StampedDetections(header.stamp_ns / 1e9, found)
        agent.locate(newest, navigation.calibration)
