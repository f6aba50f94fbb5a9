"""Names a camera's topics. They follow a remapped `image_raw`, unless remapped themselves."""

from rclpy.node import Node

from edge_perception.serialization.images import TRANSPORTS, without_transport


def of_camera(camera: str, topic: str) -> str:
    """Puts a topic under its camera's name, which is empty on a drone with one camera."""
    return f"{camera}/{topic}" if camera else topic


def image_topic(node: Node, transport: str, camera: str = "") -> str:
    name = of_camera(camera, "image_raw")
    raw = str(node.resolve_topic_name(name))
    if transport == "raw":
        return raw
    return _remapped(node, f"{name}/{transport}") or f"{without_transport(raw)}/{transport}"


def camera_info_topic(node: Node, camera: str = "") -> str:
    name = of_camera(camera, "image_raw")
    remapped = (_remapped(node, f"{name}/{each}") for each in TRANSPORTS if each != "raw")
    images = next(filter(None, remapped), node.resolve_topic_name(name))
    namespace = without_transport(images).rpartition("/")[0]
    return _remapped(node, of_camera(camera, "camera_info")) or f"{namespace}/camera_info"


def _remapped(node: Node, topic: str) -> str:
    resolved = str(node.resolve_topic_name(topic))
    return "" if resolved == node.resolve_topic_name(topic, only_expand=True) else resolved
