"""Starts a drone's two processes. An argument that is left empty never overrides params_file."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from edge_perception.ros.launch_support import (
    MEMBER_PARAMETERS,
    PROCESS_ARGUMENTS,
    declare_arguments,
    declare_parameters,
    process,
    warn_of_unknown_arguments,
)

ONBOARD = {
    "image_transport": "raw (the default), compressed, ffmpeg or foxglove.",
    "source": "A video, folder, bag or camera (0, rtsp://...) to read instead of image_topic.",
    "frame_id": "The optical frame of the pictures from source. The default is camera.",
    "model": "A bundle's folder, an ONNX file or a known name. The default is the shipped one.",
    "classes": "The labels to keep, with commas. The default is all.",
    "cpu_affinity": "CPUs for the frame path, such as 2 or 2-3. The default is all.",
    "realtime_priority": "SCHED_FIFO priority for the frame path, 1 to 99. The default is none.",
    "autostart": (
        "false leaves the detector unconfigured, for a lifecycle manager. The default is true."
    ),
}
MESH = {
    "offload_mode": "auto (the default), never or always.",
    "serve": "For whom this drone runs full_model: nobody (the default), self or peers.",
    "full_model": "What it then serves. The default is detr-resnet-50.",
    "drone_id": "Its name on the mesh. The default is the namespace, else the host name.",
    **MEMBER_PARAMETERS,
    "ground_z": "The ground's height in the frame of the pose. The default is 0.",
    "terrain": "A GeoTIFF or HGT file, or a folder of them. The default is flat ground.",
    "camera_info_url": "A ROS calibration file, for a camera without camera_info.",
    "camera_fov_deg": "The horizontal field of view, for a camera without a calibration.",
    "gimbal": "What turns the camera: none (the default), mavlink, body, heading or enu.",
    "autopilot": "What gives the pose: topics (the default), px4, ardupilot or mavlink.",
    "autopilot_prefix": "Where PX4's or ArduPilot's topics are, such as /fmu/out or /ap.",
    "mavlink_url": "DEVICE:BAUD, udpin:HOST:PORT, udpout:HOST:PORT or tcp:HOST:PORT.",
    "own_mission": "A name, to start a mission that is kept apart from the swarm's. For replays.",
    "search_area": "A GeoJSON, KML or KMZ file, for while the mission has no area.",
}
TOPICS = {  # each has an argument NAME_topic
    "pose": "geometry_msgs/PoseStamped, in a local ENU frame.",
    "fix": "sensor_msgs/NavSatFix.",
    "battery": "sensor_msgs/BatteryState; optional.",
    "range": "sensor_msgs/Range, from a rangefinder that looks down; optional.",
    "gimbal_orientation": "geometry_msgs/QuaternionStamped; see the parameter gimbal.",
    "gimbal_attitude": "mavros_msgs/GimbalDeviceAttitudeStatus, for gimbal:=mavlink.",
}
BOTH = {
    "cameras": "The names of several cameras, with commas. params_file describes each.",
    "camera_tf": "What TF gives: auto (the default), none, mount or pose.",
    "key_file": "This drone's file from `edge-perception keys`. Without it the mesh is open.",
    "class_aliases": "Labels that count as another class, such as hiker=person.",
    "camera_pitch_deg": "0, the default, looks forward, and 90 straight down.",
    "use_sim_time": "true to follow /clock. The default is false.",
}
ARGUMENTS = {
    **PROCESS_ARGUMENTS,
    "image_topic": ("image_raw", "The camera's topic. camera_info is expected beside it."),
    **{f"{name}_topic": (name, description) for name, description in TOPICS.items()},
}


def generate_launch_description():
    arguments = declare_arguments(ARGUMENTS) + declare_parameters(ONBOARD | MESH | BOTH)
    return LaunchDescription([*arguments, OpaqueFunction(function=processes)])


def processes(context):
    given = context.launch_configurations
    if "drones" not in given:  # in a swarm the station checks, once its own are declared too
        warn_of_unknown_arguments(given)
    topics = {"image_raw": given["image_topic"]} | {name: given[f"{name}_topic"] for name in TOPICS}
    return [
        process(given, "onboard", ONBOARD | BOTH, **topics),
        process(given, "mesh", MESH | BOTH, **topics),
    ]
