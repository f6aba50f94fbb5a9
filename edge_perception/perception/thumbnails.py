"""Cuts each track's picture, with its surroundings, for the map and a second opinion."""

import math

import numpy as np

from edge_perception.imaging.detections import UNTRACKED, Detections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.region import Region
from edge_perception.ipc import TrackThumbnail
from edge_perception.mapping.pictures import MAX_PICTURE_SIDE, encode_picture

_RENEW_AFTER_S, _BETTER_BY = 10.0, 0.05
_PER_S, _MAX_IN_A_FRAME = 20, 4
_CONTEXT, _MIN_CONTEXT = 2.5, 1.7  # times the box's longer side; the classifier looks at 1.6
_MIN_SIDE = 64
_AT_EDGE = 0.7  # lowers a score, so that a picture of the whole person follows


class ThumbnailCutter:
    """Cuts a track at first sight, since it may be a glimpse, and again when it is seen better."""

    def __init__(self) -> None:
        self._cut: dict[int, tuple[float, float]] = {}  # each track's best score, and its last time
        self._allowed, self._allowed_at = 0.0, -math.inf

    def cut_due(self, frame: Frame, found: Detections, now: float) -> list[TrackThumbnail]:
        self._allowed = min(self._allowed + (now - self._allowed_at) * _PER_S, _MAX_IN_A_FRAME)
        self._allowed_at = now
        self._cut = {t: cut for t, cut in self._cut.items() if now - cut[1] < _RENEW_AFTER_S}
        margins = (found.boxes[:, 2:] - found.boxes[:, :2]) * (_MIN_CONTEXT - 1) / 2
        room = np.minimum(found.boxes[:, :2], frame.size - found.boxes[:, 2:])
        scores = found.scores * np.where((room < margins).any(axis=1), _AT_EDGE, 1)
        due = [
            (track in self._cut, -score, track, box)
            for (box, _, _, track), score in zip(found.rows(), scores.tolist(), strict=True)
            if track != UNTRACKED and score >= self._cut.get(track, (-1, 0))[0] + _BETTER_BY
        ]
        thumbnails = []
        for _, minus_score, track, box in sorted(due)[: max(0, int(self._allowed))]:
            self._cut[track] = -minus_score, now
            self._allowed -= 1
            if jpeg := cut_picture(frame, np.array(box), -minus_score):
                thumbnails.append(TrackThumbnail(track, jpeg))
        return thumbnails


def cut_picture(frame: Frame, box: np.ndarray, score: float) -> bytes | None:
    """Cuts a square around a box. Only one of over 110 pixels is shrunk."""
    length, centre = float((box[2:] - box[:2]).max()), (box[:2] + box[2:]) / 2
    side = max(min(_CONTEXT * length, MAX_PICTURE_SIDE - 2), _MIN_CONTEXT * length, _MIN_SIDE)
    corners = np.clip(np.r_[centre - side / 2, centre + side / 2], 0, frame.size * 2) // 2 * 2
    if (sides := corners[2:] - corners[:2]).min() < 2:
        return None
    zoom = MAX_PICTURE_SIDE / float(sides.max())
    region = Region.of(frame, tuple(corners.astype(int).tolist()), zoom)
    bgr = region.picture(frame)
    return encode_picture(bgr, region.to_fractions(box[None])[0] * (bgr.shape[1::-1] * 2), score)
