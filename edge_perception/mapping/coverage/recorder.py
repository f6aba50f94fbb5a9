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
from edge_perception.mapping.geolocation import meet_ground
from edge_perception.mapping.navigation import Viewpoint
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.terrain.rays import MIN_DEPRESSION_DEG, visible_ground

_MAX_REACH_M = 500.0
_FLAT_REACH = 1 / math.tan(math.radians(MIN_DEPRESSION_DEG))  # for each metre of height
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
    looks: dict[str, np.ndarray] = field(default_factory=dict)  # by camera
    began_at_m: np.ndarray = field(default_factory=lambda: np.zeros(UNSEEN.shape))
    seen_at_m: np.ndarray = field(default_factory=lambda: np.full(UNSEEN.shape, -math.inf))


class CoverageRecorder:
    """Records one drone's looks. The frames of one pass count together, however many they are.

    Of several cameras the best counts: what hides a person from one mostly hides them from all.
    """

    def __init__(self, grid: CoverageGrid) -> None:
        self._grid = grid
        self._passes: dict[int, _Pass] = {}
        self._outlines: dict[tuple[object, ...], tuple[np.ndarray, shapely.Polygon]] = {}
        self._odometer_m = 0.0
        self._last_step: Plane | None = None

    def record(
        self,
        view: Viewpoint,
        camera: CameraCalibration,
        region: Region,
        model: ModelLooks,
        source: str = "",
    ) -> list[int]:
        """Adds a look at one region of a picture. Returns the keys of the blocks that changed.

        `source` names the camera, if there are several. It may raise NoPositionError.
        """
        plane, to_world = Plane((view.latitude, view.longitude)), view.rotation @ OPTICAL_TO_BODY
        self._advance_odometer(plane)
        rays, outline = self._outline(camera, region)
        keys, rows, columns, east, north = _cells_within(plane, _footprint(view, rays @ to_world.T))
        if not len(keys):
            return []
        optical = np.column_stack([east, north, _visible_ground(view, east, north)]) @ to_world
        depth = np.maximum(optical[:, 2], 1e-9)
        pixels = person_pixels(optical, camera, model)
        seen = (pixels >= MIN_PIXELS) & (np.hypot(east, north) <= _MAX_REACH_M)
        seen &= shapely.contains_xy(outline, optical[:, 0] / depth, optical[:, 1] / depth)
        keys, rows, columns, recall = (
            keys[seen],
            rows[seen],
            columns[seen],
            recall_at(pixels[seen], model),
        )
        parts = ((key, keys == key) for key in np.unique(keys).tolist())
        return [key for key, n in parts if self._add(key, (rows[n], columns[n]), recall[n], source)]

    def _add(
        self, key: int, cells: tuple[np.ndarray, ...], recall: np.ndarray, source: str
    ) -> bool:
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
        present.looks.setdefault(source, np.zeros(UNSEEN.shape, int))
        for name, counts in present.looks.items():
            counts[cells] = np.where(is_new, 0, counts[cells]) + (name == source)
        looks = present.looks[source][cells]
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


def _footprint(view: Viewpoint, rays: np.ndarray) -> blocks.Bounds:
    """Bounds the ground inside an outline of rays, in metres east and north of the camera."""
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    across = np.maximum(np.hypot(rays[:, 0], rays[:, 1]), 1e-9)
    reach = _MAX_REACH_M if view.ground else min(_MAX_REACH_M, view.height * _FLAT_REACH)
    points = rays[:, :2] * np.fmin(meet_ground(view, rays).distance, reach / across)[:, None]
    return *points.min(axis=0), *points.max(axis=0)


def _cells_within(plane: Plane, bounds: blocks.Bounds) -> list[np.ndarray]:
    """Lists the cells in a rectangle: their blocks' keys, rows, columns, east and north."""
    (west, south, east, north), found = bounds, [(np.zeros(0, int),) * 5]
    for key in blocks.keys_within(plane, bounds):
        x, y = plane.to_metres(*blocks.cell_centres(key))
        rows, columns = np.nonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
        found.append((np.full(len(rows), key), rows, columns, x[rows, columns], y[rows, 0]))
    return [np.concatenate(each) for each in zip(*found, strict=True)]


def _visible_ground(view: Viewpoint, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """How far the ground lies above the camera, or NaN where it is hidden or seen too flat."""
    if view.ground:
        return visible_ground(view.ground, east, north)
    return np.where(np.hypot(east, north) <= view.height * _FLAT_REACH, -view.height, np.nan)
