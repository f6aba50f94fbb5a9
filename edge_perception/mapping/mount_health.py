"""Tells an operator where a camera's orientation comes from, or what it lacks."""

import math

from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.system.health import Health


def mount_health(navigation: Navigation, stamp: float) -> Health:
    """Gives the values `input.mount` and `input.gimbal`, at the time of a recent pose."""
    within = navigation.settings.max_pose_age_ms / 1e3
    mount, gimbal = _mount(navigation, stamp, within), _gimbal(navigation, stamp, within)
    doubt = navigation.mount.doubt()
    return Health({"input.mount": doubt or mount, "input.gimbal": gimbal}, warning=doubt)


def _mount(navigation: Navigation, stamp: float, within: float) -> str:
    mount = navigation.mount
    if mount.is_on_gimbal:
        return "unused: the camera is on a gimbal"
    try:
        if not mount.uses_tf(stamp, within):
            return f"ok: fixed, with camera_pitch_deg {mount.settings.camera_pitch_deg:g}"
        down = navigation.camera_axis(stamp)[2]
    except NoPositionError as error:
        return f"{error}: check the pictures' frame_id, base_frame and camera_tf"
    pitch_deg = round(math.degrees(math.asin(max(-1, min(1, -down)))))
    return f"ok: from TF, where {mount.frame_id} looks {pitch_deg} degrees down"


def _gimbal(navigation: Navigation, stamp: float, within: float) -> str:
    if not navigation.mount.is_on_gimbal:
        return "unused: gimbal is none"
    try:
        navigation.mount.gimbal_rotation(stamp, within)
    except NoPositionError as error:
        return f"{error}: check that the gimbal reports, and the parameter gimbal"
    return f"ok: {navigation.settings.gimbal}"
