"""Packs regions of interest of a model's input into one small image, and maps boxes back."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.inference.decoders import Candidates
from edge_perception.inference.preprocessing import BORDER_GREY

Size = tuple[int, int]
Corners = tuple[int, int, int, int]
_CUT_MARGIN = 6  # a box this close to a region's side may be only a part of its object
_INWARDS = np.array([1, 1, -1, -1], np.float32)


class Placement(NamedTuple):
    """Where a region lies in the model's full-size input, and in the mosaic."""

    source: Corners
    target: Corners


class Packer:
    """Finds room for rectangles, as far up and then left as they fit (guillotine packing)."""

    def __init__(self, size: Size) -> None:
        self._free: list[Corners] = [(0, 0, *size)]

    def place(self, width: int, height: int) -> Corners | None:
        """Reserves room, or returns None if there is none. The tallest should come first."""
        for index, (left, top, right, bottom) in enumerate(self._free):
            if left + width <= right and top + height <= bottom:
                below = left, top + height, left + width, bottom
                self._free[index : index + 1] = below, (left + width, top, right, bottom)
                return left, top, left + width, top + height
        return None

    def largest_room(self) -> Corners:
        return max(self._free, key=lambda room: (room[2] - room[0]) * (room[3] - room[1]))


class Mosaic:
    """One arrangement of regions. It is worked out ahead, so that a frame only copies pixels."""

    def __init__(self, placements: Sequence[Placement], picture: Corners) -> None:
        """`picture` is the part of the full-size input that isn't padding."""
        self.placements = placements
        sources, self._targets = np.array(placements, np.float32).transpose(1, 0, 2)
        self._zooms = np.tile(_sides(sources) / _sides(self._targets), 2)
        self._shifts = sources - self._targets * self._zooms
        is_cut = sources != picture
        self._limits = np.where(is_cut, self._targets * _INWARDS + _CUT_MARGIN, -np.inf)

    def fill(self, out: np.ndarray, picture: np.ndarray) -> None:
        out.fill(BORDER_GREY)
        for (left, top, right, bottom), (x, y, x_end, y_end) in self.placements:
            cv2.resize(
                picture[top:bottom, left:right], (x_end - x, y_end - y), out[y:y_end, x:x_end]
            )

    def in_input(self, found: Candidates) -> Candidates:
        """Maps boxes from the mosaic to the full-size input, and drops those that a side cuts."""
        centres = (found.boxes[:, None, :2] + found.boxes[:, None, 2:]) / 2
        inside = (centres >= self._targets[:, :2]) & (centres < self._targets[:, 2:])
        is_whole = (found.boxes[:, None] * _INWARDS >= self._limits).all(axis=2)
        rows, regions = (inside.all(axis=2) & is_whole).nonzero()
        boxes = found.boxes[rows] * self._zooms[regions] + self._shifts[regions]
        return Candidates(boxes, found.scores[rows], found.classes[rows], found.class_count)


def _sides(corners: np.ndarray) -> np.ndarray:
    return corners[:, 2:] - corners[:, :2]
