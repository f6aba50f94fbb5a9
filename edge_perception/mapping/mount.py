"""How a camera sits on its vehicle: by fixed angles, by TF or on a gimbal."""

import math

import numpy as np

from edge_perception.imaging.camera import (
    OPTICAL_TO_BODY,
    rotation_from_angles,
    rotation_from_quaternion,
)
from edge_perception.mapping.time_series import NoPositionError, TimeSeries
from edge_perception.mapping.transforms import Transform, TransformTree
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings, MountSettings

_OPTICAL_AXES = Transform(np.zeros(3), OPTICAL_TO_BODY.T)
_MAX_AXIS_RISE = 0.25  # the sine of 15 degrees
_SIDEWAYS = 0.7  # the sine of 45


class CameraMount:
    """Gives the pose of the camera's forward, left and up. Not thread-safe."""

    def __init__(self, settings: LocationSettings, mount: MountSettings, vehicle: Vehicle) -> None:
        self.gimbal = TimeSeries("gimbal_orientation", has_quaternion=True)
        self.transforms = TransformTree()
        self.frame_id = ""  # the pictures'
        self._location, self.settings, self._vehicle = settings, mount, vehicle
        offset = np.array([settings.camera_x, settings.camera_y, settings.camera_z])
        angles = mount.camera_roll_deg, mount.camera_pitch_deg, mount.camera_yaw_deg
        self._fixed = Transform(offset, rotation_from_angles(*angles))
        self._is_unset = mount == MountSettings() and settings.gimbal == "none"
        # Once TF has given a frame's mount, its silence is a fault and no reason to look forward.
        self._adopted_frame: str | None = None

    @property
    def listens_to_tf(self) -> bool:
        return self.settings.needs_tf or self._is_unset

    @property
    def is_on_gimbal(self) -> bool:
        return self._location.gimbal != "none"

    @property
    def base_frame(self) -> str:
        """TF's name for the body, with the prefix that a robot of a fleet may give it."""
        name = self._location.base_frame.lstrip("/")
        above = self.transforms.ancestry(self.frame_id)
        return next((frame for frame in above if f"/{frame}".endswith(f"/{name}")), name)

    def uses_tf(self, stamp: float, within: float) -> bool:
        if self.settings.needs_tf:
            return not self.is_on_gimbal
        if self._is_unset and self._adopted_frame != self.frame_id and self._is_in_tf():
            axes = self.transforms.lookup(self.base_frame, self.frame_id, stamp, within).rotation
            if _could_be_optical(self.frame_id, axes):
                self._adopted_frame = self.frame_id
        return self._adopted_frame == self.frame_id

    def is_rigid(self, stamp: float, within: float) -> bool:
        if self.uses_tf(stamp, within):
            links = self.transforms.links_between(self.base_frame, self.frame_id)
            return all(link.is_static for link in links)
        return not self.is_on_gimbal

    def in_body(self, stamp: float, within: float, body: np.ndarray | None = None) -> Transform:
        """`body` is the vehicle's rotation, which a gimbal needs unless it is `body`."""
        if self.uses_tf(stamp, within):
            pose = self.in_tf_frame(self.base_frame, stamp, within)
            offset = self._fixed.position
            return pose._replace(position=offset) if offset.any() else pose
        if not self.is_on_gimbal:
            return self._fixed
        rotation, held = self.gimbal_rotation(stamp, within)
        if self._location.gimbal != "body":
            assert body is not None
            above = heading_of(body) if self._location.gimbal == "heading" else np.eye(3)
            rotation = body.T @ above @ rotation
        return Transform(self._fixed.position, rotation, held)

    def in_tf_frame(self, reference: str, stamp: float, within: float) -> Transform:
        if not self.frame_id:
            raise NoPositionError("TF needs the frame_id of a picture, and none has had one")
        return self.transforms.lookup(reference, self.frame_id, stamp, within).then(_OPTICAL_AXES)

    def gimbal_rotation(self, stamp: float, within: float) -> tuple[np.ndarray, float]:
        """Returns it in the gimbal's own reference, and for how long it was held."""
        settings = self._location
        is_mavlink = settings.gimbal == "mavlink"
        source = self._vehicle.gimbal(settings.mavlink_gimbal_id) if is_mavlink else self.gimbal
        quaternion, held = source.at(stamp, within)
        return rotation_from_quaternion(quaternion), held

    def doubt(self) -> str:
        """Says what the settings seem to have missed. Call `uses_tf` first."""
        map_frame = self._location.map_frame.lstrip("/")
        lacks_pose = self.settings.camera_tf != "pose" and math.isinf(self._vehicle.poses.gap(0))
        if lacks_pose and map_frame in self.transforms.ancestry(self.frame_id)[1:]:
            return "no pose comes, but TF has the camera's: set camera_tf to pose"
        if not self._is_unset or self._adopted_frame == self.frame_id:
            return ""
        if self._vehicle.gimbals:
            fix = "set gimbal to mavlink if it carries this camera, or else camera_tf to none"
            return f"a MAVLink gimbal reports, but is not used: {fix}"
        if self._is_in_tf():
            fix = "give the pictures the optical frame's frame_id, or set camera_tf"
            return f"TF's {self.frame_id} doesn't look like an optical frame, so is not used: {fix}"
        missing = self.transforms.why_unlinked(self.base_frame, self.frame_id)
        if missing and self.frame_id in self.transforms:
            return f"{missing}: publish it, or set base_frame or camera_pitch_deg"
        return ""

    def _is_in_tf(self) -> bool:
        base, tree = self.base_frame, self.transforms
        is_body_or_world = self.frame_id in tree.ancestry(base)
        return not is_body_or_world and not tree.why_unlinked(base, self.frame_id)


def heading_of(rotation: np.ndarray) -> np.ndarray:
    """Returns the level frame that has the same heading, also where x points straight down."""
    forward, left = rotation[:2, 0], rotation[:2, 1]
    x, y = forward if np.hypot(*forward) > _MAX_AXIS_RISE else (left[1], -left[0])
    return rotation_from_angles(0, 0, np.degrees(np.arctan2(y, x)))


def _could_be_optical(name: str, axes: np.ndarray) -> bool:
    """Read as an optical frame, one with x forward and z up looks at the sky or lies sideways."""
    right_rise, _, axis_rise = axes[2]
    return "optical" in name.lower() or (axis_rise < _MAX_AXIS_RISE and abs(right_rise) < _SIDEWAYS)
