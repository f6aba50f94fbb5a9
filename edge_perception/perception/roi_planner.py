"""Chooses the regions of interest of the next frame: the tracks, and then a part of the rest."""

from typing import NamedTuple

import numpy as np

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.inference.mosaic import Corners, Mosaic, Packer, Placement, Size
from edge_perception.inference.preprocessing import Layout, boxes_in_input

_MARGIN = 14  # around a track, in the mosaic's pixels: for context, and for a wrong prediction
_MAX_BOX_SIDE, _MAX_SHRINK = 56, 2.5  # a longer box is shrunk to that side, by at most that ratio
_MIN_SWEEP_SIDE = 64
_SWEEP_OVERLAP = 24


class RoiPlan(NamedTuple):
    mosaic: Mosaic
    track_ids: list[int]  # of the tracks that have a region


class RoiPlanner:
    """Plans for one camera. Room that the tracks leave sweeps the frame, row by row."""

    def __init__(self) -> None:
        self._sweep_at = 0, 0  # from the picture's top left corner
        self._waited: dict[int, int] = {}  # plans that each track has been left out of, in a row

    def plan(self, frame: Frame, layout: Layout, tracks: Detections, size: Size) -> RoiPlan:
        """Arranges a mosaic of `size` for frames like this one, which `layout` describes."""
        ids, packer, placements = tracks.track_ids.tolist(), Packer(size), {}
        sources, sizes = _regions(boxes_in_input(tracks.boxes, frame, layout), layout)
        order = sorted(range(len(ids)), key=lambda n: (-self._waited.get(ids[n], 0), -sizes[n][1]))
        for row in order:
            if min(sizes[row]) > 0 and (target := packer.place(*sizes[row])):
                placements[ids[row]] = Placement(sources[row], target)
        self._waited = {n: self._waited.get(n, 0) + 1 for n in ids if n not in placements}
        sweep = self._sweep(packer.largest_room(), layout)
        picture = layout.left, layout.top, layout.left + layout.columns, layout.top + layout.rows
        return RoiPlan(Mosaic([*placements.values(), *sweep], picture), list(placements))

    def _sweep(self, room: Corners, layout: Layout) -> list[Placement]:
        x, y, x_end, y_end = room
        if min(x_end - x, y_end - y) < _MIN_SWEEP_SIDE:
            return []
        width, height = min(x_end - x, layout.columns), min(y_end - y, layout.rows)
        left = min(self._sweep_at[0], layout.columns - width)
        top = min(self._sweep_at[1], layout.rows - height)
        if left + width < layout.columns:
            self._sweep_at = left + width, top
        else:
            self._sweep_at = 0, top + height - _SWEEP_OVERLAP if top + height < layout.rows else 0
        left, top = left + layout.left, top + layout.top
        return [Placement((left, top, left + width, top + height), (x, y, x + width, y + height))]


def _regions(boxes: np.ndarray, layout: Layout) -> tuple[list[Corners], list[Size]]:
    """Returns a region around each box, and its size in the mosaic."""
    longer_sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    shrink = (longer_sides / _MAX_BOX_SIDE).clip(1, _MAX_SHRINK)
    first = np.array([layout.left, layout.top] * 2)
    last = first + (layout.columns, layout.rows) * 2
    regions = (boxes + shrink * _MARGIN * (-1, -1, 1, 1)).round().clip(first, last).astype(int)
    sizes = ((regions[:, 2:] - regions[:, :2]) / shrink).round().astype(int)
    return list(map(tuple, regions.tolist())), list(map(tuple, sizes.tolist()))
