"""Decides whether an early exit's uncertain detections need the final exit."""

import dataclasses
import threading

import numpy as np

from edge_perception.imaging.boxes import areas, intersections
from edge_perception.imaging.detections import Detections
from edge_perception.inference.runner import ExitResult

_NEAR_IOU, _SAME_IOU = 0.3, 0.5
_CONTAINED_SHARE = 0.7  # the share of a box that lies in another, such as legs in a person
_MAX_SCORE_RISE = 0.15  # a rejected box whose score has risen by more goes to the final exit again
_MAX_REJECTED = 256


class EarlyExitGate:
    """Resolves those that lie on a track, or where the final exit last found nothing.

    Thread-safe: the model's thread uses it for whole frames, and the frames' thread for regions.
    """

    def __init__(self) -> None:
        self._rejected = Detections.empty()
        self._lock = threading.Lock()  # for changes; a reader takes `_rejected` once

    def reset(self) -> None:
        with self._lock:
            self._rejected = Detections.empty()

    def remember_rejected(self, early: ExitResult, final: ExitResult) -> None:
        """Notes the early exit's candidates that the final exit didn't confirm in that frame."""
        rejected = _unconfirmed(early.candidates, final.detections)
        with self._lock:
            self._rejected = rejected

    def add_rejected(self, uncertain: Detections, confirmed: Detections) -> None:
        """Notes more such candidates, until the final exit next processes the whole frame."""
        rejected = _unconfirmed(uncertain, confirmed)
        with self._lock:
            self._rejected = Detections.joined([rejected, self._rejected])[:_MAX_REJECTED]

    def resolve(self, early: ExitResult, tracked: Detections) -> tuple[ExitResult, Detections]:
        """Returns the result without uncertainty, and the new uncertain detections it omits."""
        candidates, (low, high) = early.candidates, early.doubt
        if not len(candidates):
            return early, candidates
        overlap, share = _overlaps(candidates, tracked)
        near = ((overlap >= _NEAR_IOU) | (share >= _CONTAINED_SHARE)).any(axis=1)
        uncertain = (candidates.scores >= low) & (candidates.scores < high) & ~near
        # Only for the few that it matters for: a crowd gives hundreds of faint candidates.
        rejected = uncertain | (candidates.scores >= high)
        rejected[rejected] = _were_rejected(candidates[rejected], self._rejected)
        # The best box on each track carries it on, however faint. Candidates come best first.
        on_track = overlap >= _SAME_IOU
        kept = (candidates.scores >= high) & ~rejected
        kept[on_track.argmax(axis=0)[on_track.any(axis=0)]] = True
        scores = np.maximum(candidates.scores, np.float32(early.threshold))
        found = Detections(candidates.boxes, scores, candidates.labels, candidates.track_ids)[kept]
        return dataclasses.replace(early, detections=found), candidates[uncertain & ~rejected]


def _unconfirmed(candidates: Detections, confirmed: Detections) -> Detections:
    return candidates[_overlaps(candidates, confirmed)[0].max(axis=1, initial=0) < _SAME_IOU]


def _were_rejected(candidates: Detections, rejected: Detections) -> np.ndarray:
    same_place = _overlaps(candidates, rejected)[0] >= _NEAR_IOU
    no_higher = candidates.scores[:, None] <= rejected.scores + _MAX_SCORE_RISE
    return (same_place & no_higher).any(axis=1)


def _overlaps(first: Detections, second: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Returns the IoU of pairs of one class, and the share of the first inside the second."""
    shared = intersections(first.boxes, second.boxes) * first.same_class(second)
    own = np.maximum(areas(first.boxes), 1e-9)[:, None]
    return shared / (own + areas(second.boxes) - shared), shared / own
