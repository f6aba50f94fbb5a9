"""Finds the topics of a bag that say where its camera was."""

import os
import re
from collections.abc import Mapping

from edge_perception.errors import UserError
from edge_perception.recordings.bags import Bag

# By the name that a drone subscribes to: the type, and the names that the topic usually has.
INPUTS = {
    "pose": ("geometry_msgs/msg/PoseStamped", "/(local_position/pose|pose|pose/filtered)$"),
    "fix": ("sensor_msgs/msg/NavSatFix", "/(global_position/global|fix|navsat)$"),
    "range": ("sensor_msgs/msg/Range", "/(range|rangefinder|rangefinder_pub)$"),
    "gimbal_orientation": ("geometry_msgs/msg/QuaternionStamped", "gimbal"),
}
TF_TYPE, TF_TOPICS = "tf2_msgs/msg/TFMessage", ("/tf_static", "/tf")
_REQUIRED = "pose", "fix"
_OF_SOMETHING_ELSE = re.compile("setpoint|goal|target|vision_pose|/raw/|gpsstatus|home")


def navigation_topics(bag: Bag, wanted: Mapping[str, str]) -> dict[str, str]:
    """Returns the bag's topic for each input that it has.

    Raises UserError if one that is `wanted` is missing, or if the pose or the fix is ambiguous.
    """
    chosen = {}
    for name, (kind, usual) in INPUTS.items():
        topics = sorted(topic for topic, its_kind in bag.types.items() if its_kind == kind)
        if given := wanted.get(name):
            if (topic := "/" + given.strip("/")) not in topics:
                others = ", ".join(topics) or "none"
                raise UserError(f"the bag {bag.name} has no {kind} on {topic}. It has: {others}")
            chosen[name] = topic
            continue
        likely = [topic for topic in topics if not _OF_SOMETHING_ELSE.search(topic)]
        named = [topic for topic in likely if re.search(usual, topic)]
        # A range or an orientation of another name may as well be a sonar's or an IMU's.
        topics = _nearest((named or likely) if name in _REQUIRED else named, bag.topic)
        if len(topics) == 1:
            chosen[name] = topics[0]
        elif topics and name in _REQUIRED:
            raise UserError(
                f"the bag {bag.name} has several topics for the {name}; choose one with "
                f"--{name}-topic (in a launch file, {name}_topic): {', '.join(topics)}"
            )
    return chosen


def _nearest(topics: list[str], image_topic: str) -> list[str]:
    """Those in the namespace that is nearest to the camera's, for a bag of several drones."""
    shared = [len(os.path.commonpath([topic, image_topic])) for topic in topics]
    return [topic for topic, length in zip(topics, shared, strict=True) if length == max(shared)]
