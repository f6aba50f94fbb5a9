"""Reads a group of topics in batches, and tells when each message arrived."""

import time
from collections.abc import Callable
from typing import Any

from edge_perception.errors import BadFrameError
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take

Handler = Callable[[Any, float], None]  # takes a message, and its arrival on the node's clock
_MAX_WAIT_S = 1.0  # a longer one means that the clock was set meanwhile


class PolledTopics:
    def __init__(self, node: BaseNode) -> None:
        self._node, self._handlers = node, dict[Any, Handler]()

    def add(
        self, kind: Any, topic: str, handle: Handler, profile: str = "navigation", raw: bool = False
    ) -> str:
        """Subscribes, and returns the topic's full name. With `raw`, messages come as bytes."""
        subscription = self._node.polled_subscription(kind, topic, profile)
        subscription.raw, self._handlers[subscription] = raw, handle
        return str(subscription.topic_name)

    def read(self, now: float) -> None:
        wall_s = time.time()
        for subscription, handle in self._handlers.items():
            for _ in range(subscription.qos_profile.depth):
                if not (taken := take(subscription)):
                    break
                # Some DDS implementations give no time of receipt.
                waited = wall_s - taken[1].get("received_timestamp", 0) / 1e9
                try:
                    handle(taken[0], now - waited if abs(waited) < _MAX_WAIT_S else now)
                except BadFrameError as error:
                    self._node.warn(f"a message on {subscription.topic_name} was dropped: {error}")
