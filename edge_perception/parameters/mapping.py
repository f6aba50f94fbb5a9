"""The parameters for positions, the map and the advisory."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import Choice, Flag, Number, Text

_ANGLE, _OFFSET = Number(-360, 360), Number(-100, 100)
_MAVLINK_ID = Number(0, 255, whole=True)


@dataclass(frozen=True)
class MountSettings:
    camera_roll_deg: float = parameter(_ANGLE, 0.0, "Clockwise, as seen from behind the camera.")
    camera_pitch_deg: float = parameter(_ANGLE, 0.0, "0 looks forward, and 90 straight down.")
    camera_yaw_deg: float = parameter(_ANGLE, 0.0, "90 looks to the left.")
    camera_tf: str = parameter(
        Choice("auto", "none", "mount", "pose"),
        "auto",
        "What to take from TF. `auto` takes the mount, if TF has it and neither an angle nor "
        "`gimbal` is set.",
    )

    @property
    def needs_tf(self) -> bool:
        return self.camera_tf in ("mount", "pose")


@dataclass(frozen=True)
class LocationSettings:
    camera_x: float = parameter(_OFFSET, 0.0, "Metres forward of the body's origin.")
    camera_y: float = parameter(_OFFSET, 0.0, "Metres left of the body's origin.")
    camera_z: float = parameter(_OFFSET, 0.0, "Metres above the body's origin.")
    camera_time_offset_ms: float = parameter(
        Number(-5000, 5000), 0.0, "Added to a frame's stamp, to give the time of its exposure."
    )
    gimbal: str = parameter(
        Choice("none", "body", "enu", "heading", "mavlink"),
        "none",
        "What `gimbal_orientation` is relative to, or `mavlink` for a gimbal that reports through "
        "the autopilot. It replaces the camera's angles.",
    )
    mavlink_gimbal_id: int = parameter(_MAVLINK_ID, 0, "The gimbal's id. 0 takes the only one.")
    base_frame: str = parameter(Text(), "base_link", "The body's frame in TF.")
    map_frame: str = parameter(
        Text(), "map", "The east-north-up frame in TF, for `camera_tf:=pose`."
    )
    camera_info_url: str = parameter(
        Text(),
        "",
        "A ROS calibration file, as a path, `file://` or `package://`. It replaces `camera_info`.",
    )
    camera_fov_deg: float = parameter(
        Number(0, 170), 0.0, "The horizontal field of view, where there is no calibration."
    )
    zoom: str = parameter(
        Choice("auto", "none", "mavlink"),
        "auto",
        "Follow the field of view that a MAVLink camera reports. `auto` does so if the report can "
        "only be this camera's.",
    )
    mavlink_camera_id: int = parameter(
        _MAVLINK_ID, 0, "The id of the camera that reports its zoom. 0 takes the only one."
    )
    ground_z: float = parameter(
        Number(-10_000, 10_000), 0.0, "The ground's height in the frame of `pose`.", live=True
    )
    max_pose_age_ms: float = parameter(
        Number(1, 10_000),
        500.0,
        "The longest time between a frame and its pose. A fix may be four times as old.",
    )
    position_error_m: float | None = parameter(
        Number(0, 1000, or_auto=True),
        "auto",
        "The position's standard deviation. `auto` is what the fix reports, or else 2.5.",
    )
    attitude_error_deg: float = parameter(
        Number(0, 45), 1.0, "The standard deviation of the camera's attitude, about each axis."
    )
    height_error_m: float = parameter(
        Number(0, 1000), 1.0, "The standard deviation of the height above the ground."
    )
    time_error_ms: float = parameter(
        Number(0, 5000), 50.0, "The standard deviation of the time between frames and poses."
    )
    confirm_after_ms: float = parameter(
        Number(0, 60_000),
        600.0,
        "A candidate becomes a target once it has been seen for this long, and in three frames.",
    )
    thumbnails: bool = parameter(
        Flag(),
        True,
        "Share pictures of each candidate, unless `offload_payload` is `features`.",
    )


@dataclass(frozen=True)
class MapSettings:
    targets_folder: str = parameter(
        Text(),
        "",
        "Where missions are stored. By default `~/.local/share/edge_perception/targets`.",
    )
    own_mission: str = parameter(
        Text(),
        "",
        "Start a new mission of this name, apart from the swarm's and from later flights. For "
        "replays.",
    )


@dataclass(frozen=True)
class AdvisorySettings:
    corridor_share: float = parameter(
        Number(0.05, 1),
        0.4,
        "The flight corridor, as a central share of the image's width and height.",
    )
    hold_within_s: float = parameter(Number(0.1, 60), 5.0, "The time to contact for `HOLD`.")
    avoid_within_s: float = parameter(Number(0.1, 60), 2.5, "The time to contact for `AVOID`.")
