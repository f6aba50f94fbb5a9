"""The node that gives MeshAgent the drone's detections and pose, and publishes the swarm's map."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from vision_msgs.msg import Detection2DArray

from edge_perception import ipc
from edge_perception.agent.drone import LOCATE_PERIOD_S, MappingSettings, MeshAgent
from edge_perception.imaging.frame import Header
from edge_perception.mesh.boxes import decode_peer_boxes
from edge_perception.mesh.protocol import MapUpdate
from edge_perception.parameters.cameras import CameraListSettings
from edge_perception.ros.adapters.detection_input import DetectionInput
from edge_perception.ros.adapters.ipc_topics import IpcTopics
from edge_perception.ros.adapters.search_topics import DroneSearchTopics
from edge_perception.ros.adapters.targets import TargetTopics
from edge_perception.ros.adapters.tf_topics import TfTopics
from edge_perception.ros.adapters.vehicle_topics import VehicleTopics
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.serialization.detections import write_detections
from edge_perception.system.event_loop import every


class PeerExchangeNode(BaseNode):
    """Implements MapOutputs. It reads its topics in batches, on the agent's event loop."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__("peer_exchange", arguments)
        common = self.declare_groups(MappingSettings())
        names = self.declare_settings(CameraListSettings()).names
        groups = common.mount, common.location
        own_values = {name: self.declare_own_values(name, groups) for name in names}
        self.settings = common._replace(cameras=own_values)
        self.publish_targets = TargetTopics(self).publish
        self._search = DroneSearchTopics(self)
        self.publish_plan = self._search.publish_plan
        self._peer_boxes = self.publisher_for(Detection2DArray, "peer_detections")
        self._has_box_subscriber = False
        self._ipc = IpcTopics(self, sends=(), polls=[ipc.TrackThumbnail])
        self._cameras: dict[str, DetectionInput] = {}

    def connect(self, agent: MeshAgent) -> None:
        self.vehicle = VehicleTopics(self, agent.vehicle)
        self._cameras = {name: DetectionInput(self, agent, name) for name in agent.cameras}
        tf = TfTopics(self, [each.locator.navigation for each in agent.cameras.values()])
        self._search.connect(agent.search)
        agent.map.synchronizer.wants_boxes = lambda: self._has_box_subscriber
        self.on_parameters(agent.set_parameters)
        every(agent.loop, LOCATE_PERIOD_S, partial(self._read_topics, agent, tf))

    def send_camera_state(self, camera: str, state: ipc.CameraState) -> None:
        self._cameras[camera].ipc.send(state)

    def publish_peer_boxes(self, update: MapUpdate, rows: Any) -> None:
        if self._has_box_subscriber:
            header = Header(max(0, self.ros_time_ns() - round(update.age_s * 1e9)), update.name)
            self._peer_boxes.publish(write_detections(header, decode_peer_boxes(rows)))

    def _read_topics(self, agent: MeshAgent, tf: TfTopics) -> None:
        self._has_box_subscriber = bool(self._peer_boxes.get_subscription_count())
        self.vehicle.read()
        tf.read()
        for thumbnail in self._ipc.receive(ipc.TrackThumbnail):
            agent.on_thumbnail(thumbnail)
        for camera in self._cameras.values():
            camera.read()
