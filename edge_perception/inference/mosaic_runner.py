"""Runs a model's first stage on a mosaic of regions of interest, instead of on the whole frame."""

import math
import time
from collections.abc import Collection

import numpy as np

from edge_perception.imaging.buffers import scratch
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.inference.backends import Engine
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.decoders import DECODERS, Candidates
from edge_perception.inference.mosaic import Mosaic
from edge_perception.inference.postprocessing import Postprocessor
from edge_perception.inference.preprocessing import Layout, boxes_in_input, fill_input, layout_of
from edge_perception.inference.resizing import with_fixed_size
from edge_perception.inference.runner import ExitResult, RunTimes, score_limits
from edge_perception.inference.selection import open_engine
from edge_perception.inference.windows import WindowRefiner

MOSAIC_SIZE = 320, 160
_MAX_SHARE_OF_INPUT = 0.4  # of the pixels; with a smaller input there is too little to save


class MosaicRunner:
    """Runs on the caller's thread alone, since waking another costs what it would save.

    A model that gives NaN raises FloatingPointError. Not thread-safe.
    """

    def __init__(self, bundle: Bundle, small: Bundle, engine: Engine) -> None:
        """`small` is the bundle, resized to the mosaic."""
        self.bundle, self.size = bundle, (small.input.width, small.input.height)
        self._network = open_engine(small, engine, threads=1).network
        self._refiner = WindowRefiner(bundle, self._network) if bundle.windows else None
        self._postprocessor = Postprocessor(bundle)
        self.fastest = math.inf  # seconds: its speed when undisturbed
        self._call(self._network.input((1, *self.size[::-1], 3)))

    @classmethod
    def open(cls, bundle: Bundle, engine: Engine) -> "MosaicRunner | None":
        """Returns None unless the model has an early exit and a large input that can be shrunk."""
        (width, height), spec = MOSAIC_SIZE, bundle.input
        is_large = width * height <= _MAX_SHARE_OF_INPUT * spec.width * spec.height
        small = is_large and len(bundle.stages) > 1 and with_fixed_size(bundle, width, height)
        return cls(bundle, small, engine) if small else None

    def run(
        self, frame: Frame, mosaic: Mosaic, threshold: float | None, classes: Collection[str]
    ) -> ExitResult:
        """Returns the early exit's result for those regions, in the frame's pixels."""
        start, post, spec = time.perf_counter(), self._postprocessor, self.bundle.stages[0].exit
        layout, whole = self._whole_input(frame)
        pictures = self._network.input((1, *self.size[::-1], 3))
        mosaic.fill(pictures[0], whole)
        filled = time.perf_counter()
        outputs = self._call(pictures)
        called = time.perf_counter()
        min_score, doubt, floor = score_limits(spec, threshold, final=False)
        decoded = DECODERS[spec.decoder](self.size, floor, *(each[0] for each in outputs))
        post.check(decoded)  # before boxes of NaN are dropped for lying in no region
        found = post.in_frame(post.suppressed(mosaic.in_input(decoded), spec), layout, frame, floor)
        found = found.filtered(0, classes) if classes else found
        times = RunTimes(filled - start, called - filled, time.perf_counter() - called)
        return ExitResult(found.filtered(min_score), min_score, 0, False, found, doubt, times=times)

    def refine(self, frame: Frame, uncertain: Detections) -> Detections | None:
        """Rescores just these boxes by the window network. None if they need the final stage."""
        (layout, whole), post = self._whole_input(frame), self._postprocessor
        boxes = boxes_in_input(uncertain.boxes, frame, layout)
        candidates = Candidates(boxes, uncertain.scores, np.zeros(len(boxes), int), None)
        if not self._refiner or self._refiner.needs_final_stage(candidates):
            return None
        refined = self._refiner.refined(whole, candidates, background=False)
        return post.in_frame(post.ranked(refined, self.bundle.stages[-1].exit), layout, frame, 0)

    def _call(self, pictures: np.ndarray) -> list[np.ndarray]:
        start = time.thread_time()  # which other work on the CPU doesn't lengthen
        outputs = next(self._network.run(pictures, False))
        self.fastest = min(self.fastest, time.thread_time() - start)
        return outputs

    def _whole_input(self, frame: Frame) -> tuple[Layout, np.ndarray]:
        layout = layout_of(self.bundle.input, frame)
        shape, whole = (layout.height, layout.width, 3), frame.picture.bgr_view()
        if whole is None or whole.shape != shape or frame.rotation_deg:
            whole = scratch("whole input", shape)
            fill_input(whole, layout, frame)
        return layout, whole
