"""Publishes the coverage and the planner's advice, and offers services for reviewing targets."""

import array
import math
from collections.abc import Iterable

from geometry_msgs.msg import Point, PoseStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from edge_perception.agent.search_service import SearchService
from edge_perception.mapping.coverage.blocks import CELL_M
from edge_perception.mapping.coverage.raster import draw_coverage
from edge_perception.mapping.drone_search import DroneSearch
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.local_positions import Located
from edge_perception.mapping.search import MissionSearch
from edge_perception.msg import LocalPosition, LocalPositionArray, SearchStatus
from edge_perception.ros.adapters.headers import time_message
from edge_perception.ros.adapters.markers import marker_array
from edge_perception.ros.adapters.review_services import offer_review_services
from edge_perception.ros.runtime.base_node import BaseNode

_STATION_FRAME = "coverage"


class SearchTopics:
    """What a station and a drone both offer."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._coverage = node.publisher_for(OccupancyGrid, "coverage")
        self._origin = node.publisher_for(NavSatFix, "coverage_origin", "coverage")

    def connect(self, service: SearchService) -> None:
        service.publish = self._publish_coverage
        offer_review_services(self._node, service)

    def _frame(self, search: MissionSearch) -> tuple[str, Plane, float] | None:
        """The name of the frame to publish in, its plane, and the ground's height in it."""
        return _STATION_FRAME, search.plane, 0.0

    def _header(self, frame_id: str) -> Header:
        return Header(stamp=time_message(self._node.ros_time_ns()), frame_id=frame_id)

    def _publish_coverage(self, search: MissionSearch) -> bool:
        if not (frame := self._frame(search)):
            return False
        frame_id, plane, ground_z = frame
        raster = draw_coverage(search.grid, plane)
        grid = OccupancyGrid(header=self._header(frame_id))
        grid.info.resolution, grid.info.map_load_time = CELL_M, grid.header.stamp
        grid.info.height, grid.info.width = raster.percent.shape
        grid.info.origin.position = Point(x=raster.west, y=raster.south, z=ground_z)
        grid.data = array.array("b", raster.percent.tobytes())
        if raster.percent.size:
            latitude, longitude = map(float, plane.to_degrees(0, 0))
            origin = NavSatFix(header=grid.header, latitude=latitude, longitude=longitude)
            origin.altitude, origin.status.status = math.nan, 0
            self._origin.publish(origin)
        self._coverage.publish(grid)
        return True


class DroneSearchTopics(SearchTopics):
    """Publishes everything in the frame of the drone's `pose`."""

    def __init__(self, node: BaseNode) -> None:
        super().__init__(node)
        self._goal = node.publisher_for(PoseStamped, "search_goal")
        self._status = node.publisher_for(SearchStatus, "search_status", "search_goal")
        self._peers = node.publisher_for(LocalPositionArray, "peer_positions", "search_goal")
        self._targets = node.publisher_for(LocalPositionArray, "local_targets", "search_goal")
        self._markers = node.publisher_for(MarkerArray, "local_markers", "target_markers")
        self._drone: DroneSearch | None = None

    def publish_plan(
        self, drone: DroneSearch, peers: Iterable[Located], targets: Iterable[Located]
    ) -> None:
        self._drone, plan, frame = drone, drone.planner.plan, drone.frame
        header = self._header(frame.name if frame else "")
        status = SearchStatus(header=header, state=plan.state, reason=plan.reason)
        status.target_id = plan.target_id
        status.latitude = status.longitude = status.height_m = math.nan
        if progress := drone.search.progress:
            status.searched_share, status.detection_chance = progress.shares()
        if frame and (goal := plan.goal):
            (status.latitude, status.longitude), status.height_m = goal.place, goal.height
            pose = PoseStamped(header=header)
            pose.pose.position = _point(frame.position_of(goal.place, goal.height))
            turn = pose.pose.orientation
            turn.z, turn.w = math.sin(goal.heading / 2), math.cos(goal.heading / 2)
            self._goal.publish(pose)
        self._status.publish(status)
        if frame and self._markers.get_subscription_count():
            targets = list(targets)
            placed = ((each, frame.position_of(each.place, each.height)) for each in targets)
            self._markers.publish(marker_array(frame.name, placed))
        for publisher, located in ((self._peers, peers), (self._targets, targets)):
            if frame and publisher.get_subscription_count():
                positions = [
                    LocalPosition(
                        id=each.id,
                        label=each.label,
                        status=each.status,
                        position=_point(frame.position_of(each.place, each.height)),
                        uncertainty_m=each.uncertainty_m,
                        age_s=each.age_s,
                    )
                    for each in located
                ]
                publisher.publish(LocalPositionArray(header=header, positions=positions))

    def _frame(self, search: MissionSearch) -> tuple[str, Plane, float] | None:
        frame = self._drone.frame if self._drone else None
        return (frame.name, frame.plane, frame.ground_z) if frame else None


def _point(position: tuple[float, float, float]) -> Point:
    return Point(x=position[0], y=position[1], z=position[2])
