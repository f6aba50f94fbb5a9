"""Names a camera's topics. They follow a remapped `image_raw`, unless remapped themselves."""

from rclpy.exceptions import InvalidTopicNameException
from rclpy.validate_topic_name import validate_topic_name

from edge_perception.errors import UserError
from edge_perception.parameters.cameras import NamedCameraSettings
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.serialization.images import TRANSPORTS, without_transport


def of_camera(camera: str, topic: str) -> str:
    """Puts a topic under its camera's name, which is empty on a drone with one camera."""
    return f"{camera}/{topic}" if camera else topic


def given_image_topic(node: BaseNode, camera: str) -> str:
    own = node.camera_settings(camera, NamedCameraSettings()).image_topic
    try:
        if own:
            validate_topic_name(own)
    except InvalidTopicNameException as error:
        raise UserError(f"{camera}.image_topic is no topic's name: {error}") from None
    return own or of_camera(camera, "image_raw")


def image_topic(node: BaseNode, transport: str, camera: str = "") -> str:
    name = given_image_topic(node, camera)
    raw = str(node.resolve_topic_name(name))
    if transport == "raw":
        return raw
    return _remapped(node, f"{name}/{transport}") or f"{without_transport(raw)}/{transport}"


def camera_info_topic(node: BaseNode, camera: str = "") -> str:
    name = given_image_topic(node, camera)
    remapped = (_remapped(node, f"{name}/{each}") for each in TRANSPORTS if each != "raw")
    images = next(filter(None, remapped), node.resolve_topic_name(name))
    namespace = without_transport(images).rpartition("/")[0]
    return _remapped(node, of_camera(camera, "camera_info")) or f"{namespace}/camera_info"


def _remapped(node: BaseNode, topic: str) -> str:
    resolved = str(node.resolve_topic_name(topic))
    return "" if resolved == node.resolve_topic_name(topic, only_expand=True) else resolved
