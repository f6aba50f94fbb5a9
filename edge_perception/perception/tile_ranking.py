"""Ranks a frame's tiles by what the ground in them needs."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from edge_perception.imaging.boxes import intersections
from edge_perception.imaging.tiling import WHOLE, TileGrid
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.ground_record import GroundRecord
from edge_perception.perception.revisits import GroundStatus, longest_wait_ms
from edge_perception.tracking.camera_motion import FrameMotion, moved, over_frames

# What a tile of such ground is worth, where a tile that has waited an average time is worth 1.
_UNSEEN, _SEEN_ONCE, _NEARLY_OVERDUE = 20.0, 16.0, 5.0
_LEAVING = 10.0  # the factor for ground that lacks looks and is about to leave the view
_LEAVING_WITHIN_S = 0.5
_NEARLY = 0.5, 0.7, 0.8  # of the longest wait; ground counts as nearly overdue once for each
# A tile with tracks is processed more often, but many false boxes mustn't stall the search.
_MAX_TRACKED_RATE, _EXTRA_TRACKED_TILES = 4, 12  # the latter in one round of all tiles
_MIN_TILES_PER_WHOLE = 4  # or a slow model would do little but the whole frame


class TileRanking:
    """Follows the ground through one camera's frames. Not thread-safe.

    Ground without two looks comes first, most of all if it is about to leave the view. After that
    it is the ground that has waited longest. The whole frame counts as a tile with tracks.
    """

    def __init__(self, grid: TileGrid, settings: DetectorSettings, now: float) -> None:
        self._grid, self._now = grid, now
        self._max_age_s = settings.max_result_age_ms / 1e3
        self._max_wait_s = longest_wait_ms(settings) / 1e3
        # Somebody may have been in the first frame for any time, so all of it is overdue.
        self._ground = GroundRecord(grid, now - self._max_wait_s - 1e-3)
        self._whole_at, self._tiles_since_whole = -math.inf, math.inf
        self._is_motion_known = True
        self._weights, self._leaving = np.ones(len(grid)), np.ones(len(self._ground.looks))

    def advance(
        self, motions: Sequence[FrameMotion], frames: int, tracks: np.ndarray, now: float
    ) -> None:
        """Moves on by `frames`, to the one that arrived at `now`. `tracks` are boxes in it."""
        ground, motion, seconds = self._ground, over_frames(motions, frames), now - self._now
        ground.advance(motion, now)
        self._now, self._is_motion_known = now, not motions or motions[-1].is_known
        is_tracked = np.count_nonzero(intersections(self._grid.regions, tracks), axis=1) > 0
        is_tracked[WHOLE] = True
        rate = min(1 + _EXTRA_TRACKED_TILES / np.count_nonzero(is_tracked), _MAX_TRACKED_RATE)
        self._weights = np.where(is_tracked, rate**2, 1)
        velocity = (moved(ground.pixels, motion) - ground.pixels) / max(seconds, 1e-3)
        room = np.where(velocity > 0, self._grid.size - ground.pixels, ground.pixels)
        x, y = (np.abs(velocity) / (room + 1)).T  # each is 1 over the time until it leaves
        self._leaving = 1 + _LEAVING * np.minimum(np.maximum(x, y) * _LEAVING_WITHIN_S, 1) ** 2

    def take(self, count: int, taken: Collection[int]) -> list[int]:
        """Returns the whole frame or up to `count` tiles, and records them as processed."""
        views: list[int] = []
        while len(views) < count and len(taken) + len(views) < len(self._grid):
            worth = self._worth()
            worth[[*taken, *views]] = -1
            if (view := int(worth.argmax())) == WHOLE:
                if views:
                    break
                self._whole_at, self._tiles_since_whole = self._now, 0
                return [WHOLE]
            self._ground.add_look(view, self._now)
            self._tiles_since_whole += 1
            views.append(view)
        return views

    def status(self) -> GroundStatus:
        waits = self._now - self._ground.waiting_since
        return GroundStatus(waits, self._ground.missed_share(), self._is_motion_known)

    def _worth(self) -> np.ndarray:
        ground, whole_wait = self._ground, min(self._now - self._whole_at, self._max_wait_s)
        waits = self._now - ground.waiting_since
        by_wait = np.append(whole_wait**2, ground.mean_by_tile(waits**2)) * self._weights
        need = np.array([_UNSEEN, _SEEN_ONCE, 0]).take(ground.looks, mode="clip") * self._leaving
        need[(ground.looks > 0) & (waits == 0)] = 0  # another tile of this frame has shown it
        # A sliver counts as much as a whole tile here, or it could wait for ever.
        overdue = sum(
            ground.mean_by_tile(waits > share * self._max_wait_s) > 0 for share in _NEARLY
        )
        by_need = ground.mean_by_tile(need) + _NEARLY_OVERDUE * overdue
        is_whole_due = whole_wait > self._max_age_s / 2
        is_whole_due &= self._tiles_since_whole >= _MIN_TILES_PER_WHOLE
        by_need = np.append(math.inf if is_whole_due else 0, by_need)
        return by_need + by_wait / max(by_wait.mean(), 1e-9)
