"""A drone that reads PX4's own topics, through px4_msgs. Takes drone.launch.py's arguments."""

from launch import LaunchDescription

from edge_perception.ros.launch_support import declare_arguments, include_drone


def generate_launch_description():
    arguments = declare_arguments({"autopilot": ("px4", "What gives the pose.")})
    return LaunchDescription([*arguments, include_drone(__file__)])
