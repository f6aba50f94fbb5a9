"""Runs the model for the scheduler: on a thread of its own in flight, and directly offline."""

import dataclasses
import math
import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol

from edge_perception.errors import BadFrameError, UserError
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.exit_policy import ExitPolicy, InferenceJob, InferenceResult
from edge_perception.perception.loading import policy_sharing
from edge_perception.system.threads import MODEL_THREAD_NAME, name_thread

_MAX_UNREAD_RESULTS = 4
_MAX_CREDIT_S = 0.5  # of model time that a camera can save up while it is silent or slow
_ACTIVE_FOR_S = 1.0  # after its last frame, a camera keeps its share of the model's time


class ModelWorker(Protocol):
    results: deque[InferenceResult]
    failure: str  # why the last job failed
    policy: ExitPolicy | None  # None while it loads

    @property
    def degraded(self) -> str:
        """Why the model isn't on the engine that it should be on."""

    def time_to_result(self) -> float | None:
        """Returns the seconds that a new job would take, or None while busy or loading."""

    def offer(self, job: InferenceJob) -> None:
        """Submits a job, which replaces one that is still waiting."""

    def wait(self, job: InferenceJob, seconds: float) -> None:
        """Blocks until the job has a result or has failed, or the time is up."""


class DirectWorker:
    """Runs each job at once, on the caller's thread."""

    degraded = ""

    def __init__(self, policy: ExitPolicy) -> None:
        self.results: deque[InferenceResult] = deque()
        self.failure = ""
        self.policy: ExitPolicy | None = policy

    def time_to_result(self) -> float | None:
        return 0.0

    def offer(self, job: InferenceJob) -> None:
        assert self.policy
        self.results.extend(self.policy.run(job))

    def wait(self, job: InferenceJob, seconds: float) -> None:
        pass


class ThreadWorker:
    """One camera's access to a ModelThread. It keeps that camera's jobs and results apart."""

    def __init__(self, thread: "ModelThread", settings: DetectorSettings) -> None:
        self.results: deque[InferenceResult] = deque(maxlen=_MAX_UNREAD_RESULTS)
        self.failure = ""
        self.policy: ExitPolicy | None = None
        self.settings = settings
        self.last_arrival, self.used_s = -math.inf, 0.0
        self.answered: InferenceJob | None = None
        self.awaited: InferenceJob | None = None
        self._thread = thread
        thread.workers.append(self)

    @property
    def degraded(self) -> str:
        return self.policy.runner.degraded if self.policy else ""

    def time_to_result(self) -> float | None:
        return None if self._thread.is_busy or not self.policy else self.policy.timer.expected(0)

    def offer(self, job: InferenceJob) -> None:
        with self._thread.changed:
            self.last_arrival, self.awaited = job.arrival, None if job.due is None else job
            self._thread.enqueue(self, job)

    def wait(self, job: InferenceJob, seconds: float) -> None:
        with self._thread.changed:
            self._thread.changed.wait_for(lambda: self.answered is job, seconds)
            self.awaited = None


class ModelThread:
    """Loads and runs the model on a thread, so that a run which stalls delays no frame.

    Of the cameras' workers, which must be made before `start`, the one that has had the least time
    goes first. The thread calls `wake` when it has loaded, and for a result that nobody awaits.
    """

    def __init__(self, wake: Callable[[], None], name: str = MODEL_THREAD_NAME) -> None:
        self.name = name  # by which ThreadPlacer knows it
        self.workers: list[ThreadWorker] = []
        self.failure = ""
        self.failures_in_a_row = 0  # for which the frames aren't to blame
        self.policy: ExitPolicy | None = None
        self.load_error: Exception | None = None
        self.changed = threading.Condition()
        self.is_busy = True
        self._wake = wake
        self._waiting: dict[ThreadWorker, InferenceJob] = {}
        self._closed = False

    def start(self, load: Callable[[], ExitPolicy]) -> None:
        threading.Thread(target=self._run, args=(load,), daemon=True).start()

    def enqueue(self, worker: ThreadWorker, job: InferenceJob) -> None:
        """Replaces any job of that camera's that is still waiting. Hold `changed`."""
        most_used_s = max(each.used_s for each in self.workers)
        worker.used_s = max(worker.used_s, most_used_s - _MAX_CREDIT_S)
        self._waiting[worker], self.is_busy = job, True
        self.changed.notify_all()

    def wait_until_loaded(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.policy or self.load_error)

    def swap(self, policy: ExitPolicy) -> None:
        """Replaces the model. A run in progress ends on the old one."""
        for worker in self.workers:
            worker.policy = policy_sharing(policy, worker.settings)
        self.policy, self.failures_in_a_row = policy, 0

    def close(self) -> None:
        """Ends the thread after its present run, without waiting. It calls `wake` no more."""
        with self.changed:
            self._closed = True
            self.changed.notify_all()

    def _run(self, load: Callable[[], ExitPolicy]) -> None:
        name_thread(self.name)
        try:
            self.swap(load())
        except Exception as error:
            self.load_error = error
        with self.changed:
            self._notify(is_idle=True, is_awaited=False)
        while self.policy and (turn := self._next_turn()):
            started = self.policy.clock()
            self._run_job(*turn)
            turn[0].used_s += self.policy.clock() - started

    def _run_job(self, worker: ThreadWorker, job: InferenceJob) -> None:
        assert worker.policy
        started = (clock := worker.policy.clock)()
        try:
            for inference in worker.policy.run(self._within_share(worker.policy, job)):
                span = started, clock()
                worker.results.append(dataclasses.replace(inference, job=job, thread_span=span))
                worker.failure = ""
                if inference.result.final:
                    self.failures_in_a_row = 0
                self._answer(worker, job, is_idle=inference.result.final)
        except Exception as error:  # the next frame may well work
            worker.failure = str(error) if isinstance(error, UserError) else repr(error)
            if not isinstance(error, BadFrameError):
                self.failure, self.failures_in_a_row = worker.failure, self.failures_in_a_row + 1
            self._answer(worker, job, is_idle=True)

    def _within_share(self, policy: ExitPolicy, job: InferenceJob) -> InferenceJob:
        """Keeps one camera's tiles from filling the time that the others' frames need."""
        cameras = sum(job.arrival - each.last_arrival < _ACTIVE_FOR_S for each in self.workers)
        if cameras == 1:
            return job
        share = (job.next_arrival - job.arrival) / cameras
        return dataclasses.replace(job, next_arrival=policy.clock() + share)

    def _answer(self, worker: ThreadWorker, job: InferenceJob, is_idle: bool) -> None:
        with self.changed:
            worker.answered = job
            self._notify(is_idle, is_awaited=job is worker.awaited)

    def _notify(self, is_idle: bool, is_awaited: bool) -> None:
        if is_idle and not self._waiting:
            self.is_busy = False
        self.changed.notify_all()
        if not (self._closed or is_awaited):
            self._wake()

    def _next_turn(self) -> tuple[ThreadWorker, InferenceJob] | None:
        with self.changed:
            self.is_busy = bool(self._waiting)
            self.changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return None
            worker = min(self._waiting, key=lambda each: each.used_s)
            return worker, self._waiting.pop(worker)
