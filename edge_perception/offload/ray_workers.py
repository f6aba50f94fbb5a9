"""Keeps a station connected to a Ray cluster, and opens workers on it."""

import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing.managers import BaseManager
from threading import Event, Lock, Thread

from edge_perception.errors import UserError, one_line
from edge_perception.offload.ray_driver import INSTALL_RAY, ClusterShape, RayDriver
from edge_perception.offload.worker import WorkerInput, WorkerResult
from edge_perception.parameters.mesh import ServerSettings

_PING_PERIOD_S, _SILENT_AFTER_S = 1.0, 3.0
_POLL_S = 0.5
_MIN_RETRY_S, _MAX_RETRY_S = 1.0, 10.0
_CHILD_ENDED = EOFError, BrokenPipeError, ConnectionResetError
_NO_ANSWER = "it doesn't answer"


class _DriverProcess(BaseManager):
    """Runs a RayDriver in a child process, and gives a proxy that any thread may call."""


_DriverProcess.register("RayDriver", RayDriver)


class RayWorker:
    """A proxy for an InferenceWorker on the cluster. Its times include the way there and back.

    Creating it waits until there is room, or until `cancelled` is set.
    """

    def __init__(self, driver: RayDriver, cancelled: Event) -> None:
        self._driver, self._actor = driver, driver.create()
        try:
            while not (loaded := driver.wait_until_loaded(self._actor, _POLL_S)):
                if cancelled.is_set():
                    raise CancelledError
            self.model_info, model_times = loaded
            delay_s = min(self._delay_s() for _ in range(2))
        except Exception:
            self.close()
            raise
        self.times = [delay_s + seconds for seconds in model_times]

    def run_batch(self, samples: Sequence[WorkerInput]) -> list[WorkerResult]:
        return self._driver.run_batch(self._actor, samples)

    def time_batch(self, size: int) -> float:
        start = time.monotonic()
        self._driver.time_batch(self._actor, size)
        return time.monotonic() - start

    def close(self) -> None:
        with suppress(Exception):  # the connection is lost, and Ray ends the actor by itself
            self._driver.kill(self._actor)

    def _delay_s(self) -> float:
        start = time.monotonic()
        model_s = self._driver.time_batch(self._actor, 1)
        return max(0.0, time.monotonic() - start - model_s)


class RayConnection:
    """Joins a cluster in the background, and again whenever it is lost. Thread-safe."""

    def __init__(self, address: str, settings: ServerSettings) -> None:
        if not find_spec("ray") or (address.startswith("ray://") and not find_spec("grpc")):
            raise UserError(f"the Ray cluster at {address} needs: {INSTALL_RAY}")
        self.address, self.round_trip_s = address, 0.0
        self._settings, self._first_join = settings, Future[ClusterShape]()
        self._driver: RayDriver | None = None
        self._problem, self._answered_at = "it hasn't answered yet", 0.0
        self._closed, self._starting = Event(), Lock()
        self._child: tuple[_DriverProcess, RayDriver] | None = None
        Thread(target=self._stay_connected, daemon=True).start()

    def problem(self) -> str:
        """Says why the cluster is out of reach, or returns "" while it answers."""
        is_silent = time.monotonic() - self._answered_at > _SILENT_AFTER_S
        return self._problem or (_NO_ANSWER if is_silent else "")

    def wait_until_joined(self) -> ClusterShape:
        """Raises UserError if the first attempt to join fails."""
        return self._first_join.result()

    def open_worker(self, cancelled: Event) -> RayWorker:
        while (driver := self._driver) is None:
            if cancelled.wait(_POLL_S):
                raise CancelledError
        return RayWorker(driver, cancelled)

    def close(self) -> None:
        """Ends the driver, whereupon Ray ends its actors."""
        self._closed.set()
        self._end_process()

    def _stay_connected(self) -> None:
        retry_s = _MIN_RETRY_S
        while driver := self._start_process():
            try:
                shape = driver.join(self.address, self._settings)
                self._driver, retry_s = driver, _MIN_RETRY_S
                self._problem, self._answered_at = "", time.monotonic()
                if not self._first_join.done():
                    self._first_join.set_result(shape)
                while not self._closed.wait(_PING_PERIOD_S):
                    start = time.monotonic()
                    driver.ping()
                    self._answered_at = time.monotonic()
                    self.round_trip_s = self._answered_at - start
            except Exception as error:  # Ray's errors have no common class
                has_ended = isinstance(error, _CHILD_ENDED)
                self._problem = _NO_ANSWER if has_ended else one_line(error, 300) or _NO_ANSWER
            self._driver = None
            if not self._first_join.done():
                failure = f"can't join the Ray cluster at {self.address}: {self._problem}"
                self._first_join.set_exception(UserError(failure))
            self._end_process()
            self._closed.wait(retry_s)
            retry_s = min(2 * retry_s, _MAX_RETRY_S)

    def _start_process(self) -> RayDriver | None:
        with self._starting:
            if self._closed.is_set():
                return None
            process = _DriverProcess(ctx=multiprocessing.get_context("spawn"))
            process.start()
            self._child = process, process.RayDriver()  # type: ignore[attr-defined]
            return self._child[1]

    def _end_process(self) -> None:
        with self._starting:
            if self._child:
                (process, driver), self._child = self._child, None
                with suppress(EOFError, OSError):
                    driver.exit()
                process.shutdown()
