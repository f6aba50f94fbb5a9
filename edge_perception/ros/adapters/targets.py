"""Publishes the map on `targets`, and as markers for RViz on `target_markers`."""

from collections.abc import Sequence

from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from edge_perception.mapping.distances import east_north_offsets
from edge_perception.mapping.entries import CONFIRMED, DISMISSED
from edge_perception.mapping.fusion import Target, in_review_order
from edge_perception.mapping.store import Mission
from edge_perception.msg import TargetArray
from edge_perception.ros.adapters.target_array import TargetArrayWriter
from edge_perception.ros.runtime.base_node import BaseNode

_MARKER_FRAME = "targets"
_MAX_MARKED = 300  # the best; a marker takes rclpy a tenth of a millisecond
_PERSON_M = 0.5, 1.8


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
    markers = [Marker(header=Header(frame_id=_MARKER_FRAME), action=Marker.DELETEALL)]
    if not (best := [t for t in in_review_order(targets)[:_MAX_MARKED] if t.status != DISMISSED]):
        return MarkerArray(markers=markers)
    origin = round(targets[0].latitude, 3), round(targets[0].longitude, 3)
    metres = east_north_offsets([(target.latitude, target.longitude) for target in best], origin)
    for number, (target, (east, north)) in enumerate(zip(best, metres, strict=True)):
        shapes = {  # the type, width, height and height of the middle, and opacity
            "people": (Marker.CYLINDER, *_PERSON_M, _PERSON_M[1] / 2, 1.0),
            "uncertainty": (Marker.CYLINDER, 2 * target.uncertainty_m, 0.02, 0.0, 0.2),
            "names": (Marker.TEXT_VIEW_FACING, 0.0, 0.6, 2.4, 1.0),
        }
        red, green = (0.1, 0.7) if target.status == CONFIRMED else (1.0, 0.4)
        for name, (kind, width, height, z, opacity) in shapes.items():
            marker = Marker(header=markers[0].header, ns=name, id=number, type=kind)
            marker.color = ColorRGBA(r=red, g=green, b=0.1, a=opacity)
            marker.text = f"{target.label} {target.id}" if name == "names" else ""
            marker.scale.x = marker.scale.y = width
            position, marker.scale.z = marker.pose.position, height
            position.x, position.y, position.z = float(east), float(north), z
            markers.append(marker)
    return MarkerArray(markers=markers)
