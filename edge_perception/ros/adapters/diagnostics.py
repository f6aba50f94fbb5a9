"""Publishes nodes' health on /diagnostics."""

import socket
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from edge_perception.imaging.frame import Header
from edge_perception.ros.adapters.headers import header_message
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.system.health import Health

DIAGNOSTICS_PERIOD_S = 1.0


class DiagnosticsPublisher:
    def __init__(self, node: BaseNode) -> None:
        self._node, self._host = node, socket.gethostname()
        self._publisher = node.publisher_for(DiagnosticArray, "/diagnostics")

    def publish(
        self,
        healths: Mapping[BaseNode, Health],
        cameras: Mapping[BaseNode, Mapping[str, Health]] = {},
    ) -> None:
        """Gives each node a status, and another for each of its `cameras` that has a name."""
        named = {node.get_fully_qualified_name(): health for node, health in healths.items()}
        for node, by_camera in cameras.items():
            name = node.get_fully_qualified_name()
            named |= {f"{name}: {camera}": each for camera, each in by_camera.items() if camera}
        statuses = [self._status(name, health) for name, health in named.items()]
        header = header_message(Header(self._node.ros_time_ns()))
        self._publisher.publish(DiagnosticArray(header=header, status=statuses))

    def _status(self, name: str, health: Health) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if health.warning else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if health.error else level,
            name=name,
            message=health.error or health.warning or "ok",
            hardware_id=self._host,
            values=[KeyValue(key=key, value=str(value)) for key, value in health.values.items()],
        )
