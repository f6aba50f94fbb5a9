"""Sums up the health of a drone's cameras, and names the camera in what is logged about it."""

from collections.abc import Mapping

from edge_perception.errors import joined
from edge_perception.system.health import Health


def about_camera(camera: str, message: str) -> str:
    """Puts the camera's name, if it has one, before a message that isn't empty."""
    return f"{camera}: {message}" if camera and message else message


def health_of_cameras(cameras: Mapping[str, Health]) -> Health:
    """Gives an only camera's as it is. Of named ones, it keeps the errors and warnings."""
    errors = (about_camera(name, each.error) for name, each in cameras.items())
    warnings = (about_camera(name, each.warning) for name, each in cameras.items())
    return Health(cameras[""].values if "" in cameras else {}, joined(*errors), joined(*warnings))
