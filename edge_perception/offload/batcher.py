"""Schedules requests into batches and on to workers, and refuses those that would be late."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

TICK_S = 0.05
MAX_QUEUED, MAX_QUEUED_PER_CLIENT = 256, 4
TOO_LATE = "it would be late"
_MAX_BATCHED_TIME = 0.97  # for each picture, as a share of that in the best smaller batch
_USAGE_MEMORY_S = 2.0
_TIMING_GAIN, _INITIAL_SPREAD = 0.1, 0.05
_FULL_CLIENT_SHARE = 0.9
_OVERDUE = 1.25  # times a regional worker's worst case


@dataclass(eq=False)
class Task:
    client: int
    deadline: float
    kind: Hashable  # only tasks of one kind can share a batch
    work: Any
    urgent: bool = False
    own: bool = False  # from the drone that the server runs on
    queued_at: float = 0.0
    recalled: bool = False  # its regional worker is overdue, so a local one runs it as well


@dataclass
class _Worker:
    times: Sequence[float]  # for batches of 1, 2 and so on, when it started
    max_batch: int
    regional: bool  # beyond the uplink, whose delay is part of its times
    slowness: float = 1.0  # of its recent runs, against `times`
    spread: float = _INITIAL_SPREAD
    running: list[Task] = field(default_factory=list)
    due: float = 0.0
    recall_at: float = math.inf
    stalled: bool = False  # its tasks were recalled, and it hasn't answered since
    retiring: bool = False

    def expected_s(self, size: int) -> float:
        return self.times[size - 1] * self.slowness

    def worst_case_s(self, size: int) -> float:
        return self.times[size - 1] * (self.slowness + 2 * self.spread)

    def capacity(self) -> float:
        return self.max_batch / self.expected_s(self.max_batch)

    def free_at(self, now: float) -> float:
        """When it should be idle. An overdue one may hang, so the estimate grows with its delay."""
        return now + abs(self.due - now) if self.running else now


class Batcher:
    """A fair queue: the client with the least recent usage goes first. Not thread-safe.

    Call `plan` every TICK_S. `on_wait` is told how long each task waited for a worker, which is
    infinite for one that was refused for lack of workers.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        start: Callable[[int, list[Task]], None],
        refuse: Callable[[Task, str], None],
    ) -> None:
        self.queue: list[Task] = []
        self.workers: dict[int, _Worker] = {}
        self.on_wait: Callable[[float], None] = lambda _: None
        self.regional_count = self.recalled_count = 0  # of tasks
        self._clock, self._start, self._refuse = clock, start, refuse
        self._usage: dict[int, float] = {}
        self._requested_at: dict[int, float] = {}
        self._decayed_at, self._memory_s = clock(), _USAGE_MEMORY_S

    def add_worker(self, number: int, times: Sequence[float], regional: bool = False) -> None:
        max_batch = 1
        for size in range(2, len(times) + 1):
            if times[size - 1] / size <= _MAX_BATCHED_TIME * times[max_batch - 1] / max_batch:
                max_batch = size
        self.workers[number] = _Worker(times, max_batch, regional)
        self.plan()

    def retime(self, number: int, seconds: float) -> None:
        """Resets a worker's speed from a trial picture, or one that seemed slow would never run."""
        worker = self.workers[number]
        worker.slowness = seconds / worker.times[0]
        worker.spread = _INITIAL_SPREAD * worker.slowness

    def retire_worker(self, number: int) -> None:
        """Gives a worker no more batches. It may finish the one that it has."""
        if worker := self.workers.get(number):
            worker.retiring = True

    def remove_worker(self, number: int) -> list[Task]:
        """Removes a worker, and returns those of its tasks that no other will run."""
        worker = self.workers.pop(number, None)
        self.plan()
        tasks = worker.running if worker else []
        return [task for task in tasks if task not in self.queue and not self._is_running(task)]

    def submit(self, task: Task) -> None:
        """Queues a task, or refuses it. A busy server puts off `plan`, to keep refusals cheap."""
        now = task.queued_at = self._requested_at[task.client] = self._clock()
        workers = self.available().values()
        is_busy = bool(workers) and all(worker.running for worker in workers)
        if sum(queued.client == task.client for queued in self.queue) >= MAX_QUEUED_PER_CLIENT:
            self._shed(task, f"{MAX_QUEUED_PER_CLIENT} of this drone's requests are waiting")
        elif not is_busy or task.urgent or task.own or len(self.queue) >= MAX_QUEUED:
            self.queue.append(task)
            self.plan()
        elif now + self.wait_s(task.client) + self.service_s() > task.deadline:
            self._shed(task, TOO_LATE)
        else:
            self.queue.append(task)

    def finish(self, number: int, seconds: float) -> list[Task]:
        """Returns the tasks of a finished batch, and starts the worker's next."""
        worker = self.workers[number]
        tasks, worker.running = worker.running, []
        worker.recall_at, worker.stalled = math.inf, False
        self.queue = [task for task in self.queue if task not in tasks]  # if they were recalled
        # One stall must not make every request look hopeless.
        error = min(seconds / worker.times[len(tasks) - 1] - worker.slowness, worker.slowness)
        worker.slowness += _TIMING_GAIN * error
        worker.spread += _TIMING_GAIN * (abs(error) - worker.spread)
        self.plan()
        return tasks

    def plan(self) -> None:
        """Simulates the queue in order: starts batches on idle workers, and refuses late tasks."""
        now = self._clock()
        self._decay_usage(now)
        self._recall_overdue(now)
        waiting, self.queue = self._by_priority(), []
        refused = [(task, "the queue is full") for task in waiting[MAX_QUEUED:]]
        waiting = waiting[:MAX_QUEUED]
        free_at = {number: worker.free_at(now) for number, worker in self.available().items()}
        started = []
        while waiting and free_at:
            if (number := self._choose_worker(waiting[0], free_at)) is None:
                refused.append((waiting.pop(0), TOO_LATE))
                continue
            worker = self.workers[number]
            batch = self._pop_batch(waiting, number, free_at)
            free_at[number] += worker.expected_s(len(batch))
            if worker.running:
                self.queue += batch
            else:
                worker.running, worker.due = batch, free_at[number]
                if worker.regional:
                    self.regional_count += len(batch)
                    worker.recall_at = now + _OVERDUE * worker.worst_case_s(len(batch))
                started.append((number, batch))
        for number, batch in started:
            for task in (task for task in batch if not task.recalled):
                self._usage[task.client] = self._usage.get(task.client, 0) + 1
                self.on_wait(now - task.queued_at)
            self._start(number, batch)
        for task, reason in (*refused, *((task, "no worker is running") for task in waiting)):
            if not (task.recalled and self._is_running(task)):  # it may yet come back in time
                self._shed(task, reason)

    def available(self) -> dict[int, _Worker]:
        """The workers that can be given batches."""
        return {n: w for n, w in self.workers.items() if not (w.stalled or w.retiring)}

    def service_s(self) -> float:
        return min((worker.expected_s(1) for worker in self.available().values()), default=0.0)

    def capacity(self) -> float:
        """The throughput of all workers, in pictures a second."""
        return sum(worker.capacity() for worker in self.available().values())

    def wait_s(self, client: int) -> float:
        """How long this client's next request would queue."""
        now, usage = self._clock(), self._usage.get(client, 0)
        if not (workers := self.available().values()):
            return 0.0
        ahead = sum(t.own or self._usage.get(t.client, 0) <= usage for t in self.queue)
        return min(w.free_at(now) for w in workers) - now + ahead / self.capacity()

    def interval_s(self, client: int) -> float:
        """The time between a client's requests that keeps it to its fair share."""
        if not (capacity := self.capacity()):
            return 0.0
        others = self._requested_at.keys() - {client}
        # One that wants little, or has left, counts as a fraction of a client.
        whole = _FULL_CLIENT_SHARE * capacity * self._memory_s / (len(others) + 1)
        return (1 + sum(min(1, self._usage.get(c, 0) / whole) for c in others)) / capacity

    def _choose_worker(self, task: Task, free_at: dict[int, float]) -> int | None:
        """Returns the worker that would answer first, of those that may have the task."""
        able = (number for number in free_at if self._may_run(task, number, 1, free_at))
        return min(able, key=lambda n: free_at[n] + self.workers[n].expected_s(1), default=None)

    def _may_run(self, task: Task, number: int, size: int, free_at: dict[int, float]) -> bool:
        """Whether a worker may have this task, in a batch of `size`."""
        worker, start = self.workers[number], free_at[number]
        if start + worker.worst_case_s(size) > task.deadline:
            return False
        if not worker.regional:
            return True
        if task.recalled:
            return False
        local = [n for n in free_at if not self.workers[n].regional]
        if not any(self._may_run(task, n, 1, free_at) for n in local):
            return True  # it would be refused otherwise
        # Should the uplink fail, a local worker must have the time to finish its batch and then
        # run this task.
        rerun_s = TICK_S + 2 * min(self.workers[n].worst_case_s(1) for n in local)
        recall_at = start + _OVERDUE * worker.worst_case_s(size)
        return not task.urgent and recall_at + rerun_s <= task.deadline

    def _pop_batch(self, waiting: list[Task], number: int, free_at: dict[int, float]) -> list[Task]:
        """Takes a batch from `waiting`. It never waits to fill up, and urgent tasks run alone."""
        batch, max_batch = [waiting.pop(0)], self.workers[number].max_batch
        if max_batch > 1 and not (batch[0].urgent or batch[0].own):
            for task in [other for other in waiting if other.kind == batch[0].kind]:
                if all(self._may_run(t, number, len(batch) + 1, free_at) for t in (*batch, task)):
                    batch.append(task)
                    waiting.remove(task)
                if len(batch) == max_batch:
                    break
        return batch

    def _recall_overdue(self, now: float) -> None:
        for worker in self.workers.values():
            if now > worker.recall_at:
                worker.recall_at, worker.stalled = math.inf, True
                self.recalled_count += len(worker.running)
                self.queue += worker.running
                for task in worker.running:
                    task.recalled = True

    def _is_running(self, task: Task) -> bool:
        return any(task in worker.running for worker in self.workers.values())

    def _shed(self, task: Task, reason: str) -> None:
        if task.deadline - task.queued_at > self.service_s():  # else no worker would have helped
            self.on_wait(math.inf)
        self._refuse(task, reason)

    def _by_priority(self) -> list[Task]:
        # Urgency doesn't lift a client above its share.
        share = sum(self._usage.values()) / max(1, len(self._requested_at)) + 1
        before: Counter[int] = Counter()
        keys = {}
        for task in self.queue:
            usage = self._usage.get(task.client, 0) + before[task.client]
            before[task.client] += 1
            first = task.recalled or (task.urgent and usage <= share)
            keys[task] = not task.own, not first, usage, task.deadline
        return sorted(self.queue, key=keys.__getitem__)

    def _decay_usage(self, now: float) -> None:
        round_s = len(self._requested_at) / (self.capacity() or math.inf)
        memory = self._memory_s = max(_USAGE_MEMORY_S, 2 * round_s)
        kept, self._decayed_at = math.exp((self._decayed_at - now) / memory), now
        self._requested_at = {c: at for c, at in self._requested_at.items() if now - at < memory}
        self._usage = {c: used * kept for c, used in self._usage.items() if c in self._requested_at}
