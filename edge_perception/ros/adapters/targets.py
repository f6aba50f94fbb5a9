"""Publishes the map on `targets`, and as markers for RViz on `target_markers`."""

from collections.abc import Sequence

from visualization_msgs.msg import MarkerArray

from edge_perception.mapping.distances import east_north_offsets
from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.fusion import Target, in_review_order
from edge_perception.mapping.store import Mission
from edge_perception.msg import TargetArray
from edge_perception.ros.adapters.markers import marker_array
from edge_perception.ros.adapters.target_array import TargetArrayWriter
from edge_perception.ros.runtime.base_node import BaseNode

_MARKER_FRAME = "targets"
_MAX_MARKED = 300  # the best; a marker takes rclpy a tenth of a millisecond


class TargetTopics:
    def __init__(self, node: BaseNode) -> None:
        self._node, self._writer = node, TargetArrayWriter()
        self._targets = node.publisher_for(TargetArray, "targets")
        self._markers = node.publisher_for(MarkerArray, "target_markers")

    def publish(self, mission: Mission, targets: Sequence[Target], now: float) -> None:
        self._targets.publish(self._writer.write(self._node.ros_time_ns(), mission, targets, now))
        if self._markers.get_subscription_count():
            self._markers.publish(_marker_array(targets))


def _marker_array(targets: Sequence[Target]) -> MarkerArray:
    """Draws them east, north and up of the first one's place, rounded to 0.001 degrees."""
    if not (best := [t for t in in_review_order(targets)[:_MAX_MARKED] if t.status != DISMISSED]):
        return marker_array(_MARKER_FRAME, [])
    origin = round(targets[0].latitude, 3), round(targets[0].longitude, 3)
    metres = east_north_offsets([(target.latitude, target.longitude) for target in best], origin)
    return marker_array(_MARKER_FRAME, zip(best, ((x, y, 0.0) for x, y in metres), strict=True))
