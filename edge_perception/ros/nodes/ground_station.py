"""The node of a station: declares StationAgent's parameters, and publishes its map."""

from collections.abc import Sequence

from edge_perception.agent.station import StationAgentSettings
from edge_perception.ros.adapters.search_topics import SearchTopics
from edge_perception.ros.adapters.targets import TargetTopics
from edge_perception.ros.runtime.base_node import BaseNode


class GroundStationNode(BaseNode):
    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__("ground_station", arguments)
        self.settings = self.declare_groups(StationAgentSettings())
        self.targets = TargetTopics(self)
        self.search = SearchTopics(self)
