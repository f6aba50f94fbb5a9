"""A station's second opinion: scores the candidates' pictures on a thread of its own."""

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import Queue

from edge_perception.agent.member import MeshMember
from edge_perception.errors import UserError, one_line
from edge_perception.inference.crop_classifier import CropClassifier
from edge_perception.mapping.entries import Key
from edge_perception.mapping.opinions import OpinionQueue, score_pictures
from edge_perception.mapping.synchronizer import MapSynchronizer
from edge_perception.system.event_loop import every
from edge_perception.system.health import Health

_TICK_S, _BATCH = 0.1, 8
_RETRY_S = 120.0  # the internet may come back
_NICENESS = 5  # the mesh, and keyframes with their deadlines, go first


class OpinionService:
    """`choice` is the parameter `second_opinion`. Without the classifier, the station goes on."""

    def __init__(self, member: MeshMember, synchronizer: MapSynchronizer, choice: str) -> None:
        self._loop, self._log, self._synchronizer = member.loop, member.log, synchronizer
        self._queue = OpinionQueue(synchronizer.store)
        self._batches: Queue[dict[Key, bytes]] = Queue()
        self._closed, self._posting = threading.Event(), threading.Lock()
        self._state, self._problem, self._is_idle, self._scored = "none", "", False, 0
        if choice != "none":
            self._state, head = "loading", None if choice == "auto" else Path(choice).expanduser()
            threading.Thread(target=self._run, args=(head,), daemon=True).start()
            every(self._loop, _TICK_S, self._tick)

    def health(self) -> Health:
        values = {"second_opinion": self._state, "opinions": self._scored}
        return Health(values | {"opinions_waiting": len(self._queue.waiting)}, "", self._problem)

    def close(self) -> None:
        with self._posting:
            self._closed.set()
        self._batches.put({})

    def _tick(self) -> None:
        if self._queue.store is not self._synchronizer.store:
            self._queue = OpinionQueue(self._synchronizer.store)
        if self._is_idle and (batch := self._queue.take(_BATCH)):
            self._is_idle = False
            self._batches.put(batch)

    def _run(self, head: Path | None) -> None:
        os.nice(_NICENESS)  # on Linux, of this thread alone
        while not self._closed.is_set():
            try:
                classifier = CropClassifier.load(head, say=self._log.say)
                opinions: dict[Key, float] = {}
                while True:
                    self._post(self._on_opinions, opinions)
                    if not (batch := self._batches.get()):
                        return
                    opinions = score_pictures(batch, classifier.score)
            except Exception as error:  # the runtimes' errors have no common class
                cause = str(error) if isinstance(error, UserError) else one_line(error, 200)
                self._post(self._on_failure, cause)
            self._closed.wait(_RETRY_S)

    def _post(self, action: Callable[..., None], value: object) -> None:
        with self._posting:
            if not self._closed.is_set():
                self._loop.call_soon_threadsafe(partial(action, value))

    def _on_opinions(self, opinions: dict[Key, float]) -> None:
        self._state, self._problem, self._is_idle = "running", "", True
        self._scored += len(opinions)
        for picture, chance in opinions.items():
            self._synchronizer.map.add_opinion(picture, chance, self._loop.time())

    def _on_failure(self, cause: str) -> None:
        problem = f"no second opinion, so ranks are by the drones' scores alone: {cause}"
        if problem != self._problem:
            self._log.warn(problem)
        self._state, self._problem, self._is_idle = "failed", problem, False
