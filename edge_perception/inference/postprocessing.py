"""Makes a frame's detections from an exit's tensors."""

import math
from functools import lru_cache

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.boxes import nms, undo_rotation
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.labels import class_numbers
from edge_perception.inference.bundle import Bundle, Exit
from edge_perception.inference.decoders import DECODERS, Candidates
from edge_perception.inference.preprocessing import Layout

MAX_DETECTIONS = 1000
_MAX_CANDIDATES = 10_000
_NOTHING = Detections.empty()


class Postprocessor:
    def __init__(self, bundle: Bundle) -> None:
        self._name = bundle.name
        self._labels = np.array(bundle.labels, object)
        self._reported = self._labels != ""
        self._groups = np.array(class_numbers(bundle.labels))  # one body gets one box

    def detections(
        self, exit_spec: Exit, tensors: list[np.ndarray], layout: Layout, frame: Frame, floor: float
    ) -> Detections:
        """Decodes the boxes from score `floor` up, best first. NaN raises FloatingPointError."""
        candidates = DECODERS[exit_spec.decoder](layout[:2], floor, *tensors)
        return self.in_frame(self.ranked(candidates, exit_spec), layout, frame, floor)

    def check(self, candidates: Candidates) -> None:
        """Raises FloatingPointError for NaN, and UserError for classes that have no label."""
        boxes, scores, classes, count = candidates
        if count not in (None, len(self._labels)):
            raise self._wrong_labels(f"scores {count} classes")
        if not len(scores):
            return
        if not math.isfinite(np.add.reduce(scores) + np.add.reduce(boxes, None)):
            raise FloatingPointError
        if count is None and classes.max() >= len(self._labels):
            raise self._wrong_labels(f"found class number {classes.max()}")

    def ranked(self, candidates: Candidates, exit_spec: Exit) -> Candidates:
        """Checks the boxes, and then suppresses those that overlap."""
        self.check(candidates)
        return self.suppressed(candidates, exit_spec)

    def suppressed(self, candidates: Candidates, exit_spec: Exit) -> Candidates:
        """Suppresses overlapping boxes, and puts the best first."""
        boxes, scores, classes, count = candidates
        if not len(scores):
            return candidates
        if exit_spec.nms_iou is None:
            rows = (-scores).argsort(kind="stable")
        else:
            rows = nms(boxes, scores, self._groups[classes], exit_spec.nms_iou, _MAX_CANDIDATES)
        return Candidates(boxes.take(rows, 0), scores[rows], classes[rows], count)

    def in_frame(
        self, ranked: Candidates, layout: Layout, frame: Frame, floor: float
    ) -> Detections:
        """Turns the boxes from score `floor` up into detections, in the frame's own pixels."""
        boxes, scores, classes, _ = ranked
        if not len(scores):
            return _NOTHING
        origin, extent, frame_size = _geometry(layout, frame.size)
        boxes = undo_rotation((boxes - origin) / extent, frame.rotation_deg)
        boxes = np.minimum(np.maximum(boxes, 0), 1) * frame_size
        found = Detections.of(boxes, scores, self._labels[classes])
        kept = self._reported[classes] & (scores >= floor)
        kept &= (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        all_kept = len(kept) <= MAX_DETECTIONS and kept.all()
        return found if all_kept else found[kept.nonzero()[0][:MAX_DETECTIONS]]

    def _wrong_labels(self, fact: str) -> UserError:
        return UserError(f"{self._name} {fact}, but its manifest lists {len(self._labels)} labels")


@lru_cache(maxsize=64)
def _geometry(layout: Layout, frame_size: tuple[int, int]) -> tuple[np.ndarray, ...]:
    pairs = (layout.left, layout.top), (layout.columns, layout.rows), frame_size
    return tuple(np.array(pair * 2, np.float32) for pair in pairs)
