"""Camera geometry: intrinsics, the rays through pixels, and rotations."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_perception.errors import UserError

# Distortion models as drivers and calibration tools name them, in lower case and letters alone.
_PINHOLE = {"", "plumbbob", "radtan", "radialtangential", "brownconrady", "opencv", "pinhole"}
_PINHOLE |= {"rationalpolynomial", "pinholeradtan"}
_FISHEYE = {"equidistant", "equi", "fisheye", "kannalabrandt", "kb", "opencvfisheye"}
_FISHEYE |= {"pinholeequi", "pinholeequidistant"}
_ASPECT_TOLERANCE = 0.01
_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6
# Columns: the optical frame's right, down and forward, in REP 103's forward, left and up.
OPTICAL_TO_BODY = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    """A camera's intrinsic matrix and lens distortion, for images of `size`."""

    size: tuple[int, int]
    matrix: np.ndarray
    distortion: np.ndarray
    fisheye: bool = False
    origin: str = "camera_info"  # for messages

    @classmethod
    def of(
        cls,
        size: tuple[int, int],
        k: Sequence[float],
        model: str = "",
        d: Sequence[float] = (),
        window: tuple[int, int, int, int] = (0, 0, 0, 0),
        p: Sequence[float] = (0,) * 12,
        origin: str = "camera_info",
    ) -> "CameraCalibration":
        """Builds one from camera_info's fields. `window` is the ROI's x, y, width and height."""
        # Drivers of rectified pictures, and simulators, may fill in only the projection matrix.
        given = np.reshape(k, (3, 3)) if k[0] or k[4] else np.reshape(p, (3, 4))[:, :3]
        matrix, d = np.array(given, float), np.trim_zeros(list(d), "b")
        if not (np.isfinite([*matrix.flat, *d]).all() and min(*size, *matrix.diagonal()[:2]) > 0):
            raise UserError(f"{origin} holds no calibration")
        name = re.sub("[^a-z]", "", model.lower())
        count = 4 if name in _FISHEYE else 14
        if len(d) > count or (len(d) and name not in _PINHOLE | _FISHEYE):
            raise UserError(f"{origin} has unknown distortion {model!r:.40} of {len(d)} values")
        if window[2] and window[3]:
            matrix[:2, 2] -= window[:2]
            size = window[2:]
        distortion = np.pad(np.array(d, float), (0, count - len(d)))
        return cls(size, matrix, distortion, name in _FISHEYE, origin)

    @classmethod
    def from_fov(
        cls, size: tuple[int, int], fov_deg: float, origin: str = "the field of view"
    ) -> "CameraCalibration":
        """Builds one without distortion, from the horizontal field of view."""
        focal = size[0] / 2 / math.tan(math.radians(fov_deg) / 2)
        k = [focal, 0, (size[0] - 1) / 2, 0, focal, (size[1] - 1) / 2, 0, 0, 1]
        return cls.of(size, k, origin=origin)

    def for_frames(self, size: tuple[int, int]) -> "CameraCalibration":
        """Scales the calibration to frames of another resolution."""
        if size == self.size:
            return self
        scale = np.divide(size, self.size)
        if abs(scale[0] / scale[1] - 1) > _ASPECT_TOLERANCE:
            problem = "{} is for {}x{}, which has another shape than the {}x{} frames"
            raise UserError(problem.format(self.origin, *self.size, *size))
        matrix = self.matrix.copy()
        matrix[:2] *= scale[:, None]
        matrix[:2, 2] += (scale - 1) / 2
        return replace(self, size=size, matrix=matrix)

    def zoom_for(self, fov_deg: float) -> float:
        """Returns the factor on the focal length that gives this horizontal field of view."""
        edge, zero = math.tan(math.radians(fov_deg) / 2), np.zeros(3)
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        rays = np.array([[[-edge, 0, 1]], [[edge, 0, 1]]])
        left, right = project(rays, zero, zero, self.matrix, self.distortion)[0][:, 0, 0]
        if right - left > 1.1 * self.size[0] or right <= left:
            # The distortion's polynomial means nothing outside the picture that it was fitted to.
            return float(self.size[0] / (2 * edge * self.matrix[0, 0]))
        return float(self.size[0] / (right - left))

    def zoomed(self, factor: float) -> "CameraCalibration":
        matrix = self.matrix.copy()
        matrix[:2, :2] *= factor
        return replace(self, matrix=matrix, origin=f"{self.origin}, zoomed {factor:.2f} times")

    def rays(self, points: np.ndarray) -> np.ndarray:
        """Returns the ray through each point, in the optical frame with z = 1."""
        pixels = (points - 0.5).reshape(-1, 1, 2).astype(float)  # OpenCV counts from pixel centres
        if self.fisheye:
            flat = cv2.fisheye.undistortPoints(pixels, self.matrix, self.distortion)
        elif hasattr(cv2, "undistortPointsIter"):  # OpenCV 4
            lens = self.matrix, self.distortion, None, None, _CONVERGED
            flat = cv2.undistortPointsIter(pixels, *lens)
        else:
            flat = cv2.undistortPoints(pixels, self.matrix, self.distortion, criteria=_CONVERGED)
        return np.column_stack([flat.reshape(-1, 2), np.ones(len(pixels))])


def rotation_from_quaternion(quaternion: np.ndarray) -> np.ndarray:
    """Returns the rotation matrix of x, y, z and w, which needn't be normalised."""
    *axis, w = quaternion
    sine = math.hypot(*axis)
    return cv2.Rodrigues(np.multiply(axis, 2 * math.atan2(sine, w) / (sine or 1)))[0]


def rotation_from_angles(roll_deg: float, pitch_deg: float, yaw_deg: float) -> np.ndarray:
    """Returns the matrix that rotates about fixed x, y, then z. A positive pitch looks down."""
    angles = np.diag(np.radians([roll_deg, pitch_deg, yaw_deg]))
    roll, pitch, yaw = (cv2.Rodrigues(vector)[0] for vector in angles)
    return yaw @ pitch @ roll


def angle_between(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the angle, in radians, that turns one rotation matrix into the other."""
    return math.acos(min(1, max(-1, (np.trace(first.T @ second) - 1) / 2)))
