"""Runs a server's workers, each on a thread of its own, and replaces those that fail."""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, Queue
from threading import Event, RLock, Thread
from typing import Protocol

from edge_perception.errors import UserError, one_line
from edge_perception.offload.server import InferenceServer
from edge_perception.offload.worker import ModelInfo, WorkerInput, WorkerResult
from edge_perception.system.threads import name_thread

_MIN_RETRY_S, _MAX_RETRY_S = 0.5, 30.0
_MIN_IDLE_S, MAX_IDLE_S = 3.0, 60.0
_START_S = 30.0  # a new worker isn't missed for this long
_Action = Callable[[], object]
_Batches = Queue[list[WorkerInput]]  # an empty batch ends the worker


class PoolWorker(Protocol):
    """What the pool needs of a worker, in this process or on Ray."""

    model_info: ModelInfo
    times: list[float]

    def run_batch(self, samples: Sequence[WorkerInput]) -> list[WorkerResult]: ...
    def time_batch(self, size: int) -> float: ...
    def close(self) -> None: ...


# May wait for a machine, and then raises any error once the event is set.
OpenWorker = Callable[[Event], PoolWorker]


@dataclass
class _Slot:
    """The place of one worker, and of those that replace it."""

    number: int
    regional: bool
    missed_from: float
    batches: _Batches = field(default_factory=Queue)
    ended: Event = field(default_factory=Event)


class WorkerPool:
    """Hands batches to the workers. Use it on the server's thread, where `post` runs a function."""

    server: InferenceServer  # set it before adding a worker

    def __init__(
        self, post: Callable[[_Action], object], warn: Callable[[str], None], on_ready: _Action
    ) -> None:
        self._post_to_server, self._warn, self._on_ready = post, warn, on_ready
        self._slots: dict[int, _Slot] = {}
        self._numbers = itertools.count()
        self._model: ModelInfo | None = None
        self._trial: WorkerInput | None = None  # the last image that a worker has run
        self._closed, self._posting = False, RLock()

    @property
    def size(self) -> int:
        return len(self._slots)

    def count_missing(self) -> int:
        """Counts the workers that have failed, or that take long to start."""
        now, running = time.monotonic(), self.server.batcher.workers
        return sum(n not in running and now >= s.missed_from for n, s in self._slots.items())

    def add(self, open_worker: OpenWorker, regional: bool = False) -> int:
        """Starts a worker, and returns its number."""
        slot = _Slot(next(self._numbers), regional, time.monotonic() + _START_S)
        self._slots[slot.number] = slot
        Thread(target=self._keep_running, args=(open_worker, slot), daemon=True).start()
        return slot.number

    def retire(self, number: int) -> None:
        """Closes a worker once it has finished its batch, or stops waiting for it to start."""
        self.server.batcher.retire_worker(number)
        slot = self._slots.pop(number)
        slot.ended.set()
        slot.batches.put([])

    def run_batch(self, number: int, samples: list[WorkerInput]) -> None:
        self._slots[number].batches.put(samples)

    def close(self) -> None:
        """Stops the pool without waiting. A busy thread closes its worker once it is done."""
        with self._posting:
            self._closed = True
        for number in list(self._slots):
            self.retire(number)

    def _post(self, action: Callable[..., object], *arguments: object) -> None:
        with self._posting:
            if not self._closed:
                self._post_to_server(partial(action, *arguments))

    def _keep_running(self, open_worker: OpenWorker, slot: _Slot) -> None:
        name_thread()
        retry_s = _MIN_RETRY_S
        while not slot.ended.is_set():
            try:
                with closing(open_worker(slot.ended)) as worker:
                    model = worker.model_info
                    self._model = self._model or model
                    if model.hash != self._model.hash:
                        raise UserError(f"its {model.name} differs from the first worker's")
                    batches: _Batches = Queue()  # a failed worker's batch has gone to another
                    slowness = self._time_trial(worker) / worker.times[0] if self._trial else 1
                    times = [slowness * seconds for seconds in worker.times]
                    self._post(self._on_opened, slot, batches, model, times)
                    while samples := self._next_batch(worker, slot, batches):
                        start = time.monotonic()
                        results = worker.run_batch(samples)
                        seconds, retry_s = time.monotonic() - start, _MIN_RETRY_S
                        if not (samples[0].is_features or isinstance(results[0], str)):
                            self._trial = samples[0]
                        self._post(self.server.worker_done, slot.number, results, seconds)
                self._post(self.server.batcher.remove_worker, slot.number)
            except Exception as error:  # the runtimes' and Ray's errors have no common class
                self._post(self._on_failure, slot, error)
            slot.ended.wait(retry_s)
            retry_s = min(2 * retry_s, _MAX_RETRY_S)

    def _next_batch(self, worker: PoolWorker, slot: _Slot, batches: _Batches) -> list[WorkerInput]:
        """Waits for work. An idle worker is timed, ever less often, which also finds a dead one."""
        idle_s = _MIN_IDLE_S
        while not (slot.ended.is_set() and batches.empty()):
            try:
                return batches.get(timeout=idle_s)
            except Empty:
                if not slot.ended.is_set():
                    self._post(self.server.batcher.retime, slot.number, self._time_trial(worker))
                idle_s = min(2 * idle_s, MAX_IDLE_S)
        return []

    def _time_trial(self, worker: PoolWorker) -> float:
        """Times a real image if there is one, since some models are far quicker on a blank one."""
        if self._trial is None:
            return worker.time_batch(1)
        start = time.monotonic()
        worker.run_batch([self._trial])
        return time.monotonic() - start

    def _on_opened(
        self, slot: _Slot, batches: _Batches, model: ModelInfo, times: Sequence[float]
    ) -> None:
        if not slot.ended.is_set():
            slot.batches, slot.missed_from = batches, 0.0
            self.server.worker_ready(slot.number, model, times, slot.regional)
            self._on_ready()

    def _on_failure(self, slot: _Slot, error: Exception) -> None:
        if self._model is None and isinstance(error, UserError):  # trying again won't mend it
            raise error
        cause, slot.missed_from = one_line(error, 200) or repr(error), 0.0
        if not slot.ended.is_set():
            self._warn(f"worker {slot.number} failed, and will be replaced: {cause}")
        elif slot.number not in self.server.batcher.workers:  # it was retired while it started
            return
        self.server.worker_failed(slot.number, cause)
