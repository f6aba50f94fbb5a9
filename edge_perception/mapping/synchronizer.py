"""One member's part in the swarm's map: it records, fuses, decides, and talks to its peers."""

import math
import random
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from edge_perception.mapping import gossip
from edge_perception.mapping.candidates import MAX_RECORDS, CandidateMap
from edge_perception.mapping.entries import Key
from edge_perception.mapping.fusion import Target, in_review_order
from edge_perception.mapping.missions import MissionSelector, mission_of
from edge_perception.mapping.picture_exchange import PictureExchange
from edge_perception.mapping.recorder import SightingRecorder
from edge_perception.mapping.store import EVIDENCE, Mission, MissionStore
from edge_perception.mapping.writer import EntryWriter
from edge_perception.mesh import protocol
from edge_perception.mesh.protocol import MapUpdate, MemberStatus, Message

TICK_S = 0.25
_PEER_TIMEOUT_S, _NEAR_S, _SILENT_S, _NEWCOMER_S = 600.0, 2.5, 5.0, 3.0
_SKIP_STATUS_S, _SKIP_UPDATE_S = 0.8, 0.4  # a drone needs only every other one


class MapSynchronizer:
    """Call `tick` every TICK_S. Not thread-safe.

    `broadcast` takes a message, and the packet loss that it should survive.
    """

    def __init__(
        self,
        member: int,
        name: str,
        store: MissionStore,
        clock: Callable[[], float],
        broadcast: gossip.Broadcast,
        confirm_after_s: float = 0.0,
        is_station: bool = False,
        max_records: int = MAX_RECORDS,
    ) -> None:
        self.member, self.name = member, name
        self.status = MemberStatus("")  # how this member is doing
        self.peers: dict[int, tuple[float, MemberStatus]] = {}
        self.on_boxes: Callable[[MapUpdate, Any], None] = lambda *_: None
        self.wants_boxes: Callable[[], bool] = lambda: True
        # Gives the store of a mission that this member switches to. By default they stay in memory.
        self.open_mission: Callable[[Mission], MissionStore] = self._kept_store
        self._clock, self._broadcast = clock, broadcast
        self._is_station, self._max_records = is_station, max_records
        self._writer = EntryWriter(member, name, store)
        self.recorder = SightingRecorder(self._writer, confirm_after_s, clock())
        is_blank = store.mission == Mission() and not store.streams
        self.missions = MissionSelector(store.mission, is_blank, is_station, clock())
        self._kept: dict[str, MissionStore] = {}
        self._random = random.Random(member)
        self._boxes: tuple[float, list[Any]] | None = None
        self._ticks, self._newcomer_at = 0, -math.inf
        self._use(store)

    def candidates(self) -> list[Target]:
        """Returns all that there is to review: confirmed, then by rank, then dismissed."""
        return in_review_order(self.map.all())

    def find(self, id_: str) -> Target:
        return self.map.find(id_)

    def decide(self, target: Target, status: str, by: str = "") -> Key:
        return self.map.decide(target, status, self._clock(), by)

    def start_mission(self, name: str) -> None:
        self.missions.order_new(name, self._random.getrandbits(32), self._clock())
        self._follow_mission()

    def resume_mission(self, mission: Mission) -> None:
        self.missions.order(mission, self._clock())
        self._follow_mission()

    def share_boxes(self, boxes: list[Any]) -> None:
        """Adds what the camera has in view to the next broadcast."""
        self._boxes = self._clock(), boxes

    def count_synced_peers(self) -> int:
        """Counts the peers that have this mission, and all of this member's own changes."""
        count, order = 0, self.missions.announce(self.status, self._clock()).order
        for member, counts in self._peer_counts.items():
            status = self.peers[member][1]
            streams = [s for s in self._writer.streams if status.held_mission or s < EVIDENCE]
            has_order = status.order == order or not status.held_mission
            count += has_order and all(counts.get(s, 0) >= self.store.changes(s) for s in streams)
        return count

    def is_behind(self) -> bool:
        """Whether it lacks any of what its peers had when it first heard of each stream."""
        return any(self.store.changes(s) < count for s, count in self._first_counts.items())

    def count_made_room(self) -> int:
        """Counts the candidates that a full map has dropped, here or on the peer with the most."""
        on_peers = (self.peers[member][1].made_room for member in self._peer_counts)
        return max([self.store.made_room, *on_peers])

    def stranded_peers(self) -> list[str]:
        """Names the released members in reach that are on a higher mission, and so stay on it."""
        now = self._clock()
        return [s.name for at, s in self.peers.values() if now - at < _SILENT_S and self._strays(s)]

    def tick(self) -> None:
        now = self._clock()
        self.recorder.write(now)
        self.map.make_room()
        seen_at, boxes = self._boxes or (now, None)
        self._gossip.send_changes(boxes, now - seen_at, now)
        self._boxes = None
        near = {s.name: member for member, (at, s) in self.peers.items() if now - at < _NEAR_S}
        self._pictures.tick(near, now)
        self._ticks += 1
        if self._ticks % 2:
            self._send_status(now)
        else:
            for member in [m for m, (at, _) in self.peers.items() if now - at > _PEER_TIMEOUT_S]:
                del self.peers[member]
                self._peer_counts.pop(member, None)
                self.missions.forget(member)

    def is_redundant(self, member: int, message: Message) -> bool:
        """Whether a message can be ignored, since it is for another or the next will repeat it."""
        now = self._clock()
        if isinstance(message, protocol.MapUpdateRequest | protocol.ThumbnailRequest):
            return message.member != self.member
        if self._is_station or not (peer := self.peers.get(member)):
            return False
        if type(message) is MemberStatus:
            is_alike = (message.mission, message.order) == (peer[1].mission, peer[1].order)
            return is_alike and now - peer[0] < _SKIP_STATUS_S
        if type(message) is MapUpdate and message.mission == self.store.mission.id:
            is_soon = self._gossip.overlaps_recent(member, message, now - _SKIP_UPDATE_S)
            return is_soon and not self.wants_boxes()
        return False

    def on_message(self, member: int, message: Message) -> None:
        """Handles a peer's map message, and ignores other kinds. May raise BadMessageError."""
        now = self._clock()
        if isinstance(message, MemberStatus):
            self._on_status(member, message, now)
        elif getattr(message, "mission", None) != self.store.mission.id:
            if member in self.peers and self._strays(self.peers[member][1]):
                self._on_stranded_message(member, message, now)
        elif isinstance(message, MapUpdate):
            rows, boxes = gossip.unpack_update(message)
            self._gossip.on_update(member, message, rows, now)
            if boxes is not None and member == message.origin:
                self.on_boxes(message, boxes)
        elif isinstance(message, protocol.MapUpdateRequest):
            self._gossip.on_request(message, now)
        elif isinstance(message, protocol.Thumbnail):
            self._pictures.on_picture((message.origin, message.number), message.payload)
        elif isinstance(message, protocol.ThumbnailRequest):
            self._pictures.on_request(message, now)

    def _use(self, store: MissionStore) -> None:
        self.store = store
        self.map = CandidateMap(self._writer, self._max_records)
        self._gossip = gossip.EntryGossip(self.member, self.name, self._writer, self._broadcast)
        self._pictures = PictureExchange(
            self.member, self._writer, self._broadcast, self._is_station
        )
        self._peer_counts: dict[int, dict[int, int]] = {}  # of the peers that are on this mission
        self._first_counts: dict[int, int] = {}

    def _kept_store(self, mission: Mission) -> MissionStore:
        self._kept[self.store.mission.id] = self.store
        return self._kept.pop(mission.id, None) or MissionStore(mission)

    def _follow_mission(self) -> None:
        """Switches, and takes along what this member found before the news reached it."""
        old, origins, began_at = self.store, self._writer.origins, self.missions.began_at
        if self.missions.mission.id == old.mission.id:
            return
        self.recorder.write(self._clock(), is_last=True)
        self.recorder.reset()
        self._writer.switch_to(self.open_mission(self.missions.mission))
        self._use(self._writer.store)
        for key, (_, seen_at) in old.records.items():
            if key[0] in origins and seen_at >= began_at:
                self._writer.copy_record(old, key)

    def _send_status(self, now: float) -> None:
        status, store = self.missions.announce(self.status, now), self.store
        counts = self._gossip.counts(now - self._newcomer_at < _NEWCOMER_S, now)
        status = replace(
            status,
            name=self.name,
            mission_name=store.mission.name,
            payload=counts if status.mission == store.mission.id else b"",
            incomplete=gossip.incomplete_origins(store),
            made_room=store.made_room,
        )
        self._broadcast(status, gossip.loss_for(counts))

    def _on_status(self, member: int, status: MemberStatus, now: float) -> None:
        mission, counts = mission_of(status), gossip.unpack_counts(status)
        heard_at, previous = self.peers.get(member, (-math.inf, None))
        self.peers[member] = now, status
        if now - heard_at > _SILENT_S or (previous and previous.mission != status.mission):
            self._newcomer_at = now
        self.missions.on_status(member, status, previous, now)
        self._follow_mission()
        if mission.id == status.mission == self.store.mission.id:
            self._peer_counts.setdefault(member, {}).update(counts)
            if not counts.keys() <= self._first_counts.keys():
                self._first_counts = counts | self._first_counts
            self._gossip.on_counts(member, counts, status.incomplete, now)
            return
        self._peer_counts.pop(member, None)
        if self._strays(status):
            self._gossip.request_stranded(member, mission.id, counts.get(member, 0), now)

    def _strays(self, status: MemberStatus) -> bool:
        is_stuck = not status.held_mission and status.mission > self.store.mission.id
        return is_stuck and not self.missions.is_private

    def _on_stranded_message(self, member: int, message: Message, now: float) -> None:
        if type(message) is MapUpdate and message.origin == member:
            self._gossip.on_stranded_update(member, message, gossip.unpack_update(message)[0], now)
        elif isinstance(message, protocol.Thumbnail) and message.origin == member:
            key = gossip.stranded_origin(member, message.mission), message.number
            self.store.add_picture(key, message.payload)
