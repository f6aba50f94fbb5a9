"""The topics between a drone's two processes: one for each message of `ipc`."""

import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec
from rclpy.callback_groups import CallbackGroup
from rclpy.subscription import Subscription

from edge_perception import ipc, msg
from edge_perception.mesh.protocol import validated
from edge_perception.ros.adapters.camera_topics import of_camera
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.qos import qos_profile
from edge_perception.ros.runtime.rclpy_internals import take_all

Kind = TypeVar("Kind")

# The underscore hides them from `ros2 topic list`.
_TOPICS: dict[type, tuple[Any, str]] = {
    ipc.KeyframeRequest: (msg.KeyframeRequest, "_ipc/keyframe_requests"),
    ipc.Keyframe: (msg.Keyframe, "_ipc/keyframes"),
    ipc.RemoteResult: (msg.RemoteResult, "_ipc/remote_results"),
    ipc.DetectorStatus: (msg.DetectorStatus, "_ipc/detector_status"),
    ipc.DetectorMetrics: (msg.DetectorMetrics, "_ipc/detector_metrics"),
    ipc.TrackThumbnail: (msg.TrackThumbnail, "_ipc/thumbnails"),
    ipc.ModelLooks: (msg.ModelLooks, "_ipc/model_looks"),
    ipc.CameraState: (msg.CameraState, "_ipc/camera_state"),
    ipc.RolloutAssignment: (msg.RolloutAssignment, "_ipc/rollout_assignment"),
    ipc.RolloutStatus: (msg.RolloutStatus, "_ipc/rollout_status"),
}
_PER_CAMERA = ipc.DetectorStatus, ipc.ModelLooks, ipc.CameraState


def to_ros(message: Any) -> Any:
    ros_message = _TOPICS[type(message)][0]()
    for name, value in msgspec.structs.asdict(message).items():
        default = getattr(ros_message, name)
        if isinstance(default, array.array):
            setattr(ros_message, name, array.array(default.typecode, value))
        elif isinstance(default, str):  # short and printable, since some of it goes on the radio
            setattr(ros_message, name, validated(value, str))
        else:  # rclpy takes no int for a float, and no tuple for a list
            setattr(ros_message, name, type(default)(value))
    return ros_message


def from_ros(ros_message: Any, kind: type[Kind]) -> Kind:
    """Raises msgspec.ValidationError for a value that is out of range."""
    fields = {name: getattr(ros_message, name) for name in ros_message.get_fields_and_field_types()}
    for name, value in fields.items():
        if isinstance(value, array.array):
            fields[name] = value.tobytes() if value.typecode == "B" else value.tolist()
    return msgspec.convert(fields, kind)


class IpcTopics:
    """One node's end of those topics. Implements the pipeline's MeshChannel."""

    def __init__(
        self, node: BaseNode, sends: Iterable[type], polls: Iterable[type] = (), camera: str = ""
    ) -> None:
        self._node, self._camera, qos = node, camera, qos_profile("ipc")
        self._publishers = {kind: node.create_publisher(*self._topic(kind), qos) for kind in sends}
        self._polled = {
            kind: self.subscribe(kind, lambda _: None, node.polled_group) for kind in polls
        }

    def send(self, message: Any) -> None:
        self._publishers[type(message)].publish(to_ros(message))

    def has_subscriber(self, kind: type) -> bool:
        return bool(self._publishers[kind].get_subscription_count())

    def receive(self, kind: type[Kind]) -> Iterator[Kind]:
        """Yields the waiting messages of a kind that is among `polls`."""
        messages = (self._converted(each, kind) for each in take_all(self._polled[kind]))
        return (message for message in messages if message is not None)

    def subscribe(
        self, kind: type[Kind], handle: Callable[[Kind], Any], group: CallbackGroup | None = None
    ) -> Subscription:
        def callback(ros_message: Any, _metadata: object = None) -> None:
            if (message := self._converted(ros_message, kind)) is not None:
                handle(message)

        qos = qos_profile("ipc")
        return self._node.create_subscription(
            *self._topic(kind), callback, qos, callback_group=group
        )

    def _topic(self, kind: type) -> tuple[Any, str]:
        message_type, name = _TOPICS[kind]
        return message_type, of_camera(self._camera, name) if kind in _PER_CAMERA else name

    def _converted(self, ros_message: Any, kind: type[Kind]) -> Kind | None:
        try:
            return from_ros(ros_message, kind)
        except msgspec.ValidationError as error:
            topic = _TOPICS[kind][1]
            self._node.warn(f"a message on {topic} was dropped: {error}", about=topic)
            return None
