"""The node that connects MeshAgent to the detector, and publishes where keyframes go."""

from collections.abc import Callable, Sequence
from functools import partial

from edge_perception import ipc
from edge_perception.agent.drone import MeshAgent, OffloadingSettings
from edge_perception.imaging.frame import Header
from edge_perception.msg import OffloadStatus
from edge_perception.ros.adapters.battery import BatteryTopic
from edge_perception.ros.adapters.headers import header_message
from edge_perception.ros.adapters.ipc_topics import IpcTopics
from edge_perception.ros.adapters.offload_status import offload_status
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.system.event_loop import every

_STATUS_PERIOD_S, _BATTERY_PERIOD_S = 0.2, 0.5


class OffloadSelectorNode(BaseNode):
    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__("offload_selector", arguments)
        self.settings = self.declare_groups(OffloadingSettings())
        self.ipc = IpcTopics(self, (ipc.KeyframeRequest, ipc.RemoteResult, ipc.RolloutAssignment))
        self._battery = BatteryTopic(self)
        self._statuses = self.publisher_for(OffloadStatus, "offload_status")

    def connect(self, agent: MeshAgent) -> None:
        """Subscribes for the agent. Callbacks pass from the executor's thread to its loop."""
        post: Callable[..., object] = agent.loop.call_soon_threadsafe
        self.ipc.subscribe(ipc.Keyframe, agent.on_keyframe)
        self.ipc.subscribe(ipc.DetectorMetrics, partial(post, agent.on_detector_metrics))
        if agent.rollouts:
            self.ipc.subscribe(ipc.RolloutStatus, partial(post, agent.rollouts.on_detector_status))
        self.on_parameters(agent.set_parameters)
        every(agent.loop, _STATUS_PERIOD_S, partial(self._publish_status, agent))
        every(agent.loop, _BATTERY_PERIOD_S, lambda: agent.on_battery(self._battery.charge()))

    def _publish_status(self, agent: MeshAgent) -> None:
        if self._statuses.get_subscription_count():
            status = offload_status(agent.offload, agent.loop.time())
            status.header = header_message(Header(self.ros_time_ns()))
            self._statuses.publish(status)
