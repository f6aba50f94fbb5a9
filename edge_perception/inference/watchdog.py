"""Runs calls that may never return, such as those to a GPU, on a thread that can be given up."""

import math
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import Queue
from typing import Any, TypeVar

Result = TypeVar("Result")
_MIN_LIMIT_S, _MAX_LIMIT_S = 0.5, 5.0
_HUNG_RATIO = 10  # of a call's time to that of the slowest recent one
_DECAY = 0.9  # for each call
_SLICE_S = 0.1


class Watchdog:
    """Runs one call at a time, in order. Its thread has the CPUs and priority of its first user."""

    def __init__(self) -> None:
        self._jobs: Queue[Callable[[], None] | None] = Queue()
        # Not a ThreadPoolExecutor, whose hung thread would keep the process from ending.
        self._thread = threading.Thread(target=_work, args=(self._jobs,), daemon=True)
        self._slowest_s = 0.1
        weakref.finalize(self, self._jobs.put, None)

    def call(self, function: Callable[[], Result]) -> Result:
        """Returns the result, or raises TimeoutError once the call takes far longer than usual."""
        limit_s = min(max(_HUNG_RATIO * self._slowest_s, _MIN_LIMIT_S), _MAX_LIMIT_S)
        future = self._submit(function)
        # In slices, so that a pause of the whole process uses up only one.
        for _ in range(math.ceil(limit_s / _SLICE_S)):
            if wait([future], _SLICE_S).done:
                return future.result()
        raise TimeoutError(f"it hasn't answered for {limit_s:.1f} s")

    def call_patiently(self, function: Callable[[], Result]) -> Result:
        """Waits without a limit, for the earlier calls too."""
        return self._submit(function).result()

    def _submit(self, function: Callable[[], Result]) -> Future[Result]:
        future: Future[Any] = Future()

        def job() -> None:
            start = time.monotonic()
            try:
                result = function()
            except Exception as error:
                future.set_exception(error)
            else:
                took_s = min(time.monotonic() - start, _MAX_LIMIT_S / _HUNG_RATIO)
                self._slowest_s = max(took_s, _DECAY * self._slowest_s)
                future.set_result(result)

        if not self._thread.ident:
            self._thread.start()
        self._jobs.put(job)
        return future


def _work(jobs: Queue[Callable[[], None] | None]) -> None:
    while job := jobs.get():
        job()
        del job  # or it would keep its owner alive
