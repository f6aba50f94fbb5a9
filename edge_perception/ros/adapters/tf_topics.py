"""Listens to /tf and /tf_static, once for all of a drone's cameras."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from edge_perception.errors import BadFrameError, UserError
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.transforms import TransformTree
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all
from edge_perception.serialization.cdr import CdrReader


class TfTopics:
    """Fills one tree, and gives it to each camera. It subscribes only if one of them may use it."""

    def __init__(self, node: BaseNode, navigations: Iterable[Navigation]) -> None:
        self._is_static: dict[Any, bool] = {}  # by subscription
        mounts = [each.mount for each in navigations if each.mount.listens_to_tf]
        if not mounts:
            return
        try:
            from tf2_msgs.msg import TFMessage
        except ImportError:
            if any(mount.settings.needs_tf for mount in mounts):
                raise UserError("camera_tf needs the ROS package tf2_msgs; install it") from None
            return
        self._tree = _new_tree()
        for mount in mounts:
            mount.transforms = self._tree
        for topic in ("/tf_static", "/tf"):
            subscription = node.polled_subscription(TFMessage, topic, topic)
            subscription.raw = True
            self._is_static[subscription] = topic == "/tf_static"

    def read(self) -> None:
        for subscription, is_static in self._is_static.items():
            for data in take_all(subscription):
                with suppress(BadFrameError):
                    self._add(CdrReader(data), is_static)

    def _add(self, reader: CdrReader, is_static: bool) -> None:
        for _ in range(reader.uint32()):
            header, child = reader.header(), reader.string()
            stamp = None if is_static else header.stamp_ns / 1e9
            self._tree.add(header.frame_id, child, stamp, *reader.doubles(7))


def _new_tree() -> TransformTree:
    try:
        from edge_perception.ros.adapters.tf2_tree import Tf2Tree
    except ImportError:
        return TransformTree()
    return Tf2Tree()
