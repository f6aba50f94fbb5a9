"""What members tell each other for planning: the search area, and what each drone is doing."""

import math
import random
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.mapping.gossip import Broadcast
from edge_perception.mapping.planning.area import AreaOrder
from edge_perception.mesh import protocol
from edge_perception.mesh.members import MAX_MEMBERS
from edge_perception.mesh.protocol import Amount, BadMessageError, Count

LOST_AFTER_S = 12.0
_STATE_PERIOD_S, _MIN_STATE_PERIOD_S = 2.0, 0.9
_AREA_BYTES_PER_S, _AREA_LOSS, _MAX_AREA_BYTES = 300, 0.2, 1 << 15
_WAIT_PER_PEER_S = 0.2

_Latitude = Annotated[float, Meta(ge=-90, le=90)]
_Longitude = Annotated[float, Meta(ge=-180, le=180)]


class PeerState(Struct, frozen=True, array_like=True):
    """The payload of SearchState. A later release may add fields at the end."""

    name: str
    area_version: tuple[Count, Count] = (0, 0)
    place: tuple[_Latitude, _Longitude] | None = None
    height: Annotated[float, Meta(ge=-1e6, le=1e6)] = 0.0  # above the ground
    state: str = ""  # as in SearchStatus; empty for a member that isn't a drone
    searches: bool = False  # it takes a share of the area
    can_look: bool = False  # it has time for a closer look that no operator has asked for
    leg: tuple[_Latitude, _Longitude, _Latitude, _Longitude, Amount] | None = None
    look: tuple[_Latitude, _Longitude] | None = None
    distance: Amount = 0.0  # from its claim; the nearer drone keeps a claim


_STATE, _ORDER = msgspec.msgpack.Decoder(PeerState), msgspec.msgpack.Decoder(AreaOrder)


class Roster:
    """Announces `own`, keeps the peers' states, and spreads the newest area. Not thread-safe."""

    def __init__(
        self,
        mission: str,
        name: str,
        order: AreaOrder | None,
        broadcast: Broadcast,
        rng: random.Random,
    ) -> None:
        self.order = order
        self.own = self.announced = PeerState(name)
        self.peers: dict[str, tuple[float, PeerState]] = {}  # by name, with when each was heard
        self._mission, self._broadcast, self._random = mission, broadcast, rng
        self._announced_at = self._area_quiet_until = -math.inf
        self._area_due = math.inf

    @property
    def area_version(self) -> tuple[int, int]:
        return self.order.version if self.order else (0, 0)

    def ahead_of(self, distance: float) -> list[PeerState]:
        """Lists the peers whose claims beat one of ours. One that isn't announced beats none."""
        rank = distance if self.own.searches else math.inf, self.own.name
        return [peer for _, peer in self.peers.values() if (peer.distance, peer.name) < rank]

    def give(self, order: AreaOrder) -> None:
        self.order, self._area_due, self._area_quiet_until = order, -math.inf, -math.inf

    def tick(self, now: float) -> None:
        self.peers = {name: p for name, p in self.peers.items() if now - p[0] < LOST_AFTER_S}
        own, last = replace(self.own, area_version=self.area_version), self.announced
        is_news = (own.leg, own.look, own.area_version) != (last.leg, last.look, last.area_version)
        if now - self._announced_at >= (_MIN_STATE_PERIOD_S if is_news else _STATE_PERIOD_S):
            self.announced, self._announced_at = own, now
            self._broadcast(protocol.SearchState(self._mission, msgspec.msgpack.encode(own)), 0)
        if now >= max(self._area_due, self._area_quiet_until):
            payload = msgspec.msgpack.encode(self.order)
            self._area_due = math.inf
            self._area_quiet_until = now + len(payload) / _AREA_BYTES_PER_S
            self._broadcast(protocol.SearchAreaUpdate(self._mission, payload), _AREA_LOSS)

    def on_state(self, message: protocol.SearchState, now: float) -> None:
        peer = _decoded(_STATE, message.payload)
        if not (text := peer.name + peer.state).isprintable() or len(text) > 400:
            raise BadMessageError("its name or state is no proper text")
        if peer.name != self.own.name and (
            peer.name in self.peers or len(self.peers) < MAX_MEMBERS
        ):
            self.peers[peer.name] = now, peer
        if peer.area_version < self.area_version and self._area_due == math.inf:
            self._area_due = now + self._random.uniform(0, _WAIT_PER_PEER_S * len(self.peers))

    def on_area(self, message: protocol.SearchAreaUpdate) -> None:
        if len(message.payload) > _MAX_AREA_BYTES:
            raise BadMessageError("its search area is too large")
        order = _decoded(_ORDER, message.payload)
        if order.version >= self.area_version:
            self._area_due = math.inf
        if order.version > self.area_version:
            self.order = order


def _decoded(decoder: msgspec.msgpack.Decoder, payload: bytes) -> Any:
    try:
        return decoder.decode(payload)
    except (ValueError, UserError, msgspec.DecodeError, RecursionError) as error:
        raise BadMessageError(f"its search message can't be read: {error}") from None
