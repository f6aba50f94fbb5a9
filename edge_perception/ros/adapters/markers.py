"""Draws targets for RViz."""

from collections.abc import Iterable

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from edge_perception.mapping.entries import CONFIRMED
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.planning.local_positions import Located

Position = tuple[float, float, float]
_PERSON_M = 0.5, 1.8


def marker_array(
    frame_id: str, targets: Iterable[tuple[Target | Located, Position]]
) -> MarkerArray:
    """Replaces the earlier markers with a figure, a disc of uncertainty and a name for each."""
    markers = [Marker(header=Header(frame_id=frame_id), action=Marker.DELETEALL)]
    for number, (target, (x, y, ground_z)) in enumerate(targets):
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
            marker.scale.x = marker.scale.y = float(width)
            marker.scale.z = height
            marker.pose.position = Point(x=float(x), y=float(y), z=float(ground_z + z))
            markers.append(marker)
    return MarkerArray(markers=markers)
