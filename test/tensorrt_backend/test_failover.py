"""The CPU answers whenever the stand-in GPU can't."""

import threading
import time

import pytest

from edge_perception.errors import BadFrameError
from edge_perception.inference.backends import Engine
from edge_perception.inference.failover import FailoverRunner
from edge_perception.inference.selection import open_engine
from support.scenes import FAINT_RED, frame_of, overlaps, scene

CPU, GPU = Engine("onnxruntime", "fp32"), Engine("tensorrt", "fp16")
BOX = (100, 60, 180, 200)
FRAME = frame_of(scene((BOX, FAINT_RED)))


class Rig:
    """A FailoverRunner on a clock that the test moves."""

    def __init__(self, bundle, batch=1):
        self.now, self.said = 0.0, []
        cpu = open_engine(bundle, CPU, 1)
        self.runner = FailoverRunner(cpu, GPU, batch, self.said.append, lambda: self.now)

    def run_frame(self):
        """Checks the results for one frame, and returns the engine that is then in use."""
        early, final = self.runner.exits(FRAME)
        assert (early.depth, final.depth) == (0, 1)
        assert overlaps([BOX], final.detections.boxes) > 0.9
        return self.runner.engine

    def run_until(self, condition):
        deadline = time.monotonic() + 60
        while self.run_frame() and not condition():
            assert time.monotonic() < deadline, self.said
            time.sleep(0.01)


@pytest.fixture
def prebuild(gpu, spotter):
    """Builds the engines before the runner starts."""
    gpu.build_in_process()
    return lambda batch=1: open_engine(spotter, GPU, 1, batch=batch).close()


@pytest.mark.parametrize("stale", [False, True])
def test_the_cpu_answers_while_the_engine_builds(gpu, spotter, stale):
    if stale:
        gpu.build_in_process()
        open_engine(spotter, GPU, 1).close()
        gpu.set("stale")
    gpu.set("hold")
    rig = Rig(spotter)
    assert rig.run_frame() == CPU
    assert "while the TensorRT engine builds" in rig.runner.degraded
    gpu.clear("hold")
    rig.run_until(lambda: rig.runner.engine == GPU)
    assert rig.runner.degraded == ""


@pytest.mark.parametrize(("fault", "cause"), [("broken", "LAUNCH_FAILED"), ("overflow", "NaN")])
def test_a_failure_loses_no_frame_and_the_gpu_is_tried_again(gpu, spotter, prebuild, fault, cause):
    prebuild()
    rig = Rig(spotter)
    assert rig.run_frame() == GPU
    allocated = len(gpu.driver.device)
    gpu.set(fault)
    assert rig.run_frame() == CPU
    assert cause in rig.runner.degraded
    rig.now += 2
    rig.run_until(lambda: "again in 4 s" in rig.said[-1])
    gpu.clear(fault)
    threads = threading.active_count()
    assert (rig.run_frame(), threading.active_count() <= threads) == (CPU, True)
    rig.now += 4
    rig.run_until(lambda: rig.runner.engine == GPU)
    assert (rig.runner.degraded, len(gpu.driver.device)) == ("", allocated)


def test_a_gpu_that_hangs_hands_over_until_it_answers_again(gpu, spotter, prebuild):
    prebuild()
    rig = Rig(spotter)
    assert rig.run_frame() == GPU
    allocated = len(gpu.driver.device)
    gpu.set("hung")
    assert rig.run_frame() == CPU
    assert "hasn't answered" in rig.runner.degraded
    rig.now += 2
    assert rig.run_frame() == rig.run_frame() == CPU
    gpu.clear("hung")
    rig.run_until(lambda: rig.runner.engine == GPU)
    assert (rig.runner.degraded, len(gpu.driver.device)) == ("", allocated)


def test_a_gpu_that_hangs_from_the_start(gpu, spotter, prebuild, monkeypatch):
    prebuild()
    monkeypatch.setattr("edge_perception.inference.failover._MAX_LOAD_S", 0)
    gpu.set("hung")
    rig = Rig(spotter)
    assert (rig.run_frame(), "doesn't answer" in rig.runner.degraded) == (CPU, True)
    gpu.clear("hung")
    rig.run_until(lambda: rig.runner.engine == GPU)


def test_an_engine_that_disagrees_with_the_cpu_never_flies(gpu, spotter):
    gpu.build_in_process()
    gpu.set("inexact", "fp16 fp32")
    rig = Rig(spotter)
    rig.run_until(lambda: "on the CPU: tensorrt fp16 gives wrong results" in rig.runner.degraded)
    assert rig.runner.engine == CPU


def test_a_failure_between_two_stages(gpu, spotter, prebuild):
    prebuild()
    exits = Rig(spotter).runner.exits(FRAME)
    assert next(exits).depth == 0
    gpu.set("broken")
    assert [(result.depth, len(result.detections)) for result in exits] == [(1, 1)]


def test_a_failure_in_a_batch(gpu, spotter, prebuild):
    prebuild(batch=4)
    runner = Rig(spotter, batch=4).runner
    gpu.set("broken")
    (results,) = runner.batch_exits([FRAME] * runner.batch, None, ())
    assert ([len(result.detections) for result in results], runner.batch) == ([1] * 4, 1)


def test_a_bad_frame_is_not_blamed_on_the_gpu(spotter, prebuild, monkeypatch):
    prebuild()
    rig, frame = Rig(spotter), frame_of(scene())

    def fail(out):
        raise BadFrameError("damaged")

    monkeypatch.setattr(frame.picture, "bgr", fail)
    with pytest.raises(BadFrameError):
        rig.runner.detect(frame)
    assert rig.run_frame() == GPU


def test_a_model_that_is_rejected_stays_on_the_cpu(gpu, spotter):
    gpu.set("reject")
    rig = Rig(spotter)
    rig.run_until(lambda: "an operator is unknown" in rig.said[-1])
    assert rig.runner.degraded == rig.said[-1]
    assert "again" not in rig.said[-1]
