"""Answers probes and requests, on a station or a drone. Every request gets a reply."""

import hashlib
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edge_perception.errors import BadFrameError
from edge_perception.imaging.labels import Aliases, class_of
from edge_perception.mesh.boxes import encode_reply_boxes
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import (
    InferenceReply,
    InferenceRequest,
    Labels,
    ServerOffer,
    ServerProbe,
)
from edge_perception.offload.batcher import Batcher, Task
from edge_perception.offload.hard_examples import HardExampleCollector
from edge_perception.offload.worker import ModelInfo, WorkerInput, WorkerResult, validated_input
from edge_perception.system.histogram import Histogram

NO_SHARED_CLASS = "knows none of this drone's classes"  # released servers say the same
_MIN_CHARGE = 0.3
_MAX_CACHED, _CACHED_FOR_S = 256, 2.0
_MAX_BUDGET_S = 5.0
_BATCH_SIZES = 1, 2, 4, 8, 16, 32
_TRACE = re.compile("[0-9a-f]{32}")


@dataclass
class _Work:
    request: InferenceRequest
    sample: WorkerInput
    key: bytes
    link_sample: LinkSample
    arrival: float
    retried: bool = False
    replied: bool = False


class InferenceServer:
    """Queues requests for its workers. `own` is the drone that it runs on. Not thread-safe."""

    def __init__(
        self,
        clock: Callable[[], float],
        send: Callable[[int, ServerOffer | InferenceReply, float], None],
        start_batch: Callable[[int, list[WorkerInput]], None],
        own: int | None = None,
    ) -> None:
        self.model: ModelInfo | None = None
        self.charge = 1.0
        self.counts: Counter[str] = Counter()
        self.times, self.batch_sizes = Histogram(), Histogram(_BATCH_SIZES)
        self.hard_examples: HardExampleCollector | None = None
        self.aliases: Aliases = ()
        self.on_no_shared_class: Callable[[Labels], None] = lambda _: None
        self.log: Callable[[str], None] = lambda _: None
        self.batcher = Batcher(
            clock, lambda n, tasks: start_batch(n, [t.work.sample for t in tasks]), self._refuse
        )
        self._clock, self._send, self._own = clock, send, own
        self._classes: list[str | None] = []  # of the model's labels; None if never reported
        self._cache: OrderedDict[bytes, tuple[float, np.ndarray]] = OrderedDict()

    def worker_ready(
        self, number: int, model: ModelInfo, times: Sequence[float], regional: bool = False
    ) -> None:
        self.model = model
        self._classes = [class_of(name, self.aliases) if name else None for name in model.labels]
        self.batcher.add_worker(number, times, regional)

    def worker_done(self, number: int, results: Sequence[WorkerResult], seconds: float) -> None:
        self.counts["batches"] += 1
        self.batch_sizes.add(len(results))
        for task, found in zip(self.batcher.finish(number, seconds), results, strict=True):
            if isinstance(found, str):
                self._refuse(task, found, lasting=True)
                continue
            self._cache[task.work.key] = self._clock(), found
            if len(self._cache) > _MAX_CACHED:
                self._cache.popitem(last=False)
            self._answer(task, found)

    def worker_failed(self, number: int, reason: str) -> None:
        """Retries the worker's requests, but only once, since one of them may be what killed it."""
        self.counts["worker_failures"] += 1
        for task in self.batcher.remove_worker(number):
            if task.work.retried or task.work.replied:
                self._refuse(task, f"the worker failed: {reason}")
            else:
                task.work.retried = True
                self.batcher.submit(task)

    def tick(self) -> None:
        """Refuses requests that can't be in time any more, also those that a hung worker holds."""
        self.batcher.plan()
        now = self._clock()
        for worker in self.batcher.workers.values():
            for task in (task for task in worker.running if task.deadline < now):
                self._refuse(task, "the worker took too long")

    def on_message(
        self, client: int, message: ServerProbe | InferenceRequest, link_sample: LinkSample
    ) -> None:
        if isinstance(message, ServerProbe):
            self._send(client, self._offer(client, message.number), 0)
            return
        now = self._clock()
        if not _TRACE.fullmatch(message.trace):  # it goes into names of files, and into metrics
            message = replace(message, trace="")
        try:
            sample = self._admit(client, message)
        except BadFrameError as error:
            self.counts["refused"] += 1
            lasting = not self._why_closed(client)
            refusal = InferenceReply(message.number, str(error), lasting, *link_sample)
            self._send(client, refusal, message.loss)
            return
        key = hashlib.sha256(sample.payload).digest() + repr(sample[1:]).encode()
        deadline = now + min(message.budget_s, _MAX_BUDGET_S)
        work = _Work(message, sample, key, link_sample, now)
        task = Task(client, deadline, sample[1:], work, message.urgent, client == self._own)
        if (cached := self._cache.get(key)) and now - cached[0] <= _CACHED_FOR_S:
            self._cache.move_to_end(key)
            self.counts["cached"] += 1
            self._answer(task, cached[1])
        else:
            self.batcher.submit(task)

    def _why_closed(self, client: int) -> str:
        if not self.batcher.available():
            return "no worker is running" if self.model else "its model is loading"
        return "its battery is low" if self.charge < _MIN_CHARGE and client != self._own else ""

    def _offer(self, client: int, number: int) -> ServerOffer:
        if (closed := self._why_closed(client)) or (model := self.model) is None:
            return ServerOffer(number, closed)
        batcher = self.batcher
        load = batcher.service_s(), batcher.wait_s(client), batcher.interval_s(client)
        about = model.name, model.hash, model.quality, *model.size
        return ServerOffer(number, "", *about, *load, self._own is not None, self.charge)

    def _admit(self, client: int, request: InferenceRequest) -> WorkerInput:
        if (closed := self._why_closed(client)) or self.model is None:
            raise BadFrameError(closed)
        if not self._known_labels(request):
            self.on_no_shared_class(request.labels)
            raise BadFrameError(f"its {self.model.name} {NO_SHARED_CLASS}")
        return validated_input(request, self.model)

    def _known_labels(self, request: InferenceRequest) -> Labels:
        return tuple(x for x in request.labels if class_of(x, self.aliases) in self._classes)

    def _answer(self, task: Task, found: np.ndarray) -> None:
        assert self.model
        if task.work.replied:  # it was refused meanwhile, or two workers have run it
            return
        request = task.work.request
        labels = self._known_labels(request)
        wanted = [class_of(label, self.aliases) for label in labels]
        indexes = np.array([wanted.index(name) if name in wanted else -1 for name in self._classes])
        rows = np.column_stack([found[:, :5], indexes[found[:, 5].astype(int)]])
        rows, threshold = rows[rows[:, 5] >= 0], self.model.threshold
        payload = encode_reply_boxes(rows)
        self._reply(task, InferenceReply(0, threshold=threshold, labels=labels, payload=payload))
        if self.hard_examples:
            self.hard_examples.consider(task.client, request, labels, rows, threshold)

    def _refuse(self, task: Task, reason: str, lasting: bool = False) -> None:
        self._reply(task, InferenceReply(0, reason, lasting))

    def _reply(self, task: Task, reply: InferenceReply) -> None:
        work = task.work
        if work.replied:
            return
        work.replied = True
        self.counts["refused" if reply.refusal else "answered"] += 1
        request, seconds = work.request, self._clock() - work.arrival
        link = work.link_sample._asdict()
        reply = replace(reply, number=request.number, trace=request.trace, **link)
        self._send(task.client, reply, request.loss)
        self.log(f"trace {request.trace}: {reply.refusal or 'answered'}, in {seconds:.3f} s")
        if not reply.refusal:
            self.times.add(seconds, request.trace)
