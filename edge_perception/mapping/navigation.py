"""Interpolates the camera's position and orientation at the time of a frame."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import (
    angle_between,
    rotation_from_angles,
    rotation_from_quaternion,
)
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.time_series import NoPositionError, TimeSeries
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings, MountSettings

_FIX_AGE_FACTOR = 4  # a fix may be this many times older than a pose
_UNKNOWN_POSITION_ERROR_M = 2.5
_RATE_WINDOW_S = 0.1
_MIN_HEIGHT_M, _MAX_HEIGHT_M = 0.3, 30_000
_GIMBAL_STEP_DEG = 5
_MIN_RANGEFINDER_COSINE = math.cos(math.radians(40))


class Viewpoint(NamedTuple):
    """The camera's pose on the Earth, with its uncertainty."""

    latitude: float
    longitude: float
    height: float  # above the ground
    rotation: np.ndarray  # from the camera's forward, left and up to east, north and up
    position_error: float  # standard deviations, with what the time's error adds
    angle_error: float
    height_error: float


class LocalFrame(NamedTuple):
    """Ties the frame of `pose` to the Earth, at the drone's present place."""

    name: str
    plane: Plane  # anchored at the drone
    height: float  # of the drone, above the ground
    ground_z: float

    def position_of(self, place: Place, height: float) -> tuple[float, float, float]:
        x, y = self.plane.to_metres(*place)
        return float(x), float(y), self.ground_z + height


class Navigation:
    """Combines poses, fixes, gimbal angles and ranges into the camera's Viewpoint."""

    def __init__(
        self, settings: LocationSettings, mount: MountSettings, vehicle: Vehicle | None = None
    ) -> None:
        self.settings, self.vehicle = settings, vehicle or Vehicle()
        self.gimbal = TimeSeries("gimbal_orientation", has_quaternion=True)
        angles = mount.camera_roll_deg, mount.camera_pitch_deg, mount.camera_yaw_deg
        self._mount = rotation_from_angles(*angles)

    def viewpoint(self, stamp: float) -> Viewpoint:
        settings, within = self.settings, self.settings.max_pose_age_ms / 1e3
        stamp += settings.camera_time_offset_ms / 1e3
        position, body, rotation, held = self._camera_pose(stamp, within)
        earlier, _, earlier_rotation, _ = self._camera_pose(stamp - held - _RATE_WINDOW_S, math.inf)
        angle = angle_between(rotation, earlier_rotation)
        share = math.hypot(settings.time_error_ms / 1e3, held) / _RATE_WINDOW_S
        # A fix is slow, so the pose tells how far the drone has gone since.
        fix_within = _FIX_AGE_FACTOR * within
        fixed_at, (latitude, longitude, fix_error) = self.vehicle.fixes.nearest(stamp, fix_within)
        offset = body @ (settings.camera_x, settings.camera_y, settings.camera_z)
        east, north, _ = position + offset - self.vehicle.poses.at(fixed_at, within)[0][:3]
        height = self._height(stamp, within, position[2], body) + offset[2]
        if not _MIN_HEIGHT_M <= height <= _MAX_HEIGHT_M:
            raise NoPositionError(f"the camera is {height:.1f} m above the ground; see ground_z")
        error = settings.position_error_m
        error = (fix_error or _UNKNOWN_POSITION_ERROR_M) if error is None else error
        latitude, longitude = offset_places(latitude, longitude, east, north)
        position_error = math.hypot(error, math.dist(position, earlier) * share)
        angle_error = math.hypot(math.radians(settings.attitude_error_deg), angle * share)
        errors = position_error, angle_error, settings.height_error_m
        return Viewpoint(latitude, longitude, height, rotation, *errors)

    def camera_axis(self, stamp: float) -> np.ndarray:
        """The camera's axis, in the body's frame."""
        within = self.settings.max_pose_age_ms / 1e3
        if self.settings.gimbal == "none":
            return self._mount[:, 0]
        axis = rotation_from_quaternion(self.gimbal.at(stamp, within)[0])[:, 0]
        if self.settings.gimbal == "body":
            return axis
        return rotation_from_quaternion(self.vehicle.poses.at(stamp, within)[0][3:]).T @ axis

    def local_frame(self, stamp: float) -> LocalFrame:
        """Needs no camera, and works on the ground. A pose may be as old as a fix."""
        within = _FIX_AGE_FACTOR * self.settings.max_pose_age_ms / 1e3
        pose, _ = self.vehicle.poses.at(stamp, within)
        fixed_at, (latitude, longitude, _) = self.vehicle.fixes.nearest(stamp, within)
        x, y, z = pose[:3].tolist()
        at_fix = Plane((latitude, longitude), tuple(self.vehicle.poses.at(fixed_at, within)[0][:2]))
        latitude, longitude = map(float, at_fix.to_degrees(x, y))
        height = self._height(stamp, within, z, rotation_from_quaternion(pose[3:]))
        return LocalFrame(
            self.vehicle.frame_name, Plane((latitude, longitude), (x, y)), height, z - height
        )

    def level_mount(self, stamp: float) -> np.ndarray:
        """The camera's rotation on a level drone. A gimbal counts with its rounded pitch alone."""
        if self.settings.gimbal == "none":
            return self._mount
        within = _FIX_AGE_FACTOR * self.settings.max_pose_age_ms / 1e3
        up = rotation_from_quaternion(self.gimbal.at(stamp, within)[0])[2, 0]
        steps = round(math.degrees(math.asin(np.clip(-up, -1, 1))) / _GIMBAL_STEP_DEG)
        return rotation_from_angles(0, steps * _GIMBAL_STEP_DEG, 0)

    def _camera_pose(
        self, stamp: float, within: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Returns the position, the body's and the camera's rotations, and the time held."""
        pose, held = self.vehicle.poses.at(stamp, within)
        body = rotation_from_quaternion(pose[3:])
        if self.settings.gimbal == "none":
            return pose[:3], body, body @ self._mount, held
        quaternion, gimbal_held = self.gimbal.at(stamp, within)
        gimbal = rotation_from_quaternion(quaternion)
        rotation = body @ gimbal if self.settings.gimbal == "body" else gimbal
        return pose[:3], body, rotation, max(held, gimbal_held)

    def _height(self, stamp: float, within: float, z: float, body: np.ndarray) -> float:
        """Height above the ground, by the rangefinder (along the body's -z) if it is usable."""
        if body[2, 2] > _MIN_RANGEFINDER_COSINE:
            with suppress(NoPositionError):
                return float(self.vehicle.ranges.at(stamp, within)[0][0] * body[2, 2])
        return z - self.settings.ground_z
