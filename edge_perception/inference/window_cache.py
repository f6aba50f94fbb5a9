"""Remembers the window network's results, for the parts of a view that don't change."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

_MAX_ENTRIES = 64
_MAX_REUSES = 7  # a change that is too faint to notice still gets a new window after these
_MAX_OFFSET = 0.1  # of a square's side: how far its corners may lie from the remembered ones
_SIGNATURE_SIZE = 16, 16
_MAX_CHANGE = 12  # grey levels, in any one pixel of a signature


@dataclass(eq=False)
class _Entry:
    square: list[float]
    signature: np.ndarray
    row: np.ndarray
    reuses: int = 0


class WindowCache:
    """Finds a result by place, and gives it only while the pixels there are the same.

    A square is its left, top and side, in the pixels of `picture`. Not thread-safe.
    """

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=_MAX_ENTRIES)

    def find(
        self, picture: np.ndarray, square: list[float]
    ) -> tuple[list[float], np.ndarray] | None:
        """Returns a remembered square that is much like this one, and the network's row for it."""
        for entry in self._entries:
            if _is_near(entry.square, square) and entry.reuses < _MAX_REUSES:
                change = cv2.norm(_signature(picture, entry.square), entry.signature, cv2.NORM_INF)
                if change <= _MAX_CHANGE:
                    entry.reuses += 1
                    return entry.square, entry.row
        return None

    def add(self, picture: np.ndarray, square: list[float], row: np.ndarray) -> None:
        self._entries.appendleft(_Entry(square, _signature(picture, square), row))


def _is_near(first: list[float], second: list[float]) -> bool:
    right, down, growth = first[0] - second[0], first[1] - second[1], first[2] - second[2]
    offsets = right, down, right + growth, down + growth
    return max(map(abs, offsets)) <= _MAX_OFFSET * second[2]


def _signature(picture: np.ndarray, square: list[float]) -> np.ndarray:
    """Averages the square's pixels down, which removes most of a sensor's noise."""
    left, top, side = map(round, square)
    patch = cv2.getRectSubPix(picture, (side, side), (left + (side - 1) / 2, top + (side - 1) / 2))
    return cv2.resize(patch, _SIGNATURE_SIZE, interpolation=cv2.INTER_AREA)
