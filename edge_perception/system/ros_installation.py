"""Which ROS 2 is installed, read from its packages' manifests."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

_DISTRO_BY_RCLPY = {3: "humble", 4: "iron", 7: "jazzy", 9: "kilted"}


def ros_distro() -> str:
    """The distribution's name, or "" if it is unknown. Only a sourced one sets ROS_DISTRO."""
    major = next(iter(package_version("rclpy")), 0)
    return os.getenv("ROS_DISTRO") or _DISTRO_BY_RCLPY.get(major, "")


def package_version(name: str) -> tuple[int, ...]:
    """The version of a ROS package, or () if it isn't installed."""
    for prefix in os.getenv("AMENT_PREFIX_PATH", "").split(os.pathsep):
        if (manifest := Path(prefix, "share", name, "package.xml")).is_file():
            version = ElementTree.parse(manifest).findtext("version", "")
            return tuple(map(int, re.findall(r"\d+", version)))
    return ()
