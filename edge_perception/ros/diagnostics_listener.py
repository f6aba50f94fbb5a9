"""Listens to /diagnostics for a while, as `doctor --live` does."""

import os
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from edge_perception.ros.runtime.context import ros_context
from edge_perception.system.dds import DdsPlan
from edge_perception.system.health import Health

_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)  # it suits any publisher
_SPIN_S = 0.2


def listen_to_diagnostics(
    on_status: Callable[[str, Health], None], is_done: Callable[[], bool], seconds: float
) -> None:
    """Calls `on_status` with each status's name and content, until `is_done` or the time is up."""

    def on_array(array: DiagnosticArray) -> None:
        for status in array.status:
            values = {pair.key: pair.value for pair in status.values}
            error = status.message if status.level >= DiagnosticStatus.ERROR else ""
            warning = status.message if status.level == DiagnosticStatus.WARN else ""
            on_status(status.name, Health(values, error, warning))

    with ros_context([], DdsPlan(None, "", "")):
        node, executor = Node(f"_doctor_{os.getpid()}"), SingleThreadedExecutor()
        node.create_subscription(DiagnosticArray, "/diagnostics", on_array, _QOS)
        executor.add_node(node)
        give_up = time.monotonic() + seconds
        while not is_done() and time.monotonic() < give_up:
            executor.spin_once(_SPIN_S)
        node.destroy_node()
