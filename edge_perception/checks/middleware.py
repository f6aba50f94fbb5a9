"""Checks the ROS 2 installation, and its DDS."""

import os
from collections.abc import Iterator
from importlib.util import find_spec

from edge_perception.checks.finding import FAIL, NOTE, OK, WARN, Finding
from edge_perception.mesh.distributions import HUMBLE_UPGRADE
from edge_perception.system.dds import plan_dds
from edge_perception.system.ros_installation import package_version, ros_distro

_TYPE_SUPPORT, _FIRST_SAFE_VERSION = "rosidl_typesupport_fastrtps_cpp", (2, 2, 3)


def check_ros(why_missing: str) -> Iterator[Finding]:
    if why_missing:
        yield Finding(FAIL, "ROS 2", f"{why_missing}. `detect` works without it")
        return
    from edge_perception.ros.runtime.context import rmw_name

    rmw, domain = rmw_name(), os.getenv("ROS_DOMAIN_ID", "0")
    yield Finding(OK, "ROS 2", f"{ros_distro() or 'unknown distribution'}, {rmw}, domain {domain}")
    yield from check_humble(rmw)
    if not find_spec("launch_ros"):
        yield Finding(NOTE, "launch", "no launch_ros; start with `edge-perception onboard`")
    if not find_spec("cv_bridge"):
        yield Finding(NOTE, "cv_bridge", "not installed; only uncommon encodings need it")
    plan = plan_dds(rmw)
    yield Finding(FAIL if plan.problem else OK, "DDS", plan.problem or plan.summary)


def check_humble(rmw: str) -> Iterator[Finding]:
    version = package_version(_TYPE_SUPPORT)
    if ros_distro() == "humble" and "fastrtps" in rmw and version < _FIRST_SAFE_VERSION:
        has = f"{_TYPE_SUPPORT} {'.'.join(map(str, version)) or 'of an unknown version'}"
        harm = "any Jazzy computer on the network can exhaust this machine's memory"
        yield Finding(WARN, "Humble", f"with {has}, {harm}: run {HUMBLE_UPGRADE}")
