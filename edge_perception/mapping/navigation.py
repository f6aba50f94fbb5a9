"""Interpolates the camera's position and orientation at the time of a frame."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import angle_between, rotation_from_angles
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.mount import CameraMount, heading_of
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.terrain.altimeter import Height
from edge_perception.mapping.terrain.model import Ground
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.transforms import Transform
from edge_perception.mapping.vehicle import UNKNOWN_FIX_ERROR_M, Vehicle
from edge_perception.parameters.mapping import LocationSettings, MountSettings

_FIX_AGE_FACTOR = 4  # a fix may be this many times older than a pose
_RATE_WINDOW_S = 0.1
_MIN_HEIGHT_M, _MAX_HEIGHT_M = 0.3, 30_000
_GIMBAL_STEP_DEG = 5
_MIN_RANGEFINDER_COSINE = math.cos(math.radians(40))


class Viewpoint(NamedTuple):
    """The camera's pose on the Earth, with its uncertainty."""

    latitude: float
    longitude: float
    height: float  # above the ground right below
    rotation: np.ndarray  # from the camera's forward, left and up to east, north and up
    position_error: float  # standard deviations, with what the time's error adds
    angle_error: float
    height_error: float
    ground: Ground | None = None  # None where it is taken to be flat


class LocalFrame(NamedTuple):
    """Ties the frame of `pose` to the Earth, at the drone's present place."""

    name: str
    plane: Plane  # anchored at the drone
    height: float  # of the drone, above the ground
    ground_z: float
    ground: Ground | None = None

    def position_of(self, place: Place, height: float) -> tuple[float, float, float]:
        x, y = self.plane.to_metres(*place)
        rise = self.ground.rise_to(place) if self.ground else 0
        return float(x), float(y), self.ground_z + rise + height


class Navigation:
    """Combines poses, fixes, ranges and the camera's mount into its Viewpoint."""

    def __init__(
        self, settings: LocationSettings, mount: MountSettings, vehicle: Vehicle | None = None
    ) -> None:
        self.settings, self.vehicle = settings, vehicle or Vehicle()
        self.mount = CameraMount(settings, mount, self.vehicle)
        self.gimbal = self.mount.gimbal
        # TF's frame for east, north and up, if the pose comes from there.
        self._map_frame = settings.map_frame.lstrip("/") if mount.camera_tf == "pose" else None

    @property
    def frame_id(self) -> str:
        """The pictures' optical frame."""
        return self.mount.frame_id

    @frame_id.setter
    def frame_id(self, name: str) -> None:
        self.mount.frame_id = name.lstrip("/")

    def viewpoint(self, stamp: float) -> Viewpoint:
        settings, within = self.settings, self.settings.max_pose_age_ms / 1e3
        stamp += settings.camera_time_offset_ms / 1e3
        body, camera = self._poses(stamp, within)
        earlier_body, earlier = self._poses(stamp - camera.held - _RATE_WINDOW_S, math.inf)
        moved = math.dist(body.position, earlier_body.position)
        turned = angle_between(camera.rotation, earlier.rotation)
        share = math.hypot(settings.time_error_ms / 1e3, camera.held) / _RATE_WINDOW_S
        place, fix_error = self._place_of(camera.position, stamp, within, _FIX_AGE_FACTOR * within)
        height = self._height(stamp, within, place, camera.position, body)
        if not _MIN_HEIGHT_M <= height.above_ground <= _MAX_HEIGHT_M:
            problem = f"the camera is {height.above_ground:.1f} m above the ground"
            raise NoPositionError(f"{problem}; see ground_z")
        error = settings.position_error_m
        error = (fix_error or UNKNOWN_FIX_ERROR_M) if error is None else error
        return Viewpoint(
            *place,
            height.above_ground,
            camera.rotation,
            position_error=math.hypot(error, moved * share),
            angle_error=math.hypot(math.radians(settings.attitude_error_deg), turned * share),
            height_error=math.hypot(settings.height_error_m, height.error),
            ground=height.ground,
        )

    def camera_axis(self, stamp: float) -> np.ndarray:
        """The camera's axis, in the body's frame."""
        within = self.settings.max_pose_age_ms / 1e3
        if self._map_frame is None and self.settings.gimbal in ("none", "body"):
            return self.mount.in_body(stamp, within).rotation[:, 0]  # which needs no pose
        body, camera = self._poses(stamp, within)
        return body.rotation.T @ camera.rotation[:, 0]

    def newest_stamp(self) -> float:
        """Returns that of the newest pose, or raises NoPositionError."""
        if self._map_frame is None:
            return self.vehicle.poses.nearest(math.inf, math.inf)[0]
        frame = self.mount.base_frame if self._has_body_in_tf() else self.frame_id
        return self.mount.transforms.newest_stamp(self._map_frame, frame)

    def local_frame(self, stamp: float) -> LocalFrame:
        """Needs no camera, and works on the ground. A pose may be as old as a fix."""
        within = _FIX_AGE_FACTOR * self.settings.max_pose_age_ms / 1e3
        body = self._body(stamp, within)
        place, _ = self._place_of(body.position, stamp, within, within)
        height = self._height(stamp, within, place, body.position, body)
        x, y, z = body.position.tolist()
        name, plane = self._map_frame or self.vehicle.frame_name, Plane(place, (x, y))
        return LocalFrame(name, plane, height.above_ground, z - height.above_ground, height.ground)

    def level_mount(self, stamp: float) -> np.ndarray:
        """The camera's rotation on a level drone. A gimbal counts with its rounded pitch alone."""
        mount, within = self.mount, _FIX_AGE_FACTOR * self.settings.max_pose_age_ms / 1e3
        if mount.is_on_gimbal:
            rotation, _ = mount.gimbal_rotation(stamp, within)
        elif self._map_frame is not None and not self._has_body_in_tf():
            rotation = mount.in_tf_frame(self._map_frame, stamp, within).rotation
        else:
            rotation = mount.in_body(stamp, within).rotation
            if mount.is_rigid(stamp, within):
                return rotation
        steps = round(math.degrees(math.asin(np.clip(-rotation[2, 0], -1, 1))) / _GIMBAL_STEP_DEG)
        return rotation_from_angles(0, steps * _GIMBAL_STEP_DEG, 0)

    def _has_body_in_tf(self) -> bool:
        """Whether it moves in the map's frame. A visual odometry may give the camera alone."""
        return not self.mount.transforms.why_unlinked(self._map_frame or "", self.mount.base_frame)

    def _body(self, stamp: float, within: float) -> Transform:
        if self._map_frame is None:
            return Transform.of(*self.vehicle.poses.at(stamp, within))
        mount = self.mount
        if self._has_body_in_tf():
            return mount.transforms.lookup(self._map_frame, mount.base_frame, stamp, within)
        camera = mount.in_tf_frame(self._map_frame, stamp, within)
        return camera._replace(rotation=heading_of(camera.rotation))

    def _poses(self, stamp: float, within: float) -> tuple[Transform, Transform]:
        """Returns the body's and the camera's."""
        body = self._body(stamp, within)
        if self._map_frame is not None and not self.mount.is_on_gimbal:
            return body, self.mount.in_tf_frame(self._map_frame, stamp, within)
        return body, body.then(self.mount.in_body(stamp, within, body.rotation))

    def _place_of(
        self, position: np.ndarray, stamp: float, within: float, fix_within: float
    ) -> tuple[Place, float]:
        """Returns a local position's place on the Earth, and the fix's error."""
        # A fix is slow, so the pose tells how far the drone has gone since.
        fixed_at, (latitude, longitude, error) = self.vehicle.fixes.nearest(stamp, fix_within)
        east, north, _ = position - self._body(fixed_at, within).position
        latitude, longitude = offset_places(latitude, longitude, east, north)
        return (float(latitude), float(longitude)), error

    def _height(
        self, stamp: float, within: float, place: Place, position: np.ndarray, body: Transform
    ) -> Height:
        """Of a point on the drone. The rangefinder measures along the body's -z."""
        vehicle, beam = self.vehicle, None
        if body.rotation[2, 2] > _MIN_RANGEFINDER_COSINE:
            with suppress(NoPositionError):
                distance = vehicle.ranges.at(stamp, within)[0][0]
                beam = body.position - body.rotation[:, 2] * distance - position
        origin = np.add(vehicle.origin_shift, (0, 0, self.settings.ground_z))
        height = vehicle.altimeter.measure(place, position - origin, beam)
        vehicle.position, vehicle.ground_z = body.position, position[2] - height.by_pose
        return height
