"""Times a model on each engine, and the work around its call. The engines alternate."""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from edge_perception.imaging.encodings import RawDecoder
from edge_perception.imaging.frame import Frame, Header
from edge_perception.inference.backends import BACKENDS
from edge_perception.inference.runner import StagedRunner
from edge_perception.inference.selection import available_engines, open_engine
from edge_perception.perception.loading import thread_count
from edge_perception.serialization.images import IMAGE, FrameReader, write_image
from edge_perception.system.terminal import with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench.clips import camera_image
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.setup import Setup

_FRAMES = 100


def run(setup: Setup, report: Report) -> None:
    threads, bundle = thread_count(setup.settings.inference_threads, usable_cpus()), setup.bundle
    engines = available_engines(bundle, BACKENDS)
    timers = {engine: _Timer(open_engine(bundle, engine, threads)) for engine in engines}
    pictures = setup.clip.pictures[: setup.frames or _FRAMES]
    for picture in with_progress(pictures, "frames", len(pictures)):
        for timer in timers.values():
            timer.answer(write_image(Header(), camera_image(picture, setup.encoding)))
    rows = [{"engine": str(engine), **timer.medians()} for engine, timer in timers.items()]
    report.table(f"Median ms on {threads} threads, from the serialised message to the boxes", rows)


class _Timer:
    def __init__(self, runner: StagedRunner) -> None:
        self._model_ms: list[float] = []
        self._other_ms: list[float] = []
        self._runner, self._reader, self._run = (
            runner,
            FrameReader(RawDecoder()),
            runner.network.run,
        )
        self._run_windows = runner.network.run_windows
        runner.network.run = self._timed_run  # type: ignore[method-assign]
        runner.network.run_windows = self._timed_windows  # type: ignore[method-assign]

    def answer(self, message: bytes) -> None:
        self._model_ms.append(0.0)
        start = time.perf_counter()
        [encoded] = self._reader.read(message, IMAGE)
        header, picture = encoded.header, encoded.picture()
        self._runner.detect(Frame.of(picture, header))
        self._other_ms.append((time.perf_counter() - start) * 1e3 - self._model_ms[-1])

    def medians(self) -> dict[str, float]:
        return {"the model": median(self._model_ms), "around it": median(self._other_ms)}

    def _timed_windows(self, background: bool) -> np.ndarray:
        start = time.perf_counter()
        table = self._run_windows(background)
        self._model_ms[-1] += (time.perf_counter() - start) * 1e3
        return table

    def _timed_run(self, pictures: np.ndarray, background: bool) -> Iterator[list[np.ndarray]]:
        start = time.perf_counter()
        for outputs in self._run(pictures, background):
            self._model_ms[-1] += (time.perf_counter() - start) * 1e3
            yield outputs
            start = time.perf_counter()
