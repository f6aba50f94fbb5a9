"""Receives an image or video topic, whatever its publisher's QoS."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.subscription import Subscription

from edge_perception.errors import UserError
from edge_perception.ros.adapters.camera_topics import given_image_topic, image_topic
from edge_perception.ros.adapters.publisher_check import PublisherCheck
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.qos import follows_publisher, qos_profile
from edge_perception.ros.runtime.rclpy_internals import take
from edge_perception.serialization.images import TRANSPORTS, without_transport

_MAX_QUEUED_S = 1.0  # a longer wait is more likely a step of the system clock
_TRANSPORT_OF = {message_type: name for name, message_type in TRANSPORTS.items()}


class ImageSubscription:
    """Calls `deliver` with the waiting messages, the newest one's arrival, and the number lost."""

    def __init__(
        self,
        node: BaseNode,
        camera: str,
        transport: str,
        deliver: Callable[[list[bytes], float, int], None],
    ) -> None:
        self._camera = camera
        self.name, self.message_type = image_topic(node, transport, camera), TRANSPORTS[transport]
        self.publishers = PublisherCheck()
        self._node, self._transport, self._deliver = node, transport, deliver
        self._profile = "image_raw" if transport == "raw" else "compressed"
        self._retiring: Subscription | None = None
        self._last_from_retiring = b""
        self._subscription = self._subscribe(reliable=False)

    @property
    def _override(self) -> str:
        return self._node.qos_override(self.name, "reliability")

    @property
    def reliable(self) -> bool:
        return bool(self._subscription.qos_profile.reliability == ReliabilityPolicy.RELIABLE)

    def follow_publishers(self) -> None:
        """Subscribes reliably while every publisher is reliable, and else with best effort."""
        publishers = self._node.get_publishers_info_by_topic(self.name)
        if not publishers and self._transport != "raw":
            publishers = self._change_topic()
        self.publishers.set_publishers(publishers)
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
        follows = follows_publisher(self._profile) and self._override not in self._node.overrides
        if follows and publishers and reliable != self.reliable:
            self._retire()
            # The old one stays until the new one delivers, so that the change loses no frame.
            self._retiring, self._subscription = self._subscription, self._subscribe(reliable)

    def why_silent(self, dds_problem: str) -> str:
        why = self._why_silent(dds_problem)
        if self._camera:  # then they are parameters in a file, and not launch arguments
            return re.sub(r"\b(image_topic|image_transport)\b", rf"{self._camera}.\1", why).replace(
                ":=", " to "
            )
        return why

    def _why_silent(self, dds_problem: str) -> str:
        publishers = self._node.get_publishers_info_by_topic(self.name)
        if not publishers:
            return self._without_publisher()
        kind, qos = publishers[0].topic_type, publishers[0].qos_profile
        if kind != self.message_type:
            fix = "image_topic to the camera's topic"
            fix = f"image_transport:={_TRANSPORT_OF[kind]}" if kind in _TRANSPORT_OF else fix
            return f"it carries {kind}, not {self.message_type}; set {fix}"
        if self.reliable and qos.reliability == ReliabilityPolicy.BEST_EFFORT:
            return f"its publisher is best effort; set {self._override} to best_effort"
        durability = self._subscription.qos_profile.durability
        if durability == DurabilityPolicy.TRANSIENT_LOCAL != qos.durability:
            override = self._node.qos_override(self.name, "durability")
            return f"its publisher is volatile; set {override} to volatile"
        hint = dds_problem or "check that the camera is streaming"
        return f"{publishers[0].node_name} advertises it, but nothing arrives; {hint}"

    def _change_topic(self) -> list[Any]:
        """Takes image_topic itself if it has our type. Returns the new topic's publishers."""
        given = str(self._node.resolve_topic_name(given_image_topic(self._node, self._camera)))
        for name in {given, image_topic(self._node, self._transport, self._camera)} - {self.name}:
            publishers = self._node.get_publishers_info_by_topic(name)
            if publishers and publishers[0].topic_type == self.message_type:
                self._retire()
                self._node.destroy_subscription(self._subscription)
                self.name = name
                self._subscription = self._subscribe(reliable=False)
                return list(publishers)
        return []

    def _without_publisher(self) -> str:
        others = [
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if _TRANSPORT_OF.keys() & set(kinds)
            and not topic.endswith("/detections_image")
            and self._node.count_publishers(topic)
        ]
        base = without_transport(self.name)
        if base in others:
            kind = self._node.get_publishers_info_by_topic(base)[0].topic_type
            transport = _TRANSPORT_OF.get(kind, "raw")
            return f"only {transport} frames are published; set image_transport:={transport}"
        for transport in (name for name in TRANSPORTS if f"{base}/{name}" in others):
            return f"only {base}/{transport} is published; set image_transport:={transport}"
        if others:
            return f"nobody publishes it; set image_topic to one of {', '.join(others[:8])}"
        return "nobody publishes it; start the camera, and check image_topic and ROS_DOMAIN_ID"

    def _subscribe(self, reliable: bool) -> Subscription:
        def callback(data: bytes, info: dict[str, Any]) -> None:
            self._receive(subscription, data, info)

        qos = qos_profile(self._profile, reliable)
        subscription = self._node.subscription_for(
            _message_class(self.message_type),
            self.name,
            callback,
            qos,
            raw=True,
            callback_group=self._node.urgent_group,
        )
        return subscription

    def _receive(self, subscription: Subscription, data: bytes, info: dict[str, Any]) -> None:
        taken = [(data, info)]
        while newer := take(subscription):
            taken.append(newer)
        if subscription is self._retiring:
            self._last_from_retiring = taken[-1][0]
        elif self._retiring is not None:
            messages = [data for data, _ in taken]
            if self._last_from_retiring in messages:
                del taken[: messages.index(self._last_from_retiring) + 1]
            self._retire()
            self.publishers.restart()
            if not taken:
                return
        now, numbers = time.monotonic(), (i.get("publication_sequence_number") for _, i in taken)
        lost = sum(self.publishers.note(number, now) for number in numbers)
        queued = (time.time_ns() - taken[-1][1].get("received_timestamp", 0)) / 1e9
        arrival = now - (queued if 0 < queued < _MAX_QUEUED_S else 0)
        self._deliver([data for data, _ in taken], arrival, lost)

    def _retire(self) -> None:
        if self._retiring is not None:
            self._node.destroy_subscription(self._retiring)
        self._retiring, self._last_from_retiring = None, b""


def _message_class(message_type: str) -> Any:
    package, _, name = message_type.split("/")
    with suppress(ImportError, AttributeError):
        return getattr(import_module(f"{package}.msg"), name)
    fix = f"apt install ros-$ROS_DISTRO-{package.replace('_', '-')}"
    raise UserError(f"this image_transport needs the message {message_type}: {fix}")
