"""Runs what other threads post, and timers, on one thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, Queue
from typing import TypeVar

Answer = TypeVar("Answer")
_LONGEST_WAIT_S, _PATIENCE_S = 0.2, 5.0


@dataclass
class _Timer:
    period: float
    action: Callable[[], None]
    due: float = 0.0


class Loop:
    def __init__(self) -> None:
        self._posted: Queue[Callable[[], None]] = Queue()
        self._timers: list[_Timer] = []

    @property
    def backlog(self) -> int:
        return self._posted.qsize()

    def post(self, action: Callable[[], None]) -> None:
        self._posted.put(action)

    def ask(self, question: Callable[[], Answer]) -> Answer:
        """For another thread, which waits."""
        answers: Queue[Answer] = Queue()
        self.post(lambda: answers.put(question()))
        return answers.get(timeout=_PATIENCE_S)

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.append(_Timer(seconds, action))

    def beside(self, work: Callable[[], None]) -> threading.Thread:
        """Starts a thread whose error, if it has one, ends the loop."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.post(_raiser(error))

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            now = time.monotonic()
            for timer in (timer for timer in self._timers if timer.due <= now):
                timer.due = max(timer.due + timer.period, now + timer.period / 2)
                timer.action()
            due = min([now + _LONGEST_WAIT_S, *(timer.due for timer in self._timers)])
            with suppress(Empty):
                self._posted.get(timeout=max(0.0, due - time.monotonic()))()


def _raiser(error: Exception) -> Callable[[], None]:
    def action() -> None:
        raise error

    return action
