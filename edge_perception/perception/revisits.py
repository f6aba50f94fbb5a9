"""Measures how long tiles, and the ground that moves through them, wait for the model."""

import math
from typing import NamedTuple

import numpy as np

from edge_perception.errors import joined
from edge_perception.imaging.tiling import WHOLE, ObservedTiles
from edge_perception.parameters.onboard import DetectorSettings

_MAX_MISSED_SHARE = 0.03  # a turn sweeps the image's corners over about that much for an instant
_MISSED = "ground is leaving the image unseen; fly slower or higher, or raise tile_scale"


class GroundStatus(NamedTuple):
    """How well the model keeps up with the ground."""

    waits: np.ndarray  # seconds, for each patch in view
    missed_share: float  # of the view: the ground that has lately left it unseen
    is_motion_known: bool

    def warning(self, settings: DetectorSettings) -> str:
        # Without the motion, only a quick round of all tiles shows that no ground goes by unseen.
        limit_ms = longest_wait_ms(settings) if self.is_motion_known else settings.max_result_age_ms
        percent = math.ceil(100 * np.count_nonzero(self.waits > limit_ms / 1e3) / len(self.waits))
        return joined(
            _MISSED if self.missed_share > _MAX_MISSED_SHARE else "",
            f"the model hasn't seen {percent}% of the image within {limit_ms:g} ms"
            if percent
            else "",
        )


def longest_wait_ms(settings: DetectorSettings) -> float:
    return max(settings.max_tile_wait_ms, settings.max_result_age_ms)


class TileRevisits(NamedTuple):
    """Times by tile, row by row. NaN for a tile that hasn't been seen yet."""

    columns: int
    last_seen: np.ndarray
    gaps: np.ndarray  # between its last two visits

    def after(self, observed: ObservedTiles, now: float) -> "TileRevisits":
        count = len(observed.grid) - 1
        known = (
            np.array([self.last_seen, self.gaps]) if self.columns else np.full((2, count), np.nan)
        )
        last_seen, gaps = known
        tiles = [view - 1 for view in observed.views if view != WHOLE]
        gaps[tiles], last_seen[tiles] = now - last_seen[tiles], now
        return TileRevisits(observed.grid.columns, last_seen, gaps)

    def seconds(self, now: float) -> np.ndarray:
        """Returns each tile's revisit time, or its wait so far if that is longer."""
        return np.fmax(self.gaps, now - self.last_seen)


NO_TILES = TileRevisits(0, np.zeros(0), np.zeros(0))
