"""The core of the `ground-station` process: serves the full model, the map and the console."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edge_perception.agent.inference_service import InferenceService
from edge_perception.agent.link_service import LinkService
from edge_perception.agent.map_service import MapService, PublishTargets
from edge_perception.agent.member import MemberContext, MeshMember
from edge_perception.agent.metrics_service import serve_metrics
from edge_perception.agent.opinion_service import OpinionService
from edge_perception.agent.search_service import SearchService
from edge_perception.agent.station_host import StationHost
from edge_perception.agent.track_service import TrackService
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.members import MAX_MEMBERS
from edge_perception.mesh.protocol import (
    InferenceRequest,
    LinkMessage,
    MemberStatus,
    Message,
    SearchMessage,
    ServerProbe,
)
from edge_perception.metrics import readings
from edge_perception.offload.hard_examples import HardExampleCollector
from edge_perception.offload.ray_tier import join_clusters
from edge_perception.parameters.console import PageSettings
from edge_perception.parameters.mapping import MapSettings
from edge_perception.parameters.mesh import MetricsSettings, ServerSettings, StationSettings
from edge_perception.parameters.search import AreaSettings
from edge_perception.system import terminal
from edge_perception.system.addresses import listening_address
from edge_perception.system.health import Health


class StationAgentSettings(NamedTuple):
    station: StationSettings = StationSettings()
    server: ServerSettings = ServerSettings()
    metrics: MetricsSettings = MetricsSettings()
    map: MapSettings = MapSettings()
    page: PageSettings = PageSettings()
    area: AreaSettings = AreaSettings()


class StationAgent(MeshMember):
    def __init__(
        self, context: MemberContext, settings: StationAgentSettings, publish: PublishTargets
    ) -> None:
        station = settings.station
        self.console = None
        if page_address := listening_address("page_address", settings.page.page_address):
            from edge_perception.console.server import ConsoleServer  # drones needn't load aiohttp

            self.console = ConsoleServer(page_address, settings.page)
        tiers = join_clusters(station, settings.server)
        super().__init__(context, serves=True, host_suffix="-station")
        self._drones: dict[str, tuple[float, MemberStatus]] = {}  # kept when they fall silent
        self.map = MapService(self, settings.map, publish, is_station=True)
        self.search = SearchService(self, self.map, (settings.map, settings.area), is_station=True)
        self.opinions = OpinionService(self, self.map.synchronizer, station.second_opinion)
        self.tracks = TrackService(self, self.map)
        self.link_quality = LinkService(self, self.map, is_station=True)
        self.inference = InferenceService(self, settings.server, self.transport.send, None, tiers)
        if station.harvest_folder:
            folder, quota = Path(station.harvest_folder).expanduser(), station.harvest_quota_mb
            collector = HardExampleCollector(folder, round(quota * 1e6), self.loop.time)
            self.inference.server.hard_examples = collector
        self._metrics_url = serve_metrics(self, settings.metrics, "station", self._metric_samples)
        if self.console:
            services = self.search, self.tracks, self.link_quality
            self.console.start(StationHost(*services, self._drones.values(), self._health_of_parts))
            self.log.say(f"the map is at {self.console.url}")
            terminal.say(self.console.instructions())  # the log would reach /rosout

    def on_message(self, member: int, message: Message, link_sample: LinkSample) -> None:
        if isinstance(message, ServerProbe | InferenceRequest):
            self.inference.server.on_message(member, message, link_sample)
        elif isinstance(message, SearchMessage):
            self.search.on_message(message)
        elif isinstance(message, LinkMessage):
            self.link_quality.links.on_message(member, message)
        else:
            self.map.synchronizer.on_message(member, message)
        if isinstance(message, MemberStatus) and message.drone:
            has_room = len(self._drones) < MAX_MEMBERS
            if has_room or message.name in self._drones:
                self._drones[message.name] = self.loop.time(), message
                self.tracks.on_status(message)

    def health(self) -> Health:
        page = self.console.url if self.console else "none"
        urls = Health({"page": page, "metrics": self._metrics_url})
        return Health.merged(*self._health_of_parts(), urls)

    def close(self) -> None:
        if self.console:
            self.console.close()
        self.tracks.close()
        self.map.close()
        self.search.close()
        self.link_quality.close()
        self.opinions.close()
        self.inference.close()
        super().close()

    def _health_of_parts(self) -> list[Health]:
        services = self.inference, self.map, self.search, self.tracks, self.opinions
        return [super().health(), *(each.health() for each in (*services, self.link_quality))]

    def _metric_samples(self) -> Iterator[readings.MetricSample]:
        yield from readings.server_samples(self.inference.server)
        yield from readings.ray_samples(self.inference.tiers, self.inference.server)
        yield from readings.drone_samples(self._drones.values(), self.loop.time())
        yield from readings.place_samples(self.link_quality.latencies)
