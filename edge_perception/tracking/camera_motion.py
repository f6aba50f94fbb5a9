"""Measures how the ground moves through the image, as a homography from each frame to the next."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.imaging.frame import Frame
from edge_perception.tracking.flow import downscale

_COLUMNS, _ROWS, _WINDOW = 8, 5, (11, 11)
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)
_MAX_ERROR = 0.7  # of a window's contrast. Noise and ripples, which never match, reach more
_TOLERANCE = 0.7  # pixels of the downscaled image
_MIN_POINTS = 6
_MIN_POINTS_FOR_PERSPECTIVE = 28  # with fewer, a homography may be wild where there are none
_MAX_PREDICTED_FRAMES, _HISTORY_FRAMES = 8, 128


class FrameMotion(NamedTuple):
    """The homography from the frame before to this one, in the frames' pixels."""

    matrix: np.ndarray
    is_known: bool  # False over featureless ground, where the matrix is the identity


class CameraMotion:
    """Follows one camera's frames, which are all of one size. Not thread-safe."""

    def __init__(self) -> None:
        self.recent: tuple[FrameMotion, ...] = ()  # oldest first
        self._image: np.ndarray | None = None
        self._step, self._predicted_frames = np.eye(3), 0

    def follow(self, frame: Frame) -> None:
        """Adds a frame's motion to `recent`. A short gap in the texture keeps the last motion."""
        before, self._image = self._image, downscale(frame.thumbnail)
        if before is None:
            return
        if (step := _measure(before, self._image, self._step)) is not None:
            self._step, self._predicted_frames = step, 0
        else:
            self._predicted_frames += 1
        if not (is_known := self._predicted_frames <= _MAX_PREDICTED_FRAMES):
            self._step = np.eye(3)
        x, y = np.divide(frame.size, before.shape[::-1])
        to_frame = np.array([(x, 0, x / 2), (0, y, y / 2), (0, 0, 1)])
        motion = FrameMotion(to_frame @ self._step @ np.linalg.inv(to_frame), is_known)
        self.recent = (*self.recent[1 - _HISTORY_FRAMES :], motion)


def over_frames(motions: Sequence[FrameMotion], frames: int) -> np.ndarray:
    """Returns the homography over the last `frames` of them."""
    steps = motions[max(0, len(motions) - frames) :]
    return reduce(lambda total, step: step.matrix @ total, steps, np.eye(3))


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Applies a homography to rows of x and y, which are floats."""
    return cv2.perspectiveTransform(points[None], matrix)[0] if len(points) else points


def _measure(before: np.ndarray, after: np.ndarray, expected: np.ndarray) -> np.ndarray | None:
    height, width = before.shape
    if min(height, width) < 2 * _WINDOW[0]:
        return None
    rows, columns = np.mgrid[0.5:_ROWS, 0.5:_COLUMNS].reshape(2, -1)
    x, y = (columns / _COLUMNS * width).astype(int), (rows / _ROWS * height).astype(int)
    start = np.column_stack([x, y]).astype(np.float32)
    end, status, error = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        start,
        moved(start, expected),
        winSize=_WINDOW,
        maxLevel=3,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    detail = np.abs(before - cv2.boxFilter(before, cv2.CV_32F, _WINDOW))
    contrast = cv2.blur(detail, _WINDOW)[y, x]
    found = (status.ravel() > 0) & (error.ravel() < _MAX_ERROR * contrast)
    return _fit(start[found], end[found])


def _fit(start: np.ndarray, end: np.ndarray) -> np.ndarray | None:
    """A tilted camera needs a homography. A few points only give a shift, a turn and a zoom."""
    if len(start) >= _MIN_POINTS_FOR_PERSPECTIVE:
        matrix, inliers = cv2.findHomography(start, end, cv2.RANSAC, _TOLERANCE, maxIters=30)
        if matrix is not None and inliers.sum() >= _MIN_POINTS_FOR_PERSPECTIVE:
            return matrix
    if len(start) >= _MIN_POINTS:
        matrix, inliers = cv2.estimateAffinePartial2D(
            start, end, ransacReprojThreshold=_TOLERANCE, maxIters=30
        )
        if matrix is not None and inliers.sum() >= max(_MIN_POINTS, len(start) / 2):
            return np.vstack([matrix, (0, 0, 1)])
    return None
