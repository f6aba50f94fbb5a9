"""The members that an operator's commands are, for as long as they run."""

from collections.abc import Callable

from edge_perception.agent.member import MemberContext, MeshMember
from edge_perception.errors import UserError
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import TICK_S, MapSynchronizer
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import Message
from edge_perception.rollout.gossip import RolloutGossip
from edge_perception.system.event_loop import every

_MAP_LISTEN_S, _MAP_TIMEOUT_S, _WAIT_FOR_ALL_S = 1.5, 12.0, 3.0
_ROLLOUT_LISTEN_S, _ROLLOUT_TIMEOUT_S = 4.0, 15.0


class OperatorClient(MeshMember):
    """Joins the mesh, and calls `finish` once `_advance` reports that its task is done."""

    def __init__(self, context: MemberContext, finish: Callable[[], None]) -> None:
        super().__init__(context, serves=False, host_suffix="-operator")
        self._waiting_since = self.loop.time()
        self._met_at: float | None = None  # when the first other member was heard
        self._is_done = False

        def tick() -> None:
            if not self._is_done and self._advance(self.loop.time()):
                self._is_done = True
                finish()

        every(self.loop, TICK_S, tick)

    def on_message(self, member: int, message: Message, link_sample: LinkSample) -> None:
        pass

    def _advance(self, now: float) -> bool:
        raise NotImplementedError

    def _has_listened(self, has_peers: bool, seconds: float, now: float) -> bool:
        if self._met_at is None and has_peers:
            self._met_at = now
        return self._met_at is not None and now - self._met_at > seconds

    def _timeout_error(self, what: str) -> UserError:
        hint = self.transport.health().warning or "check mesh_domain_id, mesh_peers and key_file"
        return UserError(f"no member has {what}; {hint}")


class MapClient(OperatorClient):
    """Fetches the map, lets `change` edit it and say what it did, and waits for confirmation."""

    def __init__(
        self,
        change: Callable[[MapSynchronizer], str],
        context: MemberContext,
        finish: Callable[[], None],
    ) -> None:
        super().__init__(context, finish)
        transport, store = self.transport, MissionStore(Mission())
        self._change, self._summary, self._version = change, "", 0
        self._map = MapSynchronizer(
            transport.id, transport.name, store, self.loop.time, transport.broadcast
        )

    def on_message(self, member: int, message: Message, link_sample: LinkSample) -> None:
        self._map.on_message(member, message)

    def _advance(self, now: float) -> bool:
        self._map.tick()
        if not self._summary and self._map.is_behind() and self._map.store.version != self._version:
            self._version, self._waiting_since = self._map.store.version, now  # a large map is slow
        peers, waited = len(self._map.peers), now - self._waiting_since
        if self._summary:
            count = self._map.count_synced_peers()
            is_enough = count == peers or waited > _WAIT_FOR_ALL_S
            if count and is_enough and self.transport.filter.revocations_agree():
                reach = f"{count} of the {peers} members in reach have it, and pass it on"
                print(f"{self._summary}; {reach}")
                if names := self._map.stranded_peers():
                    print(f"{', '.join(names)}: an older release, which stays on a higher mission")
                return True
        elif self._has_listened(peers > 0, _MAP_LISTEN_S, now) and not self._map.is_behind():
            self._summary = self._change(self._map)
            self._waiting_since = now = self.loop.time()
        if now - self._waiting_since > _MAP_TIMEOUT_S:
            raise self._timeout_error("confirmed it" if self._summary else "answered")
        return False


class RolloutClient(OperatorClient):
    """Catches up with the swarm's newest rollout, and then calls `step` until it returns True."""

    def __init__(
        self,
        step: Callable[[RolloutGossip], bool],
        context: MemberContext,
        finish: Callable[[], None],
    ) -> None:
        super().__init__(context, finish)
        self._step = step

    def _advance(self, now: float) -> bool:
        assert self.rollouts
        gossip = self.rollouts.gossip
        serials = [advert.serial for _, advert in gossip.neighbours.values()]
        if self._has_listened(bool(serials), _ROLLOUT_LISTEN_S, now):
            is_current = max(serials, default=0) <= gossip.serial
            return is_current and self._step(gossip)
        if self._met_at is None and now - self._waiting_since > _ROLLOUT_TIMEOUT_S:
            raise self._timeout_error("answered")
        return False
