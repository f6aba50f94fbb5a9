"""Runs the server's workers as Ray actors, one for each GPU or slice of CPUs."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from edge_perception.errors import UserError, one_line
from edge_perception.offload.worker import InferenceWorker, ModelInfo, WorkerInput, WorkerResult
from edge_perception.parameters.mesh import ServerSettings, StationSettings

_CPUS_PER_WORKER = 2
_TIMEOUT_S = 30.0


class _Actor:
    def load(self, settings: ServerSettings, threads: int) -> tuple[ModelInfo, list[float]] | str:
        try:
            self._worker = InferenceWorker(settings, threads, print)
        except UserError as error:  # as text, or Ray would wrap it in a traceback
            return f"on {os.uname().nodename}: {error}"
        return self._worker.model_info, self._worker.times

    def run_batch(self, samples: Sequence[WorkerInput]) -> list[WorkerResult]:
        return self._worker.run_batch(samples)

    def time_batch(self, size: int) -> float:
        return self._worker.time_batch(size)


class RayWorker:
    """A proxy for an InferenceWorker on the cluster. Creating it waits until there is room."""

    def __init__(self, ray: Any, settings: ServerSettings, threads: int, gpus: int) -> None:
        self._ray = ray
        needs = {"num_cpus": threads, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
        self._actor = ray.remote(_Actor).options(**needs).remote()
        loaded = ray.get(self._actor.load.remote(settings, threads))
        if isinstance(loaded, str):
            self.close()
            raise UserError(loaded)
        self.model_info, self.times = loaded

    def run_batch(self, samples: Sequence[WorkerInput]) -> list[WorkerResult]:
        return self._ray.get(self._actor.run_batch.remote(samples), timeout=_TIMEOUT_S)

    def time_batch(self, size: int) -> float:
        return self._ray.get(self._actor.time_batch.remote(size), timeout=_TIMEOUT_S)

    def close(self) -> None:
        self._ray.kill(self._actor)


def join_cluster(
    station: StationSettings, settings: ServerSettings
) -> tuple[Callable[[], RayWorker], int]:
    """Connects to Ray. Returns a function that opens a worker, and how many workers to run."""
    # By default, most calls to a disconnected Ray connect again, or start a local cluster.
    os.environ.update(RAY_ENABLE_AUTO_CONNECT="0", RAY_USAGE_STATS_ENABLED="0")
    try:
        import ray._private.auto_init_hook
    except ImportError as error:
        raise UserError("ray_address needs Ray: pip install 'ray>=2.60,<2.62'") from error
    ray._private.auto_init_hook.enable_auto_connect = False  # if Ray was imported before
    try:
        ray.init(station.ray_address, logging_level=logging.WARNING)
    except Exception as error:
        cause = one_line(error, 300)
        raise UserError(f"can't join the Ray cluster at {station.ray_address}: {cause}") from error
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [int(machine.get("CPU", 0)) for machine in machines]
    gpus = sum(int(machine.get("GPU", 0)) for machine in machines)
    threads = settings.inference_threads or (1 if gpus else max(1, min(_CPUS_PER_WORKER, *cpus)))
    if not (count := station.ray_workers or gpus or sum(cores // threads for cores in cpus)):
        raise UserError(f"no machine of the Ray cluster has {threads} CPUs for inference_threads")
    return lambda: RayWorker(ray, settings, threads, min(gpus, 1)), count
