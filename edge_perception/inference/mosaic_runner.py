"""Runs a model's first stage on a mosaic of regions of interest, instead of on the whole frame."""

import time
from collections.abc import Collection

from edge_perception.errors import UserError
from edge_perception.imaging.buffers import scratch
from edge_perception.imaging.frame import Frame
from edge_perception.inference.backends import Engine
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.decoders import DECODERS
from edge_perception.inference.mosaic import Mosaic
from edge_perception.inference.postprocessing import Postprocessor
from edge_perception.inference.preprocessing import fill_input, layout_of
from edge_perception.inference.resizing import first_stage_at
from edge_perception.inference.runner import ExitResult, RunTimes, score_limits
from edge_perception.inference.selection import open_engine

MOSAIC_SIZE = 320, 192
_MAX_SHARE_OF_INPUT = 0.4  # of the pixels; with a smaller input there is too little to save


class MosaicRunner:
    """Runs on the caller's thread alone, since waking another costs what it would save."""

    def __init__(self, bundle: Bundle, small: Bundle, engine: Engine) -> None:
        self.bundle, self.size = bundle, (small.input.width, small.input.height)
        self._network = open_engine(small, engine, threads=1).network
        self._postprocessor = Postprocessor(bundle)
        self._shape = 1, small.input.height, small.input.width, 3

    @classmethod
    def open(cls, bundle: Bundle, engine: Engine) -> "MosaicRunner | None":
        """Returns None unless the model has an early exit and a large input that can be shrunk."""
        (width, height), spec = MOSAIC_SIZE, bundle.input
        if (
            len(bundle.stages) < 2
            or width * height > _MAX_SHARE_OF_INPUT * spec.width * spec.height
        ):
            return None
        small = first_stage_at(bundle, MOSAIC_SIZE)
        return cls(bundle, small, engine) if small else None

    def run(
        self, frame: Frame, mosaic: Mosaic, threshold: float | None, classes: Collection[str]
    ) -> ExitResult:
        """Returns the early exit's result for those regions, in the frame's pixels."""
        start, post, exit_spec = (
            time.perf_counter(),
            self._postprocessor,
            self.bundle.stages[0].exit,
        )
        layout, pictures = layout_of(self.bundle.input, frame), self._network.input(self._shape)
        whole = scratch("whole input", (layout.height, layout.width, 3))
        fill_input(whole, layout, frame)
        mosaic.fill(pictures[0], whole)
        filled = time.perf_counter()
        outputs = next(self._network.run(pictures, False))
        called = time.perf_counter()
        min_score, doubt, floor = score_limits(exit_spec, threshold, final=False)
        decoded = DECODERS[exit_spec.decoder](self.size, floor, *(each[0] for each in outputs))
        try:
            post.check(decoded)
        except FloatingPointError:
            raise UserError(f"{self.bundle.name} gave NaN") from None
        found = post.in_frame(
            post.ranked(mosaic.in_input(decoded), exit_spec), layout, frame, floor
        )
        found = found.filtered(0, classes) if classes else found
        times = RunTimes(filled - start, called - filled, time.perf_counter() - called)
        return ExitResult(found.filtered(min_score), min_score, 0, False, found, doubt, times=times)
