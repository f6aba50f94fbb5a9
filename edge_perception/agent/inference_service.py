"""Serves the full model, on a station or a drone: an InferenceServer with its workers."""

from collections.abc import Callable, Sequence

from edge_perception.agent.member import MeshMember
from edge_perception.errors import joined
from edge_perception.mesh.protocol import Labels, Message
from edge_perception.offload.batcher import TICK_S
from edge_perception.offload.pool import WorkerPool
from edge_perception.offload.ray_tier import RayTier
from edge_perception.offload.server import InferenceServer
from edge_perception.offload.worker import InferenceWorker
from edge_perception.parameters.mesh import ServerSettings
from edge_perception.perception.loading import thread_count
from edge_perception.system.event_loop import every
from edge_perception.system.health import Health
from edge_perception.system.memory import freeze_startup_objects
from edge_perception.system.threads import ThreadPlacer

_MISMATCH_SHOWN_S = 30.0  # a drone that was refused asks again sooner
# With this many requests queued for each worker, a new one loses nothing if it is read a little
# later. Waking for each of its packets would take a tenth of a core from a quick model.
_BACKLOG, _RECEIVE_PAUSE_S = 4, 0.016


class InferenceService:
    """Runs one worker in this process, unless one of `tiers` is a cluster at the station.

    `own` is the id of the drone that it runs on, whose frames go first.
    """

    def __init__(
        self,
        member: MeshMember,
        settings: ServerSettings,
        send: Callable[[int, Message, float], None],
        own: int | None = None,
        tiers: Sequence[RayTier] = (),
    ) -> None:
        member.check_signature(settings.full_model)
        loop, self._log, self._link = member.loop, member.log, member.transport.link
        self._placer = ThreadPlacer((), settings.background_cpu_affinity, 0)
        self.pool = WorkerPool(loop.call_soon_threadsafe, self._log.warn, self._on_worker_ready)
        self.server = InferenceServer(loop.time, send, self.pool.run_batch, own)
        self.server.log, self.server.aliases = self._log.debug, settings.class_aliases
        self.server.on_no_shared_class = self._on_no_shared_class
        self._clock, self._mismatch, self._mismatch_at = loop.time, "", 0.0
        threads = thread_count(settings.inference_threads, self._placer.background_cpus)
        self.pool.server, self.server.batcher.on_wait = self.server, self._on_wait
        self.tiers, self._is_serving = tiers, False
        if own_cluster := next((tier for tier in tiers if not tier.regional), None):
            own_cluster.start(self._clock, self.pool)
        else:
            self.pool.add(lambda _: InferenceWorker(settings, threads, self._log.say))
        every(loop, TICK_S, self._tick)

    def health(self) -> Health:
        server, batcher = self.server, self.server.batcher
        if server.model is None:
            return Health({}, warning="full_model is loading")
        values = {
            "full_model": server.model.name,
            "full_model_hash": server.model.hash,
            "workers": len(batcher.workers),
            "service_ms": f"{batcher.service_s() * 1e3:.1f}",
            "capacity_hz": f"{batcher.capacity():.1f}",
            "queued": len(batcher.queue),
            **{f"served_{name}": count for name, count in server.counts.items()},
        }
        if collector := server.hard_examples:
            values["harvest"] = f"{len(collector.files)} pictures, {collector.size / 1e6:.1f} MB"
        clusters = Health.merged(*(tier.health() for tier in self.tiers))
        if clusters.warning:
            self._log.warn(clusters.warning)
        if any(tier.regional for tier in self.tiers):
            values["regional_requests"] = batcher.regional_count
            values["regional_recalled"] = batcher.recalled_count
        missing = self.pool.count_missing()
        lack = f"{missing} of {self.pool.size} workers are not running" if missing else ""
        storage = collector.problem if collector else ""
        mismatch = self._mismatch if self._clock() - self._mismatch_at < _MISMATCH_SHOWN_S else ""
        warning = joined(lack, storage, mismatch, *self._placer.refusals.values())
        return Health.merged(clusters, Health(values, "" if batcher.workers else lack, warning))

    def close(self) -> None:
        self.pool.close()
        for tier in self.tiers:
            tier.connection.close()

    def _tick(self) -> None:
        self.server.tick()
        batcher = self.server.batcher
        has_backlog = 0 < _BACKLOG * len(batcher.workers) <= len(batcher.queue)
        self._link.receive_pause_s = _RECEIVE_PAUSE_S if has_backlog else 0.0
        for tier in self.tiers:
            if tier.autoscaler:
                tier.autoscaler.tick()

    def _on_wait(self, seconds: float) -> None:
        for tier in self.tiers:
            if tier.autoscaler:
                tier.autoscaler.on_wait(seconds)

    def _on_no_shared_class(self, labels: Labels) -> None:
        problem = f"full_model has none of a drone's classes ({', '.join(labels[:5])})"
        self._mismatch, self._mismatch_at = f"{problem}; see class_aliases", self._clock()
        self._log.warn(self._mismatch, about="classes")

    def _on_worker_ready(self) -> None:
        assert self.server.model
        self._placer.apply(model_in_background=True)  # so that no probe waits for the model
        if not self._is_serving:
            self._is_serving = True
            freeze_startup_objects()
            for tier in self.tiers:
                if tier.regional:  # only now, so that the station's own model is the one to match
                    tier.start(self._clock, self.pool)
        batcher = self.server.batcher
        self._log.say(
            f"serving {self.server.model.name} with {len(batcher.workers)} of {self.pool.size} "
            f"workers, up to {batcher.capacity():.1f} pictures a second"
        )
