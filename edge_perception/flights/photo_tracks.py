"""Follows what has been seen through overlapping photos, to tell neighbours apart.

GPS puts two sightings of one person several metres apart, and so can't separate two people who lie
that close. The ground that both photos show does. Points are complex numbers, as in `odometry`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edge_perception.flights.odometry import Link, on_ground
from edge_perception.flights.poses import CameraPose
from edge_perception.imaging.boxes import greedy_matches
from edge_perception.mapping.entries import Key

_MIN_REACH_M, _MAX_REACH_M = 1.25, 10.0
# The matched spots may be treetops, which move further through the picture than the ground does.
_PARALLAX_SHARE, _SIGMAS = 0.04, 5
_NEARBY_M, _MAX_OTHERS = 40.0, 32  # the map merges nothing further apart


class _Seen(NamedTuple):
    key: Key
    at: complex  # from the point below the latest photo's camera
    reach: float  # within which a box may be of the same thing


class PhotoTracks:
    """Keeps each thing's latest sighting. Takes one camera's photos in order."""

    def __init__(self) -> None:
        self._seen: list[_Seen] = []

    def move(self, link: Link | None) -> None:
        """Goes on to the next photo. Without a link to it, nothing can be told apart there."""
        if link is None:
            self._seen = []
            return
        slack = _PARALLAX_SHARE * abs(link.shift) + _SIGMAS * link.misfit
        self._seen = [
            _Seen(key, (at - link.shift) / link.factor, reach + slack)
            for key, at, reach in self._seen
            if reach + slack < _MAX_REACH_M
        ]

    def match(self, pose: CameraPose, boxes: np.ndarray) -> list[tuple[Key, ...]]:
        """Returns for each box the earlier sightings nearby that are of something else.

        Those that a box shows again are forgotten, since `add` brings their latest.
        """
        if not (self._seen and len(boxes)):
            return [()] * len(boxes)
        keys, earlier, reaches = zip(*self._seen, strict=True)
        apart_m = np.abs(_footprints(pose, boxes)[0][:, None] - earlier)
        same = dict(greedy_matches((apart_m < reaches) / (1 + apart_m), 0))
        self._seen = [each for n, each in enumerate(self._seen) if n not in same.values()]
        return [
            tuple(keys[n] for n in nearest if apart_m[row, n] < _NEARBY_M and n != same.get(row))
            for row, nearest in enumerate(apart_m.argsort(axis=1)[:, :_MAX_OTHERS].tolist())
        ]

    def add(self, pose: CameraPose, boxes: np.ndarray, keys: Mapping[int, Key]) -> None:
        """Takes the keys of the boxes that have been recorded, by their rows."""
        if pose.view and keys:
            centres, radii = _footprints(pose, boxes)
            reaches = np.maximum(radii, _MIN_REACH_M)  # NaN stays, so `move` drops it
            self._seen += [_Seen(key, centres[row], reaches[row]) for row, key in keys.items()]


def _footprints(pose: CameraPose, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the boxes' centres and radii on the ground. NaN near the horizon."""
    first, second = on_ground(pose, boxes[:, :2]), on_ground(pose, boxes[:, 2:])
    return (first + second) / 2, np.abs(first - second) / 2
