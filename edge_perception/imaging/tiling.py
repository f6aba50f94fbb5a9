"""Overlapping tiles of a large frame, and how their boxes are joined across the seams."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.boxes import areas, intersections
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.labels import class_numbers

WHOLE = 0  # the view of the whole frame, for what is too large for a tile
MAX_TILES = 4096
_CUT_MARGIN = 0.01  # of a tile's side: a box this near a seam probably goes on beyond it
_SAME_IOU = 0.5
_PART_OF = 0.7  # a box with this share of its area inside another is a part of it
_INWARDS = np.array([1, 1, -1, -1], np.float32)


class TileGrid:
    """The views of a frame: the whole of it, then its tiles, if it needs any, row by row."""

    def __init__(self, size: tuple[int, int], tile: tuple[int, int], overlap: float) -> None:
        self.size = size
        self._overlap = round(overlap * min(tile))
        self._margin = _CUT_MARGIN * min(tile)
        across, down = (_spans(*sides, self._overlap) for sides in zip(size, tile, strict=True))
        if (count := len(across) * len(down)) > MAX_TILES:
            raise UserError(f"{count} tiles exceed the limit of {MAX_TILES}; raise tile_scale")
        tiles = [(left, top, right, bottom) for top, bottom in down for left, right in across]
        self.columns = len(across) if count > 1 else 0
        self.regions = np.array([(0, 0, *size), *(tiles if count > 1 else [])])
        # A side at the frame's edge cuts nothing, so its seam lies infinitely far out.
        at_edge = np.abs(self.regions - (0, 0, *size)) <= 1
        self._seams = np.where(at_edge, -np.inf * _INWARDS, self.regions).astype(np.float32)
        # An object with its middle in here is shown whole, unless it is larger than the overlap.
        self.inner = self._seams + _INWARDS * self._overlap / 2

    def __len__(self) -> int:
        return len(self.regions)

    def clearances(self, boxes: np.ndarray, views: Sequence[int] | np.ndarray) -> np.ndarray:
        """How far each side of each box is inside each view's seams, less the margin."""
        return (boxes[:, None] - self._seams[views]) * _INWARDS - self._margin

    def merged(self, parts: Mapping[int, Detections]) -> Detections:
        """Merges the views' detections, each in its view's pixels, into the frame's, best first."""
        if len(self) == 1:
            return parts[WHOLE]
        placed = [self._in_frame(view, found) for view, found in parts.items()]
        found = Detections.joined(placed)
        views = np.repeat(list(parts), [len(part) for part in placed])
        clearance = ((found.boxes - self._seams[views]) * _INWARDS).min(axis=1) - self._margin
        cut = clearance < 0
        # The better a view shows an object, the better its box.
        order = np.lexsort(
            (-found.scores, -np.minimum(clearance, self._overlap / 4) * ~cut, views == WHOLE, cut)
        )
        found = _merge_duplicates(found[order], self.regions[views[order]], cut[order])
        return found[np.argsort(-found.scores, kind="stable")]

    def _in_frame(self, view: int, found: Detections) -> Detections:
        if view == WHOLE:  # some tile shows each smaller object whole, and far better
            return found[(found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1) > self._overlap]
        return found.with_boxes(found.boxes + np.tile(self.regions[view, :2], 2).astype("f"))


class ObservedTiles(NamedTuple):
    """The views of one frame that a model has looked at."""

    grid: TileGrid
    views: Sequence[int]

    def covers(self, boxes: np.ndarray) -> np.ndarray:
        """Masks the boxes that the model could have detected: an observed view shows them whole."""
        inside = self.grid.clearances(boxes, np.arange(len(self.grid))).min(axis=2) >= 0
        inside[:, WHOLE] = ~inside[:, WHOLE + 1 :].any(axis=1)
        return inside[:, self.views].any(axis=1)

    def fix_cut_boxes(self, found: Detections, known: Detections) -> Detections:
        """Extends each box that a seam has cut to the known box that it is a part of."""
        boxes = found.boxes.copy()
        for view in self.views if len(known) else ():
            sides = self.grid.clearances(found.boxes, [view])[:, 0]
            region = self.grid.regions[view].astype(np.float32)
            in_view = intersections(found.boxes, region[None])[:, 0] > _PART_OF * areas(found.boxes)
            visible = _clip_to(known.boxes, region)
            for row in np.flatnonzero(in_view & (sides < 0).any(axis=1)):
                shared = intersections(found.boxes[row, None], visible)[0]
                same_label = known.same_class(found[row : row + 1])[:, 0]
                shared *= (shared > _SAME_IOU * areas(visible)) & same_label
                if shared.any():
                    rest = known.boxes[shared.argmax()]
                    beyond = (sides[row] < 0) & ((rest - region) * _INWARDS < 0)
                    boxes[row, beyond] = rest[beyond]
        return found.with_boxes(boxes)


def _spans(side: int, tile: int, overlap: int) -> list[tuple[int, int]]:
    """Each tile's start and end along one side. They are even, as YUV and Bayer pictures need."""
    tile = max(2, tile // 2 * 2)
    if side <= tile + 1:
        return [(0, max(1, side // 2 * 2))]
    count = -(-(side - overlap) // max(1, tile - overlap))
    starts = np.linspace(0, side - tile, count).astype(int) // 2 * 2
    return [(start, start + tile) for start in starts.tolist()]


def _merge_duplicates(ranked: Detections, regions: np.ndarray, cut: np.ndarray) -> Detections:
    """Merges the boxes that agree on the area that both of their views show."""
    boxes, scores = ranked.boxes.copy(), ranked.scores.copy()
    remaining, kept = np.ones(len(ranked), bool), []
    classes = np.array(class_numbers(ranked.labels.tolist()))
    for row in range(len(ranked)):
        if not remaining[row]:
            continue
        kept.append(row)
        remaining[row] = False
        seen, others = regions[row], remaining & (regions != regions[row]).any(axis=1)
        while True:
            shared = intersections(boxes[row, None], boxes)[0]
            near = np.flatnonzero(others & remaining & (shared > 0))
            near = near[classes[near] == classes[row]]
            union = areas(_clip_to(boxes[row], regions[near])) + areas(_clip_to(boxes[near], seen))
            same = shared[near] > _SAME_IOU * (union - shared[near])
            part = cut[near] & (shared[near] > _PART_OF * areas(boxes[near]))
            remaining[near[same | part]] = False
            group = [row, *near[same]]
            scores[row] = scores[group].max()
            if not (cut[row] and same.any()):
                break
            boxes[row], seen = _enclose(boxes[group]), _enclose(np.vstack([seen, regions[group]]))
    return Detections(boxes, scores, ranked.labels, ranked.track_ids)[np.array(kept, int)]


def _clip_to(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return np.clip(boxes, regions[..., [0, 1, 0, 1]], regions[..., [2, 3, 2, 3]])


def _enclose(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
