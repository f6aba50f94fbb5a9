"""Scores a flyover by its true motion: how often ground was processed, and who was found."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_perception.imaging.detections import Detections
from edge_perception.tools.bench.flyover_clip import (
    FPS,
    METRES_PER_PIXEL,
    SIZE,
    FlyoverClip,
    on_ground,
    transformed,
)
from edge_perception.tools.bench.report import Row

PATCH_M, FOUND_WITHIN_M = 2.0, 1.0
MIN_IN_VIEW_S = 1.0  # a turn sweeps the image's corners over some ground for a frame or two
_FRAME = np.array([(0, 0, *SIZE)])
_FALSE_PLACE_M = 2.0  # false boxes that are nearer than this to each other count once


class FlyoverScorer:
    """Counts the patches and the people that are wholly in view for MIN_IN_VIEW_S or more."""

    def __init__(self, clip: FlyoverClip) -> None:
        self._clip = clip
        corners = np.array([(x, y) for x in (0, SIZE[0]) for y in (0, SIZE[1])])
        reach = np.vstack([on_ground(corners, matrix) for matrix in clip.to_pixels])
        sides = map(np.arange, reach.min(axis=0), reach.max(axis=0), (PATCH_M, PATCH_M))
        patches = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
        self._hectares_in_all = len(self._long_in_view(patches)[0]) * PATCH_M**2 / 1e4
        # The model has seen the first frame while it warmed up, or else has had no time for it.
        is_new = ~self._inside(patches, 0, _FRAME, -PATCH_M)
        self._patches, self._patches_in_view = self._long_in_view(patches[is_new])
        self._people, self._people_in_view = self._long_in_view(clip.people)
        self.people, self.hectares = len(self._people), len(self._patches) * PATCH_M**2 / 1e4

    def ground_row(self, tiles: Mapping[int, Sequence[Sequence[int]]]) -> Row:
        """`tiles` holds the corners of those that the model processed, by frame number."""
        looks, waits, longest = np.zeros((3, len(self._patches)), int)
        for number, in_view in enumerate(self._patches_in_view):
            seen = self._inside(self._patches, number, np.reshape(tiles.get(number, ()), (-1, 4)))
            looks += seen
            waits = (waits + 1) * in_view
            longest, waits = np.maximum(longest, waits), waits * ~seen
        hectares = np.count_nonzero(looks >= 2) * PATCH_M**2 / 1e4
        return {
            "seen once, %": 100 * np.mean(looks >= 1),
            "seen twice, %": 100 * np.mean(looks >= 2),
            "median looks": int(np.median(looks)),
            "longest wait, s": longest.max() / FPS,
            "ha a minute": hectares / (len(self._clip) / FPS / 60),
        }

    def people_row(self, answers: Mapping[int, Detections]) -> Row:
        """`answers` holds the boxes by frame number, for the frames that are to count."""
        boxed, false_boxes, false_places = [], 0, np.zeros((0, 2))
        for number, found in answers.items():
            centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
            places = on_ground(centres, self._clip.to_pixels[number])
            boxed.append(_are_near(self._people, places, FOUND_WITHIN_M))
            false = places[~_are_near(places, self._clip.people, FOUND_WITHIN_M)]
            false_boxes += len(false)
            is_known = _are_near(false, false_places, _FALSE_PLACE_M)
            false_places = np.vstack([false_places, false[~is_known]])
        return {
            "recall, %": 100 * np.any(boxed, axis=0).mean(),
            "in each frame, %": 100 * np.array(boxed)[self._people_in_view[list(answers)]].mean(),
            "false boxes a frame": false_boxes / len(answers),
            "false places a ha": len(false_places) / self._hectares_in_all,
        }

    def _long_in_view(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns those points, and a mask of them for each frame."""
        in_view = np.array([self._inside(points, n, _FRAME) for n in range(len(self._clip))])
        counts = in_view.sum(axis=0) >= MIN_IN_VIEW_S * FPS
        return points[counts], in_view[:, counts]

    def _inside(
        self, points: np.ndarray, number: int, regions: np.ndarray, side_m: float = PATCH_M
    ) -> np.ndarray:
        """Masks the points around which one of the regions shows a whole square."""
        x, y = transformed(points, self._clip.to_pixels[number]).T
        half = side_m / METRES_PER_PIXEL / 2
        left, top, right, bottom = np.add(regions, (half, half, -half, -half)).T[..., None]
        return ((left <= x) & (x <= right) & (top <= y) & (y <= bottom)).any(axis=0)


def _are_near(points: np.ndarray, others: np.ndarray, metres: float) -> np.ndarray:
    return (np.linalg.norm(points[:, None] - others, axis=2) <= metres).any(axis=1)
