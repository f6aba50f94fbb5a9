"""Runs a bundle's stages one after another, with a result at each exit."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.pictures import Interleaved
from edge_perception.inference.backends import Engine, open_network
from edge_perception.inference.bundle import Bundle, Exit
from edge_perception.inference.decoders import DECODERS, Candidates
from edge_perception.inference.postprocessing import Postprocessor
from edge_perception.inference.preprocessing import Layout, fill_input, layout_of
from edge_perception.inference.window_cache import WindowCache
from edge_perception.inference.windows import WindowRefiner

# Candidates reach down to this share of the uncertain range's lower end, so that a score near that
# end is known before it crosses.
_CANDIDATE_MARGIN = 0.75


class RunTimes(NamedTuple):
    """The seconds that a run has taken up to an exit."""

    resize: float = 0.0  # making the model's input
    model: float = 0.0  # the calls of its networks
    decode: float = 0.0  # from their tensors to boxes


def score_limits(
    exit_spec: Exit, threshold: float | None, final: bool
) -> tuple[float, tuple[float, float], float]:
    """Returns the lowest score to report, the uncertain range, and the lowest score to decode."""
    min_score = exit_spec.threshold if threshold is None else threshold
    doubt = min(exit_spec.doubt[0], min_score), max(exit_spec.doubt[1], min_score)
    return min_score, doubt, min_score if final else doubt[0] * _CANDIDATE_MARGIN


@dataclass(frozen=True)
class ExitResult:
    detections: Detections
    threshold: float  # that the detections reach
    depth: int  # the exit's place in the model, from 0
    final: bool
    candidates: Detections  # the detections, and boxes down to a little below `doubt`
    doubt: tuple[float, float]  # the uncertain scores, at which the next stage may disagree
    next_work: int = 1  # units until the next exit, for the whole batch; it varies with windows
    times: RunTimes = RunTimes()  # noqa: RUF009 (it is immutable)

    @property
    def has_uncertain_detections(self) -> bool:
        low, high = self.doubt
        return not self.final and any(low <= s < high for s in self.candidates.scores.tolist())

    def with_narrower_doubt(self, share: float) -> "ExitResult":
        """A copy whose uncertain range is shrunk to that share, on each side of the threshold."""
        if share == 1:
            return self
        low, high = (self.threshold + share * (end - self.threshold) for end in self.doubt)
        return replace(self, doubt=(low, high))


class Runner(ABC):
    """Runs a model on frames. Not thread-safe."""

    bundle: Bundle
    engine: Engine
    batch: int  # how many frames it gains from running at once
    background = False  # set it to let other work on the GPU go first
    degraded = ""  # why it isn't running on the preferred engine

    @abstractmethod
    def batch_exits(
        self, frames: Sequence[Frame], threshold: float | None, classes: Collection[str]
    ) -> Iterator[list[ExitResult]]:
        """Runs up to `batch` frames of one size, and yields their results at each exit."""

    def exits(
        self, frame: Frame, threshold: float | None = None, classes: Collection[str] = ()
    ) -> Iterator[ExitResult]:
        """Yields the result at each exit. Stages run on demand, so stopping early saves work."""
        return (result for (result,) in self.batch_exits([frame], threshold, classes))

    def detect(
        self, frame: Frame, threshold: float | None = None, classes: Collection[str] = ()
    ) -> Detections:
        *_, final = self.exits(frame, threshold, classes)
        return final.detections

    def blank_frame(self) -> Frame:
        """A black frame of the model's size, for warming up and timing."""
        spec = self.bundle.input
        return Frame.of(Interleaved(np.zeros((spec.height, spec.width, 3), np.uint8)), Header())


class StagedRunner(Runner):
    """Runs a bundle on one fixed engine."""

    def __init__(
        self, bundle: Bundle, engine: Engine, threads: int, cache: bool = True, batch: int = 1
    ) -> None:
        self.bundle = bundle
        self.engine = engine
        self.network = open_network(bundle, engine, threads, cache, batch)
        self._postprocessor = Postprocessor(bundle)
        self.batch = self.network.batch
        self._refiner = WindowRefiner(bundle, self.network) if bundle.windows else None
        if self._refiner:  # a blank frame needs only the first stage, so warms up no other
            list(self.network.run(self._pictures([self.blank_frame()])[1], self.background))
            self.network.run_windows(self.background)

    def cache_windows(self) -> None:
        """Lets windows whose pixels haven't changed keep their results. It is for video."""
        if self._refiner:
            self._refiner.cache = WindowCache()

    def close(self) -> None:
        self.network.close()

    def batch_exits(
        self, frames: Sequence[Frame], threshold: float | None, classes: Collection[str]
    ) -> Iterator[list[ExitResult]]:
        try:
            yield from self._exits(frames, threshold, classes)
        except FloatingPointError:
            raise UserError(f"{self.bundle.name} gave NaN on {self.engine}") from None

    def _pictures(self, frames: Sequence[Frame]) -> tuple[Layout, np.ndarray]:
        layout = layout_of(self.bundle.input, frames[0])
        pictures = self.network.input((len(frames), layout.height, layout.width, 3))
        for picture, frame in zip(pictures, frames, strict=True):
            fill_input(picture, layout, frame)
        return layout, pictures

    def _exits(
        self, frames: Sequence[Frame], threshold: float | None, classes: Collection[str]
    ) -> Iterator[list[ExitResult]]:
        post, refiner, stopwatch = self._postprocessor, self._refiner, _Stopwatch()
        layout, pictures = self._pictures(frames)
        stopwatch.add_to("resize")
        outputs_by_stage = self.network.run(pictures, self.background)

        def run_stage(exit_spec: Exit, floor: float) -> list[Candidates]:
            decode = partial(DECODERS[exit_spec.decoder], layout[:2], floor)
            outputs = next(outputs_by_stage)
            stopwatch.add_to("model")
            ranked = [post.ranked(each, exit_spec) for each in map(decode, *outputs)]
            stopwatch.add_to("decode")
            return ranked

        ranked: list[Candidates] = []
        for depth, stage in enumerate(self.bundle.stages):
            exit_spec, final = stage.exit, depth == len(self.bundle.stages) - 1
            min_score, doubt, floor = score_limits(exit_spec, threshold, final)
            if refiner and final:
                if any(map(refiner.needs_final_stage, ranked)):
                    ranked = run_stage(exit_spec, min(floor, refiner.lowest_score))
                refine = partial(refiner.refined, background=self.background)
                ranked = [post.ranked(each, exit_spec) for each in map(refine, pictures, ranked)]
                stopwatch.add_to("model")
            else:
                ranked = run_stage(exit_spec, floor)
            work = sum(map(refiner.work, ranked)) if refiner and not final else 1
            results = []
            for frame, candidates in zip(frames, ranked, strict=True):
                found = post.in_frame(candidates, layout, frame, floor)
                found = found.filtered(0, classes) if classes else found
                reported = found if final else found.filtered(min_score)
                times = RunTimes(**stopwatch.add_to("decode"))
                results.append(
                    ExitResult(reported, min_score, depth, final, found, doubt, work, times)
                )
            yield results


class _Stopwatch:
    def __init__(self) -> None:
        self._seconds, self._since = dict.fromkeys(RunTimes._fields, 0.0), time.perf_counter()

    def add_to(self, step: str) -> dict[str, float]:
        """Adds the time since the last call to that step's, and returns all steps' totals."""
        start, self._since = self._since, time.perf_counter()
        self._seconds[step] += self._since - start
        return self._seconds
