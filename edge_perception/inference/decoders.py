"""Turns a model's output tensors for one picture into candidate boxes.

A decoder takes the picture's width and height, the lowest wanted score, and the tensors.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

Size = tuple[int, int]
# NMS takes quadratic time, so with more cells than this above that logit, only local maxima are
# kept. That loses some people who stand shoulder to shoulder.
_CROWD_CELLS, _LIKELY_LOGIT = 500, -1.0
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Candidates(NamedTuple):
    """Decoded boxes, before NMS."""

    boxes: np.ndarray  # (n, 4) corners, in the input picture's pixels
    scores: np.ndarray
    classes: np.ndarray
    class_count: int | None  # None if the tensors don't show it


def detr(size: Size, floor: float, logits: np.ndarray, boxes: np.ndarray) -> Candidates:
    """One softmax for each query, whose last class is "nothing"."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    scores = odds[:, :-1] / odds.sum(axis=1, keepdims=True)
    rows = _indices_above(scores.max(axis=1), floor)
    return _best_class(_corners(boxes[rows]) * (size * 2), scores[rows])


def rtdetr(size: Size, floor: float, logits: np.ndarray, boxes: np.ndarray) -> Candidates:
    """One sigmoid for each query and class, so that a query can be of several classes."""
    scores = (0.5 + 0.5 * np.tanh(logits / 2)).ravel()
    pairs = _indices_above(scores, floor)
    rows, classes = np.divmod(pairs, logits.shape[1])
    return Candidates(_corners(boxes[rows]) * (size * 2), scores[pairs], classes, logits.shape[1])


def rtdetr_scores(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """Rows of centre and size from 0 to 1, and a score for each class."""
    rows = table[_indices_above(table[:, 4:].max(axis=1), floor)]
    return _best_class(_corners(rows[:, :4]) * (size * 2), rows[:, 4:])


def rtdetr_ranked(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """Rows of centre and size from 0 to 1, score and class."""
    found = yolo_ranked(size, floor, table)
    return found._replace(boxes=_corners(found.boxes) * (size * 2))


def rtdetr_lists(
    size: Size, floor: float, classes: np.ndarray, boxes: np.ndarray, scores: np.ndarray
) -> Candidates:
    """Separate lists of classes, corners from 0 to 1, and scores."""
    rows = _indices_above(scores, floor)
    return Candidates(boxes[rows] * (size * 2), scores[rows], classes[rows].astype(int), None)


def yolov5(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """Rows of centre and size in pixels, objectness, and a score for each class."""
    rows = table[_indices_above(table[:, 4], floor)]
    return _best_class(_corners(rows[:, :4]), rows[:, 5:] * rows[:, 4:5])


def yolox(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """As yolov5, but each box is relative to its grid cell, and its size a logarithm."""
    kept = _indices_above(table[:, 4], floor)
    rows, cells = table[kept], _grid_cells(size, len(table))[kept]
    boxes = np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
    return _best_class(_corners(boxes), rows[:, 5:] * rows[:, 4:5])


def yolov8(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """Columns of centre and size in pixels, and a score for each class."""
    rows = table[:, _indices_above(table[4:].max(axis=0), floor)].T
    return _best_class(_corners(rows[:, :4]), rows[:, 4:])


def yolo_ranked(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """Rows of corners in pixels, score and class."""
    rows = table[_indices_above(table[:, 4], floor)]
    return Candidates(rows[:, :4], rows[:, 4], rows[:, 5].round().astype(int), None)


def grid_logits(size: Size, floor: float, table: np.ndarray) -> Candidates:
    """A row for each grid cell: a centre's offset and a size's logarithm, in cells, and logits."""
    logits = table[:, 4] if table.shape[1] == 5 else table[:, 4:].max(axis=1)
    kept = _indices_above(logits, math.log(max(floor, 1e-9) / max(1 - floor, 1e-9)) - 1e-3)
    if len(kept) > _CROWD_CELLS and np.count_nonzero(logits > _LIKELY_LOGIT) > _CROWD_CELLS:
        kept = kept[~(logits[kept] < _neighbourhood_max(size, logits)[kept])]
    # By column, since NumPy is slow along rows as short as these.
    columns = table.take(kept, 0).T.copy()
    cells = _grid_cells(size, len(table)).take(kept, 0).T.copy()
    centres, halves = columns[:2] + cells[:2] + 0.5, np.exp(columns[2:4]) / 2
    boxes = np.concatenate([centres - halves, centres + halves]) * cells[2]
    return _best_class(boxes.T, 0.5 + 0.5 * np.tanh(columns[4:].T / 2))


def window_logits(table: np.ndarray) -> Candidates:
    """As grid_logits, for windows that are one cell each. Gives every row, in corners up to 1."""
    centres, halves = table[:, :2] + 0.5, np.exp(table[:, 2:4]) / 2
    boxes = np.hstack([centres - halves, centres + halves])
    return _best_class(boxes, 0.5 + 0.5 * np.tanh(table[:, 4:] / 2))


DECODERS: dict[str, Callable[..., Candidates]] = {
    decoder.__name__: decoder
    for decoder in (
        *(detr, rtdetr, rtdetr_scores, rtdetr_ranked, rtdetr_lists),
        *(yolov5, yolox, yolov8, yolo_ranked, grid_logits),
    )
}


def pyramid_strides(size: Size, cells: float) -> list[int]:
    """The strides of the grids that have this many cells in all; empty if there are none."""
    for finest in (8, 4, 16, 2):
        for levels in (3, 4, 2, 5, 1):
            strides = [finest << level for level in range(levels)]
            if sum(-(-size[0] // s) * -(-size[1] // s) for s in strides) == cells:
                return strides
    return []


@cache
def _grid_cells(size: Size, count: int) -> np.ndarray:
    """The column, row and stride of each grid cell."""
    grids = []
    for stride in pyramid_strides(size, count):
        rows, columns = np.indices((-(-size[1] // stride), -(-size[0] // stride)))
        grids.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=2).reshape(-1, 3))
    return np.concatenate(grids).astype(np.float32)


def _neighbourhood_max(size: Size, scores: np.ndarray) -> np.ndarray:
    """For each cell, the highest score among the 3x3 around it on its own grid."""
    grids, start = [], 0
    for stride in pyramid_strides(size, len(scores)):
        columns, rows = (-(-side // stride) for side in size)
        grid = scores[start : (start := start + rows * columns)].reshape(rows, columns)
        grids.append(cv2.dilate(np.ascontiguousarray(grid), _NEIGHBOURS).ravel())
    return np.concatenate(grids)


def _indices_above(scores: np.ndarray, floor: float) -> np.ndarray:
    """The indices of scores from `floor` up. NaN is kept, so that it can't pass for "nobody"."""
    return (~(np.ascontiguousarray(scores) < floor)).nonzero()[0]


def _best_class(boxes: np.ndarray, scores: np.ndarray) -> Candidates:
    return Candidates(boxes, scores.max(axis=1), scores.argmax(axis=1), scores.shape[1])


def _corners(centres_and_sizes: np.ndarray) -> np.ndarray:
    centres, halves = centres_and_sizes[:, :2], centres_and_sizes[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)
