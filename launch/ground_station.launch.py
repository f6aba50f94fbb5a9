"""Starts a ground station. An argument that is left empty never overrides params_file."""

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

PARAMETERS = {
    "full_model": "A bundle's folder, an ONNX file or a known name. The default is detr-resnet-50.",
    "second_opinion": "The classifier for candidates' pictures: auto, a head's file, or none.",
    "class_aliases": "Labels that count as another class, such as hiker=person.",
    "drone_id": "The station's name on the mesh.",
    **MEMBER_PARAMETERS,
    "key_file": "Its file from `edge-perception keys`. Without it the mesh is open.",
    "page_address": "Where its console is served. The default is 127.0.0.1:8080.",
    "page_certificate": "For HTTPS: a PEM file, or auto for a self-signed certificate.",
    "page_key": "The certificate's private key, if that is in a file of its own.",
    "basemap": "An MBTiles or GeoTIFF file, to show under the console's map.",
    "search_area": "A GeoJSON, KML or KMZ file: the area that the swarm searches.",
    "harvest_folder": "Where to keep pictures on which the models disagree, if anywhere.",
    "ray_address": "A Ray cluster to run the model on: auto or HOST:PORT.",
    "regional_address": "A Ray cluster beyond the uplink, which helps out: ray://HOST:PORT.",
}


def generate_launch_description():
    arguments = declare_arguments(PROCESS_ARGUMENTS) + declare_parameters(PARAMETERS)
    return LaunchDescription([*arguments, OpaqueFunction(function=station)])


def station(context):
    warn_of_unknown_arguments(context.launch_configurations)
    return [process(context.launch_configurations, "ground_station", PARAMETERS)]
