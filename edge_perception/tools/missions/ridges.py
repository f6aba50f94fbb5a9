"""Straight ridges that stop radio at any height."""

import numpy as np
import shapely

from edge_perception.tools.missions.scene import Scene, points_in

_LENGTH_SHARE = 0.25  # of its distance from the station, so that each hides 14° of the view


class Ridges:
    def __init__(self, lines: shapely.MultiLineString | None = None) -> None:
        self._lines = lines

    @classmethod
    def drawn(cls, scene: Scene, count: int, seed: int) -> "Ridges":
        """Each lies across the station's view of a random point of the area, halfway there."""
        station = scene.launch_corner
        offsets = (points_in(scene.area, count, np.random.default_rng([seed, 5])) - station) / 2
        halves = offsets[:, ::-1] * (-1, 1) * _LENGTH_SHARE / 2
        ends = station + np.stack([offsets - halves, offsets + halves], axis=1)
        return cls(shapely.MultiLineString(ends.tolist()) if count else None)

    def hide(self, origin: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Whether a ridge lies between `origin` and each position."""
        if self._lines is None:
            return np.zeros(len(positions), bool)
        paths = np.stack([np.broadcast_to(origin, positions.shape), positions], axis=1)
        return shapely.intersects(shapely.linestrings(paths), self._lines)
