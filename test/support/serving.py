"""An inference server and its workers, without a network."""

import atexit
import threading
import time
from queue import Queue

import cv2

from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import InferenceRequest
from edge_perception.offload.pool import WorkerPool
from edge_perception.offload.server import InferenceServer

TIMEOUT_S = 120


def jpeg_of(bgr):
    return cv2.imencode(".jpg", bgr)[1].tobytes()


class Desk:
    """Runs the server on the test's thread. Its clock, `now`, moves only when the test sets it."""

    def __init__(self, open_worker, count=1):
        self.now, self.replies, self.warnings = 0.0, [], []
        self.posted = Queue()
        self.pool = WorkerPool(self.posted.put, self.warnings.append, lambda: None)
        self.server = InferenceServer(
            lambda: self.now, lambda _, r, __: self.replies.append(r), self.pool.run_batch
        )
        self.threads = set()

        def open_and_note_thread(cancelled):
            self.threads.add(threading.current_thread())
            return open_worker(cancelled)

        self.pool.server = self.server
        for _ in range(count):
            self.pool.add(open_and_note_thread)
        atexit.register(self.close)  # Python aborts if it ends while a model runs
        self.until(lambda: len(self.server.batcher.workers) == count)

    def until(self, condition):
        give_up = time.monotonic() + TIMEOUT_S  # a worker that keeps failing keeps posting
        while not condition():
            assert time.monotonic() < give_up, self.warnings
            self.posted.get(timeout=TIMEOUT_S)()

    def close(self):
        """Closes the pool. Returns whether its threads have ended."""
        self.pool.close()
        for thread in self.threads:
            thread.join(TIMEOUT_S)
        return not any(thread.is_alive() for thread in self.threads)

    def send(self, payload, labels=("person",), **fields):
        self.server.on_message(
            1, InferenceRequest(1, 5.0, labels, payload=payload, **fields), LinkSample()
        )

    def ask(self, payload, **fields):
        self.send(payload, **fields)
        self.until(lambda: self.replies)
        return self.replies.pop()
