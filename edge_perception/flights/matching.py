"""Finds the same spots of ground in two neighbouring pictures."""

from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.imaging.pictures import Picture

PHOTO_PIXELS, FRAME_PIXELS = 900 * 600, 480 * 270  # photos lie further apart, and need more detail
_PIXELS_PER_FEATURE, _MAX_RATIO = 300, 0.75
_MIN_MATCHES, _MAX_MATCHES = 12, 24
_TOLERANCE = 0.006  # of the picture's width, since the ground isn't flat


class Features(NamedTuple):
    points: np.ndarray  # in the picture's pixels
    descriptors: np.ndarray
    width: int


def find_features(picture: Picture, max_pixels: int) -> Features:
    size = np.array([picture.width, picture.height])
    small = np.maximum(size * min(1, (max_pixels / size.prod()) ** 0.5), 1).astype(int)
    gray = picture.gray(np.empty(small[::-1], np.uint8))
    sift = cv2.SIFT_create(max_pixels // _PIXELS_PER_FEATURE)
    keypoints, descriptors = sift.detectAndCompute(gray, None)
    points = (np.reshape([each.pt for each in keypoints], (-1, 2)) + 0.5) * size / small
    return Features(points, descriptors, picture.width)


def match_features(earlier: Features, later: Features) -> np.ndarray:
    """Returns rows of x and y in the earlier picture and in the later. None if too few agree."""
    none = np.empty((0, 4))
    if min(len(earlier.points), len(later.points)) < _MIN_MATCHES:
        return none
    nearest = cv2.BFMatcher().knnMatch(earlier.descriptors, later.descriptors, 2)
    best_first = sorted(nearest, key=lambda pair: pair[0].distance, reverse=True)
    # One to one, or a feature that many resemble would pass for a match of them all.
    pairs = {
        tuple(later.points[a.trainIdx]): a.queryIdx
        for a, b in best_first
        if a.distance < _MAX_RATIO * b.distance
    }
    if len(pairs) < _MIN_MATCHES:
        return none
    rows = np.unique(np.hstack([earlier.points[list(pairs.values())], list(pairs)]), axis=0)
    limit = _TOLERANCE * later.width
    _, agree = cv2.findHomography(rows[:, :2].copy(), rows[:, 2:].copy(), cv2.RANSAC, limit)
    if agree is None or len(rows := rows[agree.ravel() > 0]) < _MIN_MATCHES:
        return none
    return rows[:: -(-len(rows) // _MAX_MATCHES)]
