"""A member's part in rollouts: it relays them and, on a drone, hands them to the detector."""

import math
from asyncio import AbstractEventLoop
from collections.abc import Callable

from msgspec.structs import asdict, replace

from edge_perception.ipc import RolloutAssignment, RolloutStatus
from edge_perception.mesh.keys import Identity
from edge_perception.mesh.transport import MeshTransport
from edge_perception.rollout.gossip import TICK_S, RolloutGossip
from edge_perception.rollout.manifest import rollout_number
from edge_perception.rollout.reports import DroneReport, DroneReports
from edge_perception.rollout.state import WAITING
from edge_perception.rollout.store import RolloutStore
from edge_perception.system.event_loop import background_worker, every
from edge_perception.system.health import Health

_ASSIGN_PERIOD_S, _DETECTOR_SILENT_AFTER_S = 0.5, 15.0
_PROGRESS_STEP_PERCENT = 20


class RolloutService:
    def __init__(self, transport: MeshTransport, identity: Identity, loop: AbstractEventLoop):
        store = RolloutStore.of(identity)
        reports = DroneReports(identity, transport.revocations)
        self.gossip = RolloutGossip(
            transport.id,
            transport.name,
            store,
            reports,
            loop.time,
            transport.broadcast,
            background_worker(loop),
        )
        self._name, self._loop, self._started_at = transport.name, loop, loop.time()
        self._status, self._status_at = RolloutStatus(), -math.inf
        every(loop, TICK_S, self.gossip.tick)

    def connect_detector(self, send: Callable[[RolloutAssignment], None]) -> None:
        """Keeps telling the detector of the newest rollout, and the swarm of its progress."""

        def tick() -> None:
            send(RolloutAssignment(gossip.serial, not gossip.missing, gossip.decision))
            self._report()

        gossip = self.gossip
        every(self._loop, _ASSIGN_PERIOD_S, tick)

    def on_detector_status(self, status: RolloutStatus) -> None:
        self._status, self._status_at = status, self._loop.time()

    def health(self) -> Health:
        own, number = (
            self.gossip.reports.by_name.get(self._name),
            rollout_number(self.gossip.serial),
        )
        state = f"{number} {own.state if own else ''}".strip() if number else "none"
        return Health({"rollout": state}, warning=self.gossip.problem)

    def _report(self) -> None:
        gossip, status, now = self.gossip, self._status, self._loop.time()
        if not gossip.is_settled:
            return
        if status.serial != gossip.serial:
            status = replace(status, serial=gossip.serial, state=WAITING, verdict="", detail="")
        if now - self._status_at > _DETECTOR_SILENT_AFTER_S:
            if now - self._started_at < _DETECTOR_SILENT_AFTER_S:
                return
            status = replace(status, detail="its detector isn't running, or has no key_file")
        elif gossip.manifest and gossip.missing and status.state == WAITING:
            done = 100 - math.ceil(100 * len(gossip.missing) / gossip.manifest.chunks)
            progress = f"it has {done - done % _PROGRESS_STEP_PERCENT}% of the files"
            status = replace(status, detail=gossip.problem or progress)
        gossip.publish_report(DroneReport(self._name, **asdict(status), counts_false_boxes=True))
