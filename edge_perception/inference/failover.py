"""Answers from the CPU while the GPU's engine is building, or after the GPU has failed or hung."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from edge_perception.errors import BadFrameError, ModelRejectedError, UserError
from edge_perception.imaging.frame import Frame
from edge_perception.inference.backends import Engine
from edge_perception.inference.runner import ExitResult, Runner, StagedRunner
from edge_perception.inference.selection import BUILD_NOTICE, Say, is_built, open_on_gpu
from edge_perception.inference.watchdog import Watchdog

_MIN_RETRY_S, _MAX_RETRY_S = 2.0, 300.0
_LOAD_POLL_S, _MAX_LOAD_S = 1.0, 30.0


class FailoverRunner(Runner):
    """Uses the GPU when it can. A thread loads the GPU runner, and it switches between two runs."""

    def __init__(
        self,
        cpu: StagedRunner,
        engine: Engine,
        batch: int,
        say: Say,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.bundle = cpu.bundle
        self._cpu = cpu
        self._gpu_engine, self._gpu_batch = engine, batch
        self._say = say
        self._clock = clock
        self._use(cpu)
        self._ready: StagedRunner | None = None
        self._broken: StagedRunner | None = None
        self._watchdog = Watchdog()
        self._retry_at: float | None = None
        self._delay = _MIN_RETRY_S
        self._failed_at = clock()
        self.degraded = "on the CPU while the TensorRT engine builds"
        loader = self._start_loading(None)
        # Loading is worth waiting for. Building isn't, and a stale engine leads to that too.
        give_up = time.monotonic() + _MAX_LOAD_S
        while loader.is_alive():
            if not is_built(self.bundle, engine, batch):
                say(BUILD_NOTICE)
                break
            if time.monotonic() > give_up:
                self.degraded = "on the CPU: the GPU doesn't answer; if that lasts, reboot"
                say(self.degraded)
                break
            loader.join(_LOAD_POLL_S)
        self._switch_or_retry()

    def batch_exits(
        self, frames: Sequence[Frame], threshold: float | None, classes: Collection[str]
    ) -> Iterator[list[ExitResult]]:
        self._switch_or_retry()
        exits_done = 0
        if (gpu := self._active) is not self._cpu:
            gpu.background = self.background
            gpu_exits = gpu.batch_exits(frames, threshold, classes)
            try:
                for _ in self.bundle.stages:
                    yield self._watchdog.call(gpu_exits.__next__)
                    exits_done += 1
                return
            except BadFrameError:
                raise
            except Exception as error:  # CUDA's errors have no common class
                self._use(self._cpu)
                self._broken = gpu
                self._schedule_retry(f"the GPU failed: {error}")
        if len(frames) == 1:
            exits = self._cpu.batch_exits(frames, threshold, classes)
            yield from (results for results in exits if results[0].depth >= exits_done)
        else:
            yield [list(self._cpu.exits(frame, threshold, classes))[-1] for frame in frames]

    def _use(self, runner: StagedRunner) -> None:
        self._active, self.engine, self.batch = runner, runner.engine, runner.batch

    def _switch_or_retry(self) -> None:
        if ready := self._ready:
            self._ready, self.degraded = None, ""
            self._use(ready)
            self._say(f"{self.bundle.name} now runs on {ready.engine}")
        elif self._retry_at is not None and self._clock() >= self._retry_at:
            broken, self._broken, self._retry_at = self._broken, None, None
            self._start_loading(broken)

    def _start_loading(self, broken: StagedRunner | None) -> threading.Thread:
        thread = threading.Thread(target=self._load_gpu, args=(broken,), daemon=True)
        thread.start()
        return thread

    def _load_gpu(self, broken: StagedRunner | None) -> None:
        if broken:
            self._watchdog.call_patiently(broken.close)  # after the run that may still hang
        try:
            self._ready = open_on_gpu(self.bundle, self._gpu_engine, self._gpu_batch, self._say)
        except ModelRejectedError as error:
            self.degraded = f"on the CPU: {error}"
            self._say(self.degraded)
        except UserError as error:
            self._schedule_retry(str(error))

    def _schedule_retry(self, reason: str) -> None:
        now = self._clock()
        if now - self._failed_at > 2 * _MAX_RETRY_S:
            self._delay = _MIN_RETRY_S
        self.degraded = f"on the CPU: {reason}"
        self._say(f"{self.degraded}; trying the GPU again in {self._delay:g} s")
        self._failed_at, self._retry_at = now, now + self._delay
        self._delay = min(2 * self._delay, _MAX_RETRY_S)
