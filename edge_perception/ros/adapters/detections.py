"""Reads vision_msgs, whoever has published them."""

from rclpy.serialization import serialize_message
from vision_msgs.msg import Detection2DArray

from edge_perception.imaging.detections import Detections
from edge_perception.serialization.detections import read_detections


def detections_from(message: Detection2DArray) -> Detections:
    return read_detections(serialize_message(message))[1]
