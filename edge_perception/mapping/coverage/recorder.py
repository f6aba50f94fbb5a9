"""Projects the parts of pictures that a model has looked at on to the coverage grid."""

import math
from dataclasses import dataclass, field

import numpy as np
import shapely

from edge_perception.imaging.camera import OPTICAL_TO_BODY, CameraCalibration
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.coverage.chance import (
    MIN_PIXELS,
    combined_chance,
    person_pixels,
    recall_at,
)
from edge_perception.mapping.coverage.grid import UNSEEN, CoverageGrid
from edge_perception.mapping.geolocation import MIN_DEPRESSION_DEG
from edge_perception.mapping.navigation import Viewpoint
from edge_perception.mapping.plane import Plane

_MAX_REACH_M = 500.0
_POINTS_PER_SIDE = 8
_ODOMETER_STEP_M = 10.0  # beyond the wandering of a hovering drone's position
_NEW_PASS_AFTER_M = 50.0  # flown while a cell was out of view
_LOOKS_IN_A_PASS = 4  # fewer count as one picture
_MAX_OPEN_BLOCKS, _MAX_OUTLINES = 128, 4096

Region = tuple[int, ...]  # left, top, right and bottom, in a frame's pixels


@dataclass
class _Pass:
    """For each cell of a block: the percent before its present pass, and how that has gone."""

    before: np.ndarray = field(default_factory=UNSEEN.copy)
    looks: np.ndarray = field(default_factory=lambda: np.zeros(UNSEEN.shape, int))
    began_at_m: np.ndarray = field(default_factory=lambda: np.zeros(UNSEEN.shape))
    seen_at_m: np.ndarray = field(default_factory=lambda: np.full(UNSEEN.shape, -math.inf))


class CoverageRecorder:
    """Records one camera's looks. The frames of one pass count together, however many they are."""

    def __init__(self, grid: CoverageGrid) -> None:
        self._grid = grid
        self._passes: dict[int, _Pass] = {}
        self._outlines: dict[tuple[object, ...], tuple[np.ndarray, shapely.Polygon]] = {}
        self._odometer_m = 0.0
        self._last_step: Plane | None = None

    def record(
        self, view: Viewpoint, camera: CameraCalibration, region: Region, model: ModelLooks
    ) -> list[int]:
        """Adds a look at one region of a picture. Returns the keys of the blocks that changed."""
        plane, to_world = Plane((view.latitude, view.longitude)), view.rotation @ OPTICAL_TO_BODY
        self._advance_odometer(plane)
        rays, outline = self._outline(camera, region)
        reach = min(_MAX_REACH_M, view.height / math.tan(math.radians(MIN_DEPRESSION_DEG)))
        rays = rays @ to_world.T
        drop = np.maximum(-rays[:, 2], np.hypot(*rays[:, :2].T) * view.height / reach)
        ground = rays[:, :2] * view.height / np.maximum(drop, 1e-9)[:, None]
        west, south, east, north = bounds = (*ground.min(axis=0), *ground.max(axis=0))
        changed = []
        for key in blocks.keys_within(plane, bounds):
            x, y = plane.to_metres(*blocks.cell_centres(key))
            rows, columns = np.nonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
            x, y = x[rows, columns], y[rows, 0]
            optical = np.column_stack([x, y, np.full(len(x), -view.height)]) @ to_world
            depth = np.maximum(optical[:, 2], 1e-9)
            pixels = person_pixels(optical, camera, model)
            seen = (pixels >= MIN_PIXELS) & (np.hypot(x, y) <= reach)
            seen &= shapely.contains_xy(outline, optical[:, 0] / depth, optical[:, 1] / depth)
            cells = rows[seen], columns[seen]
            if seen.any() and self._add(key, cells, recall_at(pixels[seen], model)):
                changed.append(key)
        return changed

    def _add(self, key: int, cells: tuple[np.ndarray, ...], recall: np.ndarray) -> bool:
        present = self._passes.pop(key, None) or _Pass()
        self._passes[key] = present
        if len(self._passes) > _MAX_OPEN_BLOCKS:
            del self._passes[next(iter(self._passes))]
        percent = self._grid.cells(key).copy()
        is_new = self._odometer_m - present.seen_at_m[cells] > _NEW_PASS_AFTER_M
        present.began_at_m[cells] = np.where(is_new, self._odometer_m, present.began_at_m[cells])
        # A drone that has restarted may still be in the pass that it had recorded.
        if self._odometer_m > _NEW_PASS_AFTER_M:
            present.before[cells] = np.where(is_new, percent[cells], present.before[cells])
        present.seen_at_m[cells] = self._odometer_m
        present.looks[cells] = looks = np.where(is_new, 0, present.looks[cells]) + 1
        is_pass = (present.began_at_m[cells] < self._odometer_m) & (looks >= _LOOKS_IN_A_PASS)
        combined = combined_chance(present.before[cells] / 100, recall, is_pass)
        percent[cells] = np.maximum(np.round(combined * 100), 1)
        return self._grid.merge(key, percent)

    def _advance_odometer(self, here: Plane) -> None:
        last = self._last_step = self._last_step or here
        if (step := math.hypot(*last.to_metres(*here.anchor))) >= _ODOMETER_STEP_M:
            self._odometer_m, self._last_step = self._odometer_m + step, here

    def _outline(
        self, camera: CameraCalibration, region: Region
    ) -> tuple[np.ndarray, shapely.Polygon]:
        """The rays around a region, and the polygon that they make at a depth of 1."""
        key = region, camera.matrix.tobytes(), camera.distortion.tobytes(), camera.fisheye
        if key not in self._outlines:
            if len(self._outlines) > _MAX_OUTLINES:
                self._outlines.clear()
            left, top, right, bottom = region
            corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            sides = np.linspace(corners, np.roll(corners, -1, 0), _POINTS_PER_SIDE, False, axis=1)
            rays = np.nan_to_num(camera.rays(sides.reshape(-1, 2)))
            shapely.prepare(polygon := shapely.Polygon(rays[:, :2]))
            self._outlines[key] = rays, polygon
        return self._outlines[key]
