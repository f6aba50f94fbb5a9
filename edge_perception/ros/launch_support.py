"""Arguments and actions that the launch files share."""

import sys
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import Parameter

from edge_perception.parameters.owners import OWNERS

MEMBER_PARAMETERS = {
    "mesh_domain_id": "The DDS domain of the mesh. The default is the ROS domain.",
    "mesh_peers": "Addresses of other members, with commas, for a radio without multicast.",
    "mesh_interface": "The radio's interface. By default all are used.",
    "metrics_address": "Where Prometheus can scrape: PORT or HOST:PORT. The default is nowhere.",
    "metrics_certificate": "A PEM file, to serve metrics over HTTPS.",
    "metrics_key": "That certificate's private key, if it is in a file of its own.",
    "metrics_client_ca": "A PEM file of the authorities that may sign a scraper's certificate.",
}
PROCESS_ARGUMENTS = {
    "namespace": ("", "The namespace of its nodes."),
    "params_file": ("", "A YAML file of parameters; config/drone.yaml is a starting point."),
    "use_respawn": ("false", "true to start a process again if it ends."),
    "log_level": ("info", "debug, info, warn, error or fatal."),
}
_TYPES = {"use_sim_time": bool}  # the nodes parse the others themselves, from text
_AUTOPILOTS = "ardupilot", "mavlink", "mavros", "px4"
_LAUNCH_FILES = {
    f"{name}.launch.py" for name in ("drone", "ground_station", "replay", "swarm", *_AUTOPILOTS)
}
# By all of our files so far, since one that includes another passes its own arguments on.
_declared: set[str] = set()
_warned_of: set[str] = set()


def declare_arguments(arguments: Mapping[str, tuple[str | None, str]]) -> list:
    """Declares launch arguments, each given as name: (default, description)."""
    _declared.update(arguments)
    return [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]


def declare_parameters(descriptions: Mapping[str, str]) -> list:
    """Declares an argument for each parameter. It is empty, so that params_file can set it."""
    return declare_arguments({name: ("", text) for name, text in descriptions.items()})


def include_drone(beside: str) -> IncludeLaunchDescription:
    """Includes the drone.launch.py that lies beside a file. Earlier defaults replace its own."""
    drone = Path(beside).with_name("drone.launch.py")
    return IncludeLaunchDescription(PythonLaunchDescriptionSource(str(drone)))


def warn_of_unknown_arguments(given: Mapping[str, str]) -> None:
    """Logs those that none of our launch files has declared, which `ros2 launch` would ignore."""
    # A launch file that includes ours has arguments of its own, so only near misses count there.
    is_included = not _LAUNCH_FILES & {Path(word).name for word in sys.argv}
    for name in sorted(given.keys() - _declared - _warned_of):
        close = get_close_matches(name.lower(), _declared, 1, 0.8 if is_included else 0.6)
        if name in OWNERS:
            hint = f"it is a parameter of {OWNERS[name]}, which params_file can set"
        elif close and not (is_included and given.get(close[0])):
            hint = f"did you mean {close[0]}?"
        elif is_included:
            continue
        else:
            close = get_close_matches(name.lower(), OWNERS, 1)
            hint = f"did you mean {close[0]}, in params_file?" if close else "see --show-args"
        _warned_of.add(name)
        from launch.logging import get_logger

        get_logger("edge_perception").warning(f"the argument {name} is ignored; {hint}")


def process(
    given: Mapping[str, str], executable: str, parameters: Iterable[str], **remappings: str
) -> Node:
    """Starts an executable with those `parameters` that the launch arguments, `given`, set."""
    # Not among `parameters`, where a missing file would be ignored.
    params_file = ["--params-file", given["params_file"]] if given["params_file"] else []
    return Node(
        package="edge_perception",
        executable=executable,
        namespace=given["namespace"] or None,
        remappings=list(remappings.items()),
        ros_arguments=["--log-level", given["log_level"], *params_file],
        parameters=[
            Parameter(name, LaunchConfiguration(name), value_type=_TYPES.get(name, str))
            for name in parameters
            if given[name]
        ],
        respawn=given["use_respawn"].lower() in ("true", "1", "yes", "on"),
        respawn_delay=1.0,
        output="screen",
    )
