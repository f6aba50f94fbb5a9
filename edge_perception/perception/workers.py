"""Runs the model for the scheduler: on a thread of its own in flight, and directly offline."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol

from edge_perception.errors import BadFrameError, UserError
from edge_perception.perception.exit_policy import ExitPolicy, InferenceJob, InferenceResult
from edge_perception.system.threads import MODEL_THREAD_NAME, name_thread

_MAX_UNREAD_RESULTS = 4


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
    """Loads and runs the model on a thread, so that a run which stalls delays no frame.

    The thread calls `wake` when it has loaded, and for a result that nobody is waiting for.
    """

    def __init__(self, wake: Callable[[], None], name: str = MODEL_THREAD_NAME) -> None:
        self.name = name  # of its thread, by which ThreadPlacer knows it
        self.results: deque[InferenceResult] = deque(maxlen=_MAX_UNREAD_RESULTS)
        self.failure = ""
        self.failures_in_a_row = 0  # for which the frames aren't to blame
        self.policy: ExitPolicy | None = None
        self.load_error: Exception | None = None
        self._wake = wake
        self._changed = threading.Condition()
        self._waiting: InferenceJob | None = None
        self._answered: InferenceJob | None = None
        self._awaited: InferenceJob | None = None
        self._busy = True
        self._closed = False

    def start(self, load: Callable[[], ExitPolicy]) -> None:
        threading.Thread(target=self._run, args=(load,), daemon=True).start()

    @property
    def degraded(self) -> str:
        return self.policy.runner.degraded if self.policy else ""

    def time_to_result(self) -> float | None:
        return None if self._busy or self.policy is None else self.policy.expected(0)

    def offer(self, job: InferenceJob) -> None:
        with self._changed:
            self._waiting, self._busy = job, True
            self._awaited = None if job.due is None else job
            self._changed.notify_all()

    def wait(self, job: InferenceJob, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._answered is job, seconds)
            self._awaited = None

    def wait_until_loaded(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.policy or self.load_error)

    def swap(self, policy: ExitPolicy) -> None:
        """Replaces the model. A run in progress ends on the old one."""
        self.policy, self.failures_in_a_row = policy, 0

    def close(self) -> None:
        """Ends the thread after its present run, without waiting. It calls `wake` no more."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _run(self, load: Callable[[], ExitPolicy]) -> None:
        name_thread(self.name)
        try:
            self.policy = load()
        except Exception as error:
            self.load_error = error
        self._notify(None, idle=True)
        while self.policy and (job := self._next_job()):
            try:
                for inference in self.policy.run(job):
                    self.results.append(inference)
                    self.failure = ""
                    if inference.result.final:
                        self.failures_in_a_row = 0
                    self._notify(job, idle=inference.result.final)
            except Exception as error:  # the next frame may well work
                self.failure = str(error) if isinstance(error, UserError) else repr(error)
                if not isinstance(error, BadFrameError):
                    self.failures_in_a_row += 1
                self._notify(job, idle=True)

    def _notify(self, job: InferenceJob | None, idle: bool) -> None:
        with self._changed:
            self._answered = job
            if idle and self._waiting is None:
                self._busy = False
            self._changed.notify_all()
            if not self._closed and (job is None or job is not self._awaited):
                self._wake()

    def _next_job(self) -> InferenceJob | None:
        with self._changed:
            self._busy = self._waiting is not None
            self._changed.wait_for(lambda: self._waiting is not None or self._closed)
            job, self._waiting = self._waiting, None
            return None if self._closed else job
