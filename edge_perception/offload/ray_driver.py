"""All calls into Ray: the actor that runs the model, and the driver that creates actors.

The driver runs in a child process of the station, because Ray ends a driver's whole process when
the cluster has been out of reach for a minute, and blocks its calls until then.
"""

import itertools
import logging
import os
import signal
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from edge_perception.errors import UserError, one_line
from edge_perception.offload.pool import MAX_IDLE_S
from edge_perception.offload.worker import InferenceWorker, ModelInfo, WorkerInput, WorkerResult
from edge_perception.parameters.mesh import ServerSettings

INSTALL_RAY = "pip install 'ray[client]>=2.60,<2.62'"
_JOIN_TIMEOUT_S, _SILENCE_TIMEOUT_S = 90, 20
_CPUS_PER_WORKER = 2
_CALL_TIMEOUT_S = 30.0
_ABANDONED_AFTER_S = 2.5 * MAX_IDLE_S


class ClusterShape(NamedTuple):
    """What a worker reserves, and how many fit on the machines that run now."""

    threads: int
    gpus: int
    room: int


class _Actor:
    def load(self, settings: ServerSettings, threads: int) -> tuple[ModelInfo, list[float]] | str:
        try:
            self._worker = InferenceWorker(settings, threads, print)
        except UserError as error:  # as text, or Ray would wrap it in a traceback
            return f"on {os.uname().nodename}: {error}"
        self._called_at = time.monotonic()
        threading.Thread(target=self._exit_when_abandoned, daemon=True).start()
        return self._worker.model_info, self._worker.times

    def run_batch(self, samples: Sequence[WorkerInput]) -> list[WorkerResult]:
        self._called_at = time.monotonic()
        return self._worker.run_batch(samples)

    def time_batch(self, size: int) -> float:
        self._called_at = time.monotonic()
        return self._worker.time_batch(size)

    def _exit_when_abandoned(self) -> None:
        """Frees the machine for other stations. Ray takes ten minutes to notice a silent client."""
        while (left_s := self._called_at + _ABANDONED_AFTER_S - time.monotonic()) > 0:
            time.sleep(left_s)
        os._exit(0)


class RayDriver:
    """Creates and calls actors, which it knows by number. Thread-safe.

    Unless `ping` keeps succeeding, an alarm ends the process, and with it every blocked call.
    """

    def __init__(self) -> None:
        self._actors: dict[int, tuple[Any, Any]] = {}  # each with the future result of its `load`
        self._numbers = itertools.count()
        signal.alarm(_JOIN_TIMEOUT_S)

    def join(self, address: str, settings: ServerSettings) -> ClusterShape:
        os.environ.update(
            RAY_ENABLE_AUTO_CONNECT="0",  # else a call after a disconnect starts a local cluster
            RAY_USAGE_STATS_ENABLED="0",
            RAY_CLIENT_RECONNECT_GRACE_PERIOD="0",  # else a closed session's actors stay for 30 s
        )
        import ray

        for name in ("ray._private.worker", "ray.util.client.logsclient"):
            # Ray warns of this whenever it is started on another thread than the main one.
            logging.getLogger(name).addFilter(lambda r: "SIGTERM handler" not in r.getMessage())
        try:
            ray.init(address, logging_level=logging.WARNING)
            machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        except Exception as error:
            raise UserError(one_line(error, 300)) from None
        cpus = [int(machine.get("CPU", 0)) for machine in machines]
        gpus = sum(int(machine.get("GPU", 0)) for machine in machines)
        threads = settings.inference_threads or (
            1 if gpus else max(1, min(_CPUS_PER_WORKER, *cpus))
        )
        self._ray, self._settings, self._actor_class = ray, settings, ray.remote(_Actor)
        self._shape = ClusterShape(threads, min(gpus, 1), gpus or sum(n // threads for n in cpus))
        return self._shape

    def ping(self) -> None:
        """Asks the cluster's head something, and waits for the answer."""
        signal.alarm(_SILENCE_TIMEOUT_S)
        self._ray.nodes()

    def create(self) -> int:
        """Asks for an actor. While none fits, Ray's autoscaler sees that as demand."""
        threads, gpus, _ = self._shape
        needs = {"num_cpus": threads, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
        actor: Any = self._actor_class.options(**needs).remote()
        number = next(self._numbers)
        self._actors[number] = actor, actor.load.remote(self._settings, threads)
        return number

    def wait_until_loaded(
        self, number: int, seconds: float
    ) -> tuple[ModelInfo, list[float]] | None:
        """Returns the actor's model and its times for each batch size, or None if it isn't up."""
        if not (ready := self._ray.wait([self._actors[number][1]], timeout=seconds)[0]):
            return None
        if isinstance(loaded := self._get(ready[0]), str):
            raise UserError(loaded)
        return loaded

    def run_batch(self, number: int, samples: Sequence[WorkerInput]) -> list[WorkerResult]:
        return self._get(self._actors[number][0].run_batch.remote(samples))

    def time_batch(self, number: int, size: int) -> float:
        return self._get(self._actors[number][0].time_batch.remote(size))

    def kill(self, number: int) -> None:
        self._ray.kill(self._actors.pop(number)[0])

    def exit(self) -> None:
        """Ends the process at once. Ray's orderly shutdown would wait for a lost cluster."""
        os._exit(0)

    def _get(self, future: Any) -> Any:
        try:
            return self._ray.get(future, timeout=_CALL_TIMEOUT_S)
        except Exception as error:  # as text, or the station would import Ray to unpickle it
            raise RuntimeError(one_line(error, 300)) from None
