"""A drone whose autopilot is behind MAVROS. Takes drone.launch.py's arguments."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration

from edge_perception.ros.launch_support import declare_arguments, include_drone

TOPICS = {
    "pose_topic": "local_position/pose",
    "fix_topic": "global_position/global",
    "battery_topic": "battery",
    "gimbal_attitude_topic": "gimbal_control/device/attitude_status",
}


def generate_launch_description():
    mavros = declare_arguments({"mavros": ("mavros", "MAVROS's namespace, within the drone's.")})
    topics = [
        DeclareLaunchArgument(name, default_value=[LaunchConfiguration("mavros"), f"/{topic}"])
        for name, topic in TOPICS.items()
    ]
    return LaunchDescription([*mavros, *topics, include_drone(__file__)])
