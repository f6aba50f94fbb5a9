"""Runs a fitted model beside the starting one, and refuses it if it has lost people."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.boxes import iou
from edge_perception.inference.backends import CPU_BACKENDS
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.runner import Runner
from edge_perception.inference.selection import available_engines, open_engine
from edge_perception.recordings.base import Source, frame_of
from edge_perception.system.terminal import format_table
from edge_perception.tools.evaluation.recall import FOUND_IOU
from edge_perception.tools.evaluation.scoring import people_in
from edge_perception.tools.learning.labels import Label
from edge_perception.tools.learning.site_images import Size, frame_around, rendered_scenes

_SCENES, _GENERAL_FRAMES = 80, 30
_MIN_GENERAL_PEOPLE = 50
_MAX_RENDERED_LOSS, _MAX_GENERAL_LOSS = 0.005, 0.03  # of those that the starting model finds

Sample = tuple[np.ndarray, np.ndarray]  # a BGR frame, and the boxes to look for


class Check(NamedTuple):
    """How many of some objects each model reports."""

    what: str
    before: int
    after: int  # of the same ones, so that no gain can hide a loss
    max_loss: float | None  # a share of `before`; None for objects that should be lost

    @property
    def fails(self) -> bool:
        return self.max_loss is not None and self.before - self.after > self.max_loss * self.before


class Validator:
    """Holds the frames to check on. Make it before a fit, so that unusable ones fail at once."""

    def __init__(self, base: Bundle, general: Sequence[Source]) -> None:
        self._base, self._size = _open(base), (base.input.width, base.input.height)
        self._general = {source.name: self._detected(source) for source in general}

    def run(
        self, fitted: Bundle, held_out: Sequence[Label], confirmed: Sequence[Label]
    ) -> list[Check]:
        runner, size = _open(fitted), self._size

        def check(what: str, samples: Iterable[Sample], max_loss: float | None) -> Check:
            before = after = 0
            for bgr, boxes in samples:
                found = _are_found(self._base, bgr, boxes)
                before += int(found.sum())
                after += int(_are_found(runner, bgr, boxes[found]).sum())
            return Check(what, before, after, max_loss)

        def around(labels: Sequence[Label]) -> Iterator[Sample]:
            return ((bgr, box[None]) for bgr, box in (frame_around(x, size) for x in labels))

        scenes = rendered_scenes(held_out, size, _SCENES, np.random.default_rng(1))
        return [
            check("held-out dismissals", around(held_out), None),
            check("images of confirmed people", around(confirmed), 0),
            check("rendered people", scenes, _MAX_RENDERED_LOSS),
            *(check(f"people in {n}", s, _MAX_GENERAL_LOSS) for n, s in self._general.items()),
        ]

    def _detected(self, source: Source) -> list[Sample]:
        """Takes the starting model's boxes for the truth, so a lost false box counts as a loss."""
        if source.live:
            raise UserError(f"--check: {source.name} is live; record it first")
        frames = (frame.picture.full_bgr() for *_, frame in source.spread_frames(_GENERAL_FRAMES))
        views = (view for bgr in frames for view in _views(bgr, self._size))
        samples = [(view, _people(self._base, view)) for view in views]
        if (count := sum(len(boxes) for _, boxes in samples)) < _MIN_GENERAL_PEOPLE:
            raise UserError(
                f"--check: the model finds {count} people in {source.name}, and "
                f"{_MIN_GENERAL_PEOPLE} are needed to tell whether it forgets them"
            )
        return samples


def format_checks(checks: Sequence[Check]) -> str:
    rows = [["reported by the model", "before", "after", "may lose", ""]]
    for check in checks:
        limit = "" if check.max_loss is None else f"{check.max_loss:.1%}"
        verdict = "FAILS" if check.fails else ""
        rows.append([check.what, str(check.before), str(check.after), limit, verdict])
    return "\n".join(format_table(rows, numbers=True))


def _views(bgr: np.ndarray, size: Size) -> list[np.ndarray]:
    """Gives a frame upright and on its side, and each at half the size.

    The model is sure of most large upright people, and no correction applies to those.
    """
    zoom = min(1.0, max(size) / max(bgr.shape[:2]))
    whole = cv2.resize(bgr, None, None, zoom, zoom, cv2.INTER_AREA)
    half = cv2.resize(whole, None, None, 0.5, 0.5, cv2.INTER_AREA)
    small = cv2.copyMakeBorder(half, 0, len(half), 0, half.shape[1], cv2.BORDER_CONSTANT)
    return [np.ascontiguousarray(np.rot90(v, turn)) for v in (whole, small) for turn in (0, 1)]


def _open(bundle: Bundle) -> Runner:
    """Opens it in INT8 if it has that, as most drones do."""
    precision = "fp32" if bundle.variants == {"fp32"} else "int8"
    return open_engine(
        bundle, available_engines(bundle, CPU_BACKENDS, precision)[0], 1, cache=False
    )


def _people(runner: Runner, bgr: np.ndarray) -> np.ndarray:
    return people_in(runner.detect(frame_of(bgr))).boxes


def _are_found(runner: Runner, bgr: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    if not len(boxes):
        return np.zeros(0, bool)
    return iou(boxes, _people(runner, bgr)).max(axis=1, initial=0) >= FOUND_IOU
