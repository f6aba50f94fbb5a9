"""Closing a worker pool or retiring a worker, whatever its threads are doing."""

from queue import Queue

import numpy as np
import pytest

from edge_perception.offload.worker import ModelInfo
from support.scenes import scene
from support.serving import TIMEOUT_S, Desk, jpeg_of


class SlowWorker:
    """Blocks in each batch, and when it is opened again, until resumed. Every batch fails."""

    model_info = ModelInfo("slow", "0", 1.0, (32, 32), ("person",), 0.5, False)

    def __init__(self):
        self.times, self.opened, self.closed = [0.01], 0, 0
        self.blocked, self.resume = Queue(), Queue()

    def open(self, cancelled):
        self.opened += 1
        if self.opened > 1:
            self._block("loading")
        return self

    def run_batch(self, samples):
        self._block("running")
        raise RuntimeError("the batch failed")

    def time_batch(self, size):
        return 0.01

    def close(self):
        self.closed += 1

    def _block(self, state):
        self.blocked.put(state)
        self.resume.get(timeout=TIMEOUT_S)


@pytest.mark.parametrize(("state", "opened"), [("idle", 1), ("running", 1), ("loading", 2)])
def test_a_closed_pool_closes_its_worker_opens_no_other_and_posts_nothing(state, opened):
    worker = SlowWorker()
    desk = Desk(worker.open)
    if state != "idle":
        desk.send(jpeg_of(scene()))
        assert worker.blocked.get(timeout=TIMEOUT_S) == "running"
    if state == "loading":
        worker.resume.put(None)
        assert worker.blocked.get(timeout=TIMEOUT_S) == "loading"
    desk.pool.close()
    posted = desk.posted.qsize()
    worker.resume.put(None)
    assert desk.close()
    assert (worker.opened, worker.closed, desk.posted.qsize()) == (opened, opened, posted)


class SoundWorker(SlowWorker):
    def run_batch(self, samples):
        self._block("running")
        return [np.zeros((0, 6), np.float32)]


def test_a_retired_worker_finishes_its_batch_and_takes_no_other():
    worker = SoundWorker()
    desk = Desk(worker.open)
    desk.send(jpeg_of(scene()))
    desk.pool.retire(0)
    desk.send(jpeg_of(scene()))
    worker.resume.put(None)
    desk.until(lambda: not desk.server.batcher.workers)
    assert [reply.refusal for reply in desk.replies] == ["no worker is running", ""]
    assert desk.close()
    assert (worker.opened, worker.closed, desk.warnings) == (1, 1, [])
