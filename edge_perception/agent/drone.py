"""The core of a drone's `mesh` process: offloading, the map, the search and rollouts."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from edge_perception import ipc
from edge_perception.agent.drone_cameras import DETECTOR_SILENT_AFTER_S, DroneCamera, member_status
from edge_perception.agent.inference_service import InferenceService
from edge_perception.agent.link_service import LinkService
from edge_perception.agent.map_service import MapService
from edge_perception.agent.member import MemberContext, MeshMember
from edge_perception.agent.metrics_service import serve_metrics
from edge_perception.agent.search_service import SearchService
from edge_perception.errors import BadFrameError, joined
from edge_perception.imaging.labels import aliased
from edge_perception.mapping.drone_search import DroneSearch
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.link_quality.recorder import BEACON_PERIOD_S
from edge_perception.mapping.locator import StampedDetections
from edge_perception.mapping.planning.local_positions import Located, located_peers, located_targets
from edge_perception.mapping.search import MissionSearch
from edge_perception.mapping.store import Mission
from edge_perception.mapping.terrain.altimeter import Altimeter
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.mesh import protocol
from edge_perception.mesh.boxes import encode_peer_boxes
from edge_perception.mesh.fragments import LinkSample
from edge_perception.metrics import readings
from edge_perception.offload.features import FeatureExtractor
from edge_perception.offload.ranking import ServerRanking
from edge_perception.offload.selector import TICK_S, OffloadClient
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mapping import LocationSettings, MapSettings, MountSettings
from edge_perception.parameters.mesh import MetricsSettings, SelectorSettings, ServerSettings
from edge_perception.parameters.search import AreaSettings, PlannerSettings
from edge_perception.parameters.terrain import TerrainSettings
from edge_perception.system.camera_health import health_of_cameras
from edge_perception.system.event_loop import every
from edge_perception.system.health import Health

LOCATE_PERIOD_S = 0.1
_STATUS_PERIOD_S, _CAMERA_STATE_PERIOD_S = 0.2, 0.5
_PEER_SILENT_AFTER_S = 10.0


class OffloadingSettings(NamedTuple):  # the parameters of offload_selector
    selector: SelectorSettings = SelectorSettings()
    server: ServerSettings = ServerSettings()
    metrics: MetricsSettings = MetricsSettings()


class MappingSettings(NamedTuple):  # those of peer_exchange
    mount: MountSettings = MountSettings()
    location: LocationSettings = LocationSettings()
    map: MapSettings = MapSettings()
    area: AreaSettings = AreaSettings()
    planner: PlannerSettings = PlannerSettings()
    terrain: TerrainSettings = TerrainSettings()
    cameras: Mapping[str, Mapping[str, Any]] = {"": {}}  # each one's own values, by its name


class MapOutputs(Protocol):
    def ros_time_ns(self) -> int:
        """The present on the clock that stamps frames and poses, which may be simulated."""

    def send_camera_state(self, camera: str, state: ipc.CameraState) -> None: ...

    def publish_targets(self, mission: Mission, targets: list[Target], now: float) -> None: ...

    def publish_peer_boxes(self, update: protocol.MapUpdate, rows: Any) -> None: ...

    def publish_plan(
        self, drone: DroneSearch, peers: Iterable[Located], targets: Iterable[Located]
    ) -> None: ...


class MeshAgent(MeshMember):
    """Offloads a drone's keyframes, puts its detections on the swarm's map, and may serve peers."""

    def __init__(
        self,
        context: MemberContext,
        offloading: OffloadingSettings,
        mapping: MappingSettings,
        send_to_onboard: Callable[[ipc.ToOnboard], None],
        outputs: MapOutputs,
    ) -> None:
        self._serves_peers = offloading.selector.serve == "peers"
        super().__init__(context, self._serves_peers)
        loop, own_id = self.loop, self.transport.id
        self._features: FeatureExtractor | None = None
        if offloading.selector.offload_payload == "features":
            self.check_signature(offloading.server.full_model)
            self._features = FeatureExtractor(offloading.server.full_model, self.log.say)
        self._shares_thumbnails = mapping.location.thumbnails and not self._features

        self.vehicle, common = Vehicle(), (mapping.location, mapping.mount)
        self.vehicle.altimeter = Altimeter.for_flight(mapping.terrain)
        self.cameras = {
            name: DroneCamera(name, own_values, common, self.vehicle, loop.time)
            for name, own_values in mapping.cameras.items()
        }
        first, *others = (each.locator.navigation for each in self.cameras.values())
        confirm_after_s = mapping.location.confirm_after_ms / 1e3
        self.map = MapService(self, mapping.map, outputs.publish_targets, confirm_after_s)
        self.map.synchronizer.on_boxes = outputs.publish_peer_boxes

        self.search = SearchService(self, self.map, (mapping.map, mapping.area), is_station=False)
        self.own_search = DroneSearch(
            self.search.search,
            first,
            mapping.planner,
            lambda: self.map.synchronizer.map.all(),
        )
        for navigation in others:
            self.own_search.add_camera(navigation)
        self.search.before_tick, self._outputs = self._plan, outputs
        self.link_quality = LinkService(self, self.map, is_station=False)

        features_of = self._features.hash if self._features else ""
        ranking = ServerRanking(offloading.selector, features_of, own_id)
        self.offload = OffloadClient(ranking, loop.time, self._send, send_to_onboard, own_id)
        self.offload.aliases = offloading.server.class_aliases
        self.inference: InferenceService | None = None
        if offloading.selector.serve != "nobody":
            self.inference = InferenceService(self, offloading.server, self._send, own_id)
            self.offload.add_server(own_id, self.transport.name, own=True)

        self._detector_metrics, self._detector_metrics_at = ipc.DetectorMetrics(), -math.inf
        self._metrics_url = serve_metrics(self, offloading.metrics, "mesh", self.metric_samples)
        if self.rollouts:
            self.rollouts.connect_detector(send_to_onboard)

        def send_camera_state() -> None:
            for name, camera in self.cameras.items():
                state = camera.locator.camera_state(outputs.ros_time_ns() / 1e9)
                outputs.send_camera_state(name, state)

        every(loop, TICK_S, self.offload.tick)
        every(loop, BEACON_PERIOD_S, self._record_link)
        every(loop, _STATUS_PERIOD_S, self._update_status)
        every(loop, _CAMERA_STATE_PERIOD_S, send_camera_state)

    def on_message(self, member: int, message: protocol.Message, link_sample: LinkSample) -> None:
        if isinstance(message, protocol.Hello) and message.serves:
            self.offload.add_server(member, message.name)
        elif isinstance(message, protocol.ServerOffer | protocol.InferenceReply):
            self.offload.on_message(member, message)
        elif isinstance(message, protocol.ServerProbe | protocol.InferenceRequest):
            if self.inference and (self._serves_peers or member == self.transport.id):
                self.inference.server.on_message(member, message, link_sample)
        elif isinstance(message, protocol.SearchMessage):
            self.search.on_message(message)
        elif isinstance(message, protocol.LinkMessage):
            self.link_quality.links.on_message(member, message, self.offload.round_trip_s(member))
        else:
            self.map.synchronizer.on_message(member, message)

    def on_keyframe(self, keyframe: ipc.Keyframe) -> None:
        """Offloads a keyframe. Call it from another thread, since features take long to make."""
        try:
            keyframe = self._features.to_features(keyframe) if self._features else keyframe
            self.loop.call_soon_threadsafe(self.offload.submit, keyframe)
        except BadFrameError as error:
            self.log.warn(f"a frame for the server was dropped: {error}", about="keyframe")

    def on_detector_metrics(self, metrics: ipc.DetectorMetrics) -> None:
        self._detector_metrics, self._detector_metrics_at = metrics, self.loop.time()

    def on_thumbnail(self, thumbnail: ipc.TrackThumbnail) -> None:
        try:
            if self._shares_thumbnails:
                self.map.synchronizer.recorder.add_thumbnail(thumbnail.track, thumbnail.jpeg)
        except protocol.BadMessageError as error:
            self.log.warn(f"a target's picture was dropped: {error}", about="thumbnail")

    def on_looks(self, looks: ipc.ModelLooks, camera: str = "") -> None:
        number = list(self.cameras).index(camera)
        self.own_search.add_looks(self.cameras[camera].trusted(looks), number)

    def on_battery(self, charge: float | None) -> None:
        self.own_search.charge = charge
        if self.inference and charge is not None:
            self.inference.server.charge = charge

    def locate(self, newest: StampedDetections | None, camera: str = "") -> None:
        """Puts a camera's detections on the map. Call it every LOCATE_PERIOD_S, even with none."""
        now, synchronizer = self.loop.time(), self.map.synchronizer
        if newest and camera == next(iter(self.cameras)):  # peers can't tell frames apart
            synchronizer.share_boxes(encode_peer_boxes(newest.detections))
        sightings = self.cameras[camera].locate(newest)
        # Aliases apply here, so that every member fuses the same records in the same way.
        aliases = self.offload.aliases
        named = [each._replace(label=aliased(each.label, aliases)) for each in sightings]
        synchronizer.recorder.add_sightings(named, now, list(self.cameras).index(camera))

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Applies those that can change while running, or raises UserError. For any thread."""
        ranking = self.offload.ranking
        self.own_search.settings = updated(self.own_search.settings, values)
        ranking.settings = updated(ranking.settings, values)
        for navigation in (each.locator.navigation for each in self.cameras.values()):
            navigation.settings = updated(navigation.settings, values)

    def health(self) -> Health:
        ranking = self.offload.ranking
        server = ranking.chosen.name if ranking.chosen else "none"
        values = {"server": server, "reason": ranking.reason, **self.offload.counts}
        offload = Health({**values, "metrics": self._metrics_url}, warning=self.offload.degraded)
        serving = self.inference.health() if self.inference else Health({})
        return Health.merged(super().health(), offload, serving)

    def map_health(self) -> Health:
        if mismatch := self._class_mismatch():
            self.log.warn(mismatch, about="classes of peers")
        return Health.merged(
            self.map.health(),
            self.vehicle.altimeter.health(),
            health_of_cameras(self.camera_health()),
            Health({}, warning=mismatch),
            self.search.health(),
            self.own_search.health(),
            self.link_quality.health(),
        )

    def camera_health(self) -> dict[str, Health]:
        by_number = enumerate(self.cameras.items())
        return {
            name: Health.merged(camera.health(), self.own_search.camera_health(number))
            for number, (name, camera) in by_number
        }

    def close(self) -> None:
        self.map.close()
        self.search.close()
        self.link_quality.close()
        self.vehicle.altimeter.close()
        if self.inference:
            self.inference.pool.close()
        super().close()

    def _send(self, member: int, message: protocol.Message, loss: float) -> None:
        if member == self.transport.id:  # between this drone and its own server
            self.loop.call_soon(self.on_message, member, message, LinkSample())
        else:
            self.transport.send(member, message, loss)

    def _plan(self, search: MissionSearch) -> None:
        own, now = self.own_search, self.loop.time()
        if own.search is not search:
            own.switch_to(search)
        own.update(*(each.get_calibration for each in self.cameras.values()))
        peers = located_peers(search.roster, self.map.synchronizer.peers.values(), now)
        self._outputs.publish_plan(own, peers, located_targets(self.map.targets, now))

    def _record_link(self) -> None:
        self.link_quality.links.tick_drone(self.own_search.position)

    def _class_mismatch(self) -> str:
        """Names a drone that has none of our classes, so that no targets merge with its own."""
        own = {name for each in self.cameras.values() for name in each.detector.classes}
        now = self.loop.time()
        for heard_at, peer in self.map.synchronizer.peers.values():
            is_comparable = own and peer.classes and now - heard_at < _PEER_SILENT_AFTER_S
            if is_comparable and own.isdisjoint(peer.classes):
                theirs = f"{peer.name}, which looks for {', '.join(peer.classes[:5])}"
                return f"no class is shared with {theirs}; see class_aliases"
        return ""

    def _update_status(self) -> None:
        """Renews what the swarm is told about this drone."""
        synchronizer, ranking = self.map.synchronizer, self.offload.ranking
        degraded = joined(self.offload.degraded, self.vehicle.warning)
        status = member_status(self.cameras.values(), degraded)
        if server := ranking.chosen:
            trip_ms, loss = round(server.link.round_trip * 1e3), round(server.link.loss, 2)
            status = replace(status, server=server.name, round_trip_ms=trip_ms, loss=loss)
        if status.server != synchronizer.status.server:
            self.log.say(f"keyframes go to {status.server or 'no server'}: {ranking.reason}")
        if self.offload.degraded:
            self.log.warn(self.offload.degraded, about="offloading")
        synchronizer.status = status

    def metric_samples(self) -> Iterator[readings.MetricSample]:
        # A detector that died while paused must not go on silencing the alert that it is silent.
        is_live = self.loop.time() - self._detector_metrics_at < DETECTOR_SILENT_AFTER_S
        for sample in readings.detector_samples(self._detector_metrics):
            yield sample if is_live or sample.name != "paused" else sample._replace(value=0)
        yield from readings.offload_samples(self.offload, self.loop.time())
        if self.inference:
            yield from readings.server_samples(self.inference.server)
