"""Fast DDS settings under which whole frames arrive, and arrive quickly."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from edge_perception.errors import UserError
from edge_perception.system.dds_discovery import DiscoveryScope, profile_for_scope
from edge_perception.system.files import config_file
from edge_perception.system.ros_installation import ros_distro

_GOOD_BUFFER_BYTES = 4 << 20
_WORKABLE_BUFFER_BYTES = 2 << 20
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_DEFAULT_SCOPE = DiscoveryScope()
_SYSCTL = "sudo sysctl -w net.core.rmem_max=16777216 net.core.wmem_max=16777216"


class DdsPlan(NamedTuple):
    profile: str | None  # the file in config/ to apply
    summary: str
    problem: str  # why frames may still be slow or lost, with the fix
    scope: DiscoveryScope = _DEFAULT_SCOPE


def plan_dds(rmw: str, receives_frames: bool = True) -> DdsPlan:
    """Chooses between UDP and shared memory for the camera's frames."""
    if summary := _user_settings(rmw):
        return DdsPlan(None, summary, "")
    over_shm = DdsPlan("fastdds_shm.xml", "Fast DDS, with a 32 MB shared-memory segment", "")
    if not receives_frames:
        return over_shm
    limit = receive_buffer_limit()
    buffer_problem = (
        f"net.core.rmem_max is only {limit >> 10} KB, so large frames may be slow or lost: run "
        f"`{_SYSCTL}`, or start the camera with {_PROFILE_VARIABLES[0]}="
        f"{config_file('fastdds_shm.xml')}"
    )
    if limit < _WORKABLE_BUFFER_BYTES:
        return over_shm._replace(problem=buffer_problem)
    summary = f"Fast DDS, over UDP with a {limit >> 20} MB receive buffer"
    if _localhost_only() and os.getenv("ROS_STATIC_PEERS"):
        cause = f"{_RANGE}=LOCALHOST with ROS_STATIC_PEERS forces shared memory, which loses frames"
        return over_shm._replace(problem=f"{cause}: use SUBNET, or a reliable camera")
    short = f"net.core.rmem_max is too small for 1080p frames: run `{_SYSCTL}`"
    return DdsPlan("fastdds_udp.xml", summary, short if limit < _GOOD_BUFFER_BYTES else "")


def plan_mesh_dds(rmw: str, scope: DiscoveryScope) -> DdsPlan:
    if not (summary := _user_settings(rmw)):
        if not scope.peers and (os.getenv("ROS_STATIC_PEERS") or os.getenv("ROS_DISCOVERY_SERVER")):
            scope = scope._replace(peers=("127.0.0.1",))  # multicast probably doesn't work
        where = "this machine alone" if _localhost_only() and not scope.peers else "UDP"
        return DdsPlan("fastdds_mesh.xml", f"Fast DDS, over {where}", "", scope)
    if scope != _DEFAULT_SCOPE:
        raise UserError(f"mesh_peers and mesh_interface can't change {summary}; set them there")
    return DdsPlan(None, summary, "")


@contextmanager
def use_dds_plan(plan: DdsPlan) -> Iterator[None]:
    """Applies a plan to the environment. Enter before rclpy.init, and after starting children."""
    with ExitStack() as stack:
        if plan.profile is not None:
            path = str(config_file(plan.profile))
            confined = _localhost_only() and not os.getenv("ROS_STATIC_PEERS")
            if confined or plan.scope != _DEFAULT_SCOPE:
                copy = stack.enter_context(NamedTemporaryFile(suffix=".xml", buffering=0))
                copy.write(profile_for_scope(path, plan.scope, multicast=not _localhost_only()))
                path = copy.name
            if confined:  # for that setting the RMW adds stock transports, which would undo ours
                os.environ.pop("ROS_LOCALHOST_ONLY", None)
                os.environ[_RANGE] = "SYSTEM_DEFAULT"
            os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, path))
        yield


def isolate_dds() -> None:
    """Keeps this process and its children on this machine, and on a domain of their own."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    unused = [domain for domain in map(str, range(43, 101)) if domain != os.getenv("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = random.choice(unused)
    os.environ[_RANGE] = "LOCALHOST"
    if ros_distro() == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def receive_buffer_limit() -> int:
    """Measures net.core.rmem_max, which some containers hide from /proc."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 20)
        return probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it


def _user_settings(rmw: str) -> str:
    """Describes the user's own DDS settings, which must be left alone. Empty if there are none."""
    if "fastrtps" not in rmw and "fastdds" not in rmw:
        return f"{rmw}, with its own settings"
    variables = *_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"
    sources = [name for name in variables if os.getenv(name)]
    sources += [name for name in _PROFILE_FILES if Path(name).is_file()]
    return f"Fast DDS, with your settings from {sources[0]}" if sources else ""


def stays_on_this_machine(scope: DiscoveryScope) -> bool:
    """Whether discovery is limited to localhost. Ask before a plan is applied."""
    return _localhost_only() and not (scope.peers or os.getenv("ROS_STATIC_PEERS"))


def _localhost_only() -> bool:
    return os.getenv("ROS_LOCALHOST_ONLY") == "1" or os.getenv(_RANGE) == "LOCALHOST"
