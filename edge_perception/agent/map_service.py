"""A member's copy of the map: synchronised with its peers, stored, and published."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path

from edge_perception.agent.member import MeshMember
from edge_perception.errors import UserError, joined
from edge_perception.mapping.fusion import Target, mapped_targets
from edge_perception.mapping.mission_log import (
    MissionLog,
    current_log,
    logs_in,
    member_folder,
    read_log,
    review_logs,
)
from edge_perception.mapping.missions import mission_after
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import TICK_S, MapSynchronizer
from edge_perception.parameters.mapping import MapSettings
from edge_perception.system.event_loop import every
from edge_perception.system.health import Health

PublishTargets = Callable[[Mission, list[Target], float], None]  # with the present time

_MAX_SHARE_OF_A_CORE = 0.02  # for fusing and publishing; a larger map is published less often
_MAX_PAUSE_S = 0.9  # but every second at least, since ages go on when nothing else changes


class MapService:
    """Resumes the mission that this member was on, unless it is to have one of its own."""

    def __init__(
        self,
        member: MeshMember,
        settings: MapSettings,
        publish: PublishTargets,
        confirm_after_s: float = 0.0,
        is_station: bool = False,
    ) -> None:
        transport, clock = member.transport, member.loop.time
        self.targets: list[Target] = []  # those that are published, in the order of finding
        self._clock, self._publish, self._log = clock, publish, member.log
        # A mission of its own is stored apart, so that the next flight doesn't resume it.
        own_mission = settings.own_mission
        name = f"{transport.name}-replay" if own_mission else transport.name
        self.folder = member_folder(settings.targets_folder, name)
        self._logs: dict[str, MissionLog] = {}
        if own_mission:
            highest = _highest_number(self.folder.parent)
            store = self._open(mission_after(highest, secrets.randbits(32), own_mission))
        else:
            last = current_log(self.folder)
            store = self._open(Mission.of(last.stem) if last else Mission())
        self.synchronizer = synchronizer = MapSynchronizer(
            transport.id,
            transport.name,
            store,
            clock,
            transport.broadcast,
            confirm_after_s,
            is_station,
        )
        transport.is_redundant = synchronizer.is_redundant
        synchronizer.open_mission = self._switch_to
        synchronizer.missions.highest = _highest_number(self.folder)
        synchronizer.missions.is_private = bool(own_mission)
        self._published: tuple[str, int] | None = None
        self._published_at = self._idle_until = 0.0
        every(member.loop, TICK_S, self._tick)

    def decide(self, target_id: str, status: str) -> Target:
        """Confirms or dismisses a target, by its id or an alias, or raises UserError."""
        target = self.synchronizer.find(target_id)
        self.synchronizer.decide(target, status)
        return target

    def warning(self) -> str:
        """What an operator should know about the map."""
        synchronizer = self.synchronizer
        full = stranded = ""
        if count := synchronizer.count_made_room():
            full = f"the map is full: {count:,} of the weakest candidates have made room"
        if names := synchronizer.stranded_peers():
            stranded = (
                f"{', '.join(names[:5])}: on another mission, with an older release that only "
                "follows `targets new-mission`; finds still arrive from there, but none go back"
            )
        return joined(full, stranded)

    def health(self) -> Health:
        mission = self.synchronizer.store.mission
        values = {
            "mission": f"{mission.id} {mission.name}".strip(),
            "targets": len(self.targets),
            "peers": len(self.synchronizer.peers),
            "stored_in": self.folder,
        }
        return Health(values, joined(*(log.problem for log in self._logs.values())), self.warning())

    def close(self) -> None:
        self.synchronizer.recorder.write(self._clock(), is_last=True)
        self._save(self._clock(), wait=True)

    def _open(self, mission: Mission) -> MissionStore:
        if mission.id not in self._logs:
            store, path = MissionStore(mission), self.folder / f"{mission.id}.jsonl"
            if is_stored := path.exists():
                read_log(path, self._clock(), self._log.warn, store)
            self._logs[mission.id] = MissionLog(self.folder, store, is_stored)
            for review in review_logs(self.folder.parent, mission.id) if is_stored else ():
                read_log(review, self._clock(), self._log.warn, store)
        for id_, log in self._logs.items():
            log.set_current(id_ == mission.id)
        return self._logs[mission.id].store

    def _switch_to(self, mission: Mission) -> MissionStore:
        self._log.say(f"now on mission {mission.id} {mission.name}".rstrip())
        try:
            return self._open(mission)
        except (OSError, UserError) as error:  # its peers have the map, and the flight goes on
            self._log.warn(f"can't read the log of mission {mission.id}: {error}")
            return MissionStore(mission)

    def _tick(self) -> None:
        self.synchronizer.tick()
        store, now = self.synchronizer.store, self._clock()
        self._save(now)
        version = store.mission.id, store.version
        changed = version != self._published
        if (changed and now >= self._idle_until) or now - self._published_at > _MAX_PAUSE_S:
            start = time.thread_time()
            if changed:
                self.targets = mapped_targets(self.synchronizer.map.all())
            self._publish(store.mission, self.targets, now)
            self._published, self._published_at = version, now
            self._idle_until = now + (time.thread_time() - start) / _MAX_SHARE_OF_A_CORE

    def _save(self, now: float, wait: bool = False) -> None:
        """Saves the present mission, and any earlier one that isn't wholly on disk yet."""
        for mission, log in list(self._logs.items()):
            log.save(now, wait)
            if mission != self.synchronizer.store.mission.id and not log.is_behind:
                del self._logs[mission]


def _highest_number(folder: Path) -> int:
    return max((Mission.of(path.stem).number for path in logs_in(folder)), default=0)
