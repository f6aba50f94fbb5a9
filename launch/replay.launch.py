"""Plays a bag through a drone, into a mission of its own. Takes drone.launch.py's arguments."""

from launch import LaunchDescription
from launch.actions import RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from edge_perception.ros.launch_support import declare_arguments, include_drone

ARGUMENTS = {
    "bag": (None, "A ROS bag: its folder, or one of its files."),
    "topic": ("", "The image topic to play, for a bag that has several."),
    "image_transport": ("raw", "How the frames travel to the pipeline: raw or compressed."),
    "use_sim_time": ("true", "The player publishes the frames' stamps on /clock."),
    "own_mission": ("replay", "The name of the new mission."),
}
PLAYED = "pose", "fix", "range", "gimbal_orientation"  # each on its argument NAME_topic


def generate_launch_description():
    arguments = declare_arguments(ARGUMENTS)
    topics = [(name, LaunchConfiguration(f"{name}_topic")) for name in PLAYED]
    player = Node(
        package="edge_perception",
        executable="play",
        namespace=LaunchConfiguration("namespace"),
        remappings=[("image_raw", LaunchConfiguration("image_topic")), *topics],
        arguments=[
            LaunchConfiguration("bag"),
            ["--topic=", LaunchConfiguration("topic")],
            ["--image-transport=", LaunchConfiguration("image_transport")],
            "--wait",
            "--clock",
            "--navigation",
        ],
        output="screen",
    )
    # Any process: without a detector the player would wait for ever.
    on_exit = RegisterEventHandler(OnProcessExit(on_exit=[Shutdown(reason="the replay is over")]))
    return LaunchDescription([*arguments, on_exit, include_drone(__file__), player])
