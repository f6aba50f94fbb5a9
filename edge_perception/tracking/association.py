"""Associates a model's detections with the tracks of the same frame, and updates those tracks.

Detections here are in thumbnail pixels, with integer codes for labels. `overlap` is their
`iou_matrix`, and `depth` is the index of the model's exit that made them.
"""

from collections.abc import Iterator

import numpy as np

from edge_perception.imaging.boxes import greedy_matches, iou
from edge_perception.imaging.detections import Detections
from edge_perception.tracking.tracks import MISS_DECAY, TRACK, concatenate, is_reported

_MATCH_IOU = 0.15
_SAME_PLACE_IOU = 0.5
_MIN_CONFIRMED_SHARE = 0.6
# How much of the old estimate is left after a frame. A model's boxes jitter, most of all in size.
_INERTIA = np.array([0.25, 0.82], np.float32)  # of the centre and of the size
_SCORE_GAIN, _EARLY_SCORE_GAIN = 0.3, 0.15
_ESTABLISHED_HITS = 4
_MAX_AGE_FRAMES = 30


def iou_matrix(found: Detections, tracks: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A row for each detection and a column for each track; 0 between different `classes`."""
    same_class = classes[found.labels][:, None] == classes[tracks["label"]]
    return iou(found.boxes, tracks["box"]) * same_class


def confirms_prediction(overlap: np.ndarray, predicted: np.ndarray) -> bool:
    """Whether most detections lie where tracks were predicted. After a camera jolt they don't."""
    confirmed = overlap.max(axis=0, initial=0)[predicted["unseen"] == 1] > _SAME_PLACE_IOU
    needed = _MIN_CONFIRMED_SHARE * min(len(confirmed), len(overlap))
    return bool(np.count_nonzero(confirmed) >= needed)


def confirms_most(overlap: np.ndarray) -> bool:
    """Whether most of the tracks have a detection where they were predicted."""
    confirmed = overlap.max(axis=0, initial=0) > _SAME_PLACE_IOU
    return bool(2 * np.count_nonzero(confirmed) >= len(confirmed))


def associate(
    tracks: np.ndarray,
    found: Detections,
    overlap: np.ndarray,
    covered: np.ndarray | bool,
    depth: int,
    ids: Iterator[int],
) -> np.ndarray:
    """Updates matched tracks, starts new ones, and counts a miss for the rest if `covered`.

    `covered` masks the tracks that lie where the model looked. Call `refresh_templates` next.
    """
    pairs = greedy_matches(overlap, _MATCH_IOU, 0.9 ** np.minimum(tracks["misses"], 3))
    new, old = np.array([*pairs], int).reshape(-1, 2).T
    matched = tracks.take(old)
    result = _update(matched, found.boxes[new], found.scores[new], overlap[new, old], depth)
    if len(new) < len(found):
        unmatched = np.ones(len(found), bool)
        unmatched[new] = False
        result = concatenate(result, _start(found[unmatched], depth, ids))
    if len(old) < len(tracks):
        # A track under another's detection is a duplicate, or if established, is passing behind.
        overlapped = overlap.max(axis=0, initial=0) >= _SAME_PLACE_IOU
        kept = ~overlapped | (tracks["hits"] >= _ESTABLISHED_HITS)
        kept[old] = False
        # An early exit can't overrule a later one.
        missed = covered & ((tracks["depth"] <= depth) | (tracks["misses"] > 0) | overlapped)
        result = concatenate(result, _count_misses(tracks.compress(kept), missed[kept]))
    return result


def _start(found: Detections, depth: int, ids: Iterator[int]) -> np.ndarray:
    tracks = np.zeros(len(found), TRACK)
    tracks["box"], tracks["label"], tracks["depth"] = found.boxes, found.labels, depth
    tracks["score"] = tracks["confidence"] = found.scores
    tracks["gain"] = tracks["hits"] = 1
    tracks["id"] = [next(ids) for _ in found.scores]
    return tracks


def _update(
    tracks: np.ndarray, boxes: np.ndarray, scores: np.ndarray, overlap: np.ndarray, depth: int
) -> np.ndarray:
    """Blends each track with its detection, in place. A young track takes the plain mean."""
    tracks["hits"] += 1
    min_gain, frames = 1 / tracks["hits"], np.maximum(tracks["unseen"], 1)
    gains = np.maximum(1 - _INERTIA ** frames[:, None], min_gain[:, None])
    drifted = overlap <= _SAME_PLACE_IOU  # its velocity is wrong, so flow must measure it again
    gains[drifted, 0] = tracks["gain"][drifted] = 1
    halves = (boxes - tracks["box"]) / 2
    shift, growth = halves[:, 2:] + halves[:, :2], halves[:, 2:] - halves[:, :2]
    tracks["residual"] = shift.view(np.complex64)[:, 0] / frames
    shift, growth = shift * gains[:, :1], growth * gains[:, 1:]
    tracks["box"] += np.concatenate([shift - growth, shift + growth], axis=1)

    from_later_exit = (tracks["depth"] > depth) & (tracks["misses"] == 0)
    gain = np.where(from_later_exit, _EARLY_SCORE_GAIN, np.maximum(_SCORE_GAIN, min_gain))
    tracks["confidence"] = tracks["score"] = tracks["score"] + gain * (scores - tracks["score"])
    tracks["depth"][~from_later_exit] = depth
    tracks["unseen"] = tracks["misses"] = tracks["mismatched"] = tracks["unchecked"] = 0
    return tracks


def _count_misses(tracks: np.ndarray, missed: np.ndarray) -> np.ndarray:
    """Counts a miss, in place. An unreported track is kept a while, so that its id can return."""
    tracks["misses"] += missed
    tracks["confidence"][missed] *= MISS_DECAY
    recent = tracks["unseen"] <= np.minimum(2 * tracks["hits"], _MAX_AGE_FRAMES)
    return tracks.compress(recent | is_reported(tracks))
