"""A camera, the scheduler, the real model thread and a real model, on a simulated clock."""

import math
import threading

from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.pictures import Interleaved
from edge_perception.inference.backends import Engine
from edge_perception.inference.runner import StagedRunner
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.loading import policy_for, thumbnail_pixels
from edge_perception.perception.scheduler import DeadlineScheduler
from edge_perception.perception.workers import ModelThread, ThreadWorker

PERIOD = 1 / 30
TIMEOUT_S = 120  # only ends a test that has failed anyway


class SimulatedTime(threading.Condition):
    """Stands in for the worker's condition variable, so that its waits pass in simulated time.

    Time moves only while the model's thread is blocked, in `sleep` or for want of a job.
    """

    def __init__(self):
        super().__init__()
        self.now, self._wakes_at, self._is_blocked = 0.0, math.inf, lambda: False

    def sleep(self, seconds):
        with self:
            self._wakes_at = self.now + seconds
            self.wait_for(lambda: self._wakes_at == math.inf)

    def wait_for(self, predicate, timeout=None):
        if timeout is not None:  # the frame's thread
            return self.run_until(self.now + timeout, predicate)
        self._is_blocked = lambda: not predicate()
        self.notify_all()
        super().wait_for(predicate)
        self._is_blocked = lambda: False
        return True

    def run_until(self, moment, predicate=lambda: False):
        with self:
            while True:
                assert super().wait_for(lambda: self._is_blocked(), TIMEOUT_S)
                if predicate():
                    return True
                if self._wakes_at > moment:
                    self.now = max(self.now, moment)
                    return False
                self.now, self._wakes_at = self._wakes_at, math.inf
                self.notify_all()


class SlowCpu(StagedRunner):
    """Blocks for `stage_s` in each stage."""

    def __init__(self, bundle, stage_s, sleep=lambda seconds: None):
        super().__init__(bundle, Engine("onnxruntime", "fp32"), 1, cache=False)
        self.stage_s, self.depths, self._sleep = stage_s, [], sleep

    def batch_exits(self, *arguments):
        for results in super().batch_exits(*arguments):
            self._sleep(self.stage_s)
            self.depths.append(results[0].depth)
            yield results


class Flight:
    """Shows frames at 30 Hz, and checks that each is answered by its deadline."""

    def __init__(self, bundle, stage_s, **parameters):
        self.time = SimulatedTime()
        self.cpu = SlowCpu(bundle, stage_s, self.time.sleep)
        settings = updated(DetectorSettings(), parameters)
        self.policy = policy_for(self.cpu, settings, lambda: self.now)
        self.thread = ModelThread(lambda: None)
        self.thread.changed = self.time
        worker = ThreadWorker(self.thread, settings)
        self.thread.start(lambda: self.policy.warm_up() or self.policy)
        self.time.run_until(TIMEOUT_S, lambda: worker.policy)
        self.arrival = self.now
        self.scheduler = DeadlineScheduler(worker, settings, lambda: self.now)

    @property
    def now(self):
        return self.time.now

    def show(self, bgr, stamp_ns=0, period=PERIOD, receive_s=0):
        self.arrival += period
        self.time.run_until(self.arrival + receive_s)
        while self.scheduler.do_deferred_work():
            pass
        settings = self.scheduler.settings
        frame = Frame.of(Interleaved(bgr), Header(stamp_ns), 0, thumbnail_pixels(settings))
        answer = self.scheduler.answer(frame, self.arrival)
        if self.scheduler.has_too_many_tiles() or answer.whole_frame_age > answer.result_age:
            # The model gets such a frame only after its answer.
            self.scheduler.do_deferred_work()
        self.time.run_until(self.now)  # so that the model has taken its job before the next one
        assert (self.now - self.arrival) * 1e3 <= settings.deadline_ms
        return answer

    def rungs(self, bgr, count):
        return [self.show(bgr).rung for _ in range(count)]

    def change(self, **parameters):
        self.scheduler.settings = updated(self.scheduler.settings, parameters)
