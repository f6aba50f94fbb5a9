"""Follows boxes through a video's frames after they have been searched, each by itself.

The tracker that flies needs every frame in turn, and so could keep only one core busy.
"""

from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.imaging.boxes import greedy_matches
from edge_perception.imaging.detections import Detections

_LASTS_S, _BETTER_BY = 2.0, 0.05
_REACH, _REACH_PER_S = 0.8, 1.0  # in lengths of a box; people walk about one a second


class OpenTrack(NamedTuple):
    id: int
    label: str
    centre: tuple[float, float]
    seen_at: float
    pictured_score: float


def follow_boxes(
    tracks: list[OpenTrack], matches: np.ndarray, found: Detections, time_s: float
) -> tuple[list[OpenTrack], list[bool]]:
    """Returns the open tracks, those of `found` first, and which boxes deserve a new picture.

    `matches` are spots of ground in the frame before and in this one.
    """
    tracks = _moved([each for each in tracks if time_s - each.seen_at < _LASTS_S], matches)
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    pairs = {}
    if tracks and len(found):
        _, labels, expected, seen_at, _ = map(np.array, zip(*tracks, strict=True))
        lengths = (found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1).clip(1)
        reach = lengths[:, None] * (_REACH + _REACH_PER_S * (time_s - seen_at))
        nearness = 1 - np.linalg.norm(centres[:, None] - expected, axis=2) / reach
        pairs = dict(greedy_matches(nearness * (found.labels[:, None] == labels), 0))
    seen, is_better = [], []
    for row, (_, score, label, _) in enumerate(found.rows()):
        new = OpenTrack(round(time_s * 1e3) << 16 | row, label, (0, 0), time_s, -1.0)
        track = tracks[pairs[row]] if row in pairs else new
        is_better.append(score >= track.pictured_score + _BETTER_BY)
        best = score if is_better[-1] else track.pictured_score
        seen.append(OpenTrack(track.id, label, tuple(centres[row].tolist()), time_s, best))
    return seen + [t for n, t in enumerate(tracks) if n not in pairs.values()], is_better


def _moved(tracks: list[OpenTrack], matches: np.ndarray) -> list[OpenTrack]:
    """Carries tracks along with the ground. Without matches, the camera is taken to be still."""
    if not (tracks and len(matches)):
        return tracks
    homography, _ = cv2.findHomography(matches[:, :2].copy(), matches[:, 2:].copy())
    if homography is None:
        return tracks
    centres = cv2.perspectiveTransform(np.array([[t.centre for t in tracks]], float), homography)
    return [t._replace(centre=tuple(c)) for t, c in zip(tracks, centres[0].tolist(), strict=True)]
