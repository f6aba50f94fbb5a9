"""The member that `edge-perception area` is, for as long as it runs."""

import math
from collections.abc import Callable

from edge_perception.agent.member import MemberContext
from edge_perception.agent.operator import OperatorClient
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.search import MissionSearch
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import MapSynchronizer
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import Message, SearchAreaUpdate, SearchState

_LISTEN_S, _WAIT_FOR_ALL_S, _TIMEOUT_S = 2.5, 6.0, 20.0


class AreaClient(OperatorClient):
    """Learns the mission and its area's version, gives a new area, and waits for confirmation."""

    def __init__(
        self, area: SearchArea, context: MemberContext, finish: Callable[[], None]
    ) -> None:
        super().__init__(context, finish)
        transport, store = self.transport, MissionStore(Mission())
        self._area, self._given_at = area, math.inf
        self._map = MapSynchronizer(
            transport.id, transport.name, store, self.loop.time, transport.broadcast
        )
        self._join_mission()

    def on_message(self, member: int, message: Message, link_sample: LinkSample) -> None:
        if isinstance(message, SearchState | SearchAreaUpdate):
            self._search.on_message(message)
        else:
            self._map.on_message(member, message)

    def _join_mission(self) -> None:
        transport, mission = self.transport, self._map.store.mission.id
        self._search = MissionSearch(
            mission, transport.name, self.loop.time, transport.broadcast, transport.id
        )
        self._met_at, self._given_at = None, math.inf

    def _advance(self, now: float) -> bool:
        self._map.tick()
        if self._map.store.mission.id != self._search.mission:
            self._join_mission()
        roster = self._search.roster
        if self._given_at == math.inf:
            if self._has_listened(bool(roster.peers), _LISTEN_S, now):
                self._waiting_since = self._given_at = now
                self._search.give_area(self._area)
        else:
            roster.tick(now)
            given = roster.area_version[0], self._area.digest
            if any(peer.area_version > given for _, peer in roster.peers.values()):
                self._search.give_area(self._area)  # that member hadn't been heard yet
            count = sum(peer.area_version == given for _, peer in roster.peers.values())
            if count and (count == len(roster.peers) or now - self._given_at > _WAIT_FOR_ALL_S):
                reach = f"{count} of the {len(roster.peers)} members in reach have it"
                print(f"mission {self._search.mission} now searches it; {reach}, and pass it on")
                return True
        if now - self._waiting_since > _TIMEOUT_S:
            raise self._timeout_error("answered" if self._given_at == math.inf else "confirmed it")
        return False
