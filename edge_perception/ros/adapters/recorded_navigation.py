"""Publishes a bag's pose, fix and the like along with its frames."""

import math
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from edge_perception.errors import UserError
from edge_perception.recordings.bags import Bag
from edge_perception.recordings.navigation_topics import (
    INPUTS,
    TF_TOPICS,
    TF_TYPE,
    navigation_topics,
)
from edge_perception.ros.runtime.base_node import BaseNode

_LEAD_S = 0.15  # so that a pose from after a frame is there when its detections are placed


class RecordedNavigation:
    """Gives each topic the name that a drone subscribes to, whatever the bag calls it."""

    def __init__(self, node: BaseNode, bag: Bag) -> None:
        self._bag, self._publishers = bag, dict[str, Any]()  # by the bag's topic
        names = {name: node.resolve_topic_name(name) for name in INPUTS}
        try:
            topics = navigation_topics(bag, {n: t for n, t in names.items() if t in bag.types})
        except UserError as error:
            node.warn(f"no positions: {error}")
            topics = {}
        else:
            if missing := [name for name in ("pose", "fix") if name not in topics]:
                node.warn(f"no positions: {bag.name} has no {' and no '.join(missing)}")
        for name, topic in topics.items():
            self._publishers[topic] = node.publisher_for(_class_of(INPUTS[name][0]), name, "play")
            node.say(f"playing {topic} on {names[name]}")
        self._pose = self._publishers.get(topics.get("pose", ""))
        for topic in bag.types.keys() & TF_TOPICS:
            with suppress(ImportError):  # then the drone can't read it either
                self._publishers[topic] = node.publisher_for(_class_of(TF_TYPE), topic)
        self._messages: Iterator[tuple[str, int, bytes]] = iter(())
        self._next: tuple[str, int, bytes] | None = None
        self._frame_time_s = math.inf

    @property
    def lacks_listener(self) -> bool:
        return self._pose is not None and not self._pose.get_subscription_count()

    def publish_until(self, frame_time_s: float) -> None:
        """Call it before each frame. An earlier frame than the last starts the bag again."""
        if frame_time_s < self._frame_time_s - _LEAD_S:
            self._messages = self._bag.messages(self._publishers)
            self._next = next(self._messages, None)
        self._frame_time_s = frame_time_s
        while self._next and self._next[1] / 1e9 <= frame_time_s + _LEAD_S:
            topic, _, data = self._next
            self._publishers[topic].publish(data)
            self._next = next(self._messages, None)


def _class_of(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)
