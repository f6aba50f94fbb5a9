"""A drone that reads MAVLink itself, from mavlink_url. Takes drone.launch.py's arguments."""

from launch import LaunchDescription

from edge_perception.ros.launch_support import declare_arguments, include_drone


def generate_launch_description():
    arguments = declare_arguments({"autopilot": ("mavlink", "What gives the pose.")})
    return LaunchDescription([*arguments, include_drone(__file__)])
